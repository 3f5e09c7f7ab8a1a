"""Job execution on the local GPUs: on CUDA streams of this process, and in a process per other GPU.

A process takes jobs only once it has started, so a short run does not wait for it.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import torch
from joblib.externals.loky import ProcessPoolExecutor

from transferable.runtime.compute.device import choose_device
from transferable.runtime.parallel import cuda_streams
from transferable.runtime.parallel.thread_limits import limit_to_one_thread
from transferable.utils.progress import disable_progress_bars


class _JobQueue:
    """The jobs that several threads take in turn, with their results and errors."""

    def __init__(self, jobs: Iterable, on_result: Callable[[], Any]):
        self.jobs, self.on_result = enumerate(jobs), on_result
        self.lock, self.cancelled = threading.Lock(), threading.Event()
        self.results: dict[int, Any] = {}
        self.errors: list[BaseException] = []

    def consume_jobs(self, function: Callable[[Any], Any]) -> None:
        """Apply `function` to jobs until none is left, or until any thread has failed."""
        try:
            while not self.cancelled.is_set():
                with self.lock:
                    if (entry := next(self.jobs, None)) is None:
                        return
                self.results[entry[0]] = function(entry[1])
                self.on_result()
        except BaseException as error:
            self.errors.append(error)
            self.cancelled.set()


class _GpuProcess:
    """A worker process that sees only the GPU `gpu_id`."""

    def __init__(self, gpu_id: str):
        environment = {"CUDA_VISIBLE_DEVICES": gpu_id, "TRANSFERABLE_DEVICE": "cuda"}
        self.gpu_id, self.is_stopped = gpu_id, False
        self.executor = ProcessPoolExecutor(1, env=environment | {"TRANSFERABLE_WORKERS": "1"})
        self.start_up: Future = self.executor.submit(_check_device)

    def consume_jobs(self, queue: _JobQueue, function: Callable[[Any], Any]) -> None:
        """Apply `function` to the jobs of `queue`, or warn if the process cannot use its GPU."""
        if not (error := self.start_up.exception()):
            queue.consume_jobs(lambda job: self.executor.submit(_run_job, function, job).result())
        elif not self.is_stopped:
            reason = str(error).strip().partition("\n")[0]
            logging.getLogger(__name__).warning("Continuing without %s: %s", self.gpu_id, reason)

    def stop_process(self) -> None:
        self.is_stopped = True
        self.executor.shutdown(kill_workers=True)


def run_on_gpus(
    function: Callable[[Any], Any], jobs: Iterable, on_result: Callable[[], Any]
) -> list:
    """Return `function(job)` for each of `jobs` in order, and call `on_result` after each.

    The calling thread runs every job, unless a job releases the host lock or there is another GPU.
    """
    queue, device_index = _JobQueue(jobs, on_result), torch.cuda.current_device()
    processes = [_GpuProcess(gpu_id) for gpu_id in _list_other_gpus(device_index)]

    def run_job(job: Any) -> Any:
        cuda_streams.wait_for_other_streams()
        return function(job)

    def consume_on_stream(index: int) -> None:
        with cuda_streams.use_stream(index, device_index, queue.cancelled), limit_to_one_thread():
            queue.consume_jobs(run_job)

    indices = range(1, cuda_streams.STREAM_COUNT)
    threads = ThreadPoolExecutor(len(indices) + len(processes))
    with cuda_streams.preserve_generators(), limit_to_one_thread(), threads:
        try:
            with cuda_streams.use_stream(0, device_index, queue.cancelled):
                futures = [threads.submit(consume_on_stream, index) for index in indices]
                futures += [threads.submit(p.consume_jobs, queue, function) for p in processes]
                queue.consume_jobs(run_job)
            for process in processes:
                if queue.errors or not process.start_up.done():
                    process.stop_process()
            wait(futures)
        finally:
            queue.cancelled.set()
            for process in processes:
                process.stop_process()
    if queue.errors:
        raise queue.errors[0]
    for future in futures:
        future.result()
    return [queue.results[index] for index in range(len(queue.results))]


def _list_other_gpus(device_index: int) -> list[str]:
    """List the other GPUs of the same model. On another model, results would round differently."""
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    name = gpus.pop(device_index).name
    return [f"GPU-{gpu.uuid}" for gpu in gpus if gpu.name == name]


def _check_device() -> None:
    choose_device()


def _run_job(function: Callable[[Any], Any], job: Any) -> Any:
    disable_progress_bars()
    with limit_to_one_thread():
        return function(job)
