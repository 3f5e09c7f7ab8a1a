"""Reduction of any Arrow type to three: numbers, strings, and lists of numbers."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TO_STRING = pc.CastOptions(pa.string())  # Creating these costs more than casting a short column.


def create_column(values: Any) -> pa.ChunkedArray:
    """Convert a list or an array. Values of mixed types become strings, as in a CSV file."""
    try:
        array = pa.array(values, from_pandas=True)
        # Arrow casts Python dates to the type of the first, which can drop times or change zones.
        is_date = pa.types.is_date(data_type := array.type) or pa.types.is_timestamp(data_type)
        is_mixed = is_date and getattr(values, "dtype", np.dtype(object)) == np.dtype(object)
    except pa.ArrowException, OverflowError:
        is_mixed = True
    if is_mixed:
        array = pa.array([_serialise_value(value) for value in values], pa.string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def flatten_column(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Yield (name, column) with a supported type. A struct yields one column per field."""
    data_type = column.type
    item_type = data_type.value_type if is_list_type(data_type) else data_type
    if _is_numeric(item_type) or pa.types.is_null(data_type):
        yield name, column
    elif isinstance(data_type, pa.BaseExtensionType):  # A tensor is stored as a list.
        yield from flatten_column(name, column.cast(data_type.storage_type))
    elif pa.types.is_dictionary(data_type):
        yield from flatten_column(name, pc.dictionary_decode(column))
    elif pa.types.is_struct(data_type):
        for field, child in zip(data_type, column.flatten(), strict=True):
            yield from flatten_column(f"{name}.{field.name}", child)
    elif pa.types.is_duration(data_type):
        yield name, pc.divide(column.cast(pa.duration("us"), safe=False).cast("int64"), 1e6)
    elif is_list_type(data_type):
        yield name, pa.chunked_array([map(_serialise_value, column.to_pylist())], pa.string())
    else:
        yield name, _to_strings(column)


def is_list_type(data_type: pa.DataType) -> bool:
    return isinstance(data_type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))


def _is_numeric(dtype: pa.DataType) -> bool:
    return pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype)


def _to_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        column = column if column.type == pa.string() else pc.cast(column, options=TO_STRING)
        return column.fill_null("") if column.null_count else column
    except pa.ArrowException:  # Binary data is usable neither as a feature nor as an id.
        return pa.chunked_array([[""] * len(column)], pa.string())


def _serialise_value(value: Any) -> str:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_null = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
    return "" if is_null else str(value)
