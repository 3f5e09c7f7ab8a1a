"""Readers of tables with typed cells: Parquet, Arrow, workbooks, JSON, ARFF and DataFrames."""

import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import XML

import numpy as np
import pyarrow as pa

from transferable.errors import InputError
from transferable.inputs.context import RawTable, ReadContext
from transferable.inputs.diagnostics import Diagnostics, wrap_parser_errors
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import match_names, normalise_name
from transferable.inputs.readers.header_detection import HEAD_ROW_COUNT, find_header
from transferable.inputs.readers.text_io import read_text
from transferable.inputs.schema import ColumnRole
from transferable.inputs.tabular.arrow_types import create_column, flatten_column
from transferable.inputs.tabular.cell_parsing import format_cell
from transferable.utils.formatting import format_list

# These formats keep deleted rows in Parquet files, and list the current ones in a separate log.
LOG_PATHS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# The start of an XLSX cell, with its column and row, unless it stores the result of a text formula.
CELL_PATTERN = rb'<c(?![^>]* t="str"[^>]*>\s*<f[^<]*(?:</f>)?\s*<v)[^>]*? r="([A-Z]+)(\d+)"[^>]*>'
# A formula cell whose stored value is absent, empty or 0.
FORMULA_PATTERN = CELL_PATTERN + rb"\s*<f[^<]*(?:</f>)?\s*(?:<v ?/>|<v>(0?)</v>)?\s*</c>"
# liac-arff does not support dates. The groups are the start of the line, the name and the format.
ARFF_DATE_PATTERN = re.compile(r"""(?im)^(\s*@attribute\s+('.*?'|".*?"|[^'"\s]+))\s+date\b(.*)""")
# The strptime directive of each Java date field, by its spelling or else by its letter.
JAVA_DATE_CODES = {"yy": "%y", "MMM": "%b", "MMMM": "%B", "EEEE": "%A"}
JAVA_DATE_CODES |= {k: f"%{v}" for k, v in zip("yMdDEHhmsSaZXz", "YmdjaHIMSfpzzZ", strict=True)}


def read_parquet(context: ReadContext) -> RawTable:
    """Read one file, or a directory of files with Hive partitions such as `label=oak`.

    The columns are the union of those of the files, and partition values are strings.
    """
    from pyarrow import dataset, parquet

    with wrap_parser_errors("Parquet"):
        files = find_parquet_files(context.path) if context.path.is_dir() else [context.path]
        segments = (part for path in files for part in path.relative_to(context.path).parts[:-1])
        keys = pa.schema({unquote(s.split("=")[0]): pa.string() for s in segments if "=" in s})
        schemas = [[f for f in parquet.read_schema(p) if f.name not in keys.names] for p in files]
        schema = pa.unify_schemas([*map(pa.schema, schemas), keys], promote_options="permissive")
        hive, base = dataset.partitioning(keys, flavor="hive"), str(context.path)
        parts = dataset.dataset(files, schema, partitioning=hive, partition_base_dir=base)
        groups = [group.metadata for part in parts.get_fragments() for group in part.row_groups]
        check_size_limits(
            rows=sum(group.num_rows for group in groups),
            columns=len(parts.schema),
            bytes=sum(group.total_byte_size for group in groups),
            values=sum(g.column(i).num_values for g in groups for i in range(g.num_columns)),
        )
        table = parts.to_table()
    return _convert_arrow_table(table, context)


def find_parquet_files(directory: Path) -> list[Path]:
    """List the Parquet files, except Spark's metadata files, which start with `.` or `_`."""
    # If `directory` is one partition of a table, the log is above it.
    root = next(p for p in [directory.resolve(), *directory.resolve().parents] if "=" not in p.name)
    for pattern, name in LOG_PATHS.items():
        if any(root.glob(pattern)):
            raise InputError(f"is a {name} table. Export its current rows to a Parquet file.")
    files = sorted([*directory.glob("*.parquet"), *directory.glob("*=*/**/*.parquet")])
    return [path for path in files if path.is_file() and not path.name.startswith((".", "_"))]


def read_arrow(context: ReadContext) -> RawTable:
    with wrap_parser_errors("Arrow"), pa.memory_map(str(context.path)) as file:
        is_file_format = file.read_at(6, 0) == b"ARROW1"
        table = (pa.ipc.open_file if is_file_format else pa.ipc.open_stream)(file).read_all()
    return _convert_arrow_table(table, context)


def read_frame(context: ReadContext) -> RawTable:
    """Read a pandas DataFrame, or any object that `pa.table` accepts, such as a Polars frame."""
    frame = context.content
    if not hasattr(frame, "iloc"):
        return _convert_arrow_table(pa.table(frame), context)
    # This private iterator is 15 times faster than `items`, which creates a Series per column.
    iter_arrays = getattr(frame, "_iter_column_arrays", lambda: (x for _, x in frame.items()))
    names, columns = frame.columns.tolist(), list(map(create_column, iter_arrays()))
    table = _create_table(names, columns, np.arange(len(frame)), Diagnostics(context.path))
    # The index identifies the rows of a frame that was filtered or sorted.
    return replace(table, default_ids=list(map(format_cell, frame.index)))


def read_workbook(context: ReadContext) -> RawTable:
    """Read the largest visible sheet. The others are assumed to be covers, notes or summaries."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with wrap_parser_errors("workbook"), CalamineWorkbook.from_path(context.path) as book:
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheets = [sheet for sheet in sheets if sheet.height]
        sheets.sort(key=lambda sheet: -sheet.height * sheet.width)
        if not sheets:
            raise InputError("has no rows.")
        row_count, column_count = (index + 1 for index in sheets[0].end or (0, 0))
        check_size_limits(rows=row_count, columns=column_count, values=row_count * column_count)
        rows = sheets[0].to_python(skip_empty_area=False)
    diagnostics = Diagnostics(context.path)
    if len(sheets) > 1:
        skipped_names = format_list(sheet.name for sheet in sheets[1:])
        diagnostics.add_note(f"read the sheet {sheets[0].name!r}, and skipped {skipped_names}.")
    first_column = (sheets[0].start or (0, 0))[1]
    head = [list(map(format_cell, row[first_column:])) for row in rows[:HEAD_ROW_COUNT]]
    header = find_header(head, context, diagnostics)
    body = rows[header.row :]
    if context.path.suffix.lower() in (".xlsx", ".xlsm"):
        indices = set(_iter_uncalculated_columns(context.path, sheets[0].name, rows, header.row))
        names = [name for index, name in enumerate(header.names, first_column) if index in indices]
        ignored = context.expected and context.expected.get_columns_with_role(ColumnRole.IGNORED)
        if names := [n for n in names if not match_names(ignored or context.options.ignore, [n])]:
            hint = "Open and save it in a spreadsheet application, or --ignore the column."
            raise InputError(f"has formulas with no stored value in {format_list(names)}. {hint}")
    cells = ([row[index] for row in body] for index in range(first_column, column_count))
    columns = [create_column([None if x == "" else x for x in column]) for column in cells]
    row_numbers = header.row + 1 + np.arange(len(body))
    return _create_table(header.names, columns, row_numbers, diagnostics).drop_blank_rows()


def _iter_uncalculated_columns(path: Path, sheet: str, rows: list, start: int) -> Iterator[int]:
    """Yield the columns of `sheet` with an uncalculated formula at or after the row `start`.

    calamine, which read `rows`, returns an empty cell for it, or the 0 that XlsxWriter stores.
    """
    with wrap_parser_errors("workbook"), zipfile.ZipFile(path) as archive:
        book, links = map(archive.read, ("xl/workbook.xml", "xl/_rels/workbook.xml.rels"))
        entry = next(e for e in XML(book).iterfind("*/{*}sheet") if e.get("name") == sheet)
        link = next(e for e in XML(links) if e.get("Id") in entry.attrib.values())
        xml = archive.read(str(PurePosixPath("/xl", link.attrib["Target"]))[1:])
    cells = re.findall(FORMULA_PATTERN, re.sub(rb"<(/?)\w+:", rb"<\1", xml))
    for column, is_zero in {(column, zero) for column, row, zero in cells if int(row) > start}:
        index = sum((code - ord("@")) * 26**power for power, code in enumerate(column[::-1])) - 1
        # Zeros are placeholders if they fill the column and the workbook requests a calculation.
        if not is_zero or (b"fullCalcOnLoad" in book and not any(r[index] for r in rows[start:])):
            yield index


def read_json(context: ReadContext) -> RawTable:
    """Read JSON Lines, or one JSON array of objects."""
    records = dict(_iter_records(read_text(context)))
    if rows := [row for row, record in records.items() if not isinstance(record, dict)]:
        raise InputError(f'row {format_list(rows)}: not a record such as {{"label": "a", "x": 1}}.')
    return convert_records(records, context)


def convert_records(records: dict[int, dict], context: ReadContext) -> RawTable:
    """Convert `records`, by row number, to a table with the union of their fields."""
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    check_size_limits(rows=len(records), columns=len(names), values=len(records) * len(names))
    columns = [create_column([record.get(name) for record in records.values()]) for name in names]
    return _create_table(names, columns, np.array(list(records)), Diagnostics(context.path))


def _iter_records(content: str) -> Iterator[tuple[int, Any]]:
    """Yield (1-based line number or array position, parsed value)."""
    line_number = 1
    try:
        if content.lstrip().startswith("["):
            yield from enumerate(json.loads(content), 1)
            return
        for line_number, line in enumerate(content.split("\n"), 1):
            if line.strip():
                yield line_number, json.loads(line)
    except json.JSONDecodeError as error:
        line_number += error.lineno - 1
        raise InputError(f"line {line_number}: not a JSON record ({error.msg}).") from None


def read_arff(context: ReadContext) -> RawTable:
    """Read an ARFF file by its declared types and date formats. {true,false} is a boolean."""
    import arff

    content = read_text(context)
    formats = {name.strip("'\""): text for _, name, text in ARFF_DATE_PATTERN.findall(content)}
    with wrap_parser_errors("ARFF"):
        document = arff.loads(ARFF_DATE_PATTERN.sub(r"\1 string", content))
    types, rows = dict(document["attributes"]), document["data"]
    columns, roles = [], {}
    for index, (name, kind) in enumerate(types.items()):
        cells = [row[index] for row in rows]
        if java_format := re.sub(r"""^(['"])(.*)\1$""", r"\2", formats.get(name, "").strip()):
            cells = _parse_java_dates(name, cells, java_format.replace("\\'", "'"))
        columns.append(create_column(cells))
        is_category = isinstance(kind, list) and {str(v).lower() for v in kind} != {"true", "false"}
        role = ColumnRole.CATEGORY if is_category else ColumnRole.NUMBER
        string_role = ColumnRole.DATE if name in formats else ColumnRole.TEXT
        roles[normalise_name(name)] = string_role if kind == "STRING" else role
    table = _create_table(list(types), columns, 1 + np.arange(len(rows)), Diagnostics(context.path))
    return replace(table, is_label_last=True, declared_roles=roles)


def _parse_java_dates(name: str, cells: list[str | None], java_format: str) -> list[str | None]:
    """Convert the `cells` of the column `name` from a SimpleDateFormat pattern to ISO 8601."""
    fields = re.finditer(r"'([^']*)'|([a-zA-Z])\2*|.", java_format)
    codes = (f[1] or JAVA_DATE_CODES.get(f[0]) or JAVA_DATE_CODES.get(f[2], f[0]) for f in fields)
    pattern = "".join(codes)
    try:
        return [cell and datetime.strptime(cell, pattern).isoformat() for cell in cells]
    except ValueError as error:
        raise InputError(f"column {name!r} is declared as {java_format!r}, but {error}.") from None


def _create_table(
    names: list[str], columns: list[pa.ChunkedArray], rows: np.ndarray, diagnostics: Diagnostics
) -> RawTable:
    check_size_limits(rows=len(rows), columns=len(names), values=len(rows) * len(names))
    flat = [part for named in zip(names, columns, strict=True) for part in flatten_column(*named)]
    return RawTable([str(name) for name, _ in flat], [x for _, x in flat], rows, diagnostics)


def _convert_arrow_table(table: pa.Table, context: ReadContext) -> RawTable:
    row_numbers = np.arange(len(table))
    return _create_table(table.column_names, table.columns, row_numbers, Diagnostics(context.path))
