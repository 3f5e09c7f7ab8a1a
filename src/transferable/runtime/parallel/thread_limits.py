"""The thread limit under which every job runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit torch, BLAS and OpenMP to one thread. OpenMP's limit applies to this thread only."""
    # threadpoolctl limits only the libraries that are already loaded.
    import scipy.linalg  # noqa: F401
    import torch

    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(thread_count)
