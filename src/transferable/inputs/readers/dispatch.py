"""Selection of the reader for an input, and conversion of its output to a validated domain."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from transferable.domains import UNLABELLED, Domain
from transferable.errors import InputError
from transferable.inputs.context import RawTable, ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.images.directories import has_image_suffix, read_image_directory
from transferable.inputs.images.list_files import LIST_ENTRY_PATTERN, read_image_list
from transferable.inputs.images.validation import check_images
from transferable.inputs.limits import check_size_limits
from transferable.inputs.readers import typed_tables
from transferable.inputs.readers.array_files import load_mat, load_npy, load_npz, load_safetensors
from transferable.inputs.readers.arrays import read_arrays
from transferable.inputs.readers.delimited import read_delimited
from transferable.inputs.readers.in_memory import read_in_memory
from transferable.inputs.readers.svmlight import read_svmlight
from transferable.inputs.readers.text_io import get_text_suffix, open_text
from transferable.inputs.tabular.conversion import convert_table
from transferable.inputs.validation import check_schema_compatible

type Reader = Callable[[ReadContext], RawTable | ReadResult]

BINARY_READERS: dict[str, Reader] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], typed_tables.read_workbook),
    **dict.fromkeys([".parquet", ".pq"], typed_tables.read_parquet),
    **dict.fromkeys([".arrow", ".feather"], typed_tables.read_arrow),
    ".npz": lambda context: read_arrays(load_npz(context.path), context),
    ".npy": lambda context: read_arrays(load_npy(context.path), context),
    ".mat": lambda context: read_arrays(load_mat(context.path), context),
    ".safetensors": lambda context: read_arrays(load_safetensors(context.path), context),
}
TEXT_READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], typed_tables.read_json),
    ".arff": typed_tables.read_arff,
    **dict.fromkeys([".svmlight", ".libsvm", ".svm"], read_svmlight),
}
# With these suffixes, the format is detected from the first lines.
GENERIC_SUFFIXES = (".txt", ".list", ".lst", ".dat", ".data", ".train", ".test", ".tab", "")
SVMLIGHT_PATTERN = re.compile(r"([^\s:]+\s+)?(qid:\d+\s+)?(\d+:[-+.\de]+(\s+|$))+(#.*)?", re.I)


def read_input(context: ReadContext, diagnostics: Diagnostics) -> ReadResult:
    """Read one input of any format, and check it against `context.expected`.

    Errors that prevent further validation are raised. The others are added to `diagnostics`.
    """
    result = select_reader(context)(context)
    diagnostics.add_messages(result.diagnostics)
    # `--missing -1` also applies to labels, which a matrix has.
    needs_table = context.options.ignore or {*context.options.get_missing_values("")} - {"-1"}
    if isinstance(result, RawTable):
        result = convert_table(replace(result, diagnostics=diagnostics), context)
    elif context.is_first_source and result.domain.images is None and needs_table:
        raise InputError("is a matrix, and --ignore and --missing need a table, such as CSV.")
    domain, schema = result.domain, replace(result.schema, header=context.options.header)
    if not domain.ids:
        raise InputError("has no rows.")
    if domain.table is not None:
        if not (domain.table.shape[1] or domain.raw or diagnostics.errors):
            raise InputError("has no features.")
        schema = replace(schema, width=domain.table.shape[1], columns=domain.columns)
    if context.expected:
        check_schema_compatible(schema, context.expected)
    if domain.images:
        domain = replace(domain, pixel_range=check_images(domain.images, diagnostics))
    return ReadResult(domain, diagnostics, schema, result.cells)


def select_reader(context: ReadContext) -> Reader:
    path = context.path
    if context.content is not None:
        return read_in_memory
    if path.is_dir():
        is_parquet = typed_tables.find_parquet_files(path)
        return typed_tables.read_parquet if is_parquet else read_image_directory
    if not path.is_file():
        raise InputError("no such file or directory.")
    byte_count, suffix = path.stat().st_size, get_text_suffix(path)
    check_size_limits(bytes=byte_count)
    if not byte_count:
        raise InputError("is empty. Export it again.")
    if has_image_suffix(path.name):
        return lambda _: ReadResult(Domain([path.name], [UNLABELLED], [path]), Diagnostics(path))
    if reader := BINARY_READERS.get(path.suffix.lower()):
        return reader
    if suffix not in TEXT_READERS and ".data" in path.suffixes:
        suffix = ".data"  # The UCI repository appends further suffixes to it.
    if suffix not in TEXT_READERS and suffix not in GENERIC_SUFFIXES:
        raise InputError(
            f"has the unsupported suffix {suffix!r}. Give a directory of images, a .txt list of"
            f" images, or a table as {', '.join(TEXT_READERS | BINARY_READERS)}."
        )
    if TEXT_READERS.get(suffix, read_delimited) is not read_delimited:
        return TEXT_READERS[suffix]
    with open_text(context) as file:
        lines = (line.strip() for line in file if line.strip() and not line.startswith("# "))
        head = list(islice(lines, 20))
    if head and LIST_ENTRY_PATTERN.fullmatch(head[0]):  # A header row contains no image path.
        return read_image_list
    if suffix in GENERIC_SUFFIXES and any(map(SVMLIGHT_PATTERN.fullmatch, head)):
        return read_svmlight
    return read_delimited
