from collections import Counter

import numpy as np
import pytest
import torch
from helpers.synthetic_data import TRAINED, make_fast_estimator, make_shifted_blobs
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from transferable.methods.registry import get_method_class
from transferable.model.estimator import Problem
from transferable.model.scaling import choose_scaling
from transferable.runtime.compute.matmul import multiply_without_grad
from transferable.training.loop import TrainedMethod
from transferable.training.networks import MixedPrecisionLinear
from transferable.training.optimiser import Adam
from transferable.training.sampling import RandomBatchSampler, sample_indices_by_class
from transferable.training.trainer import Trainer

X, y, TARGET, _ = make_shifted_blobs()


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        signature = tree_map(
            lambda a: a.shape if isinstance(a, torch.Tensor) else a, (args, kwargs)
        )
        self.calls.append((function._schema.name.removeprefix("aten::"), repr(signature)))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", [name for name in TRAINED if get_method_class(name).replayable])
def test_replayable_step_launches_constant_operators_without_synchronising(name, monkeypatch):
    step, phases = Trainer._run_step, {}

    def record_step(self, *arguments):
        with OperatorRecorder() as recorder:
            result = step(self, *arguments)
        phases.setdefault(self.optimiser, []).append(recorder.calls)
        return result

    monkeypatch.setattr(Trainer, "_run_step", record_step)
    monkeypatch.setattr("transferable.training.trainer.REFRESH_STEPS", 2)
    make_fast_estimator(name, steps=8).fit(X, y, X_target=TARGET)
    for _, second_step, *later in phases.values():
        assert all(calls == second_step for calls in later)
        synchronising = {
            "_local_scalar_dense",
            "nonzero",
            "bincount",
            "equal",
            "lift_fresh",
            "unique",
        }
        assert not synchronising & {function for function, _ in second_step}


def test_adam_matches_torch_optim_adam():
    torch.manual_seed(0)
    network, reference_network, rows = (
        nn.Conv2d(3, 4, 3),
        nn.Conv2d(3, 4, 3),
        torch.randn(2, 3, 5, 5),
    )
    reference_network.load_state_dict(network.to(memory_format=torch.channels_last).state_dict())
    adam, reference = (
        Adam(network, 0.1),
        torch.optim.Adam(reference_network.parameters(), 0.01, weight_decay=0.1),
    )
    for _ in range(5):
        adam.apply_gradients(
            adam.compute_gradients(network(rows).square().sum(), [network], False),
            torch.tensor(0.01),
        )
        reference.zero_grad()
        reference_network(rows).square().sum().backward()
        reference.step()
    torch.testing.assert_close(network.weight, reference_network.weight)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_mixed_precision_linear_matches_linear_gradients(dtype, tolerance):
    torch.manual_seed(0)
    layer, rows, weights = (
        MixedPrecisionLinear(300, 200),
        torch.randn(64, 300).requires_grad_(),
        torch.randn(64, 200),
    )
    layer.matmul_dtype = dtype
    actual, reference = (
        (output, *torch.autograd.grad((output * weights).sum(), [rows, *layer.parameters()]))
        for output in (layer(rows), nn.Linear.forward(layer, rows))
    )
    for actual_value, expected_value in zip(actual, reference, strict=True):
        assert (actual_value - expected_value).norm() <= tolerance * expected_value.norm()


@given(
    st.lists(st.sampled_from([1, 7, 130]), min_size=3, max_size=3), *[st.sampled_from("nts")] * 2
)
def test_multiply_without_grad_supports_any_memory_layout(sizes, first, second):
    def make_matrix(rows, columns, layout):
        wide = torch.randn(rows, 2 * columns)
        return {
            "n": wide[:, :columns].clone(),
            "t": torch.randn(columns, rows).T,
            "s": wide[:, ::2],
        }[layout]

    left, right = make_matrix(*sizes[:2], first), make_matrix(*sizes[1:], second)
    torch.testing.assert_close(
        multiply_without_grad(left, right), left @ right, atol=1e-4, rtol=1e-4
    )


@given(st.integers(1, 40), st.integers(2, 70), st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_sampler_yields_full_batches_and_samples_rows_evenly(rows, size, batch_counts):
    sampler = RandomBatchSampler(torch.arange(rows), size)
    batches = torch.cat([sampler.take_batches(steps) for steps in batch_counts])
    counts = batches.flatten().bincount(minlength=rows)
    assert batches.shape == (sum(batch_counts), size)
    assert counts.max() - counts.min() <= 1


@given(st.lists(st.integers(0, 5), min_size=1))
def test_sample_indices_by_class_returns_rows_of_requested_classes(values):
    labels = torch.tensor(values)
    classes = labels.flip(0).repeat(3, 1)
    assert labels[sample_indices_by_class(labels, classes)].equal(classes)


def test_sparse_batches_train_like_dense_batches(monkeypatch):
    expected = make_fast_estimator("dann").fit(X, y, X_target=TARGET).predict_proba(TARGET)
    monkeypatch.setattr("transferable.model.loaders.MAX_DENSE_CELLS", 0)
    model = make_fast_estimator("dann").fit(
        sparse.csr_array(X), y, X_target=sparse.csr_array(TARGET)
    )
    np.testing.assert_allclose(model.predict_proba(TARGET), expected, atol=1e-5)


def test_choose_scaling_detects_data_type():
    rng = np.random.default_rng(0)
    rows_by_scaling = {
        "rows": X,
        "counts": rng.poisson(0.05, (60, 200)),
        "columns": X * np.r_[1000, np.ones(39)],
    }
    for scaling, rows in rows_by_scaling.items():
        rows = rows.astype(np.float32)
        assert (
            choose_scaling(Problem(rows, torch.tensor(y), rows, 3, torch.device("cpu"))) == scaling
        )


def test_history_records_each_loss_term_in_every_phase():
    history = make_fast_estimator("adda", steps=200).fit(X, y, X_target=TARGET).history_
    steps = Counter(step for curve in history.values() for step, _ in curve)
    assert steps == {50: 1, 100: 1, 150: 2, 200: 2}
    assert history["source"][0][1] > history["source"][1][1]


def test_documented_hooks_train_additional_networks_and_refit_discards_them():
    class WithProbe(TrainedMethod):
        probe: bool = True

        def build(self, problem):
            super().build(problem)
            if self.probe:
                self.probe_network = nn.Linear(self.width, 1)
                self.initial_weight = self.probe_network.weight.detach().clone()

        def losses(self, batch):
            hidden, logits = self.forward(batch.inputs)
            losses = {"source": batch.source_loss(logits)}
            if self.probe:
                losses["probe"] = self.probe_network(batch.split(hidden).target).square().mean()
            return losses

    model = WithProbe(steps=3, weight_decay=0).fit(X, y, X_target=TARGET)
    assert list(model.history_) == ["source", "probe"]
    assert not model.probe_network.weight.equal(model.initial_weight)
    assert not {"source", "target", "labels", "_trainer"} & set(vars(model))
    assert not hasattr(model.set_params(probe=False).fit(X, y, X_target=TARGET), "probe_network")
