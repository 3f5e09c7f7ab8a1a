import numpy as np
import pytest
import torch
from helpers.reference_implementations import ReferenceNetwork, compute_reference_tat_loss
from helpers.synthetic_data import make_fast_estimator, make_shifted_blobs

import transferable
from transferable.methods.tat.examples import DiscriminatorAndClassifier
from transferable.training.loop import Batch

BATCH_SIZE, CLASS_COUNT = 32, 5


def make_networks(feature_count, width, norm):
    """Return float64 reference networks, their fused copy, and the mapping of parameter names."""
    discriminator, classifier = (
        ReferenceNetwork(feature_count, width, 1),
        ReferenceNetwork(feature_count, width, CLASS_COUNT, norm),
    )
    fused = DiscriminatorAndClassifier(feature_count, width, CLASS_COUNT, norm)
    names = {"input_layer.weight": "first.weight", "input_layer.bias": "first.bias"}
    names |= {"norm.weight": "scale", "norm.bias": "shift"}
    reference_parameters = {
        fused_name: [
            net.get_parameter(name)
            for net in (discriminator, classifier)
            if net.norm != "none" or name.startswith("first.")
        ]
        for fused_name, name in names.items()
    }
    for fused_name, network in ("discriminator", discriminator), ("classifier", classifier):
        reference_parameters |= {
            f"{fused_name}.{name}": [value] for name, value in network.last.named_parameters()
        }
    with torch.no_grad():
        for parameter in (*reference_parameters["norm.weight"], *reference_parameters["norm.bias"]):
            parameter += 0.3 * torch.randn_like(parameter)
        for name, parameter in fused.named_parameters():
            parameter.copy_(torch.cat(reference_parameters[name]))
    return discriminator.double(), classifier.double(), fused, reference_parameters


@pytest.mark.parametrize(("feature_count", "width"), [(600, 32), (3, 16)])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"inner_steps": 10, "pull": 0.1},
        {"domain_step": 0},
        {"class_step": 0},
        {"classifier_norm": "both"},
        {"classifier_norm": "none"},
        {"step_rule": "per_example", "domain_step": 5, "class_step": 5, "pull": 1},
        {"step_rule": "literal", "domain_step": 5, "class_step": 5, "pull": 2 / BATCH_SIZE},
        {"step_rule": "released", "domain_step": 2, "class_step": 3, "pull": 0.4},
    ],
)
def test_optimised_step_matches_reference_autograd(feature_count, width, params):
    torch.manual_seed(0)
    model = transferable.TAT(**params)
    discriminator, classifier, model.networks, reference_parameters = make_networks(
        feature_count, width, model.classifier_norm
    )
    source, target = (
        torch.randn(BATCH_SIZE, feature_count),
        torch.randn(BATCH_SIZE, feature_count) + 0.5,
    )
    labels = torch.randint(CLASS_COUNT, (BATCH_SIZE,))
    batch = Batch(source, labels, target, labels, labels, torch.tensor(0.1))
    torch.manual_seed(1)
    is_relative = model.step_rule == "relative"
    domain_scale, ramp = (2 * torch.rand(2 * BATCH_SIZE, 1), batch.ramp) if is_relative else (1, 1)

    expected, perturbed = compute_reference_tat_loss(
        discriminator,
        classifier,
        source.double(),
        labels,
        target.double(),
        model,
        domain_scale,
        ramp,
    )
    rows, _ = model.perturbation.generate_examples(
        model.networks, batch.inputs, labels, domain_scale
    )
    assert (perturbed - batch.inputs).norm() > 1e-3 * batch.inputs.norm()
    torch.testing.assert_close(
        rows[2 * BATCH_SIZE :] - batch.inputs,
        (perturbed - batch.inputs).float(),
        atol=1e-5,
        rtol=1e-3,
    )

    torch.manual_seed(1)
    loss = sum(model.losses(batch).values())
    torch.autograd.backward([loss, expected])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    for name, parameter in model.networks.named_parameters():
        gradient = torch.cat([reference.grad for reference in reference_parameters[name]]).float()
        torch.testing.assert_close(parameter.grad, gradient, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("scaling", ["rows", "columns", "none"])
def test_transferable_examples_keep_input_units_and_approach_other_domain(scaling):
    X, y, target, _ = make_shifted_blobs(rows=100)
    X, target = 100 * X, 100 * target
    model = make_fast_estimator("tat", steps=50, scaling=scaling, domain_step=0.2).fit(
        X, y, X_target=target
    )
    perturbed, perturbed_target = model.transferable_examples(X, y, target[:70])
    mean_difference = target.mean(0) - X.mean(0)
    assert (
        (perturbed - X).mean(0) @ mean_difference
        > 0
        > (perturbed_target - target[:70]).mean(0) @ mean_difference
    )
    assert 0.1 < np.linalg.norm(perturbed - X) / np.linalg.norm(X) < 0.4
