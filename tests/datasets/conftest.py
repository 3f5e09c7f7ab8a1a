import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from transferable.datasets import download
from transferable.datasets.sources import SOURCES


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            return self.send_error(404)
        if self.server.retry_after:
            self.send_response(429)
            self.send_header("Retry-After", self.server.retry_after.pop(0))
            return self.end_headers()
        body, offset = self.server.files[name], 0
        etag = f'"{zlib.crc32(body)}"'
        if self.server.has_ranges and self.headers["If-Range"] == etag and self.headers["Range"]:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        self.send_response(206 if offset else 200)
        self.send_header("ETag", etag)
        if offset:
            self.send_header("Content-Range", f"bytes {offset}-{len(body) - 1}/{len(body)}")
        if self.server.sends_length:
            self.send_header("Content-Length", str(len(body) - offset))
        self.end_headers()
        is_interrupted = len(self.server.requests) <= self.server.interruption_count
        body = body[offset:]
        body = body[: int(self.server.sent_fraction * len(body))] if is_interrupted else body
        self.server.byte_count += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Redirect every download URL to a loopback server, so that no test uses the network."""
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.files, http.requests, http.interruption_count = {}, [], 0
        http.sends_length, http.has_ranges, http.sent_fraction = True, True, 0.9
        http.retry_after, http.byte_count, http.waits = [], 0, []
        base = f"http://127.0.0.1:{http.server_port}"
        for name, origin in SOURCES.items():
            downloads = [
                replace(file, url=f"{base}/{file.name}", md5=None, size=None)
                for file in origin.downloads
            ]
            monkeypatch.setitem(SOURCES, name, replace(origin, downloads=downloads, fallbacks=()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "time", SimpleNamespace(sleep=http.waits.append))
        threading.Thread(target=http.serve_forever, args=(0.005,)).start()
        yield http
        http.shutdown()


@pytest.fixture
def patch_dataset_origin(monkeypatch):
    """Return a function that replaces fields of a data set's `DatasetOrigin`."""

    def patch_fields(name, **fields):
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], **fields))

    return patch_fields
