import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from transferable.runtime.compute import kernels, precision
from transferable.runtime.compute.matmul import compute_gram_matrix


@given(st.integers(1, 400), st.integers(1, 80))
def test_gram_matrix_matches_matmul(row_count, column_count):
    rows = torch.randn(row_count, column_count, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(compute_gram_matrix(rows), rows @ rows.T, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(precision._CPU_CAPABILITY not in ("AVX2", "AVX512"), reason="needs x86")
def test_installed_torch_has_every_onednn_operator():
    assert kernels.has_onednn_operators()


@pytest.mark.parametrize(
    ("name", "argument_count"),
    [
        ("mkldnn._removed.default", 6),
        ("mkldnn._linear_pointwise.default", 5),
        ("mkldnn._linear_pointwise.default", 7),
    ],
)
def test_removed_or_changed_operator_disables_onednn(name, argument_count, monkeypatch):
    monkeypatch.setitem(kernels._ARGUMENT_COUNTS, name, argument_count)
    assert not kernels.has_onednn_operators.__wrapped__()
