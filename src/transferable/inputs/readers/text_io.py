"""Opening of a text file, which may be compressed, in the encoding that the user names."""

import codecs
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from transferable.errors import InputError
from transferable.inputs.context import ReadContext
from transferable.inputs.diagnostics import wrap_parser_errors
from transferable.inputs.limits import check_size_limits

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
READ_CHUNK_CHARACTERS = 2**24  # The size limit is checked after each chunk.


def get_text_suffix(path: Path) -> str:
    """Return the lower-case suffix without compression: `.csv` for `a.CSV` and `a.csv.gz`."""
    is_compressed = path.suffix.lower() in COMPRESSION_SUFFIXES
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


@contextmanager
def open_text(context: ReadContext) -> Iterator[TextIO]:
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    path, encoding = context.path.absolute(), context.options.encoding
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        "".encode(codec)  # Raises LookupError for a codec that is not a text encoding.
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}. Try utf-16 or cp1252.") from None
    with wrap_parser_errors("text"):
        if path.suffix.lower() == ".zip":  # fsspec opens the first member, and skips the others.
            with zipfile.ZipFile(path) as archive:
                if any(not name.startswith("__MACOSX/") for name in archive.namelist()[1:]):
                    raise InputError("is an archive of several files. Extract it, and name one.")
        try:
            # `fsspec.open` returns this too, but would parse `::` in a file name as a URL.
            with OpenFile(LocalFileSystem(), str(path), "rt", "infer", codec) as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"is not {encoding.upper()} text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8'),"
                " or name its encoding, such as --encoding cp1252 for Excel's Western CSV."
            ) from None


def read_text(context: ReadContext) -> str:
    """Return the whole file, with universal newlines."""
    chunks: list[str] = []
    with open_text(context) as file:
        while chunk := file.read(READ_CHUNK_CHARACTERS):
            check_size_limits(bytes=READ_CHUNK_CHARACTERS * len(chunks) + len(chunk))
            chunks.append(chunk)
    return "".join(chunks)
