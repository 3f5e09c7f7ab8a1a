"""Reader of delimited text, as spreadsheet applications and scripts write it."""

import csv
import re
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from transferable.errors import InputError
from transferable.inputs.context import RawTable, ReadContext
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import match_names
from transferable.inputs.readers import header_detection
from transferable.inputs.readers.text_io import get_text_suffix, read_text
from transferable.inputs.schema import ColumnRole
from transferable.utils.formatting import format_list

type Rows = list[list[str]]

SEPARATORS = "\t;,|"  # In order of priority. A comma can also be a decimal mark.
BLOCK_BYTES = 2**26  # Smaller blocks split each column of a wide table into many chunks.
MAX_FIELD_CHARACTERS = 2**31 - 1  # The default limit of `csv` rejects a long document in a cell.
QUOTED_OR_SPACES_PATTERN = re.compile(r'("[^"\n]*")|[ \t]+')


def read_delimited(context: ReadContext) -> RawTable:
    """Read a table of string columns, detecting its separator, quoting and header row."""
    text = read_text(context)
    previous_limit = csv.field_size_limit(MAX_FIELD_CHARACTERS)
    try:
        return _parse_table(text, _detect_separator(text, context), context)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(f"is not a readable table ({error}). Export it again.") from error
    finally:
        csv.field_size_limit(previous_limit)  # The limit is process-wide.


def _read_head(text: str, separator: str, is_quoted: bool = True) -> tuple[Rows, list[int]]:
    """Return the first rows, and a list whose element n is the line count of the first n rows."""
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))
    quote = '"' if is_quoted else None
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote)
    rows, line_counts = [], [0]
    for cells in islice(reader, header_detection.HEAD_ROW_COUNT):
        rows.append(cells)
        line_counts.append(reader.line_num)
    return rows, line_counts


def _detect_separator(text: str, context: ReadContext) -> str:
    """Return the separator that gives the most rows one width. A space must do so for all rows."""

    def count_consistent_rows(separator: str) -> int:
        row_count, width = header_detection.find_modal_width(_read_head(text, separator)[0])
        return row_count if width > 1 else 0

    # A single text column must not be split at the commas or spaces in its sentences.
    text_names = context.expected.get_columns_with_role(ColumnRole.TEXT) if context.expected else []
    if match_names(text_names, [text.partition("\n")[0].strip(' "')]):
        return "\t"
    best = max(SEPARATORS, key=count_consistent_rows)
    if count_consistent_rows(best):
        return best
    rows = [cells for cells in _read_head(text, " ")[0] if cells]
    widths = {len(list(filter(None, cells))) for cells in rows[1:] or rows}
    # Spaces also separate words, so a CSV or TSV file additionally needs a numeric cell.
    is_csv = get_text_suffix(context.path) in (".csv", ".tsv")
    is_plausible = rows and (header_detection.has_number(rows[-1]) or not is_csv)
    return " " if is_plausible and len(widths) == 1 and widths != {1} else best


def _convert_spaces_to_tabs(text: str) -> str:
    lines = (line.strip() for line in text.removeprefix("# ").split("\n"))
    return "\n".join(QUOTED_OR_SPACES_PATTERN.sub(lambda m: m[1] or "\t", line) for line in lines)


def _has_quoting(text: str, separator: str) -> bool:
    """Return whether quotes delimit fields. In tab-separated text they are often literal.

    Raise InputError for an unclosed quote, which would merge the following rows into one field.
    """
    escaped = re.escape(separator)
    fields = re.finditer(rf'"(?<![^{escaped}\n]")(?:[^"]++|"")*+(" *(?=[{escaped}\n]|\Z))?', text)
    unclosed = next((field for field in fields if field[1] is None), None)
    if unclosed and separator != "\t" and "\n" in unclosed[0]:
        line_number = text.count("\n", 0, unclosed.start()) + 1
        raise InputError(f"line {line_number}: a quote is never closed. Close it, or double it.")
    return unclosed is None or separator != "\t"


def _parse_table(text: str, separator: str, context: ReadContext) -> RawTable:
    if separator == " ":
        text, separator = _convert_spaces_to_tabs(text), "\t"
    is_quoted, diagnostics = _has_quoting(text, separator), Diagnostics(context.path)
    head, line_counts = _read_head(text, separator, is_quoted)
    header = header_detection.find_header(head, context, diagnostics)
    line_count, width = text.count("\n") + (text[-1:] != "\n"), len(header.names)
    check_size_limits(rows=line_count - header.row, columns=width, values=line_count * width)
    start_line, skipped_indices, ragged_rows = line_counts[header.row], [], {}

    def skip_row(row: arrow_csv.InvalidRow) -> str:
        skipped_indices.append(row.number - start_line - 1)
        if row.text.replace(separator, "").strip():
            ragged_rows[header.row + 1 + skipped_indices[-1]] = row.text[:40]
        return "skip"

    keys = [str(index) for index in range(width)]
    # Arrow reports row numbers only when it uses one thread.
    read_options = arrow_csv.ReadOptions(use_threads=False, block_size=BLOCK_BYTES)
    read_options.skip_rows, read_options.column_names = start_line, keys
    parse_options = arrow_csv.ParseOptions(delimiter=separator, quote_char=is_quoted and '"')
    parse_options.newlines_in_values, parse_options.ignore_empty_lines = True, False
    parse_options.invalid_row_handler = skip_row
    convert_options = arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
    file = pa.BufferReader(f"{text}\n\n".encode())  # Arrow rejects a file with only a header.
    body = arrow_csv.read_csv(file, read_options, parse_options, convert_options)
    if ragged_rows:
        reference = f"the header in row {header.row}" if header.row else "the other rows"
        diagnostics.add_error(
            f"row {format_list(ragged_rows)} ({format_list(ragged_rows.values(), 1)}): not the"
            f" {width} fields of {reference}. Complete or delete the row, and put quotes around"
            f" a value that contains {separator!r}."
        )
    indices = np.delete(np.arange(len(body) + len(skipped_indices)), skipped_indices)
    row_numbers, may_group = header.row + 1 + indices, separator == ";"
    table = RawTable(header.names, body.columns, row_numbers, diagnostics, may_group)
    return table.drop_blank_rows()
