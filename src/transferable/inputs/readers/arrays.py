"""Conversion of named arrays to a domain: a feature matrix, and label, id and name vectors."""

import numpy as np
from scipy import sparse

from transferable.domains import MAX_ABS_VALUE, UNLABELLED, Domain, Matrix, to_dense
from transferable.errors import InputError
from transferable.inputs.context import ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import check_columns, match_names
from transferable.inputs.readers.array_files import Arrays
from transferable.inputs.schema import ColumnRole, InputSchema
from transferable.inputs.tabular.cell_parsing import format_cell
from transferable.inputs.tabular.role_inference import ID_NAMES, select_label_column
from transferable.utils.formatting import format_list

FEATURE_NAMES = ["X", "features", "fts", "feas", "fea", "embeddings", "data"]
COLUMN_NAMES = ["columns", "feature_names"]


def read_arrays(arrays: Arrays, context: ReadContext) -> ReadResult:
    expected, diagnostics = context.expected, Diagnostics(context.path)
    matrix, arrays = _split_features(arrays)
    matrix, label_name, labels = _split_labels(matrix, arrays, context)
    id_name = _find_first([*filter(None, [context.options.id]), "id", "ids", *ID_NAMES], arrays)
    ids = _get_vector(arrays, id_name)
    columns = _get_vector(arrays, _find_first(COLUMN_NAMES, arrays))
    if context.path.suffix.lower() == ".mat":
        # MATLAB code often stores one example per column.
        (height, width), vector = matrix.shape, labels or ids
        if height == width:
            diagnostics.add_note("the matrix is square, and each row is taken as an example.")
        elif len(vector) == width if vector else expected and expected.width == height:
            diagnostics.add_note("each column of the matrix is taken as an example.")
            matrix = matrix.T
    row_count, column_count = matrix.shape
    check_size_limits(rows=row_count, columns=column_count)
    for noun, vector in ("labels", labels), ("ids", ids), ("column names", columns):
        if vector is not None and len(vector) != (column_count if vector is columns else row_count):
            raise InputError(
                f"has {len(vector):,} {noun} for {row_count:,} rows of {column_count:,} features."
                " Save the matrix with one row per example, or name other labels with --label."
            )
    if columns and len(set(columns)) < column_count:
        raise InputError("has duplicate column names. Give each column a unique name.")
    if context.is_source and labels and UNLABELLED in labels:
        rows = format_list(np.flatnonzero(np.array(labels) == UNLABELLED))
        diagnostics.add_error(f"row {rows}: {label_name!r} is missing. Label or delete the row.")
    if columns and expected and expected.columns:
        check_columns(columns, expected.feature_names, diagnostics)
        indices = {name: index for index, name in enumerate(columns)}
        matches = match_names(expected.feature_names, columns)
        columns = [name for name in expected.feature_names if name in matches]
        matrix = matrix[:, [indices[matches[name]] for name in columns]]
    ids, labels = ids or list(map(str, range(row_count))), labels or [UNLABELLED] * row_count
    domain = Domain(ids, labels, table=_to_finite_float32(matrix, diagnostics), columns=columns)
    named_roles = (label_name, ColumnRole.LABEL), (id_name, ColumnRole.ID)
    roles = {name: role for name, role in named_roles if name}
    return ReadResult(domain, diagnostics, InputSchema("table", label=label_name, roles=roles))


def _split_features(arrays: Arrays) -> tuple[Matrix, Arrays]:
    """Return the matrix named in `FEATURE_NAMES` or else the only matrix, and the other arrays."""
    numeric = {name: x for name, x in arrays.items() if x is not None and x.dtype.kind in "biuf"}
    matrices = {name: m for name, x in numeric.items() if (m := _drop_unit_axes(x)).ndim == 2}
    candidates = [name for name, array in matrices.items() if min(array.shape) > 1]
    name = _find_first(FEATURE_NAMES, matrices) or (candidates[0] if len(candidates) == 1 else None)
    if name is None:
        raise InputError(
            f"has no single matrix of numbers among {format_list(arrays)}."
            " Save the features as a two-dimensional array named 'X'."
        )
    return matrices[name], {key: array for key, array in arrays.items() if key != name}


def _split_labels(
    matrix: Matrix, arrays: Arrays, context: ReadContext
) -> tuple[Matrix, str | None, list[str] | None]:
    """Return the features, and the name and values of the labels: an array or the last column."""
    if arrays and (name := select_label_column(list(arrays), context, is_last=False)):
        return matrix, name, _get_vector(arrays, name)
    has_only_features = context.expected is not None and context.expected.width == matrix.shape[1]
    if not context.options.header and not has_only_features:
        labels = list(map(format_cell, to_dense(matrix[:, -1:]).ravel().tolist()))
        return matrix[:, :-1], "last column", labels
    if context.is_source:
        raise InputError(
            "holds a matrix and no labels. If they are its last column, pass --no-header."
            " Otherwise save both in one file: np.savez('source.npz', X=features, y=labels)."
        )
    return matrix, None, None


def _find_first(names: list[str], arrays: Arrays) -> str | None:
    matches = match_names(names, list(arrays))
    return next((matches[name] for name in names if name in matches), None)


def _drop_unit_axes(array: Matrix) -> Matrix:
    """Squeeze `array` to two dimensions. Pooled features have the shape (rows, channels, 1, 1)."""
    while array.ndim > 2 and 1 in array.shape:
        array = array.squeeze(array.ndim - 1 - array.shape[::-1].index(1))
    return array


def _get_vector(arrays: Arrays, name: str | None) -> list[str] | None:
    if name is None:
        return None
    if (array := arrays[name]) is None:
        raise InputError(f"{name!r} needs pickle, which can run code. Save it with .astype(str).")
    if sparse.issparse(array) or sum(length > 1 for length in array.shape) > 1:
        raise InputError(f"{name!r} is a matrix. Save one value per row, and labels not one-hot.")
    return list(map(format_cell, array.ravel().tolist()))


def _to_finite_float32(matrix: Matrix, diagnostics: Diagnostics) -> Matrix:
    """Convert `matrix` to float32, and report the values that are not below `MAX_ABS_VALUE`."""
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray):
            matrix = np.array(matrix, np.float32, order="C")
            is_invalid = ~(abs(matrix) < MAX_ABS_VALUE)
            rows, columns = (np.flatnonzero(is_invalid.any(axis=axis)) for axis in (1, 0))
        else:
            matrix = sparse.csr_array(matrix, dtype=np.float32)
            entries = matrix.tocoo()
            is_invalid = ~(abs(entries.data) < MAX_ABS_VALUE)
            rows, columns = (np.unique(indices[is_invalid]) for indices in entries.coords)
    if len(rows):
        diagnostics.add_error(
            f"row {format_list(rows, 100)}, column {format_list(columns)} (counted from 0): missing"
            f" (NaN), infinite or above {MAX_ABS_VALUE:g}. Replace the value or delete the row."
        )
    return matrix
