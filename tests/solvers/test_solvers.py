import numpy as np
import pytest
import torch
from helpers.reference_implementations import predict_reference_alignment
from helpers.synthetic_data import make_shifted_blobs
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from sklearn.svm import LinearSVC

import transferable
from transferable.encoders.msda import fit_denoiser
from transferable.model.layers import apply_layers
from transferable.solvers.discrepancy import create_mu_estimator
from transferable.solvers.eigensolver import Eigensolver
from transferable.solvers.geodesic import Geodesic
from transferable.solvers.linear_svm import fit_linear_svm
from transferable.solvers.neighbours import compute_majority_vote, find_nearest_neighbours
from transferable.solvers.selective_labelling import select_confident_rows


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.3, 0.5, 1.0]))
def test_alignment_labels_match_ten_dense_solves(seed, mu):
    X, y, target, _ = make_shifted_blobs(rows=80, classes=5, noise=1.2, seed=seed)
    model = transferable.create("mda", mu=mu).fit(X, y, X_target=target)
    np.testing.assert_array_equal(
        model.predict(target), predict_reference_alignment(X, y, target, mu)
    )


def test_nystrom_alignment_accuracy_matches_exact_kernel():
    shift = make_shifted_blobs(rows=1000, classes=5, noise=1.0)
    exact, nystrom = transferable.ARTL(), transferable.ARTL(exact_rows=1, rank=400)
    assert shift.compute_accuracy(nystrom) == pytest.approx(shift.compute_accuracy(exact), abs=1)
    assert len(nystrom.predictor_.head[0].anchors) == 400


def test_estimated_mu_is_high_when_only_conditionals_differ():
    torch.manual_seed(0)
    labels = torch.arange(1000) % 2
    source, target = (torch.randn(1000, 2) + 6 * c[:, None] for c in (labels, 1 - labels))
    assert create_mu_estimator(None, torch.cat([source, target]), labels)(labels) > 0.9
    estimate_mu = create_mu_estimator(None, torch.cat([source, target + 50]), labels)
    assert estimate_mu(labels) == pytest.approx(0.5)


def test_geodesic_flow_kernel_matches_numerical_integral():
    torch.manual_seed(0)
    source, target = (torch.randn(50, 12) @ torch.randn(12, 12) for _ in range(2))
    path = Geodesic(source, target, 3)
    factor, angles = path.compute_flow_factor().double(), path.angles
    times = (torch.arange(500) + 0.5) / 500
    bases = [
        (path.start * ((1 - t) * angles).sin() + path.end * (t * angles).sin()) / angles.sin()
        for t in times
    ]
    torch.testing.assert_close(
        factor @ factor.T, sum(b @ b.T for b in bases) / 500, atol=1e-5, rtol=0
    )
    assert factor.square().sum() == pytest.approx(3)
    zero_length = Geodesic(source, source, 3)
    flow = zero_length.compute_flow_factor().double()
    torch.testing.assert_close(
        flow @ flow.T, zero_length.start @ zero_length.start.T, atol=1e-5, rtol=0
    )


def test_leading_eigenvectors_match_scipy():
    torch.manual_seed(0)
    root, factor = torch.randn(80, 80) * 0.9 ** torch.arange(80), torch.randn(80, 3)
    matrix, metric = root @ root.T, torch.eye(80) + factor @ factor.T
    expected = eigh(matrix.double(), metric.double())[1][:, ::-1][:, :5]
    actual = Eigensolver(80, 5, torch.device("cpu"))(matrix, factor).numpy()
    np.testing.assert_allclose(abs(actual), abs(expected), atol=2e-3)


@pytest.mark.parametrize("column_count", [10, 400])
def test_binary_svm_margins_match_liblinear(column_count):
    X, y, *_ = make_shifted_blobs(columns=column_count, classes=2, noise=1.5)
    scale, *layers, _ = fit_linear_svm(torch.tensor(X), torch.tensor(y), 2, cost=1.0)
    rows = scale(torch.tensor(X))
    # Two opposite weight vectors halve the penalty on their difference.
    reference = LinearSVC(C=2, intercept_scaling=10, tol=1e-8, max_iter=10**6).fit(rows, y)
    margins = apply_layers(layers, rows).diff().flatten()
    np.testing.assert_allclose(margins, reference.decision_function(rows), atol=0.02)


@pytest.mark.parametrize("mmd_weight", [0, 3])
def test_denoising_layer_matches_closed_form(mmd_weight):
    source, _, target, _ = make_shifted_blobs(columns=8)
    rows = np.c_[np.vstack([source, target]), np.ones(120)]
    scatter, keep_probability = rows.T @ rows, np.r_[np.full(8, 0.4), 1]
    corrupted = scatter * np.outer(keep_probability, keep_probability)
    np.fill_diagonal(corrupted, scatter.diagonal() * keep_probability)
    mean_difference = keep_probability * (rows[:60].mean(0) - rows[60:].mean(0))
    weights = (scatter * keep_probability)[:8] @ np.linalg.inv(
        corrupted + mmd_weight * 120 * np.outer(mean_difference, mean_difference)
    )
    layer = fit_denoiser([torch.tensor(source), torch.tensor(target)], 0.6, mmd_weight)
    np.testing.assert_allclose(layer(torch.tensor(target)), rows[60:] @ weights.T, atol=1e-3)


def test_majority_vote_matches_acda_figure_3():
    neighbours = torch.tensor([[2, 3, 4], [1, 3, 4], [1, 2, 4], [5, 1, 3], [4, 1, 3]]) - 1
    assert compute_majority_vote(torch.tensor([0, 1, 0, 0, 1]), neighbours, 2).tolist() == [0] * 5
    assert compute_majority_vote(
        torch.tensor([2, 0, 1]), torch.tensor([[0, 1, 2]]), 3
    ).tolist() == [2]


def test_approximate_neighbour_search_has_high_recall(monkeypatch):
    rows = torch.tensor(make_shifted_blobs(rows=6000, classes=30, noise=0.3).X)
    cosines = torch.nn.functional.normalize(rows) @ torch.nn.functional.normalize(rows).T
    expected = cosines.fill_diagonal_(-1).topk(5)
    torch.testing.assert_close(find_nearest_neighbours(rows, 5)[0], expected.values)
    monkeypatch.setattr("transferable.solvers.neighbours.MAX_EXACT_ROWS", 0)
    actual = find_nearest_neighbours(rows, 5)[1]
    assert (actual[:, None] == expected.indices[:, :, None]).any(2).float().mean() > 0.95


def test_selection_takes_most_confident_fraction_of_each_class():
    confidence = torch.tensor([0.9, 0.2, 0.8, 0.3, 0.7, 0.6])
    pseudo_labels = torch.tensor([0, 2, 0, 2, 0, 0])
    mask = select_confident_rows(confidence, pseudo_labels, 0.5)
    assert mask.nonzero().flatten().tolist() == [0, 2, 3]
