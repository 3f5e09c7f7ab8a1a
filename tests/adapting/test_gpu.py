"""`adapt` and `predict` on a GPU or a fake CUDA device."""

import numpy as np
import pandas as pd
import pytest
from helpers.fake_cuda import use_real_or_fake_cuda

import transferable


@pytest.mark.parametrize("label_count", [0, 12])
@pytest.mark.parametrize("column_count", [5, 300])
def test_model_fitted_on_gpu_predicts_the_same_on_cpu(write_tables, column_count, label_count):
    target, rng = write_tables(["a", "b", "c"]), np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(0, 0.1, (len(target), column_count))).add_prefix("noise")
    source, rows = pd.read_csv("source.csv").join(noise), target.drop(columns="label").join(noise)
    known = target[["id", "label"]][:label_count] if label_count else None
    with use_real_or_fake_cuda():
        result = transferable.adapt(source, rows, known=known, out="out")
        on_gpu = transferable.load("out").predict(rows)
    assert (
        result.predictions.labels
        == transferable.adapt(source, rows, known=known).predictions.labels
    )
    on_cpu = transferable.load("out").predict(rows)
    np.testing.assert_allclose(on_cpu.probabilities, on_gpu.probabilities, atol=1e-4)
