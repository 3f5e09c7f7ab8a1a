"""Job execution in forks of this process, which start fast because they import nothing."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_function: Callable[[Any], Any]  # Inherited by each fork, so it need not be picklable.


def run_in_forks(function: Callable[[Any], Any], jobs: Iterable, worker_count: int) -> Iterator:
    """Yield `function(job)` for each of `jobs` in order, reading at most 3 per worker ahead."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(worker_count, context, _initialise_worker, (function,)) as pool:
        try:
            # The buffer includes finished jobs, which wait in it behind an earlier, slower one.
            yield from pool.map(_run_job, jobs, buffersize=3 * worker_count)
        except BaseException:
            pool.kill_workers()  # Otherwise the pool would first finish its other jobs.
            raise


def _initialise_worker(function: Callable[[Any], Any]) -> None:
    global _function
    _function = function
    os.environ["TRANSFERABLE_WORKERS"] = "1"  # Nested jobs run in this process.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_job(job: Any) -> Any:
    return _function(job)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
