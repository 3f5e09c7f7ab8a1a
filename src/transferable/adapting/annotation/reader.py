"""Reading and validation of the `--known` file: the user's labels for target rows."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from transferable.adapting.annotation.csv_file import (
    CHECK,
    ROW_HASH_COLUMN,
    TEACH,
    Annotation,
    make_row_names,
)
from transferable.domains import UNKNOWN, UNLABELLED
from transferable.errors import InputError
from transferable.inputs.diagnostics import raise_collected_errors
from transferable.inputs.loading import DomainPair, read_string_columns
from transferable.inputs.matching import make_match_key, match_names
from transferable.inputs.missing_values import PLACEHOLDER_LABELS
from transferable.inputs.schema import ColumnRole, InputSchema
from transferable.inputs.tabular.role_inference import find_label_column
from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by

APOSTROPHES = "'\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}"


class _NameIndex:
    """Look up the indices in `names` that match a cell.

    If there is no exact match, ignore a leading apostrophe, letter case and leading zeros, which
    spreadsheet applications change.
    """

    def __init__(self, names: Sequence[str]):
        self.names, self.by_name = names, group_by(range(len(names)), names.__getitem__)

    @cached_property
    def by_key(self) -> dict[str, list[int]]:
        keys = [make_match_key(name.lstrip(APOSTROPHES)) for name in self.names]
        return group_by(range(len(keys)), keys.__getitem__)

    def find_indices(self, cell: str) -> list[int]:
        stripped = cell.lstrip(APOSTROPHES)
        exact = self.by_name.get(cell) or self.by_name.get(stripped)
        return exact or self.by_key.get(make_match_key(stripped), [])


def read_annotations(
    data: Any, pair: DomainPair, class_names: list[str], encoding: str = "utf-8"
) -> list[Annotation]:
    """Read the rows of `data`, a path or a DataFrame, and append any notes to `pair.notes`."""
    try:
        columns, diagnostics = read_string_columns(data, "known", encoding)
    except InputError as error:
        raise InputError(str(error).replace("--encoding", "--known-encoding")) from None
    with diagnostics.collect_errors():
        selected_columns = _select_columns(columns, pair.schema)
    raise_collected_errors(diagnostics)
    names, classes = make_row_names(pair.target.ids), _NameIndex(sorted({*class_names, UNKNOWN}))
    id_index, name_index = _NameIndex(pair.target.ids), _NameIndex(names)
    by_row: dict[int, Annotation] = {}
    spellings: dict[str, str] = {}  # The first spelling of each new class.
    for id, purpose, label, row_hash in zip(*selected_columns, strict=True):
        rows = name_index.find_indices(id) if "#" in id and id not in id_index.by_name else []
        rows = rows or id_index.find_indices(id)
        if not label and len(rows) != 1:
            continue
        with diagnostics.collect_errors():
            row, purpose = _get_single_row(id, rows), _parse_purpose(id, purpose)
            if (label := _parse_label(id, label, classes)) not in classes.by_name:
                label = spellings.setdefault(make_match_key(label), label)
            new = Annotation(row, names[row], purpose, label, row_hash)
            by_row[row] = _merge_annotations(by_row.get(row, new), new)
    training_classes = {a.label for a in by_row.values() if a.purpose == TEACH} - {
        UNLABELLED,
        UNKNOWN,
    }
    if training_classes and not any(
        annotation.label in class_names for annotation in by_row.values()
    ):
        diagnostics.add_error(
            f"the source has no class {format_list(sorted(training_classes))}, and no label is"
            f" one of its {format_list(class_names)}. Use the source's names for its classes."
        )
    raise_collected_errors(diagnostics)
    labels = {annotation.label for annotation in by_row.values()} - {UNLABELLED}
    if not labels:
        diagnostics.add_note("contains no label. Fill in its column 'label', and save the file.")
    if new_classes := format_list(sorted(training_classes - set(class_names))):
        diagnostics.add_note(f"the source has no class {new_classes}, so each is learnt as new.")
    if unknown := format_list(sorted(labels - training_classes - set(classes.names))):
        diagnostics.add_note(
            f"the source has no class {unknown}, so those rows count as errors unless they are"
            f" predicted as {UNKNOWN}."
        )
    pair.notes.extend(diagnostics.notes)
    return list(by_row.values())


def _select_columns(columns: dict[str, list[str]], schema: InputSchema) -> list[list]:
    """Return the ids, purposes, labels and row hashes. Their names may be those in `schema`."""
    id_names = list(dict.fromkeys(["id", *schema.get_columns_with_role(ColumnRole.ID)]))
    matches = match_names([*id_names, "purpose", ROW_HASH_COLUMN], list(columns))
    ids = next((columns[matches[name]] for name in id_names if name in matches), None)
    label_name = find_label_column(list(columns), schema.label, is_required=False)
    if ids is None or label_name is None:
        raise InputError("needs a header row with the columns id and label, as in to_label.csv.")
    purposes = columns[matches["purpose"]] if "purpose" in matches else [TEACH] * len(ids)
    hashes = columns[matches[ROW_HASH_COLUMN]] if ROW_HASH_COLUMN in matches else [None] * len(ids)
    return [ids, purposes, columns[label_name], hashes]


def _get_single_row(id: str, rows: list[int]) -> int:
    if not rows:
        raise InputError(
            f"the target has no row with the id {id!r:.200}. Use the labels of this target. If a"
            " spreadsheet changed the id, import the column as text, or label in report.html."
        )
    if len(rows) > 1:
        raise InputError(
            f"the id {id!r:.200} matches {len(rows):,} rows of the target. Use the row's id in"
            " to_label.csv, or give each target row a unique id."
        )
    return rows[0]


def _parse_purpose(id: str, cell: str) -> str:
    """Default to `teach`, since a row that the user selected is not a random sample."""
    if (purpose := make_match_key(cell) or TEACH) not in (TEACH, CHECK):
        raise InputError(f"id {id!r:.200}: the purpose {cell!r:.200} is not teach or check.")
    return purpose


def _parse_label(id: str, cell: str, classes: _NameIndex) -> str:
    """Return the class that `cell` names, or `cell` if it is a new class and not a misspelling."""
    matches = [classes.names[index] for index in classes.find_indices(cell)]
    if len(matches) == 1:
        return matches[0]
    if not matches and (not cell or make_match_key(cell) in PLACEHOLDER_LABELS):
        return UNLABELLED
    if not (similar := matches or _find_misspelt_classes(cell, classes.names)):
        return cell
    raise InputError(
        f"id {id!r:.200}: the source has no class {cell!r:.200}. Did you mean"
        f" {format_list(similar)}? Correct or clear the label, or give a new class a distinct name."
    )


def _find_misspelt_classes(cell: str, classes: Sequence[str]) -> list[str]:
    """Return the class of which `cell` is a misspelling or an abbreviation, if there is one.

    A name that differs only in its digits is another class.
    """
    key, names = make_match_key(cell), {make_match_key(name): name for name in classes}
    keys = [other for other in names if re.sub(r"\d", "", other) != re.sub(r"\d", "", key)]
    similar = get_close_matches(key, keys, 1, 0.8)
    similar += [other for other in keys if other.startswith(key) or sorted(other) == sorted(key)]
    return [names[other] for other in similar[:1]]


def _merge_annotations(first: Annotation, second: Annotation) -> Annotation:
    if first.label and second.label and first != second:
        raise InputError(
            f"the id {first.name!r:.200} occurs twice: to {first.purpose} as {first.label!r},"
            f" and to {second.purpose} as {second.label!r}. Delete one of the rows."
        )
    return first if first.label or not second.label else second
