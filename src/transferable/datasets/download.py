"""Download and verification of one file, with retries that resume the transfer."""

import hashlib
import sys
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3

from transferable.datasets.sources import Download
from transferable.errors import InputError
from transferable.utils.progress import create_progress_bar

MAX_RETRIES = 3  # Of consecutive attempts that add no bytes to the file.
MAX_RETRY_AFTER_COUNT, MAX_RETRY_AFTER_SECONDS = 10, 3600
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**16
_TRANSIENT_STATUSES = {408, 416, 429, 500, 502, 503, 504}


def download_file(file: Download, output_directory: Path) -> Path:
    """Download `file` into `output_directory`, verify its size and MD5, and return its path."""
    path = output_directory / file.name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    range_headers: dict[str, str] = {}
    retry_count = retry_after_count = max_size = 0
    while True:
        try:
            _transfer_bytes(file, path, range_headers)
            break
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            response = getattr(error, "response", None)
            message = f"could not download {file.url} ({_describe_error(error, response)})"
            if (size := path.stat().st_size) > max_size:
                retry_count, max_size = 0, size
            if seconds := _parse_retry_after(response):
                retry_after_count += 1
                message += f", and the server asks for a wait of {seconds:,.0f} s"
            else:
                retry_count, seconds = retry_count + 1, 2**retry_count
            if (
                (response is not None and response.status_code not in _TRANSIENT_STATUSES)
                or retry_count > MAX_RETRIES
                or retry_after_count > MAX_RETRY_AFTER_COUNT
                or seconds > MAX_RETRY_AFTER_SECONDS
            ):
                raise InputError(message) from error
            print(f"{message}; retrying in {seconds:,.0f} s", file=sys.stderr)
            time.sleep(seconds)
    _verify_download(file, path)
    return path


def _transfer_bytes(file: Download, path: Path, range_headers: dict[str, str]) -> None:
    """Send one request, and write its body to `path`.

    `range_headers` request the remainder of the file. They are updated for the next attempt.
    """
    headers = {"Accept-Encoding": "identity", **range_headers}
    with requests.get(file.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            range_headers.clear()
        response.raise_for_status()
        # A server that ignores the range, or whose file has changed, sends the whole file.
        offset = path.stat().st_size if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
        length = response.raw.length_remaining
        total = file.size or (length and offset + length)
        progress_bar = create_progress_bar(
            None, file.name, initial=offset, total=total, unit="B", unit_scale=True
        )
        if not offset:
            range_headers.clear()
        for header in ("Last-Modified", "ETag"):
            validator = response.headers.get(header)
            if validator and not validator.startswith("W/"):  # If-Range needs a strong validator.
                range_headers["If-Range"] = validator
        with progress_bar, path.open("ab" if offset else "wb") as stream:
            # Unlike iter_content, read1 returns the bytes that precede an interruption.
            while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                progress_bar.update(stream.write(chunk))
                # A range counts encoded bytes, so a compressed response cannot be resumed.
                if response.headers.get("Content-Encoding", "identity") == "identity":
                    range_headers["Range"] = f"bytes={stream.tell()}-"


def _parse_retry_after(response: requests.Response | None) -> float | None:
    """Return the seconds in a valid Retry-After header, which may also be an HTTP date."""
    with suppress(urllib3.exceptions.InvalidHeader):
        return None if response is None else urllib3.Retry().get_retry_after(response.raw)
    return None


def _describe_error(error: Exception, response: requests.Response | None) -> str:
    if response is not None:
        return f"HTTP status {response.status_code}"
    is_interrupted = isinstance(error, urllib3.exceptions.ProtocolError)
    return "the transfer was interrupted" if is_interrupted else type(error).__name__


def _verify_download(file: Download, path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(1024).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise InputError(f"{file.url} returned a web page instead of {file.name}")
        if file.size is not None and (size := path.stat().st_size) != file.size:
            raise InputError(f"{file.url} returned {size:,} bytes instead of {file.size:,}")
        stream.seek(0)
        if file.md5 is not None and hashlib.file_digest(stream, "md5").hexdigest() != file.md5:
            raise InputError(f"{file.url} returned a file whose MD5 is not {file.md5}")
