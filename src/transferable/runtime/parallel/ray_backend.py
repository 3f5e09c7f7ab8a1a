"""Job execution on the Ray cluster at `RAY_ADDRESS`, whose nodes need no shared file system."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from transferable.errors import InputError
from transferable.runtime.compute.huge_pages import enable_huge_pages

try:
    import ray
    from ray import cloudpickle
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError as error:
    raise InputError(
        "RAY_ADDRESS is set, but Ray is not installed. Install the `ray` extra, or unset it."
    ) from error

MAX_ATTEMPTS = 3
CONNECT_TIMEOUT_SECONDS = 5
PACKAGE_DIRECTORY = Path(__file__).parents[2]
# These apply only to this machine. Every other TRANSFERABLE_ variable is passed to the workers.
LOCAL_VARIABLES = ("TRANSFERABLE_MIRROR", "TRANSFERABLE_CACHE", "TRANSFERABLE_WORKERS")


@dataclass
class _Assignment:
    index: int
    job: Any
    failure_count: int = 0


class _Worker:
    """A Ray actor. Tasks would not do, as a process cannot switch GPUs after using one."""

    def __init__(self, function: bytes):
        # Nested jobs run in this process, since waiting for another slot could deadlock.
        os.environ.pop("RAY_ADDRESS", None)
        os.environ["TRANSFERABLE_WORKERS"] = "1"
        enable_huge_pages()
        self.function = cloudpickle.loads(function)

    def run(self, job: bytes) -> bytes:
        # Pickled explicitly in both directions, because Ray's serialiser makes arrays read-only.
        return cloudpickle.dumps(self.function(cloudpickle.loads(job)))


def count_slots() -> int:
    """Return the number of GPUs in the cluster, or else the number of cores."""
    _connect_to_cluster()
    return max(1, _count_gpus() or int(ray.cluster_resources().get("CPU", 0)))


def run_on_cluster(function: Callable[[Any], Any], jobs: Iterable, worker_count: int) -> Iterator:
    """Yield `function(job)` for each of `jobs` in order, with at most one in flight per worker."""
    finished, next_index = {}, 0
    for index, result in _dispatch_jobs(cloudpickle.dumps(function), jobs, worker_count):
        finished[index] = result
        while next_index in finished:
            yield finished.pop(next_index)
            next_index += 1


def _dispatch_jobs(function: bytes, jobs: Iterable, worker_count: int) -> Iterator[tuple[int, Any]]:
    environment = _connect_to_cluster()
    decorator = ray.remote(num_cpus=1, num_gpus=min(1, _count_gpus()), runtime_env=environment)
    actor_class = decorator(_Worker)
    unread = (_Assignment(index, job) for index, job in enumerate(jobs))
    queue = deque(islice(unread, 1))
    calls: dict[Any, tuple[Any, _Assignment | None]] = {}

    def start_worker() -> None:
        # A worker gets a job only once it is ready, so no job waits for an occupied slot.
        worker: Any = actor_class.remote(function)
        calls[worker.__ray_ready__.remote()] = worker, None

    try:
        for _ in range(worker_count):
            start_worker()
        while queue or any(assignment for _, assignment in calls.values()):
            [call], _ = ray.wait(list(calls))
            worker, assignment = calls[call]
            try:
                reply = ray.get(call)
            except RayError as error:
                if assignment:
                    queue.appendleft(_record_failure(assignment, error))
                    start_worker()
                elif len(calls) == 1:
                    raise InputError(
                        "No Ray worker could start. Each node needs this project's dependencies, "
                        f"at the same versions. The last error was: {_get_last_line(error)}"
                    ) from error
                ray.kill(calls.pop(call)[0])
                continue
            del calls[call]
            if queue:
                next_assignment = queue.popleft()
                payload = cloudpickle.dumps(next_assignment.job)
                calls[worker.run.remote(payload)] = worker, next_assignment
                queue.extend(islice(unread, 0 if queue else 1))
            else:
                ray.kill(worker)
            if assignment:
                yield assignment.index, cloudpickle.loads(reply)
    finally:
        for worker, _ in calls.values():
            ray.kill(worker)


def _record_failure(assignment: _Assignment, error: RayError) -> _Assignment:
    """Return `assignment` for a retry if its worker died. Re-raise an exception from the job."""
    if isinstance(error, RayTaskError):
        raise error.cause from error
    assignment.failure_count += 1
    if assignment.failure_count == MAX_ATTEMPTS:
        raise InputError(
            f"Job {assignment.index + 1} lost its Ray worker {MAX_ATTEMPTS} times. If the nodes "
            f"ran out of memory, lower TRANSFERABLE_WORKERS. Ray's error: {_get_last_line(error)}"
        ) from error
    return assignment


def _get_last_line(error: RayError) -> str:
    return str(error).strip().rpartition("\n")[2]


def _count_gpus() -> int:
    if os.environ.get("TRANSFERABLE_DEVICE", "").lower() == "cpu":
        return 0
    return int(ray.cluster_resources().get("GPU", 0))


def _build_worker_environment() -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("TRANSFERABLE_") and name not in LOCAL_VARIABLES
    }
    # Workers are scheduled for the driver's device, so a node's TRANSFERABLE_DEVICE is overridden.
    return {"OMP_NUM_THREADS": "1", "TRANSFERABLE_DEVICE": ""} | variables


@cache
def _connect_to_cluster() -> dict[str, Any]:
    """Connect unless Ray is initialised, and return the runtime environment to give each actor."""
    # Ray identifies the upload by its hash, and it takes precedence over a node's installed copy.
    environment = {
        "py_modules": [str(PACKAGE_DIRECTORY)],
        "excludes": ["__pycache__"],
        "env_vars": _build_worker_environment(),
    }
    if ray.is_initialized():
        # The existing Ray job lacks this package, and `ray.init` is the only public way to upload.
        from ray._private.runtime_env.py_modules import upload_py_modules_if_needed

        return upload_py_modules_if_needed(environment, include_gitignore=False)
    address = os.environ["RAY_ADDRESS"]
    try:
        _check_port(address)
        ray.init(address, runtime_env=environment, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot use the Ray cluster at RAY_ADDRESS={address}: {error}. "
            "Correct the address, or unset it to work on this machine."
        ) from error
    return {}  # Actors inherit the environment of the Ray job.


def _check_port(address: str) -> None:
    """Raise OSError if the port of `address` is closed, which Ray would retry for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port is not None:
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_SECONDS).close()
