import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import transferable


def run_driver(environment, *arguments):
    command = [sys.executable, Path(__file__).with_name("ray_drivers.py"), *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )


@pytest.fixture
def run_on_ray(cluster, tmp_path_factory):
    def run_named_driver(name, *arguments, **environment):
        directory = tmp_path_factory.mktemp(name)
        process = run_driver(cluster.environment | environment, name, directory, *arguments)
        assert process.returncode == 0, process.stderr
        return json.loads(directory.with_suffix(".json").read_text()), directory

    return run_named_driver


def test_jobs_run_on_all_nodes_with_one_gpu_each_and_forwarded_variables(run_on_ray):
    variables = {"TRANSFERABLE_CUDA_GRAPHS": "0", "TRANSFERABLE_CACHE": "/only/on/the/driver"}
    jobs, _ = run_on_ray("record_placement", TRANSFERABLE_DEVICE="", **variables)
    assert {job["graphs"] for job in jobs} == {"0"}
    assert variables["TRANSFERABLE_CACHE"] not in {job["cache"] for job in jobs}
    assert [job["value"] for job in jobs] == [1, 2, 3, 4, 5, 6]
    assert len({job["node"] for job in jobs}) == 2
    assert {(job["gpus"], job["nested_workers"]) for job in jobs} == {(1, 1)}


@pytest.mark.parametrize("driver", ["record_placement", "reuse_connection"])
def test_nodes_import_the_uploaded_copy_of_edited_code(run_on_ray, cluster, tmp_path, driver):
    shutil.copytree(Path(transferable.__file__).parent, tmp_path / "transferable")
    with (tmp_path / "transferable" / "errors.py").open("a") as module:
        module.write("EDIT = 'fresh'\n")
    jobs, _ = run_on_ray(driver, PYTHONPATH=str(tmp_path), TRANSFERABLE_DEVICE="cpu")
    assert {(job["edit"], job["gpus"]) for job in jobs} == {("fresh", 0)}
    assert all(job["code"].startswith(cluster.environment["RAY_TMPDIR"]) for job in jobs)


def test_jobs_are_read_only_when_a_worker_is_free(run_on_ray):
    pending_counts, directory = run_on_ray("measure_read_ahead")
    assert len(list(directory.iterdir())) == 20
    assert max(pending_counts) <= 2


def test_each_failure_type_has_a_distinct_message(run_on_ray):
    (job_error, worker_error, startup_error), directory = run_on_ray("collect_errors")
    assert job_error == "Row 3 is empty."
    assert (directory / "attempts").read_text() == "x"
    assert worker_error.startswith("Job 1 lost its Ray worker 3 times")
    assert startup_error.startswith("No Ray worker could start")
    assert "a_package_that_no_node_has" in startup_error


def test_closed_port_gives_one_error_line(cluster, tmp_path):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        process = run_driver(
            cluster.environment | {"RAY_ADDRESS": address}, "record_placement", tmp_path
        )
    [message] = process.stderr.splitlines()
    assert process.returncode == 1
    assert message.startswith(f"error: Cannot use the Ray cluster at RAY_ADDRESS={address}")


def test_jobs_of_a_killed_node_are_retried_on_the_other(run_on_ray, cluster):
    """Keep this test last, because it leaves the cluster with one node."""
    result, _ = run_on_ray("kill_node", cluster.second_node_pid)
    assert result == {"squares": [0, 1, 4, 9, 16, 25], "alive": 1}
