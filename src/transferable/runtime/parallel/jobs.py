"""Parallel execution of jobs. Each has one thread, so results do not depend on the worker count."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial

from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.externals.loky import get_reusable_executor

from transferable.errors import InputError
from transferable.runtime.compute.huge_pages import enable_huge_pages
from transferable.runtime.parallel.fork_backend import run_in_forks
from transferable.runtime.parallel.prefetch import stop_processes
from transferable.runtime.parallel.thread_limits import limit_to_one_thread
from transferable.utils.progress import disable_progress_bars, show_elapsed_time

WORKERS_VARIABLE = "TRANSFERABLE_WORKERS"
CONCURRENCY_VARIABLE = "TRANSFERABLE_GPU_CONCURRENCY"  # With 1, use streams and every local GPU.
STAGE_VARIABLE = "TRANSFERABLE_IN_STAGE"  # Set by stages/_bootstrap.py.
_is_fork_allowed = False


def run_jobs[Job, Result](
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    description: str,
    total: int | None = None,
) -> list[Result]:
    """Return `function(job)` for each of `jobs` in order, with a progress bar named `description`.

    Each job contains its data. `jobs` may be a generator, with `total` as its length. In a pipeline
    stage they run on the Ray cluster at `RAY_ADDRESS` if that is set, and otherwise locally.
    """
    if isinstance(jobs, Sized):
        total = len(jobs)
    worker_count = min(get_worker_count(), total or sys.maxsize)
    if _should_use_cluster():
        from transferable.runtime.parallel.ray_backend import run_on_cluster

        results = run_on_cluster(partial(run_in_worker, function), jobs, worker_count)
    elif total != 1 and _should_use_streams():
        from transferable.runtime.parallel.gpu_backend import run_on_gpus

        with show_elapsed_time(description, total=total) as bar:
            return run_on_gpus(function, jobs, bar.update)
    elif _is_fork_allowed and worker_count > 1 and not _has_cuda():
        results = run_in_forks(partial(run_in_worker, function), jobs, worker_count)
    else:
        results = _run_locally(function, jobs, worker_count)
    finished = []
    with show_elapsed_time(description, total=total) as bar:
        for result in results:
            finished.append(result)
            bar.update()
    return finished


def get_worker_count() -> int:
    """Return `TRANSFERABLE_WORKERS`, or else the number of cluster slots or of local cores.

    The default is 1 if the local device is an accelerator.
    """
    if value := os.environ.get(WORKERS_VARIABLE):
        if not value.isdecimal() or int(value) < 1:
            raise InputError(f"TRANSFERABLE_WORKERS is {value!r}. Set it to 1 or more.")
        return int(value)
    if _should_use_cluster():
        from transferable.runtime.parallel.ray_backend import count_slots

        return count_slots()
    from transferable.runtime.compute.device import choose_device

    return cpu_count() if choose_device().type == "cpu" else 1


def allow_forks() -> None:
    """Enable the fork backend. Only stages do: in a user's process a fork may copy a held lock."""
    global _is_fork_allowed
    _is_fork_allowed = True


def stop_workers() -> None:
    """Terminate idle workers, whose timeout would otherwise delay the exit of a child process."""
    stop_processes()
    if multiprocessing.active_children():
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _has_cuda() -> bool:
    """Return whether the device is CUDA, whose driver cannot be used after a fork."""
    from transferable.runtime.compute.device import choose_device

    return choose_device().type == "cuda"


def _should_use_streams() -> bool:
    is_enabled = os.environ.get(CONCURRENCY_VARIABLE) == "1"
    if not is_enabled or os.environ.get(WORKERS_VARIABLE) or not _has_cuda():
        return False
    from transferable.runtime.parallel.cuda_streams import is_stream_worker

    return not is_stream_worker()  # Nested jobs run in their caller's thread.


def _should_use_cluster() -> bool:
    """Return False outside a stage, where `RAY_ADDRESS` may be set for unrelated work."""
    return bool(os.environ.get(STAGE_VARIABLE) and os.environ.get("RAY_ADDRESS"))


def _run_locally[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], worker_count: int
) -> Iterator[Result]:
    if worker_count == 1:
        with limit_to_one_thread():
            yield from map(function, jobs)
        return
    with parallel_config("loky", inner_max_num_threads=1, initializer=enable_huge_pages):
        pool = Parallel(worker_count, return_as="generator", batch_size=1, max_nbytes=None)
        yield from pool(delayed(run_in_worker)(function, job) for job in jobs)


def run_in_worker[Job, Result](function: Callable[[Job], Result], job: Job) -> Result:
    disable_progress_bars()
    with limit_to_one_thread():
        return function(job)
