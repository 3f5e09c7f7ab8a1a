import numpy as np
import pytest
import torch
from helpers.stage_cache import list_entries
from scipy import sparse

from transferable import TDA
from transferable.datasets.paper_readers import create_table_domain
from transferable.domains import read_matrix
from transferable.encoders.msda import fit_denoisers
from transferable.model.loaders import apply_layers_in_blocks
from transferable.pipeline.recipes import msda
from transferable.runtime.compute import matmul

CPU = torch.device("cpu")
COUNTS = sparse.csr_array(np.random.default_rng(0).poisson(0.3, (60, 12)).astype(np.float32))
LABELS = ["a", "b"] * 15


def test_returned_codes_are_output_of_returned_layers():
    for tables in [COUNTS[:20], COUNTS[20:]], [COUNTS[20:], COUNTS[:20]]:
        layers, codes = fit_denoisers(tables, 3, 0.5, CPU, mmd_weight=1)
        for table, actual in zip(tables, codes, strict=True):
            np.testing.assert_allclose(
                actual, apply_layers_in_blocks(table, layers, CPU), atol=1e-6
            )


def test_reverse_task_reuses_denoisers_with_identical_result(stage_cache_directory, monkeypatch):
    def predict(source, target):
        return TDA(cost=1).fit(source, LABELS, X_target=target).predict_proba(target)

    predict(COUNTS[:30], COUNTS[30:])
    actual = predict(COUNTS[30:], COUNTS[:30])
    assert len(list_entries(stage_cache_directory)) == 1
    monkeypatch.delenv("TRANSFERABLE_IN_STAGE")
    np.testing.assert_array_equal(actual, predict(COUNTS[30:], COUNTS[:30]))


def test_recipe_shares_entry_between_splits_of_same_rows(stage_cache_directory, tmp_path):
    outputs = []
    for split in 30, 10:
        tables = {"a": COUNTS[split:], "b": COUNTS[:split]}
        domains = {name: create_table_domain(X, ["x"] * X.shape[0]) for name, X in tables.items()}
        msda.extract(msda.Settings(layers=2), domains, [], tmp_path)
        outputs.append(np.vstack([read_matrix(tmp_path / f"rows/{n}.safetensors") for n in "ba"]))
    assert len(list_entries(stage_cache_directory)) == 1
    np.testing.assert_array_equal(*outputs)
    np.testing.assert_allclose(outputs[0], fit_denoisers([COUNTS], 2, 0.7, CPU)[1][0], atol=1e-3)


@pytest.mark.parametrize("density", [0, 0.02, 1])
def test_kernels_for_large_operands_match_torch(monkeypatch, density):
    monkeypatch.setattr(matmul, "_MIN_UNCACHED_ELEMENTS", 1)
    rows = torch.tensor(sparse.random_array((30, 40), density=density, rng=0).toarray()).float()
    matrix = torch.arange(200.0).view(40, 5) / 200
    torch.testing.assert_close(matmul.multiply_without_grad(rows, matrix), rows @ matrix)
    torch.testing.assert_close(matmul.compute_gram_matrix(rows.T), rows.T @ rows)
