"""Values of the losses against independent references, and the directions of their gradients."""

from itertools import permutations, product
from math import e, exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import softmax
from scipy.stats import entropy

from transferable.methods import (
    acda,
    bsp,
    can,
    ddc,
    deepjdot,
    jan,
    mcc,
    mcd,
    mdd,
    shot,
    symnets,
    tada,
    vada,
)
from transferable.training import losses

RNG = np.random.default_rng(0)
JOINED = np.vstack([RNG.normal(size=(6, 3)), 2 * RNG.normal(size=(6, 3)) + 2])
PROBABILITIES = softmax(JOINED, 1)
LABELS = torch.tensor([0, 1, 2, 0, 1, 2])


def to_tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def compute_kernel(i, j, rows=JOINED):
    width = np.mean([((a - b) ** 2).sum() for a, b in permutations(rows, 2)])
    return sum(exp(-((rows[i] - rows[j]) ** 2).sum() / (2**k * width)) for k in range(-2, 3))


def compute_reference_mmd(function):
    source, target = range(6), range(6, 12)
    within = sum(np.mean([function(*ij) for ij in permutations(d, 2)]) for d in (source, target))
    return within - 2 * np.mean([function(*ij) for ij in product(source, target)])


def test_entropy_losses_match_scipy():
    logits = to_tensor(JOINED)
    assert losses.compute_entropy(logits).numpy() == approx(entropy(PROBABILITIES, axis=1))
    expected = entropy(PROBABILITIES, axis=1).mean() - entropy(PROBABILITIES.mean(0))
    assert losses.compute_information_loss(logits).item() == approx(expected)
    assert losses.compute_entropy_weights(to_tensor([[0, 0], [0, 99]])).tolist() == approx(
        [1.5 / 1.75, 2 / 1.75]
    )


def test_domain_losses_match_closed_form():
    domain_logits = to_tensor(
        [log(3), 0, log(3), 0]
    )  # Probabilities of "source": 3/4, 1/2, 3/4, 1/2.
    assert losses.compute_domain_loss(domain_logits).item() == approx(
        -log(0.75 * 0.5 * 0.25 * 0.5) / 4
    )
    assert losses.compute_domain_loss(domain_logits, to_tensor([0, 0, 4, 0])).item() == approx(
        log(4)
    )
    assert losses.compute_binary_cross_entropy(domain_logits[:1], True).item() == approx(-log(0.75))
    assert losses.compute_binary_cross_entropy(domain_logits[:1], False).item() == approx(
        -log(0.25)
    )


def test_reverse_gradient_is_identity_with_negated_gradient():
    rows = to_tensor(JOINED).requires_grad_()
    same = losses.reverse_gradient(rows, 0.3)
    same.sum().backward()
    assert same.equal(rows)
    assert rows.grad.numpy() == approx(-0.3)


def test_discrepancies_match_loop_implementations():
    rows = to_tensor(JOINED)
    mean_difference = JOINED[:6].mean(0) - JOINED[6:].mean(0)
    assert ddc.compute_linear_mmd(rows).item() == approx(mean_difference @ mean_difference)
    assert losses.compute_multi_kernel_mmd(rows).item() == approx(
        compute_reference_mmd(compute_kernel)
    )
    difference = np.cov(JOINED[:6].T) - np.cov(JOINED[6:].T)
    assert losses.compute_covariance_loss(rows).item() == approx((difference**2).sum() / (4 * 3**2))
    joint = compute_reference_mmd(
        lambda i, j: (
            compute_kernel(i, j) * exp(-((PROBABILITIES[i] - PROBABILITIES[j]) ** 2).sum() / 1.68)
        )
    )
    assert jan.compute_joint_mmd(rows, to_tensor(PROBABILITIES)).item() == approx(joint)


def test_product_of_gram_matrices_equals_kernel_of_outer_products():
    outer = np.array([np.outer(p, h).ravel() for h, p in zip(JOINED, PROBABILITIES, strict=True)])
    gram = to_tensor(JOINED @ JOINED.T * (PROBABILITIES @ PROBABILITIES.T))
    expected = compute_reference_mmd(lambda i, j: compute_kernel(i, j, outer))
    assert losses.compute_mmd(losses.compute_multi_kernel(gram)).item() == approx(expected)


def test_contrastive_discrepancy_matches_loop_implementation():
    def compute_group_mmd(a, b):
        groups = range(3 * a, 3 * a + 3), range(6 + 3 * b, 9 + 3 * b)
        mean = lambda x, y: np.mean([compute_kernel(*ij) for ij in product(groups[x], groups[y])])  # noqa: E731
        return mean(0, 0) + mean(1, 1) - 2 * mean(0, 1)

    expected = (
        compute_group_mmd(0, 0)
        + compute_group_mmd(1, 1)
        - compute_group_mmd(0, 1)
        - compute_group_mmd(1, 0)
    ) / 2
    assert can.compute_contrastive_discrepancy(
        to_tensor(JOINED), torch.tensor([4, 7])
    ).item() == approx(expected)


def test_class_confusion_matches_loop_implementation():
    assert mcc.compute_class_confusion(torch.zeros(8, 4)).item() == approx(1 - 1 / 4)
    assert mcc.compute_class_confusion(99 * torch.eye(4)).item() == approx(0, abs=1e-6)
    weights = 1 + np.exp(-entropy(PROBABILITIES, axis=1))
    matrix = sum(w * np.outer(p, p) for w, p in zip(weights, PROBABILITIES, strict=True))
    matrix /= matrix.sum(1, keepdims=True)
    assert mcc.compute_class_confusion(to_tensor(JOINED)).item() == approx(
        (matrix.sum() - matrix.trace()) / 3
    )


def test_two_class_losses_match_closed_form():
    skewed, uniform = to_tensor([[log(3), 0]]), to_tensor([[0, 0]])
    assert mcd.compute_discrepancy(skewed, uniform).item() == approx(0.25)
    assert acda.compute_correlation_loss(skewed, torch.tensor([1])).item() == approx(0.75 * 2**0.5)
    assert tada.compute_attentive_entropy(uniform, to_tensor([[0]])).item() == approx(
        (1 + log(2)) * log(2)
    )


def test_symnets_losses_match_closed_form():
    row = to_tensor([[[1, 2], [3, 4]]]).log()  # q is 0.1, 0.2 | 0.3, 0.4.
    first = torch.tensor([0])
    expected = -log(1 / 3) - log(3 / 7) - log(0.3) - log(0.7)
    assert symnets.compute_classifier_loss(row.repeat(2, 1, 1), first).item() == approx(expected)
    assert symnets.compute_class_confusion(row, first).item() == approx(-log(0.1 * 0.3) / 2)
    assert symnets.compute_target_loss(row).item() == approx(
        entropy([0.4, 0.6]) - log(0.3 * 0.7) / 2
    )


def test_vat_loss_finds_the_only_sensitive_direction():
    weights = to_tensor([[1, 0], [0, 0], [0, 0]])
    vat_loss = vada.compute_vat_loss(
        lambda rows: rows @ weights, to_tensor([[0, 3, 4]]), radius=0.2
    )
    assert vat_loss.item() == approx(entropy([0.5, 0.5], [e / (1 + e), 1 / (1 + e)]))


def test_centroid_labels_correct_an_outlier_prediction():
    hidden = torch.tensor([[5.0, 0], [5, 1], [5, -1], [0, 5], [1, 5]])
    assert shot.assign_centroid_labels(hidden, torch.eye(3)[[0, 0, 1, 1, 1]]).tolist() == [
        0,
        0,
        0,
        1,
        1,
    ]


def compute_mean_distance(rows):
    return (rows[:6].mean(0) - rows[6:].mean(0)).norm()


def compute_uncertainty(rows):
    return 1 - rows.softmax(1).amax(1).mean()


def compute_source_error(rows):
    return 1 - rows[:6].softmax(1)[range(6), LABELS].mean()


def stack_classifiers(rows):
    return torch.stack([rows, rows.roll(1, 0).detach()], 1)


# A gradient step on each loss must lower the independent measure that is paired with it.
LOSSES_AND_MEASURES = {
    "linear mmd": (ddc.compute_linear_mmd, compute_mean_distance),
    "mmd": (losses.compute_multi_kernel_mmd, compute_mean_distance),
    "joint mmd": (lambda r: jan.compute_joint_mmd(r, r.softmax(1)), compute_mean_distance),
    "contrastive": (
        lambda r: can.compute_contrastive_discrepancy(r, torch.tensor([0])),
        compute_mean_distance,
    ),
    "covariance": (
        losses.compute_covariance_loss,
        lambda r: r[6:].var(0).sum() - r[:6].var(0).sum(),
    ),
    "domain": (
        lambda r: losses.compute_domain_loss(r[:, 0]),
        lambda r: r[6:, 0].sum() - r[:6, 0].sum(),
    ),
    "binary cross-entropy": (lambda r: losses.compute_binary_cross_entropy(r, False), torch.sum),
    "entropy": (lambda r: losses.compute_entropy(r).mean(), compute_uncertainty),
    "information": (losses.compute_information_loss, compute_uncertainty),
    "class confusion": (mcc.compute_class_confusion, compute_uncertainty),
    "attentive entropy": (
        lambda r: tada.compute_attentive_entropy(r, r[:, :1]),
        compute_uncertainty,
    ),
    "discrepancy": (lambda r: mcd.compute_discrepancy(r, 0 * r), lambda r: -compute_uncertainty(r)),
    "correlation": (lambda r: acda.compute_correlation_loss(r[:6], LABELS), compute_source_error),
    "symnets classifiers": (
        lambda r: symnets.compute_classifier_loss(stack_classifiers(r), LABELS),
        compute_source_error,
    ),
    "symnets source": (
        lambda r: symnets.compute_class_confusion(stack_classifiers(r)[:6], LABELS),
        compute_source_error,
    ),
    "symnets target": (
        lambda r: symnets.compute_target_loss(torch.stack([r, r], 1)),
        compute_uncertainty,
    ),
    "virtual adversarial": (
        lambda r: vada.compute_vat_loss(lambda x: x @ r, torch.eye(12).double(), 0.5).sum(),
        lambda r: r.var(1).sum(),
    ),
}


@pytest.mark.parametrize("name", LOSSES_AND_MEASURES)
def test_gradient_step_lowers_the_associated_measure(name):
    torch.manual_seed(0)
    loss, measure = LOSSES_AND_MEASURES[name]
    rows = to_tensor(JOINED).requires_grad_()
    (gradient,) = torch.autograd.grad(loss(rows), rows)
    assert gradient.norm() > 1e-3
    assert measure(rows - 0.01 * gradient) < measure(rows)


@given(st.integers(0, 999))
def test_power_iteration_matches_the_largest_singular_value_and_its_gradient(seed):
    generator = torch.Generator().manual_seed(seed)
    batches = torch.randn(2, 16, 24, generator=generator).relu().requires_grad_()
    values = bsp.compute_squared_spectral_norms(batches)
    expected = torch.linalg.matrix_norm(batches, 2).square()
    torch.testing.assert_close(values, expected, rtol=1e-4, atol=1e-4)
    gradients = (torch.autograd.grad(x.sum(), batches)[0] for x in (values, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_margin_disparity_matches_its_formula():
    q = PROBABILITIES[np.arange(12), LABELS.repeat(2)]
    expected = -4 * np.log(q[:6]).mean() - np.log(1 - q[6:]).mean()
    assert mdd.compute_disparity(to_tensor(JOINED), LABELS.repeat(2), 4).item() == approx(expected)


@given(st.integers(0, 999))
def test_transport_cost_is_the_minimum_over_permutations(seed):
    costs = np.random.default_rng(seed).random((4, 4))
    expected = min(costs[range(4), order].mean() for order in permutations(range(4)))
    assert deepjdot.compute_transport_cost(to_tensor(costs)).item() == approx(expected)
