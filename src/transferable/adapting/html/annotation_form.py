"""The form in report.html in which the user labels target rows."""

import base64
import hashlib
from typing import Any

import numpy as np

from transferable.adapting.annotation.csv_file import PURPOSES, Annotation, to_rows
from transferable.domains import TAG_SEPARATOR, UNKNOWN, to_dense
from transferable.inputs.loading import DomainPair
from transferable.report.rendering.html import render_template
from transferable.report.rendering.thumbnails import encode_thumbnail
from transferable.utils.code_hash import hash_json
from transferable.utils.csv_writer import escape_csv_formula, format_csv

MAX_DISPLAYED_ROWS = 500  # Per purpose. The downloaded file also contains the remaining rows.
MAX_DISPLAYED_COLUMNS = 60
MAX_DISPLAYED_CHARACTERS = 5_000
MAX_SELECT_OPTIONS = 200  # With more classes, the field is a text input with autocompletion.


def build_annotation_form(
    pair: DomainPair, classes: list[str], annotations: list[Annotation], has_known: bool
) -> dict[str, Any]:
    """Build the template context, without predictions or target labels, which would bias users.

    `has_known` is whether the run read a `--known` file, whose labels supersede the browser's.
    """
    header, *csv_rows = to_rows(annotations)
    source_classes = sorted(set(pair.source_labels)) or classes  # Teaching can add to `classes`.
    groups: dict[str, list] = {purpose: [] for purpose in PURPOSES}
    hidden_rows = []
    for annotation, cells in zip(annotations, csv_rows, strict=True):
        if len(group := groups[annotation.purpose]) < MAX_DISPLAYED_ROWS:
            item = _build_item(pair, source_classes, annotation)
            group.append(item | {"cells": list(map(escape_csv_formula, cells))})
        else:
            hidden_rows.append(cells)
    script = render_template("annotation_form.js")
    return {
        "groups": groups,
        "header_csv": format_csv([header]),
        "hidden_row_count": len(hidden_rows),
        "hidden_csv": format_csv(hidden_rows),
        "run_hash": hash_json(csv_rows) if has_known else "",
        "options": {escape_csv_formula(name): name for name in [*classes, UNKNOWN]},
        "use_select": len(classes) <= MAX_SELECT_OPTIONS,
        "script": script,
        "script_sha256": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _build_item(pair: DomainPair, classes: list[str], annotation: Annotation) -> dict[str, Any]:
    row = pair.target.select_rows([annotation.row])
    return {
        # An image's id is usually its path, which often contains its class.
        "name": None if row.images else annotation.name,
        # The localStorage key of the label. It is unique to the row and the classification task.
        "key": hash_json([annotation.name, row.hash_rows(), classes, pair.schema.label]),
        "thumbnail": row.images and encode_thumbnail(row.images[0], row.pixel_range),
        "text": row.texts and row.texts[0][:MAX_DISPLAYED_CHARACTERS],
        "values": _format_values(pair, annotation.row),
    }


def _format_values(pair: DomainPair, index: int) -> list[tuple[str, str]]:
    """Return the column names and values of the target's row `index`, except text columns."""
    target, values = pair.target, pair.get_target_cells(index)
    if target.table is not None:  # Arrays and vector columns have no typed cells.
        numbers = to_dense(target.table[[index]])[0]
        indices = range(len(numbers)) if target.columns else np.flatnonzero(numbers)
        for i in indices[:MAX_DISPLAYED_COLUMNS]:
            text = "" if np.isnan(numbers[i]) else np.format_float_positional(numbers[i], trim="-")
            values.setdefault(target.columns[i] if target.columns else f"column {i + 1}", text)
    for name, column in target.raw.items():
        if column.kind == "text":
            values.pop(name, None)
        else:
            values.setdefault(name, column.cells[index].replace(TAG_SEPARATOR, ", "))
    return list(values.items())[:MAX_DISPLAYED_COLUMNS]
