"""Batches of arrays, such as decoded images, that are loaded ahead of their consumer."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import batched
from pathlib import Path
from threading import Lock

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

PREFETCH_ITEMS = 512
MIN_PROCESS_ITEMS = 128  # Fewer items do not justify starting the worker processes.
ITEMS_PER_PROCESS_TASK = 16
IDLE_TIMEOUT_SECONDS = 30

_pool_lock = Lock()
_have_processes_failed = False


def prefetch_batches[Item](
    load: Callable[[Item], np.ndarray], batches: Sequence[Sequence[Item]], device_type: str
) -> Iterator[np.ndarray]:
    """Yield the stacked results of `load` for the items of each of `batches`.

    For the CPU one thread loads them, as the other cores run other jobs. For CUDA, worker processes
    do, since threads are limited by the GIL. `load` must be picklable, and not import torch.
    """
    uses_processes = (
        device_type == "cuda"
        and sum(map(len, batches)) >= MIN_PROCESS_ITEMS
        and not os.environ.get("TRANSFERABLE_WORKERS")
    )
    load_chunk = partial(_load_in_process if uses_processes else _load_items, load)
    chunk_size = ITEMS_PER_PROCESS_TASK if uses_processes else 1
    threads = ThreadPoolExecutor(1 if device_type == "cpu" else None)
    pending: deque[list[Future]] = deque()
    try:
        for batch in batches:
            chunks = batched(batch, chunk_size, strict=False)
            pending.append([threads.submit(load_chunk, chunk) for chunk in chunks])
            if (len(pending) - 1) * len(batch) >= PREFETCH_ITEMS:
                yield np.concatenate([future.result() for future in pending.popleft()])
        while pending:
            yield np.concatenate([future.result() for future in pending.popleft()])
    finally:
        threads.shutdown(cancel_futures=True)


def stop_processes() -> None:
    """Terminate the worker processes, if there are any."""
    if _get_pool.cache_info().currsize:
        _get_pool().shutdown(kill_workers=True)
        _get_pool.cache_clear()


@cache
def _get_pool() -> ProcessPoolExecutor:
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return ProcessPoolExecutor(cpu_count(), timeout=IDLE_TIMEOUT_SECONDS, env=environment)


def _load_items[Item](load: Callable[[Item], np.ndarray], items: Sequence[Item]) -> np.ndarray:
    return np.stack([load(item) for item in items])


def _load_in_process[Item](load: Callable[[Item], np.ndarray], items: Sequence[Item]) -> np.ndarray:
    """Load `items` in a worker process, or in this one if the workers or their files fail."""
    global _have_processes_failed
    try:
        if not _have_processes_failed:
            # A pipe would transfer the result in small reads, each of which needs the GIL.
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "items.npy")
                with _pool_lock:
                    future = _get_pool().submit(_save_items, load, items, path)
                future.result()
                return np.load(path)
    except (OSError, BrokenExecutor) as error:
        with _pool_lock:
            if not _have_processes_failed:
                message = "Worker processes failed (%s). Decoding continues in threads."
                logging.getLogger(__name__).warning(message, str(error).partition("\n")[0])
            _have_processes_failed = True
    return _load_items(load, items)


def _save_items[Item](
    load: Callable[[Item], np.ndarray], items: Sequence[Item], path: Path
) -> None:
    np.save(path, _load_items(load, items))
