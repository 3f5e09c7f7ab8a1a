import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from helpers.dvc_project import DvcProject, build_minimal_params


@dataclass
class RayCluster:
    environment: dict[str, str]
    second_node_pid: int


@pytest.fixture(scope="module")
def cluster():
    if not find_spec("ray"):
        pytest.skip("needs the ray extra")
    # Ray's socket paths would be too long under pytest's tmp_path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        environment = {
            "RAY_TMPDIR": directory,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Binds Ray to 127.0.0.1, so that it does not probe a public address to find its IP.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name("ray_nodes.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=directory,
            env=os.environ | environment | {"HOME": directory},
        ) as nodes:
            address, pid = nodes.stdout.readline().split()
            yield RayCluster(environment | {"RAY_ADDRESS": address}, int(pid))


@pytest.fixture(scope="session")
def reference_project(tmp_path_factory):
    """Return the minimal pipeline, run locally and committed. Tests must not modify it."""
    project = DvcProject.create(tmp_path_factory.mktemp("reference"), build_minimal_params(["tat"]))
    project.stages = project.repro()
    project.commit()
    assert project.read_metrics()["tat"]["accuracy"] > 50
    return project


@pytest.fixture
def finished_project(reference_project, tmp_path):
    """Return a copy of `reference_project` that the test may modify."""
    return DvcProject(shutil.copytree(reference_project.root, tmp_path / "finished"))


@pytest.fixture
def fresh_project(reference_project, tmp_path):
    """Return a clone of `reference_project` in which no stage has run."""
    reference_project.run("git", "clone", "-q", ".", tmp_path / "fresh")
    project = DvcProject(tmp_path / "fresh")
    project.run("git", "rm", "-rq", "dvc.lock", "metrics", "reports")
    return project
