"""to_label.csv: the target rows that the user is asked to label, with the labels so far."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from transferable.domains import UNLABELLED
from transferable.inputs.matching import make_match_key
from transferable.utils.csv_writer import format_csv
from transferable.utils.sampling import sample_indices

TEACH, CHECK = PURPOSES = "teach", "check"
HEADER = "id", "purpose", "label"
ROW_HASH_COLUMN = "row_hash"  # It follows `HEADER` if the ids depend on the row order.
ROWS_PER_PURPOSE = 50
_MAX_FILE_BYTES = 2**28  # A larger file is not parsed, and therefore never replaced.
_ROW_HASH_PATTERN = re.compile(r"(r([-/][0-9a-f]+)+)?")


@dataclass(frozen=True)
class Annotation:
    """One row of to_label.csv."""

    row: int  # The row's index in the target.
    name: str  # Its unique id, from `make_row_names`.
    purpose: str
    label: str = UNLABELLED
    row_hash: str | None = field(default=None, compare=False)  # None without that column.


def make_row_names(ids: Sequence[str]) -> list[str]:
    """Append `#index` to each of `ids` that is empty, or not unique without its leading zeros."""
    keys = [key if (key := make_match_key(id)).isdigit() and "_" not in id else id for id in ids]
    counts = Counter(keys)
    return [id if id and counts[keys[row]] == 1 else f"{id}#{row}" for row, id in enumerate(ids)]


def count_rows_per_purpose(target_row_count: int) -> int:
    return min(ROWS_PER_PURPOSE, target_row_count // 2)


def extend_annotations(
    annotations: list[Annotation],
    representative_rows: Iterable[int],
    ids: list[str],
    check_row_count: int | None = None,
) -> list[Annotation]:
    """Add unlabelled rows to `annotations` until each purpose has its quota, checks last."""
    by_row, names = {annotation.row: annotation for annotation in annotations}, make_row_names(ids)
    # In shuffled order, every prefix of the check rows is a random sample too.
    shuffled_rows = sample_indices(len(ids), len(ids), 1, sort=False)
    for purpose, rows in (TEACH, representative_rows), (CHECK, shuffled_rows):
        quota = (purpose == CHECK and check_row_count) or count_rows_per_purpose(len(ids))
        count = quota - sum(annotation.purpose == purpose for annotation in annotations)
        for row in islice((int(row) for row in rows if row not in by_row), max(count, 0)):
            by_row[row] = Annotation(row, names[row], purpose)
    return sorted(by_row.values(), key=lambda annotation: annotation.purpose == CHECK)


def get_labels(purpose: str, annotations: Iterable[Annotation]) -> dict[int, str]:
    """Map row index to label for the labelled `annotations` that have `purpose`."""
    return {a.row: a.label for a in annotations if a.purpose == purpose and a.label}


def to_rows(annotations: Sequence[Annotation]) -> list[tuple[str, ...]]:
    """Return the header and the unescaped cells of each of `annotations`."""
    rows = [(a.name, a.purpose, a.label, a.row_hash or "") for a in annotations]
    column_count = len(HEADER) + any(annotation.row_hash for annotation in annotations)
    return [row[:column_count] for row in [(*HEADER, ROW_HASH_COLUMN), *rows]]


def to_csv(annotations: Sequence[Annotation], header: bool = True) -> str:
    return format_csv(to_rows(annotations)[0 if header else 1 :])


def is_replaceable(path: Path, text: str) -> bool:
    """Return whether overwriting `path` with `text` would discard nothing that the user typed.

    The file must be in the format of `to_csv`, and each of its labelled rows must be in `text`.
    """
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        return False
    try:
        header, *rows = _parse_rows(path.read_bytes().decode())
    except OSError, ValueError, csv.Error:
        return False
    if header == (*HEADER, ROW_HASH_COLUMN):
        rows = [row[:3] if _ROW_HASH_PATTERN.fullmatch(",".join(row[3:])) else row for row in rows]
    elif header != HEADER:
        return False
    new_rows = {row[:3] for row in _parse_rows(text)}
    unlabelled = (TEACH, UNLABELLED), (CHECK, UNLABELLED)
    return all(row in new_rows or row[1:] in unlabelled for row in rows)


def is_annotation_file(path: Path) -> bool:
    """Return whether `path` has the name of to_label.csv, or its header with any delimiter."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        words = re.findall(rb"\w+", file.readline(200).lower())
    return path.name.lower().startswith("to_label") or {b"id", b"purpose", b"label"} <= set(words)


def _parse_rows(text: str) -> list[tuple[str, ...]]:
    return list(map(tuple, csv.reader(io.StringIO(text, newline=""))))
