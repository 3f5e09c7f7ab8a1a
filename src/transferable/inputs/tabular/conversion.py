"""Conversion of a raw table to a domain: its ids, labels and features."""

from dataclasses import replace
from itertools import batched
from typing import cast

import numpy as np
import pyarrow as pa

from transferable.domains import MAX_ABS_VALUE, UNLABELLED, Domain, RawColumn, RawKind
from transferable.errors import InputError
from transferable.inputs.context import Columns, RawTable, ReadContext, ReadResult
from transferable.inputs.images.list_files import resolve_image_paths
from transferable.inputs.matching import check_columns, make_match_key, match_names
from transferable.inputs.schema import FEATURE_ROLES, ColumnRole, InputSchema
from transferable.inputs.tabular import cell_parsing, list_columns, role_inference
from transferable.inputs.tabular.arrow_types import is_list_type
from transferable.inputs.tabular.cell_parsing import format_cells, is_missing, parse_categories
from transferable.inputs.tabular.dates import infer_date_orders, parse_dates
from transferable.inputs.tabular.list_columns import (
    get_vector_name,
    parse_tags,
    split_vector_column,
)
from transferable.inputs.tabular.role_inference import find_id_columns, infer_schema
from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by

PARSERS = {"category": parse_categories, "tags": parse_tags, "text": cell_parsing.parse_texts}
BLOCK_CELLS = 2**16  # Short columns are parsed together, since each Arrow call has a fixed cost.


def convert_table(table: RawTable, context: ReadContext) -> ReadResult:
    """Convert `table` by the schema `context.expected`, or by its own if that names no columns."""
    if not len(table.row_numbers):
        raise InputError("has a header and no rows.")
    original, expected, diagnostics = table.get_named_columns(), context.expected, table.diagnostics
    columns = _mask_missing_values(original, context) if context.options.missing else original
    if expected and expected.columns is not None:
        # Only the first source's features are used, so no other column can leak a label.
        features, others = _split_expected_features(columns, expected)
        label_name, labels = _read_labels(list(others), original, table, context)
        others = {name: column for name, column in others.items() if name != label_name}
        schema = _match_schema(features, others, expected, table)
    else:
        label_name, labels = _read_labels(list(columns), original, table, context)
        schema, notes = infer_schema(columns, label_name, context, table.declared_roles)
        diagnostics.notes.extend(f"{context.path}: {note}" for note in notes)
        features = {name: columns[name] for name in schema.get_columns_with_role(*FEATURE_ROLES)}
        if not features and schema.kind == "table":
            roles = [f"{name!r} is {role}" for name, role in schema.roles.items()][:20]
            raise InputError(f"has no column to learn from: {', '.join(roles)}.")
    # Duplicate names are harmless in unused columns, or if the user ignores the second column.
    ignored = (expected or schema).get_columns_with_role(ColumnRole.IGNORED)
    names = [name for name in [*features, label_name or ""] if f"{name} (2)" not in ignored]
    table.check_unique_names(names)
    id_names = schema.get_columns_with_role(ColumnRole.ID)
    ids = format_cells(original[id_names[0]]) if id_names else None
    if image_names := schema.get_columns_with_role(ColumnRole.IMAGES):
        paths = format_cells(columns[image_names[0]])
        domain = Domain(ids or paths, labels, resolve_image_paths(paths, context.path))
        return ReadResult(domain, diagnostics, schema)
    ids = ids or table.default_ids or list(map(str, range(len(labels))))
    dates = {n: format_cells(features[n]) for n in schema.get_columns_with_role(ColumnRole.DATE)}
    schema = replace(schema, date_orders=infer_date_orders(dates, schema, table))
    numeric: Columns = {}
    raw, vectors = {}, schema.get_columns_with_role(ColumnRole.VECTOR)
    for name, column in features.items():
        if (role := schema.roles[name]) == ColumnRole.DATE:
            raw[name] = RawColumn("date", parse_dates(name, dates[name], schema, table))
        elif role in PARSERS:
            raw[name] = RawColumn(cast(RawKind, role.value), PARSERS[role](column))
        else:
            numeric |= split_vector_column(name, column) if name in vectors else {name: column}
    domain = Domain(ids, labels, None, _build_matrix(numeric, table), list(numeric), raw)
    _check_no_totals_row(domain, table)
    cells = {name: x for name, x in features.items() if get_vector_name(name) == name}
    return ReadResult(domain, diagnostics, schema, cells)


def _mask_missing_values(columns: Columns, context: ReadContext) -> Columns:
    names = {entry.rpartition("=")[0] for entry in context.options.missing} - {""}
    role_inference.match_option_columns("--missing", list(names), list(columns), context)
    get_values, mask_values = context.options.get_missing_values, cell_parsing.mask_values
    return {name: mask_values(columns[name], get_values(name) + get_values("")) for name in columns}


def _split_expected_features(columns: Columns, expected: InputSchema) -> tuple[Columns, Columns]:
    """Return the features of `expected`, with its names and order, and the other `columns`."""
    others, elements = dict(columns), group_by(expected.columns or [], get_vector_name)
    vector_names = [name for name in elements if elements[name] != [name]]
    for name, match in match_names(vector_names, list(others)).items():
        if is_missing(others[match]).all():
            nulls = pa.chunked_array([pa.nulls(len(others.pop(match)))])
            others |= dict.fromkeys(elements[name], nulls)
        elif list_columns.is_vector_column(others[match]):
            others |= split_vector_column(name, others.pop(match))
    matches = match_names(names := expected.feature_names, list(others))
    return {name: others.pop(matches[name]) for name in names if name in matches}, others


def _read_labels(
    names: list[str], columns: Columns, table: RawTable, context: ReadContext
) -> tuple[str | None, list[str]]:
    """Return the label column among `names`, if there is one, and each row's label."""
    options, expected = context.options, context.expected
    # A column that has another role, by an option or in the source, is never the label.
    reserved = [*options.ignore, *options.text, *filter(None, [options.id])]
    reserved += [name for name in expected.roles if name != expected.label] if expected else []
    excluded = set(match_names(reserved, names).values())
    candidates = [name for name in names if name in columns and name not in excluded]
    name, labels = None, [UNLABELLED] * len(table.row_numbers)
    with table.diagnostics.collect_errors():
        is_label_last = table.is_label_last or not options.header
        name = role_inference.select_label_column(candidates, context, is_label_last)
        if name is not None:
            if is_list_type(columns[name].type):
                raise InputError(f"{name!r} holds lists. Give each row one class.")
            labels = format_cells(columns[name])
            if context.is_source and UNLABELLED in labels:
                rows = format_list(table.row_numbers[np.array(labels) == UNLABELLED])
                raise InputError(f"row {rows}: {name!r} is empty. Label or delete the row.")
    return name, labels


def _match_schema(
    features: Columns, others: Columns, expected: InputSchema, table: RawTable
) -> InputSchema:
    """Return a schema with the features of `expected`, and its id column or an inferred one."""
    matches = match_names(list(expected.roles), list(others))
    extra = {name: column for name, column in others.items() if name not in matches.values()}
    id_names = [matches[n] for n in expected.get_columns_with_role(ColumnRole.ID) if n in matches]
    candidates = {name: extra[name] for name in extra if get_vector_name(name) == name}
    id_names += find_id_columns(candidates, role_inference.infer_column_types(candidates))
    unused = [name for name in extra if name not in id_names]
    check_columns([*features, *unused], expected.feature_names, table.diagnostics)
    for name in dict.fromkeys(map(get_vector_name, unused)):
        if expected.roles.get(name) == ColumnRole.VECTOR:
            table.diagnostics.add_error(f"has longer lists in {name!r} than the source has.")
    roles = {name: expected.roles.get(name, ColumnRole.NUMBER) for name in features}
    return replace(expected, roles=roles | dict.fromkeys(id_names[:1], ColumnRole.ID))


def _check_no_totals_row(domain: Domain, table: RawTable) -> None:
    """Report a last row that has `Total` as its id, as its label or in the first column."""
    first_column = [table.columns[0].to_pylist()] if table.columns[0].type == pa.string() else []
    for cells in [domain.ids, domain.labels, *first_column]:
        is_total = make_match_key(cells[-1]) in ("total", "totals", "grandtotal")
        # A total follows at least two rows. Otherwise `Total` is a category.
        if is_total and cells.count(cells[-1]) == 1 and len(cells) > 2:
            raise InputError(f"row {table.row_numbers[-1]} is a row of totals. Delete it.")


def _build_matrix(features: Columns, table: RawTable) -> np.ndarray:
    """Parse the numeric `features`, with NaN for a missing value, and report invalid cells."""
    names, columns, row_count = list(features), list(features.values()), len(table.row_numbers)
    mark = cell_parsing.detect_number_format(columns, table.may_group_with_points)
    matrix = np.empty((row_count, len(names)), np.float32)
    # Columns with the same invalid rows and cells share one message.
    names_by_error: dict[tuple[str, str], list[str]] = {}
    groups = group_by(range(len(names)), lambda index: columns[index].type.id).values()
    block_size = 1 + BLOCK_CELLS // row_count
    for indices in (block for x in groups for block in batched(x, block_size, strict=False)):
        if is_list_type(columns[indices[0]].type):
            raise InputError(f"has lists in {names[indices[0]]!r}, where the source has numbers.")
        cells = pa.chunked_array([chunk for index in indices for chunk in columns[index].chunks])
        values = cell_parsing.parse_numbers(cells, mark)
        matrix[:, indices] = values.reshape(-1, row_count).T
        is_invalid = abs(values) >= MAX_ABS_VALUE
        if cells.type == pa.string() and (is_nan := np.isnan(values)).any():
            is_invalid[is_nan] = ~is_missing(cells.filter(is_nan))
        masks = is_invalid.reshape(-1, row_count)
        for i in np.flatnonzero(masks.any(axis=1)):
            invalid = dict.fromkeys(format_cells(columns[indices[i]].filter(masks[i])[:100]))
            key = format_list(table.row_numbers[masks[i]], 100), format_list(invalid, 3)
            names_by_error.setdefault(key, []).append(names[indices[i]])
    for (rows, examples), names in names_by_error.items():
        table.diagnostics.add_error(
            f"row {rows}, column {format_list(names)}: not a usable number ({examples}). Write a"
            f" number such as -1234{mark}5, below {MAX_ABS_VALUE:g} and with no unit or thousands"
            " separator, name the value with --missing, or the column with --category or --ignore."
        )
    return matrix
