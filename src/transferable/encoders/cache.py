"""An SQLite cache of features, keyed by the content of an image or text and by the backbone."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from transferable.domains import PixelRange, hash_file, hash_text
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.resolution import resolve_image_backbone, resolve_text_backbone
from transferable.encoders.text.extraction import TextBackbone, embed_texts
from transferable.encoders.weights import get_backbone_revision
from transferable.errors import InputError
from transferable.inputs.images.high_bit_depth import convert_to_8bit
from transferable.utils.code_hash import get_installed_version, hash_json
from transferable.utils.formatting import format_count
from transferable.utils.progress import create_progress_bar

# Increment this with every change to decoding or inference that changes a feature.
CACHE_VERSION = 2
# The distributions whose versions can change a feature.
IMAGE_LIBRARIES = "torch", "timm", "pillow", "pillow-heif", "imagecodecs", "tifffile", "numpy"
TEXT_LIBRARIES = "torch", "sentence-transformers", "transformers", "tokenizers"
# An interrupted run loses at most one transaction.
IMAGES_PER_TRANSACTION, TEXTS_PER_TRANSACTION = 512, 4096
CHECKSUM_BYTES = 4


def get_cache_path() -> Path:
    """Return the database's path, in `TRANSFERABLE_CACHE` or the user's cache directory."""
    directory = os.environ.get("TRANSFERABLE_CACHE") or user_cache_path("transferable")
    return Path(directory).expanduser() / "features.sqlite"


def extract_cached_image_features(
    paths: Sequence[Path],
    backbone: Backbone,
    pixel_range: PixelRange | None = None,
    invert_white_is_zero: bool = True,
) -> np.ndarray:
    """Return one row for each of `paths`. The last two parameters are `convert_to_8bit`'s."""
    backbone = _append_revision(resolve_image_backbone(backbone))

    def extract_rows(chunk: list[Path]) -> np.ndarray:
        with convert_to_8bit(chunk, pixel_range, invert_white_is_zero) as files:
            return extract_features(files, backbone).rows

    prefix = _build_key_prefix(IMAGE_LIBRARIES, asdict(backbone), pixel_range, invert_white_is_zero)
    keys = [prefix + hash_file(path) for path in paths]
    paths_by_key = dict(zip(keys, paths, strict=True))
    return _read_or_extract(keys, paths_by_key, extract_rows, IMAGES_PER_TRANSACTION)


def extract_cached_text_features(texts: Sequence[str], backbone: TextBackbone) -> np.ndarray:
    """Return one row for each of `texts`."""
    backbone = _append_revision(resolve_text_backbone(backbone))
    prefix = _build_key_prefix(TEXT_LIBRARIES, asdict(backbone))
    keys = [prefix + hash_text(text) for text in texts]
    # Texts of similar length share a transaction, so that its batches are full.
    texts_by_key = dict(sorted(zip(keys, texts, strict=True), key=lambda entry: len(entry[1])))
    return _read_or_extract(
        keys, texts_by_key, lambda chunk: embed_texts(chunk, backbone).rows, TEXTS_PER_TRANSACTION
    )


def _append_revision[B: (Backbone, TextBackbone)](backbone: B) -> B:
    """Extend the digest to a local model's other files, for this cache and the workers' models."""
    return replace(backbone, digest=f"{backbone.digest}@{get_backbone_revision(backbone.name)}")


def _build_key_prefix(libraries: Sequence[str], *settings: Any) -> str:
    return hash_json([CACHE_VERSION, list(map(get_installed_version, libraries)), settings])


def _read_or_extract(
    keys: list[str], inputs: dict[str, Any], extract: Callable[[list], np.ndarray], chunk_size: int
) -> np.ndarray:
    """Return the row of each of `keys`, calling `extract` on the `inputs` without a valid row."""
    (path := get_cache_path()).parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=120)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
            missing = {key: row for key in inputs if not (row := _read_row(cache, key))}
            if corrupt_count := list(missing.values()).count(b""):
                message = "The feature cache %s has %s. Extracting again."
                logging.getLogger(__name__).warning(
                    message, path, format_count(corrupt_count, "corrupt row")
                )
            chunks: Any = list(batched(missing, chunk_size, strict=False))
            if len(chunks) > 1:  # `extract` draws its own bar for each chunk.
                chunks = create_progress_bar(chunks, f"{len(missing):,} uncached rows")
            for chunk in chunks:
                pairs = zip(chunk, map(bytes, extract([inputs[k] for k in chunk])), strict=True)
                entries = ((key, row + _compute_checksum(key, row)) for key, row in pairs)
                with cache:  # A transaction is atomic under kills and concurrent runs.
                    cache.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", entries)
            rows = bytearray()
            for key in keys:
                if not (row := _read_row(cache, key)):
                    raise sqlite3.DataError("a row was lost during the run")
                rows += row
    except sqlite3.Error as error:
        raise InputError(
            f"cannot use the feature cache {path} ({error}). Delete it, or set"
            " TRANSFERABLE_CACHE to another directory."
        ) from None
    return np.frombuffer(rows, np.float32).reshape(len(keys), -1)


def _read_row(cache: sqlite3.Connection, key: str) -> bytes | None:
    """Return the row of `key`: None if there is none, and empty if its checksum is wrong."""
    query = "SELECT CAST(IFNULL(row, '') AS BLOB) FROM features WHERE key = ?"
    if not (matches := cache.execute(query, [key]).fetchall()):
        return None
    row, checksum = matches[0][0][:-CHECKSUM_BYTES], matches[0][0][-CHECKSUM_BYTES:]
    return row if checksum == _compute_checksum(key, row) else b""


def _compute_checksum(key: str, row: bytes) -> bytes:
    return zlib.crc32(key.encode() + row).to_bytes(CHECKSUM_BYTES)
