"""Threads that share a GPU, each with its own CUDA stream.

Torch's generators and the state of a graph capture are process-wide, so only the thread that holds
the host lock runs a job's code. It releases the lock while it waits for its stream, and its
generator states are restored afterwards. The kernels of several jobs therefore overlap, but each
job computes what it would compute alone.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache

import torch

STREAM_COUNT = 8  # CUDA's default number of hardware queues.
# Above this fraction of the GPU's memory, a job retains the host lock so that no other job starts.
MAX_MEMORY_FRACTION = 0.25

_host_lock = threading.Lock()
_thread_state = threading.local()


def is_stream_worker() -> bool:
    """Return whether this thread is inside `use_stream`."""
    return hasattr(_thread_state, "cancelled")


@contextmanager
def use_stream(index: int, device_index: int, cancelled: threading.Event) -> Iterator[None]:
    """Hold the host lock, and use stream `index` of the GPU and a private CUDA generator state.

    Once `cancelled` is set, `release_host_lock` raises CancelledError in this thread.
    """
    with _host_lock, torch.cuda.device(device_index):
        stream = _get_streams(device_index)[index]
        stream.wait_stream(torch.cuda.current_stream())
        generator = torch.cuda.default_generators[device_index]
        # A CUDA graph references the state that it was captured with, so none can be shared.
        generator.graphsafe_set_state(generator.clone_state())
        _thread_state.cancelled = cancelled
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            del _thread_state.cancelled
            stream.synchronize()


@contextmanager
def preserve_generators() -> Iterator[None]:
    """Restore the CPU generator's state and the CUDA generator's state object on exit."""
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    cuda_rng_state, cpu_rng_state = generator.graphsafe_get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        generator.graphsafe_set_state(cuda_rng_state)
        torch.set_rng_state(cpu_rng_state)


def wait_for_other_streams() -> None:
    """Order this stream after the queued work of the others, which may fill a shared cache."""
    for stream in _get_streams(torch.cuda.current_device()):
        torch.cuda.current_stream().wait_stream(stream)


@contextmanager
def release_host_lock() -> Iterator[None]:
    """Let other jobs run during the block, and then until this thread's stream is idle.

    The block must not call torch. Outside `use_stream` this has no effect.
    """
    if not is_stream_worker() or _is_memory_scarce():
        yield
        return
    stream_idle = torch.cuda.Event(blocking=True)  # By default a wait occupies a core.
    stream_idle.record()
    with preserve_generators():
        _host_lock.release()
        try:
            yield
            stream_idle.synchronize()
        finally:
            _reacquire_host_lock()
    if _thread_state.cancelled.is_set():
        raise CancelledError


def yield_to_other_jobs() -> None:
    """Let other jobs run until the kernels that this one has queued are complete."""
    with release_host_lock():
        pass


def _reacquire_host_lock() -> None:
    try:
        _host_lock.acquire()
    except KeyboardInterrupt:  # The job unwinds through torch, so it needs the lock even then.
        _thread_state.cancelled.set()
        _host_lock.acquire()
        raise


def _is_memory_scarce() -> bool:
    total_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    return torch.cuda.memory_allocated() > MAX_MEMORY_FRACTION * total_bytes


@cache
def _get_streams(device_index: int) -> list[torch.cuda.Stream]:
    """Create the streams together. Torch's pool repeats after 32, and each has one workspace."""
    return [torch.cuda.Stream(device_index) for _ in range(STREAM_COUNT)]
