"""The argument and the return values of a reader."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transferable.domains import Domain
from transferable.errors import InputError
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.matching import make_match_key, match_names, normalise_name
from transferable.inputs.schema import ColumnRole, InputSchema
from transferable.utils.formatting import format_list

type Columns = dict[str, pa.ChunkedArray]


@dataclass
class ReadOptions:
    """The user's overrides of schema inference. Each field is an option of `transferable adapt`."""

    label: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    category: Sequence[str] = ()
    missing: Sequence[str] = ()  # Each is `VALUE` or `COLUMN=VALUE`.
    header: bool = True
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        # A caller may pass one value instead of a list, and numbers instead of strings.
        for name in "ignore", "text", "category", "missing":
            values = getattr(self, name)
            setattr(
                self,
                name,
                [*map(str, [values] if isinstance(values, str | int | float) else values)],
            )
        self.label, self.id = (None if x is None else str(x) for x in (self.label, self.id))

    def get_missing_values(self, column_name: str) -> list[str]:
        """Return the values of `missing` for `column_name`, or for "" the unqualified ones."""
        key, entries = make_match_key(column_name), (text.rpartition("=") for text in self.missing)
        return [value for name, _, value in entries if value and make_match_key(name) == key]


@dataclass(frozen=True)
class ReadContext:
    """One input and the constraints on it."""

    path: Path  # For in-memory data, only the name used in messages.
    options: ReadOptions = field(default_factory=ReadOptions)
    expected: InputSchema | None = None  # The first source's schema, for every other input.
    is_source: bool = False
    content: Any = None  # In-memory data: a DataFrame, an array or a list.

    @property
    def is_first_source(self) -> bool:
        return self.is_source and self.expected is None


def create_context(data: Any, name: str, options: ReadOptions, **fields: Any) -> ReadContext:
    """Create the context of a path, or of in-memory `data` that messages call `name`."""
    if isinstance(data, str | os.PathLike):
        return ReadContext(Path(data).expanduser(), options, **fields)
    return ReadContext(Path(name), options, content=data, **fields)


@dataclass(frozen=True)
class ReadResult:
    """The output of a reader of images or matrices, and of `convert_table`."""

    domain: Domain
    diagnostics: Diagnostics
    schema: InputSchema = field(default_factory=lambda: InputSchema("images"))
    cells: Columns = field(default_factory=dict)  # The unparsed columns of scalar features.


@dataclass(frozen=True)
class RawTable:
    """The output of a table reader, before type inference."""

    names: list[str]
    columns: list[pa.ChunkedArray]  # Each has a numeric, string or numeric list type.
    row_numbers: np.ndarray  # The position of each row in the file, for messages.
    diagnostics: Diagnostics
    may_group_with_points: bool = False  # Whether 1.234 may mean 1234.
    is_label_last: bool = False  # Whether the format's convention puts the label last.
    default_ids: list[str] | None = None  # Used if there is no id column.
    # The types that the file declares. TEXT stands for any string.
    declared_roles: dict[str, ColumnRole] = field(default_factory=dict)

    def drop_blank_rows(self) -> RawTable:
        is_blank = np.ones(len(self.row_numbers), bool)
        for column in self.columns:
            is_blank &= _is_blank(column)
            if not is_blank.any():
                return self
        columns = [column.filter(~is_blank) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[~is_blank])

    def get_named_columns(self) -> Columns:
        """Return the columns that have a name or a value. A second `x` is named `x (2)`."""
        columns: Columns = {}
        for name, column in zip(map(normalise_name, self.names), self.columns, strict=True):
            if name or not _is_blank(column).all():
                keys = (key for number in count(2) if (key := f"{name} ({number})") not in columns)
                columns[next(keys) if name in columns else name] = column
        return columns

    def check_unique_names(self, names: list[str]) -> None:
        """Raise InputError if several columns have one of `names`."""
        counts = Counter(filter(None, map(normalise_name, self.names)))
        if duplicates := match_names(names, [name for name in counts if counts[name] > 1]):
            raise InputError(
                f"has more than one column named {format_list(duplicates)}. Give each column a"
                " unique name. If there is no header row, pass --no-header."
            )


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if column.type != pa.string():
        return column.is_null().to_numpy()
    return pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
