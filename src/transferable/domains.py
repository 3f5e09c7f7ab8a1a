"""The rows of a domain, their hashes, and the directory format of a prepared data set."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors.numpy import load_file, save
from scipy import sparse

type Matrix = np.ndarray | sparse.csr_array
type PixelRange = tuple[float, float]  # The pixel values that map to black and to white.
type RawKind = Literal["category", "tags", "date", "text"]

INDEX_FILE_NAME = "domains.json"
UNLABELLED = ""
UNKNOWN = "<unknown>"  # The label of a row that belongs to no source class.
MISSING_VALUE = ""
TAG_SEPARATOR = "\x1f"  # The ASCII unit separator, which does not occur in typed text.
MAX_ABS_VALUE = 1e15  # Squares of larger values overflow float32.
# Rows with more columns are hashed in sparse form, since hashing their zeros would be slow.
_MAX_DENSE_HASH_COLUMNS = 8192


@dataclass(frozen=True)
class RawColumn:
    """A non-numeric column. Dates are in ISO 8601 form, and a missing cell is `MISSING_VALUE`."""

    kind: RawKind
    cells: list[str]


@dataclass(frozen=True)
class Domain:
    """The rows of one domain: an id and a label for each, with either image files or a table.

    Attributes
    ----------
    ids : list of str
        Identifier of each row.
    labels : list of str
        Class name of each row, or "" if the row is unlabelled.
    images : list of Path or None
        Image file of each row. None for a table.
    table : ndarray, csr_array or None
        The numeric columns, of shape (row count, column count), with NaN for a missing value.
        None for images.
    columns : list of str or None
        Names of the columns of `table`, if they have names.
    raw : dict of str to RawColumn
        The category, tag, date and text columns by name. Each has a `kind` and string `cells`.
    pixel_range : tuple of float or None
        The pixel values that map to black and to white, in images with over 8 bits per channel.
    """

    ids: list[str]
    labels: list[str]
    images: list[Path] | None = None
    table: Matrix | None = None
    columns: list[str] | None = None
    raw: dict[str, RawColumn] = field(default_factory=dict)
    pixel_range: PixelRange | None = None

    @classmethod
    def from_texts(cls, ids: list[str], labels: list[str], texts: list[str]) -> Domain:
        """Return a domain whose only column is `texts`."""
        table = np.empty((len(ids), 0), np.float32)
        return cls(ids, labels, None, table, [], {"text": RawColumn("text", texts)})

    @property
    def has_labels(self) -> bool:
        return any(label != UNLABELLED for label in self.labels)

    @property
    def texts(self) -> list[str]:
        """The text columns of each row, joined by newlines. Empty if there is no text column."""
        columns = [column.cells for column in self.raw.values() if column.kind == "text"]
        return ["\n".join(filter(None, cells)) for cells in zip(*columns, strict=True)]

    def select_rows(self, indices: Sequence[int] | np.ndarray) -> Domain:
        """Return a domain with the rows at `indices`, in that order."""

        def select_cells(cells: list[Any]) -> list[Any]:
            return [cells[index] for index in indices]

        return replace(
            self,
            ids=select_cells(self.ids),
            labels=select_cells(self.labels),
            images=self.images and select_cells(self.images),
            table=None if self.table is None else self.table[np.asarray(indices, np.int64)],
            raw={name: RawColumn(c.kind, select_cells(c.cells)) for name, c in self.raw.items()},
        )

    def hash_rows(self) -> list[str]:
        """Return the SHA-256 digest of each row's content, excluding its id and label."""
        if self.table is None:
            return [hash_file(path) for path in self.images or []]
        digests = hash_matrix_rows(self.table)
        if not self.raw:
            return digests
        rows = zip(digests, *(column.cells for column in self.raw.values()), strict=True)
        return [hash_text(json.dumps(row)) for row in rows]


def to_dense(rows: Matrix) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def stack_rows(matrices: Sequence[Matrix]) -> Matrix:
    """Concatenate the rows of `matrices`. The result is sparse if any of them is."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack(list(map(sparse.csr_array, matrices)), "csr")
    return matrices[0] if len(matrices) == 1 else np.concatenate(matrices)


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def hash_matrix_rows(rows: Matrix) -> list[str]:
    """Return a SHA-256 digest for each of `rows`, equal for dense and sparse storage."""
    digests = []
    for start in range(0, rows.shape[0], 512):
        block = rows[start : start + 512]
        if rows.shape[1] <= _MAX_DENSE_HASH_COLUMNS:
            cells = [row.tobytes() for row in to_dense(block) + 0]  # Adding 0 turns -0.0 into 0.0.
        else:
            block = sparse.csr_array(block, copy=True)
            block.sum_duplicates()
            block.eliminate_zeros()
            indices = np.split(block.indices.astype(np.int64), block.indptr[1:-1])
            values = np.split(block.data, block.indptr[1:-1])
            cells = [i.tobytes() + v.tobytes() for i, v in zip(indices, values, strict=True)]
        digests += [hashlib.sha256(row).hexdigest() for row in cells]
    return digests


def write_matrix(path: Path, rows: Matrix) -> None:
    """Write `rows` to the safetensors file `path`, as one dense array or as the CSR arrays."""
    if isinstance(rows, np.ndarray):
        arrays = {"rows": np.ascontiguousarray(rows)}
    else:
        arrays = {name: getattr(rows, name) for name in ("data", "indices", "indptr")}
        arrays["shape"] = np.array(rows.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(save(arrays))


def read_matrix(path: Path) -> Matrix:
    arrays = load_file(path)
    if "rows" in arrays:
        return arrays["rows"]
    parts = arrays["data"], arrays["indices"], arrays["indptr"]
    return sparse.csr_array(parts, shape=tuple(arrays["shape"]))


def write_domains(
    output_directory: Path, domains: dict[str, Domain], base_directory: Path | None = None
) -> None:
    """Write the index and the tables of `domains` to `output_directory`, without copying images.

    Image paths are stored relative to `base_directory`, the directory from which the index will be
    read. It defaults to `output_directory`.
    """
    index: dict[str, dict[str, Any]] = {}
    for name, domain in domains.items():
        index[name] = {"ids": domain.ids, "labels": domain.labels}
        if domain.images is not None:
            paths = (os.path.relpath(p, base_directory or output_directory) for p in domain.images)
            index[name]["images"] = [Path(path).as_posix() for path in paths]
        if domain.table is not None:
            write_matrix(output_directory / f"{name}.safetensors", domain.table)
        optional = {
            "columns": domain.columns,
            "raw": {key: vars(column) for key, column in domain.raw.items()},
            "pixel_range": domain.pixel_range,
        }
        index[name] |= {key: value for key, value in optional.items() if value}
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / INDEX_FILE_NAME).write_bytes(json.dumps(index, ensure_ascii=False).encode())


def read_domains(directory: Path) -> dict[str, Domain]:
    """Read a data set that `prepare` has written.

    Parameters
    ----------
    directory : Path
        The output directory of `prepare`, which contains `domains.json`.

    Returns
    -------
    domains : dict of str to Domain
        The domains by name. Tables are loaded into memory, and images are given as paths.
    """
    domains = {}
    for name, entry in json.loads((directory / INDEX_FILE_NAME).read_bytes()).items():
        if "images" in entry:
            entry["images"] = [Path(os.path.normpath(directory / path)) for path in entry["images"]]
            entry["pixel_range"] = tuple(entry.get("pixel_range", [])) or None
        else:
            entry["table"] = read_matrix(directory / f"{name}.safetensors")
            entry["raw"] = {key: RawColumn(**value) for key, value in entry.get("raw", {}).items()}
        domains[name] = Domain(**entry)
    return domains
