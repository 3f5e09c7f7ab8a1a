"""Training on principal components, and on sparse rows that are never made dense."""

import numpy as np
import pytest
import torch
from helpers.stage_cache import list_entries
from helpers.synthetic_data import TRAINED, make_fast_estimator
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from transferable.methods import acda
from transferable.model import reduction
from transferable.model.estimator import Problem
from transferable.model.layers import Project, apply_layers
from transferable.model.loaders import apply_layers_in_blocks
from transferable.model.scaling import fit_scaling
from transferable.training import features
from transferable.training.networks import OuterProductLinear

CPU = torch.device("cpu")


def make_low_rank_task(row_count=120, feature_count=80, rank=6):
    rng = np.random.default_rng(0)
    y, mixing = np.arange(row_count) % 3, rng.normal(size=(rank, feature_count))
    source, target = (
        ((rng.normal(size=(row_count, rank)) + 5 * np.eye(rank)[y] + shift) @ mixing).astype("f")
        for shift in (0, 0.3)
    )
    return source, y, target


def make_problem(source, y, target):
    return Problem(source, torch.as_tensor(y), target, int(y.max()) + 1, CPU)


def make_counts(row_count, feature_count, seed, density=0.05):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 5, (row_count, feature_count))
    return (counts * (rng.random(counts.shape) < density)).astype("f")


@pytest.mark.parametrize("max_rows", [40, reduction.MAX_BASIS_ROWS])
def test_reduction_preserves_distances_of_low_rank_rows(max_rows, monkeypatch):
    monkeypatch.setattr(reduction, "MAX_BASIS_ROWS", max_rows)
    X, y, target = make_low_rank_task()
    layers, *reduced, _, _ = reduction.reduce_domains(make_problem(X, y, target), "none", 8)
    assert reduced[0].shape == (len(X), 8)
    expected = torch.cdist(torch.tensor(X), torch.tensor(target))
    torch.testing.assert_close(torch.cdist(*reduced), expected, atol=0.05, rtol=1e-3)
    torch.testing.assert_close(apply_layers(layers, torch.tensor(target)), reduced[1])


@given(st.integers(0, 99), st.sampled_from(["counts", "rows", "columns", "none"]))
def test_sparse_rows_are_scaled_and_projected_like_dense_rows(seed, scaling):
    domains, y = [make_counts(30, 50, seed + index) for index in (0, 1)], np.arange(30) % 2
    projection = Project(torch.randn(50, 4, generator=torch.Generator().manual_seed(seed)), 1.0)
    outputs = []
    for source, target in domains, map(sparse.csr_array, domains):
        layers = fit_scaling(scaling, make_problem(source, y, target))
        outputs.append(apply_layers_in_blocks(target, [*layers, projection], CPU))
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3)


def test_sparse_and_dense_rows_give_the_same_subspace():
    X, target, y = make_counts(60, 200, 0), make_counts(50, 200, 1), np.arange(60) % 2
    dense, compressed = (
        reduction.reduce_domains(make_problem(convert(X), y, convert(target)), "counts", 8)
        for convert in (np.asarray, sparse.csr_array)
    )
    grams = (reduced.target @ reduced.target.T for reduced in (dense, compressed))
    torch.testing.assert_close(*grams, atol=0.05, rtol=1e-3)
    assert compressed.l1_ratio == pytest.approx(dense.l1_ratio, rel=0.05)


def make_task_with_classes_in_weak_columns():
    rng, y = np.random.default_rng(0), np.arange(600) % 2
    X, target = rng.normal(size=(2, 600, 200)).astype("f")
    for rows in X, target:
        rows[:, :60] *= 2  # More variance than the classes have.
        rows[:, 60:] += 0.12 * (2 * y[:, None] - 1)
    return X, y, target


@pytest.mark.parametrize("name", ["source_only", "tat", "acda"])
def test_all_columns_are_used_if_principal_components_miss_the_classes(name):
    X, y, target = make_task_with_classes_in_weak_columns()
    model, full = (
        make_fast_estimator(name, components=count).fit(X, y, X_target=target)
        for count in (32, None)
    )
    assert model.components_ is None
    np.testing.assert_array_equal(model.predict_proba(target), full.predict_proba(target))


def test_class_means_extend_the_components_of_very_wide_rows(monkeypatch):
    monkeypatch.setattr(features, "MAX_AFFORDABLE_COLUMNS", 100)
    X, y, target = make_task_with_classes_in_weak_columns()
    model = make_fast_estimator("source_only", steps=100, components=32)
    assert model.fit(X, y, X_target=target).score(target, y) > 0.8
    assert model.components_ == 32
    monkeypatch.setattr(reduction, "MIN_CLASS_SCATTER", 0)
    assert model.fit(X, y, X_target=target).score(target, y) < 0.75


def test_seeds_and_methods_share_one_reduction_in_a_stage(stage_cache_directory):
    X, y, target = make_low_rank_task()
    first, _, again = (
        make_fast_estimator(name, components=8, random_state=seed).fit(X, y, X_target=target)
        for name, seed in [("dann", 0), ("tat", 1), ("dann", 0)]
    )
    assert len(list_entries(stage_cache_directory)) == 1
    np.testing.assert_array_equal(first.predict_proba(target), again.predict_proba(target))


@pytest.mark.parametrize("name", TRAINED)
def test_every_network_trains_on_components_and_predicts_from_input_columns(name):
    X, y, target = make_low_rank_task()
    model = make_fast_estimator(name, components=8).fit(X, y, X_target=target)
    assert (model.components_, model.extractor.width) == (8, 8)
    assert model.predict_proba(target).shape == (len(target), 3)


@pytest.mark.parametrize("components", [None, 40])
def test_rows_are_unreduced_up_to_twice_the_component_count(components):
    X, y, target = make_low_rank_task()
    model = make_fast_estimator("dann", components=components).fit(X, y, X_target=target)
    assert (model.components_, model.extractor.width) == (None, X.shape[1])


@pytest.mark.parametrize("name", ["source_only", "tat", "acda", "auto"])
def test_wide_sparse_rows_are_never_dense(name, monkeypatch):
    X, target = (sparse.csr_array(make_counts(60, 5000, seed, 0.01)) for seed in (0, 1))
    monkeypatch.setattr(acda, "MAX_DENSE_CELLS", 10_000)
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda *_: pytest.fail("made dense"))
    model = make_fast_estimator(name, components=16).fit(X, np.arange(60) % 2, X_target=target)
    assert model.predict(target).shape == (60,)


def test_transferable_examples_move_within_the_subspace_in_input_units():
    X, y, target = make_low_rank_task()
    model = make_fast_estimator("tat", components=6, scaling="columns", domain_step=0.2)
    perturbed, _ = model.fit(X, y, X_target=target).transferable_examples(X, y, target)
    assert 0.05 < np.linalg.norm(perturbed - X) / np.linalg.norm(X) < 0.4
    assert np.linalg.matrix_rank(perturbed - X, rtol=1e-3) <= 6
    assert model.get_adapted_weights().shape[1] == X.shape[1]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9))
def test_outer_product_layer_equals_linear_layer_on_outer_products(first_width, width, count):
    torch.manual_seed(0)
    layer = OuterProductLinear(first_width * width, count)
    first, second = torch.rand(5, first_width), torch.randn(5, width)
    expected = layer((first[:, :, None] * second[:, None]).flatten(1))
    torch.testing.assert_close(layer.apply_to_factors(first, second), expected)
