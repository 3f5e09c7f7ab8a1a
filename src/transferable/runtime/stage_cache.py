"""A content-addressed cache on disk, through which pipeline stages share intermediate arrays.

It is active only within a stage of a DVC project. An entry is the result of a pure function, so a
hit and a miss give the same bytes, and any entry may be deleted at any time.
"""

import hashlib
import math
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import sparse

from transferable.errors import InputError
from transferable.runtime.parallel.jobs import STAGE_VARIABLE
from transferable.utils.code_hash import hash_code
from transferable.utils.dvc_workspace import get_workspace_root

type Arrays = dict[str, np.ndarray]

SIZE_VARIABLE = "TRANSFERABLE_STAGE_CACHE_GIB"
DEFAULT_GIB = 8.0
CACHE_PATH = Path(".dvc/tmp/stage-cache")  # Neither git nor DVC tracks .dvc/tmp.
# Prefixes of the environment variables that select a numerical library's kernels.
_KERNEL_VARIABLES = "ATEN_", "ONEDNN_", "DNNL_", "MKL_", "OPENBLAS_", "NPY_", "NVIDIA_TF32_"
# A process evicts before its first write, and then each time that it has written this fraction.
_EVICTION_INTERVAL = 1 / 32
_bytes_since_eviction = math.inf


def call_cached(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    """Return `function(*arguments)`. The code that its module imports is part of the key."""
    return get_or_compute(
        [function.__module__], [function.__qualname__, arguments], lambda: function(*arguments)
    )


def get_or_compute(modules: Sequence[str], inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
    """Return `compute()`, which must depend only on `inputs` and on the code of `modules`."""
    if not (directory := get_cache_directory()):
        return compute()
    path = directory / hash_content([_describe_environment(*modules), inputs])
    with _lock_entry(path):
        if (arrays := _read_entry(path)) is None:
            _write_entry(path, arrays := compute())
    return arrays


def map_cached(
    modules: Sequence[str],
    settings: Any,
    items: Sequence[Any],
    compute: Callable[[list], np.ndarray],
) -> np.ndarray:
    """Return `compute(items)`, with one entry for each item and one call for all missing items.

    A row of the result must depend only on its item, on `settings` and on the code of `modules`.
    """
    if not (directory := get_cache_directory()):
        return compute(list(items))
    prefix = hash_content([_describe_environment(*modules), settings])
    paths = [directory / hash_content([prefix, item]) for item in items]
    rows = {path: arrays["row"] for path in paths if (arrays := _read_entry(path))}
    if missing := {path: item for path, item in zip(paths, items, strict=True) if path not in rows}:
        for path, row in zip(missing, compute(list(missing.values())), strict=True):
            _write_entry(path, {"row": row})
            rows[path] = row
    return np.stack([np.ascontiguousarray(rows[path]) for path in paths])


def get_cache_directory() -> Path | None:
    """Return the directory of the entries, or None if the cache is inactive."""
    if not os.environ.get(STAGE_VARIABLE) or not _get_max_bytes():
        return None
    root = get_workspace_root()
    return root / CACHE_PATH if (root / ".dvc").is_dir() else None


def hash_content(content: Any) -> str:
    """Return a digest of scalars, bytes and arrays in nested sequences, dicts and dataclasses."""
    digest = hashlib.sha256(type(content).__name__.encode())
    if isinstance(content, np.ndarray) and not content.dtype.hasobject:
        digest.update(f"{content.dtype.str}{content.shape}".encode())
        digest.update(np.ascontiguousarray(content))
    elif isinstance(content, bytes):
        digest.update(content)
    elif content is None or isinstance(content, str | int | float):
        digest.update(ascii(content).encode())
    else:
        digest.update("".join(map(hash_content, _list_parts(content))).encode())
    return digest.hexdigest()


def _list_parts(content: Any) -> Sequence[Any]:
    if sparse.issparse(content):
        matrix = content.tocsr()
        return matrix.shape, matrix.data, matrix.indices, matrix.indptr
    if is_dataclass(content):
        return [getattr(content, field.name) for field in fields(content)]
    if isinstance(content, dict):
        return sorted(content.items())
    if isinstance(content, list | tuple):
        return content
    raise TypeError(f"Cannot build a cache key from a value of type {type(content).__name__}.")


def _get_max_bytes() -> float:
    value = os.environ.get(SIZE_VARIABLE) or DEFAULT_GIB
    with suppress(ValueError):
        if float(value) >= 0:
            return float(value) * 2**30
    raise InputError(f"{SIZE_VARIABLE} is {value!r}. Set it to a size in GiB, or to 0 to disable.")


def _describe_environment(*modules: str) -> list[Any]:
    """Describe the code of `modules`, the libraries and the hardware of this process."""
    import torch  # The import takes seconds, and only the workers need it.

    from transferable.runtime.compute.device import choose_device

    device = choose_device()
    accelerator = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    variables = {k: v for k, v in os.environ.items() if k.startswith(_KERNEL_VARIABLES)}
    # Thread counts differ between a stage and its workers, but each job is limited to one thread.
    variables = {k: v for k, v in variables.items() if not k.endswith("_NUM_THREADS")}
    processor = str(sorted(torch.cpu.get_capabilities().items()))
    return [_hash_software(*modules), processor, accelerator, torch.get_num_threads(), variables]


@cache
def _hash_software(*modules: str) -> str:
    """Hash the code of `modules`, and the name and version of every installed distribution."""
    distributions = {path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")}
    interpreter = sys.version, platform.machine(), platform.libc_ver()
    return hash_content([hash_code(*modules), interpreter, sorted(distributions)])


@contextmanager
def _lock_entry(path: Path) -> Iterator[None]:
    """Make other workers wait for the entry at `path`. Without the lock, they only repeat work."""
    from transferable.runtime.parallel.cuda_streams import is_stream_worker  # It imports torch.

    with ExitStack() as stack:
        # A stream worker would wait while holding the host lock, which the entry's owner needs.
        if not is_stream_worker():
            with suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(path.with_suffix(".lock"), fallback_to_soft=False))
        yield


def _read_entry(path: Path) -> Arrays | None:
    """Return the arrays at `path`, or None if the file is missing or truncated."""
    try:
        os.utime(path)  # Eviction reads the time of the last use from the modification time.
        return load_file(path)
    except OSError, SafetensorError:
        return None


def _write_entry(path: Path, arrays: Arrays) -> None:
    """Store `arrays` atomically, unless they exceed the size limit or the disk refuses them."""
    global _bytes_since_eviction
    byte_count, max_bytes = sum(array.nbytes for array in arrays.values()), _get_max_bytes()
    if byte_count > max_bytes:
        return
    temporary_path = path.with_name(f"{uuid4().hex}.partial")
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _bytes_since_eviction += byte_count
        if _bytes_since_eviction > _EVICTION_INTERVAL * max_bytes:
            _evict_entries(path.parent, max_bytes - byte_count)
            _bytes_since_eviction = 0
        try:
            save_file({k: np.asarray(v, order="C") for k, v in arrays.items()}, temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


def _evict_entries(directory: Path, max_bytes: float) -> None:
    """Reduce `directory` to `max_bytes`, deleting in descending order of idle time times size.

    Large entries therefore never displace the small features of a slow backbone.
    """
    entries, now = [], time.time()
    for path in directory.iterdir():
        with suppress(OSError):  # Another process has evicted or renamed it.
            status = path.stat()
            entries.append(((1 + now - status.st_mtime) * status.st_size, status.st_size, path))
    for _, byte_count, path in sorted(entries):
        max_bytes -= byte_count
        if max_bytes < 0:
            with suppress(OSError):
                path.unlink()
