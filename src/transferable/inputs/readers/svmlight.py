"""Reader of sparse rows in the form `label index:value ...`. Labels are kept as strings."""

import re

import numpy as np
from scipy.sparse import csr_array

from transferable.domains import MAX_ABS_VALUE, UNLABELLED, Domain
from transferable.errors import InputError
from transferable.inputs.context import ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import normalise_name
from transferable.inputs.readers.text_io import open_text
from transferable.inputs.schema import InputSchema
from transferable.utils.formatting import format_list

LINE_PATTERN = re.compile(r"([^\s:,]++(?!\S))?(?:\s*+qid:\d++)?((?:\s*+\d{1,15}+:[^\s:]++)*+)")


def read_svmlight(context: ReadContext) -> ReadResult:
    labels, rows, malformed_lines, unlabelled_lines = [], [], [], []
    with open_text(context) as lines:
        for line_number, line in enumerate(lines, 1):
            check_size_limits(rows=line_number)
            if not (line := line.partition("#")[0].strip()):
                continue
            try:
                label, pairs = _parse_line(line)
            except ValueError:
                malformed_lines.append(line_number)
                continue
            labels.append(label)
            rows.append(pairs)
            if label == UNLABELLED and context.is_source:
                unlabelled_lines.append(line_number)
    if malformed_lines:
        raise InputError(
            f"line {format_list(malformed_lines, 100)}: not 'label index:value ...' with one label,"
            " finite values and each index once. Correct or delete the line."
        )
    diagnostics = Diagnostics(context.path)
    if unlabelled_lines:
        diagnostics.add_error(f"line {format_list(unlabelled_lines)}: no label. Add one.")
    if any(";" in label for label in labels):
        diagnostics.add_note("each label is read as 'class;comment', and the comment is skipped.")
        labels = [label.partition(";")[0] for label in labels]
    indices, values = np.concatenate([np.empty((0, 2)), *rows]).T
    column_count = int(indices.max(initial=-1)) + 1
    check_size_limits(columns=column_count, values=len(values))
    row_starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    parts = values.astype(np.float32), indices.astype(np.int32), row_starts
    table = csr_array(parts, shape=(len(rows), column_count)).sorted_indices()
    schema = InputSchema("svmlight", column_count, first_index=int(0 not in table.indices))
    table = _match_schema(table, context.expected, diagnostics) if context.expected else table
    ids = list(map(str, range(len(rows))))
    return ReadResult(Domain(ids, labels, table=table), diagnostics, schema)


def _parse_line(line: str) -> tuple[str, np.ndarray]:
    """Return the label and an array of (index, value) rows, or raise ValueError."""
    if not (parts := LINE_PATTERN.fullmatch(line)):
        raise ValueError(line)
    pairs = np.array(parts[2].replace(":", " ").split(), float).reshape(-1, 2)
    if len(set(pairs[:, 0].tolist())) < len(pairs) or not (abs(pairs) < MAX_ABS_VALUE).all():
        raise ValueError(line)
    return normalise_name(parts[1] or UNLABELLED), pairs


def _match_schema(table: csr_array, expected: InputSchema, diagnostics: Diagnostics) -> csr_array:
    """Give `table` the width of `expected`. The format states neither a width nor an index base."""
    (row_count, column_count), first_index = table.shape, int(0 not in table.indices)
    if expected.first_index == 1 - first_index:
        if column_count - first_index == (expected.width or 0) - expected.first_index:
            raise InputError(
                f"counts its columns from {first_index}, and the source from {1 - first_index}."
                " Save both with one index base, as with dump_svmlight_file(..., zero_based=False)."
            )
        if first_index == 0:
            diagnostics.add_note("uses index 0, and the source never does. Check the index bases.")
    if expected.width is None or expected.columns:
        return table
    if expected.kind != "svmlight" and first_index:
        if column_count != expected.width + 1:
            raise InputError("may count columns from 0 or from 1. Save both domains in one format.")
        return table[:, 1:]
    if column_count > expected.width:
        if expected.kind != "svmlight":
            return table  # `check_schema_compatible` reports the width.
        diagnostics.add_note(f"skipped indices above {expected.width - 1:,}, the source's highest.")
    table.resize(row_count, expected.width)
    return table
