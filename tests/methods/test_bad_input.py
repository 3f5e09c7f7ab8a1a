import numpy as np
import pandas as pd
import pytest
from helpers.synthetic_data import make_fast_estimator, make_shifted_blobs
from scipy import sparse

import transferable
from transferable.errors import InputError, TooLargeError

X, y, TARGET, _ = make_shifted_blobs()


@pytest.mark.parametrize(
    ("source", "labels", "target", "message"),
    [
        (X, y, None, "X_target="),
        (X, y[:-1], TARGET, "each of X's 60 rows"),
        (X, np.zeros(60), TARGET, "At least two"),
        (X, ["a", "b"] * 29 + ["a", float("nan")], TARGET, "missing .* in row 59"),
        (X, pd.array([1, 2] * 29 + [None, 1]), TARGET, "missing .* in row 58"),
        (X, ["a", 1] * 30, TARGET, "mixes strings and numbers"),
        (X, y + 0.25, TARGET, "continuous: row 0"),
        (X, [*y[:-1], np.inf], TARGET, "continuous: row 59"),
        (X * 1j, y, TARGET, "real numbers"),
        (X, y, TARGET[:, 1:], "X_target has 39 features, .* expecting 40"),
        (X, y, TARGET[:0], "must have rows and columns"),
        (X, y, TARGET * np.inf, "infinity in row 0"),
        (pd.DataFrame(X).assign(name="a"), y, TARGET, "real numbers. could not convert"),
        (pd.DataFrame(X), y, pd.DataFrame(TARGET).rename(columns={0: "x"}), r"lacks \[0\]"),
    ],
)
def test_fit_error_names_invalid_input(source, labels, target, message):
    with pytest.raises(InputError, match=message):
        make_fast_estimator("dann").fit(source, labels, X_target=target)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_domain": [1, -1]}, "each of X's 60 rows"),
        ({"sample_domain": [1, 0] * 30}, "contains 0"),
        ({"sample_domain": [True] * 60}, "contains True"),
        ({"sample_domain": [1, np.nan] * 30}, "contains nan"),
        ({"sample_domain": ["source"] * 60}, "contains 'source'"),
        ({"sample_domain": [-1] * 60}, "no source row"),
        ({"sample_domain": [1, 2] * 30}, "mark them with -1"),
        ({"sample_domain": [1, -1] * 30, "X_target": TARGET}, "Pass the target once"),
    ],
)
def test_fit_error_names_invalid_sample_domain(arguments, message):
    with pytest.raises(InputError, match=message):
        make_fast_estimator("dann").fit(X, y, **arguments)


def test_label_error_index_counts_target_rows():
    with pytest.raises(InputError, match=r"missing .* in row 59"):
        make_fast_estimator("dann").fit(X, [*y[:-1], None], sample_domain=[-1] * 30 + [1] * 30)


def test_unknown_names_and_invalid_hyperparameters_raise():
    with pytest.raises(InputError, match="Did you mean 'tat'"):
        transferable.create("TAT")
    with pytest.raises(InputError, match="no setting 'inner_step'"):
        transferable.create("tat", inner_step=3)
    with pytest.raises(InputError, match=r"TAT.steps: .* it is 0"):
        transferable.TAT(steps=0).fit(X, y, X_target=TARGET)


def test_fit_raises_when_training_diverges():
    with pytest.raises(InputError, match="diverged"):
        make_fast_estimator("deep_coral", learning_rate=1e20).fit(X, y, X_target=TARGET)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("tjm", (30_000, 10)),
        ("msda", (10, 30_000)),
        ("coral", (10, 30_000)),
        ("mda", (9000, 10**6)),
    ],
)
def test_too_large_error_states_required_memory(name, shape):
    rows = sparse.eye_array(*shape, format="csr")
    with pytest.raises(TooLargeError, match=r"would need about [\d.,]+ GiB"):
        transferable.create(name).fit(rows, np.arange(shape[0]) % 2, X_target=rows)


@pytest.mark.filterwarnings("ignore:the matrix subclass:PendingDeprecationWarning")
@pytest.mark.parametrize(
    "convert",
    [
        np.asmatrix,
        lambda rows: pd.DataFrame(rows, columns=["repeated"] * 40),
        lambda rows: pd.DataFrame(rows).rename(columns={0: "first"}).astype("Float32"),
    ],
    ids=["matrix", "repeated names", "mixed names and nullable dtype"],
)
def test_fit_accepts_unambiguous_inputs_that_check_array_rejects(convert):
    model = transferable.create("nearest").fit(convert(X), y)
    assert model.score(convert(X), y) == 1
