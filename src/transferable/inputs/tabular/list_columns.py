"""Columns whose cells are lists: numeric vectors, such as embeddings, or tags."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from transferable.domains import TAG_SEPARATOR
from transferable.errors import InputError
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import normalise_name
from transferable.inputs.tabular import cell_parsing
from transferable.inputs.tabular.arrow_types import is_list_type

# A vector as JSON, Python, NumPy or PostgreSQL print it.
VECTOR_PATTERN = r"(?i)^[\[({][\s\[]*([-+]?(\d|\.\d)|nan|null)([-+.\de\s,\[\]]|nan|null)*[\])}]$"
ACCOUNTING_NEGATIVE_PATTERN = r"^\([\d.,]+\)$"
TAG_LIST_PATTERN = r"""(?s)^\[\s*(["'].*["'])?\s*\]$"""
TAG_PATTERN = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
ELEMENT_INDEX_PATTERN = re.compile(r"\[\d+\]$")


def is_vector_column(column: pa.ChunkedArray) -> bool:
    if column.type != pa.string():
        return is_list_type(column.type)
    cells = cell_parsing.drop_missing(column)
    negative_count = cell_parsing.count_matches(cells, ACCOUNTING_NEGATIVE_PATTERN)
    vector_count = cell_parsing.count_matches(cells, VECTOR_PATTERN)
    return 2 * vector_count > len(cells) and vector_count > negative_count


def is_tag_column(cells: pa.ChunkedArray) -> bool:
    return cell_parsing.count_matches(cells, TAG_LIST_PATTERN) == len(cells)


def split_vector_column(name: str, column: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    """Split a column of equal-length lists into the columns `name[0]`, `name[1]` and so on."""
    if column.type == pa.string():
        if cell_parsing.count_matches(column, r"\.\.\."):
            raise InputError(f"column {name!r} has lists truncated by '...'. Save with .tolist().")
        cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, r"[\[\](){},]", " "))
        column = pc.utf8_split_whitespace(pc.if_else(cell_parsing.is_missing(column), None, cells))
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    if len(lengths) > 1:
        raise InputError(f"column {name!r} has lists of unequal length. Pad them, or --ignore it.")
    length = max(lengths, default=0)
    check_size_limits(columns=length, values=length * len(column))
    elements = [pc.list_element(column, index) for index in range(length)]
    elements = [cells.fill_null("") if cells.type == pa.string() else cells for cells in elements]
    return {f"{name}[{index}]": cells for index, cells in enumerate(elements)}


def get_vector_name(name: str) -> str:
    """Return `e` for the element name `e[3]`, and any other `name` unchanged."""
    return ELEMENT_INDEX_PATTERN.sub("", name) if name.endswith("]") else name


def parse_tags(column: pa.ChunkedArray) -> list[str]:
    """Return each cell's distinct tags, sorted and joined by `TAG_SEPARATOR`."""
    rows = (map("".join, TAG_PATTERN.findall(cell)) for cell in cell_parsing.format_cells(column))
    return [TAG_SEPARATOR.join(sorted(set(map(normalise_name, tags)))) for tags in rows]
