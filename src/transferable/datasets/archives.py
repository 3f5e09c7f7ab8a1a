"""Extraction of untrusted tar and zip archives."""

import gzip
import tarfile
import zipfile
import zlib
from pathlib import Path

from transferable.errors import InputError
from transferable.utils.progress import create_progress_bar

SUFFIXES = (".tar", ".tar.gz", ".zip")
MAX_EXTRACTED_BYTES = 16 * 2**30

_ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


def extract_archive(path: Path, output_directory: Path) -> None:
    """Extract the regular files of the archive `path` to `output_directory`, and skip its links."""
    byte_count = 0

    def filter_member(member: tarfile.TarInfo, directory: str) -> tarfile.TarInfo | None:
        nonlocal byte_count
        if member.name.startswith("/"):  # The data filter would only strip the slash.
            raise tarfile.AbsolutePathError(member)
        member = tarfile.data_filter(member, directory)
        byte_count += member.size
        if byte_count > MAX_EXTRACTED_BYTES:
            raise InputError(f"{path.name} extracts to over {MAX_EXTRACTED_BYTES:,} bytes")
        return member if member.isfile() else None

    try:
        if tarfile.is_tarfile(path):  # By content, since a file-sharing URL gives no format.
            with tarfile.open(path) as tar:
                members = create_progress_bar(tar, path.name, unit=" files")
                tar.extractall(output_directory, members, filter=filter_member)
            return
        with zipfile.ZipFile(path) as archive:
            for entry in create_progress_bar(archive.infolist(), path.name, unit=" files"):
                if entry.flag_bits & 1:
                    raise InputError(f"{path.name} is encrypted with a password")
                header = tarfile.TarInfo(entry.filename)
                header.size = entry.file_size
                filter_member(header, str(output_directory))
                archive.extract(entry, output_directory)
    except tarfile.FilterError as error:
        raise InputError(f"{path.name} has an unsafe member: {error}") from error
    except _ARCHIVE_ERRORS as error:
        raise InputError(f"{path.name} is truncated, corrupt or not an archive") from error
