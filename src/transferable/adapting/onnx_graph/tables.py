"""ONNX nodes that compute what `TableEncoder` does, from one input per column."""

import numpy as np
from onnx import TensorProto

from transferable.adapting.onnx_graph.builder import GraphBuilder
from transferable.encoders.columns import DAYS_PER_WEEK, DAYS_PER_YEAR, EPOCH, ColumnEncoder
from transferable.encoders.hashing import hash_value
from transferable.encoders.table import TableEncoder
from transferable.inputs.matching import make_match_key
from transferable.inputs.missing_values import EMPTY_PATTERN, NULL_PATTERN
from transferable.inputs.schema import ColumnRole, InputSchema
from transferable.inputs.tabular.list_columns import get_vector_name
from transferable.utils.iterables import group_by

SECONDS_PER_DAY = 86_400


def add_table_features(builder: GraphBuilder, encoder: TableEncoder, schema: InputSchema) -> str:
    """Add the inputs of a table with `schema`, and return its features under `encoder`."""
    node, columns = builder.add_node, encoder.columns
    blocks = _add_numeric_features(builder, columns, schema)
    for name, categories in columns.categories.items():
        if categories or columns.buckets[name]:
            blocks.append(_add_category_features(builder, name, columns, schema))
    table = node("Concat", *blocks, axis=1) if blocks else ""
    if not encoder.text:
        return table
    if encoder.vocabulary is None:
        from transferable.adapting.onnx_graph.backbones import add_text_features  # Imports torch.

        text = add_text_features(builder, encoder.text, encoder.text_columns or [])
    else:
        text = builder.add_input(
            "counts",
            np.float32,
            ["rows", len(encoder.vocabulary) + encoder.hashed_term_columns],
            kind="counts",
            columns=schema.get_columns_with_role(ColumnRole.TEXT),
            vocabulary=encoder.vocabulary,
            bucket_count=encoder.hashed_term_columns,
        )
        text = builder.normalise_rows(node("Log", node("Add", text, 1.0))) if table else text
    if not table:
        return text
    scaled = node("Mul", node("Sub", table, encoder.centres), encoder.factors)
    return node("Concat", text, scaled, axis=1)


def _add_numeric_features(
    builder: GraphBuilder, encoder: ColumnEncoder, schema: InputSchema
) -> list[str]:
    """Return the imputed numbers and dates as one block, or no block if there are none."""
    node, blocks = builder.add_node, []
    if schema.width and not schema.columns:
        blocks.append(
            builder.add_input("matrix", np.float32, ["rows", schema.width], kind="matrix")
        )
    groups = group_by(
        schema.columns or [], lambda n: n if n in schema.roles else get_vector_name(n)
    )
    for name, elements in groups.items():
        if elements != [name]:
            blocks.append(
                builder.add_input(name, np.float32, ["rows", len(elements)], kind="vector")
            )
            continue
        values = node(
            "Unsqueeze", builder.add_input(name, np.float32, ["rows"], kind="number"), [1]
        )
        for sentinel in schema.sentinels.get(name, []):
            values = node("Where", node("Equal", values, float(sentinel)), np.nan, values)
        blocks.append(values)
    blocks += [
        _add_date_features(builder, n) for n in schema.get_columns_with_role(ColumnRole.DATE)
    ]
    if not blocks:
        return []
    table = node("Concat", *blocks, axis=1)
    if encoder.sparse_columns:
        table = node("Gather", table, encoder.sparse_columns, axis=1)
    return [
        node("Where", node("IsNaN", table), encoder.medians, table) if encoder.medians else table
    ]


def _add_date_features(builder: GraphBuilder, name: str) -> str:
    node = builder.add_node
    seconds = node("Unsqueeze", builder.add_input(name, np.float64, ["rows"], kind="date"), [1])
    days = node("Div", node("Sub", seconds, EPOCH.astype(np.float64)), np.float64(SECONDS_PER_DAY))
    periods = node("Div", days, np.array([DAYS_PER_YEAR, DAYS_PER_YEAR, DAYS_PER_WEEK, 1]))
    whole_periods = node("Mul", node("Floor", periods), np.array([0.0, 1, 1, 1]))
    return node("Cast", node("Sub", periods, whole_periods), to=TensorProto.FLOAT)


def _add_category_features(
    builder: GraphBuilder, name: str, encoder: ColumnEncoder, schema: InputSchema
) -> str:
    """Return the one-hot and the hashed features of the category or tags column `name`."""
    node, categories, buckets = builder.add_node, encoder.categories[name], encoder.buckets[name]
    is_tags = schema.roles[name] == ColumnRole.TAGS
    shape = ["rows", f"{name} tags"] if is_tags else ["rows"]
    values = builder.add_input(name, object, shape, kind=schema.roles[name], values=categories)
    values = node("Reshape", values, [0, -1, 1])  # Axes: row, tag, feature.
    pattern = "^$" if is_tags else EMPTY_PATTERN if name in schema.literal_nulls else NULL_PATTERN
    is_missing = node("RegexFullMatch", values, pattern=pattern)
    by_key = group_by(range(len(categories)), lambda index: make_match_key(categories[index]))
    lookup = {"": -1} | {key: group[0] for key, group in by_key.items() if len(group) == 1}
    lookup |= {value: index for index, value in enumerate(categories)}
    table = {"keys_strings": list(lookup), "values_int64s": list(lookup.values())}
    indices = node("LabelEncoder", values, domain="ai.onnx.ml", default_int64=-1, **table)
    indices = node("Where", is_missing, -1 if is_tags else lookup[""], indices)
    blocks = [node("Equal", indices, np.arange(len(categories)))] if categories else []
    if buckets:  # ONNX has no operator that hashes a string.
        description = {"kind": "hashes", "column": name, "bucket_count": encoder.bucket_count}
        hashes = builder.add_input(f"{name}.hashes", np.int64, [*shape, 2], **description)
        missing_hashes = (-1, -1) if is_tags else hash_value("", encoder.bucket_count)
        hashes = node("Where", is_missing, missing_hashes, node("Reshape", hashes, [0, -1, 2]))
        hashes = node("Where", node("Less", indices, 0), hashes, -1)
        blocks.append(node("Equal", node("Reshape", hashes, [0, -1, 1]), buckets))
    matches = (node("Cast", block, to=TensorProto.FLOAT) for block in blocks)
    return node("Concat", *(node("ReduceMax", x, [1], keepdims=0) for x in matches), axis=1)
