"""Driver programs for the cluster tests, since Ray connects only once per process."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import ray

from transferable.errors import InputError, exit_on_user_error
from transferable.runtime.parallel.jobs import STAGE_VARIABLE, get_worker_count
from transferable.runtime.parallel.ray_backend import run_on_cluster


def wait_for_two_workers(directory):
    """Wait until two workers are in a job at the same time."""
    (directory / f"{os.getpid()}.pid").touch()
    while len(list(directory.glob("*.pid"))) < 2:
        time.sleep(0.05)


def record_placement(directory):
    def describe_worker(rows):
        import transferable.errors

        wait_for_two_workers(directory)
        rows += 1
        return {
            "value": int(rows[0]),
            "node": ray.get_runtime_context().get_node_id(),
            "gpus": len(ray.get_gpu_ids()),
            "edit": getattr(transferable.errors, "EDIT", None),
            "code": transferable.errors.__file__,
            "nested_workers": get_worker_count(),
            "graphs": os.environ.get("TRANSFERABLE_CUDA_GRAPHS"),
            "cache": os.environ.get("TRANSFERABLE_CACHE"),
        }

    return list(
        run_on_cluster(describe_worker, (np.full(50_000, n) for n in range(6)), get_worker_count())
    )


def reuse_connection(directory):
    ray.init(os.environ["RAY_ADDRESS"])
    return record_placement(directory)


def measure_read_ahead(directory):
    """Return the number of jobs read but not started, at each read."""
    pending_counts = []

    def iter_jobs():
        for number in range(20):
            pending_counts.append(number - len(list(directory.iterdir())))
            yield directory / str(number)

    list(run_on_cluster(Path.touch, iter_jobs(), get_worker_count()))
    return pending_counts


def collect_errors(directory):
    def raise_input_error(_):
        with (directory / "attempts").open("a") as log:
            log.write("x")
        raise InputError("Row 3 is empty.")

    class Unloadable:
        def __reduce__(self):
            return __import__, ("a_package_that_no_node_has",)

    messages = []
    for function in (
        raise_input_error,
        lambda _: os.kill(os.getpid(), signal.SIGKILL),
        Unloadable(),
    ):
        try:
            list(run_on_cluster(function, [0], 1))
        except InputError as error:
            messages.append(str(error))
    return messages


def kill_node(directory, raylet_pid):
    def compute_square(number):
        wait_for_two_workers(directory)
        if os.getppid() == int(raylet_pid):
            os.kill(int(raylet_pid), signal.SIGKILL)
            signal.pause()
        return number**2

    squares = list(run_on_cluster(compute_square, range(6), get_worker_count()))
    return {"squares": squares, "alive": sum(node["Alive"] for node in ray.nodes())}


if __name__ == "__main__":
    os.environ[STAGE_VARIABLE] = "1"
    name, directory, *arguments = sys.argv[1:]
    with exit_on_user_error():
        result = globals()[name](Path(directory), *arguments)
    Path(directory).with_suffix(".json").write_text(json.dumps(result))
