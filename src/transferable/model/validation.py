"""Validation of the arguments of an estimator's methods."""

from collections import Counter
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_array

from transferable.domains import MAX_ABS_VALUE, Matrix
from transferable.errors import InputError
from transferable.model.outliers import clip_outliers


def get_column_names(X: Any) -> list | None:
    """Return the column names of a DataFrame or an Arrow table, and None for other inputs."""
    if _is_arrow_table(X):
        return X.column_names
    return list(X.columns) if hasattr(X, "columns") else None


def check_features(
    X: Any,
    name: str,
    feature_count: int | None = None,
    columns: list | None = None,
    clip: bool = False,
) -> Matrix:
    """Convert `X`, which error messages call `name`, to a finite float32 array or CSR array.

    `X` must have `feature_count` columns, and named columns are put in the order of `columns`.
    Values beyond `MAX_ABS_VALUE` are an error, unless `clip` is set and they are isolated outliers.
    """
    if columns is not None and get_column_names(X) not in (None, columns):
        X = _select_columns(X, columns, name)
    # check_array rejects repeated column names and np.matrix, which are unambiguous here.
    if hasattr(X, "iloc") and X.ndim == 2:
        X = X.set_axis(range(X.shape[1]), axis=1)
    X = np.asarray(X) if isinstance(X, np.matrix) else X
    if isinstance(X, np.ndarray) and X.dtype == np.float16:  # NumPy converts it slowly.
        X = torch.tensor(np.ascontiguousarray(X), dtype=torch.float32).numpy()
    try:
        X = check_array(X, "csr", dtype=[np.float32, np.float64], ensure_all_finite=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must have rows and columns of real numbers. {error}") from None
    if feature_count not in (None, X.shape[1]):
        raise InputError(  # scikit-learn's estimator checks match this wording.
            f"{name} has {X.shape[1]} features, but transferable is expecting {feature_count} "
            "features as input."
        )
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    magnitude = _compute_max_magnitude(X)
    if clip and MAX_ABS_VALUE <= magnitude < np.inf:
        magnitude = _compute_max_magnitude(X := clip_outliers(X))
    if not magnitude < MAX_ABS_VALUE:
        cells = sparse.coo_array(X)
        index = np.argmin(np.abs(cells.data) < MAX_ABS_VALUE)
        value = f"{cells.data[index]:g}".replace("nan", "NaN").replace("inf", "infinity")
        raise InputError(
            f"{name} contains {value} in row {cells.row[index]}, column {cells.col[index]}. "
            f"Every absolute value must be below {MAX_ABS_VALUE:g}: impute, rescale or drop it."
        )
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X, np.float32)
    return X.astype(np.float32, copy=False)


def check_vector(values: Any, row_count: int, name: str) -> np.ndarray:
    """Convert `values`, which error messages call `name`, to `row_count` objects."""
    cells = np.asarray(values, object)  # A string dtype would convert NaN to the label "nan".
    if cells.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{name} should be a 1d array with one entry for each of X's {row_count} rows, "
            f"but its shape is {cells.shape}."
        )
    return cells.ravel()


def check_sample_domain(sample_domain: Any, row_count: int) -> np.ndarray:
    """Convert `sample_domain` to `row_count` non-zero integers."""
    domains = check_vector(sample_domain, row_count, "sample_domain")
    for domain in set(domains):
        if isinstance(domain, bool) or not _is_integer(domain) or domain == 0:
            raise InputError(
                f"sample_domain contains {domain!r}. "
                "Mark source rows with 1, 2 and so on, and target rows with -1."
            )
    return domains.astype(np.int64)


def encode_labels(y: Any, is_source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes of `y[is_source]`, and the class index of each of those rows."""
    classes, indices = np.unique(select_labels(y, is_source), return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.item()!r}. At least two are needed.")
    return classes, indices


def select_labels(y: Any, mask: np.ndarray) -> np.ndarray:
    """Return `y[mask]`, after checking that its entries are all strings or all integers."""
    labels = check_vector(y, len(mask), "y")[mask]
    for row, label in zip(np.flatnonzero(mask), labels, strict=True):
        if not isinstance(label, str) and str(label) in ("None", "nan", "<NA>", "NaT"):
            raise InputError(f"y is missing (None or NaN) in row {row}. Label or drop that row.")
        if isinstance(label, Real) and not _is_integer(label):
            raise InputError(
                f"y is continuous: row {row} contains {label}. These methods predict classes, so "
                "bin y, or pass it as strings if each value is a class."
            )
    is_string = {isinstance(label, str) for label in labels}
    if len(is_string) > 1:
        raise InputError("y mixes strings and numbers. Give labels of one type.")
    values = np.asarray(y).ravel()[mask]
    if is_string == {False} and (values.dtype == object or isinstance(y, list | tuple)):
        return np.array(list(labels))  # Infer the dtype without the entries outside `mask`.
    return values


def format_label(label: Any) -> str:
    """Convert `label` to a string, so that NaN equals NaN and -1.0 equals -1."""
    return str(label).removesuffix(".0")


def match_placeholder(y: Any, placeholder: str | None) -> np.ndarray:
    """Return a mask of the entries of `y` for which `format_label` returns `placeholder`."""
    return np.array([format_label(label) == placeholder for label in np.asarray(y, object).flat])


def find_source_rows(y: Any, sample_domain: Any, placeholder: str | None) -> np.ndarray:
    """Return a mask of the source rows, from `sample_domain` or else from `placeholder` in `y`."""
    if sample_domain is None:
        is_source = ~match_placeholder(y, placeholder)
    else:
        is_source = check_sample_domain(sample_domain, len(y)) > 0
    if not is_source.any():
        raise InputError(
            "Every row is marked as a target row, so none can be scored. Score against true "
            "labels without sample_domain, or cross-validate with cv=transferable.SourceKFold()."
        )
    return is_source


def select_rows(X: Matrix, mask: np.ndarray) -> Matrix:
    """Return `X[mask]`, as a view if `X` is dense and the rows are contiguous."""
    indices = np.flatnonzero(mask)
    first, last = indices[0], indices[-1]
    return X[first : last + 1] if last - first < len(indices) else X[indices]


def _compute_max_magnitude(X: Matrix) -> float:
    return float(np.maximum(-X.min(), X.max()))  # NaN if X contains NaN.


def _is_integer(value: Any) -> bool:
    return isinstance(value, Real) and float(value).is_integer()


def _select_columns(frame: Any, columns: list, name: str) -> Any:
    actual, expected = Counter(get_column_names(frame)), Counter(columns)
    if actual != expected or len(expected) < len(columns):
        raise InputError(
            f"{name} must have the source's columns, each once. "
            f"It lacks {list(expected - actual)} and adds {list(actual - expected)}."
        )
    return frame.select(columns) if _is_arrow_table(frame) else frame[columns]


def _is_arrow_table(X: Any) -> bool:
    # Test the type, because a pandas column of this name is an attribute of the instance.
    return hasattr(type(X), "column_names")
