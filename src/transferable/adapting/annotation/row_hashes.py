"""Hashes that tie each label to the content of its row, in case its id comes to name another.

.to_label.json holds a hash of each whole row. Where ids are row indices, to_label.csv also has the
column `row_hash`, which stays with the labels when the file is moved. It hashes up to
`MAX_HASHED_COLUMNS` cells separately, so a row still matches after a minority of them has been
corrected, or their columns ignored. Its format is `r-CELL-CELL/CELL-CELL`, with the cells of the
high-entropy columns first.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import scipy
from pydantic import TypeAdapter, ValidationError

from transferable.adapting.annotation.csv_file import ROW_HASH_COLUMN, Annotation
from transferable.adapting.evaluation.drift import get_numeric_columns
from transferable.domains import Domain, hash_text
from transferable.errors import InputError
from transferable.inputs.loading import DomainPair
from transferable.inputs.schema import ColumnRole
from transferable.utils.formatting import format_list

MAX_HASHED_COLUMNS = 5
# Columns below this fraction of the highest entropy often match in unrelated rows, so a row also
# needs a majority without them.
MIN_ENTROPY_RATIO = 0.5
_NAME_DIGITS, _VALUE_DIGITS = 2, 4  # The hash of a cell: of its column's name, then of its value.


def compute_row_hashes(annotations: list[Annotation], target: Domain) -> dict[str, str]:
    """Map the name of each of `annotations` to the hash of its row in `target`."""
    hashes = target.select_rows([a.row for a in annotations]).hash_rows() if annotations else []
    return dict(zip((annotation.name for annotation in annotations), hashes, strict=True))


def add_cell_hashes(annotations: list[Annotation], pair: DomainPair) -> list[Annotation]:
    """Set the `row_hash` of `annotations` if the target's ids depend on its row order."""
    if not (annotations and _has_positional_ids(pair)):
        return [replace(annotation, row_hash=None) for annotation in annotations]
    columns = _hash_cells(annotations, pair.target)
    entropies = [scipy.stats.entropy(list(Counter(column).values())) for column in columns]
    order = sorted(range(len(columns)), key=lambda index: -entropies[index])[:MAX_HASHED_COLUMNS]
    count = sum(entropies[index] >= MIN_ENTROPY_RATIO * max(entropies) for index in order)
    return [
        replace(a, row_hash=f"r-{'-'.join(cells[:count])}/{'-'.join(cells[count:])}".rstrip("/"))
        for a, *cells in zip(annotations, *(columns[index] for index in order), strict=True)
    ]


def check_row_hashes(annotations: list[Annotation], pair: DomainPair, paths: list[Path]) -> None:
    """Raise InputError if a label in `annotations` belongs to another row than its id now names.

    Without `row_hash`, the rows are compared with the first .to_label.json in `paths` that exists.
    """
    if not (labelled := [annotation for annotation in annotations if annotation.label]):
        return
    path = next(filter(Path.is_file, paths), None)
    stored = _read_row_hashes(path) if path else {}
    if any(annotation.row_hash is not None for annotation in labelled):
        rows = zip(labelled, *_hash_cells(labelled, pair.target), strict=True)
        names = [a.name for a, *cells in rows if a.row_hash and not _is_match(a.row_hash, cells)]
        hint = f"clear their cells in the column {ROW_HASH_COLUMN!r} of the --known file"
    else:
        current = compute_row_hashes([a for a in labelled if a.name in stored], pair.target)
        names = [name for name, digest in current.items() if stored[name] != digest]
        if names and not (2 * len(names) > len(current) and _has_positional_ids(pair)):
            target_hashes = set(pair.target.hash_rows())
            names = [name for name in names if stored[name] in target_hashes]
        hint = f"delete {path}"
    if names:
        raise InputError(
            f"--known: the rows that were labelled as {format_list(names, 5)} are not in this"
            " target, or now have other ids, so the labels would apply to the wrong rows. Label"
            " this target, or restore the earlier one and its row order. If these rows were only"
            f" corrected, {hint}."
        )


def _has_positional_ids(pair: DomainPair) -> bool:
    """Return whether the target's ids are repeated, or do not come from an id column or a path."""
    ids = pair.target.ids
    if len(set(ids)) < len(ids) or "" in ids:
        return True
    if not pair.schema.get_columns_with_role(ColumnRole.ID):
        return pair.target.images is None
    # The target may lack the source's id column.
    return _is_range(ids) and not any(_is_range(source.ids) for source in pair.sources)


def _is_range(ids: list[str]) -> bool:
    return all(id == str(index) for index, id in enumerate(ids))


def _hash_cells(annotations: list[Annotation], target: Domain) -> list[list[str]]:
    """Return the hashes of the annotated cells by column. An image or a wide row is one cell."""
    rows = target.select_rows([annotation.row for annotation in annotations])
    numbers = get_numeric_columns(rows)
    columns = {name: [f"{x + 0:.7g}" for x in values] for name, values in numbers.items()}
    columns |= {name: column.cells for name, column in rows.raw.items()}
    if rows.table is None or rows.table.shape[1] > len(numbers):
        columns = {"": rows.hash_rows()}
    return [
        [hash_text(name)[:_NAME_DIGITS] + hash_text(name + cell)[:_VALUE_DIGITS] for cell in cells]
        for name, cells in columns.items()
    ]


def _is_match(row_hash: str, cell_hashes: list[str]) -> bool:
    """Return whether most cells of `row_hash` are unchanged, among the columns that still exist."""
    names = {cell[:_NAME_DIGITS] for cell in cell_hashes}
    for text in row_hash.partition("/")[0], row_hash.replace("/", "-"):
        comparable = [cell for cell in text.split("-") if cell[:_NAME_DIGITS] in names]
        if 2 * sum(cell in cell_hashes for cell in comparable) <= len(comparable):
            return False
    return True


def _read_row_hashes(path: Path) -> dict[str, str]:
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Restore it, or delete it if the labels in --known belong to this"
            " target in its current row order."
        ) from None
