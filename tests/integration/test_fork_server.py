import subprocess
import sys

import psutil
import pytest
from datasets.fake_archives import read_tree
from helpers.dvc_project import DvcProject

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the server")

STAGE = """
import os, sys, threading
import _bootstrap
was_warm = "torch" in sys.modules
from transferable import errors
print("ran", os.environ["DVC_STAGE"], *sys.argv[1:], was_warm, getattr(errors, "MARK", 0))
errors.MARK = "leaked"
if "edit" in sys.argv:
    print("MARK = 'edited'", file=open(errors.__file__, "a"))
if "spawn" in sys.argv:  # As on a GPU, whose workers cannot be forks.
    from transferable.runtime.parallel import jobs
    jobs._is_fork_allowed = False
    jobs.run_jobs(abs, [1, 2], "")
if "hang" in sys.argv:
    print("waiting", os.getpid(), flush=True)
    threading.Event().wait()
sys.exit(3 if "fail" in sys.argv else 0)
"""


@pytest.fixture
def project(tmp_path):
    project = DvcProject.create(tmp_path)
    for name in "train", "light":
        (tmp_path / "stages" / f"{name}.py").write_text(STAGE)
    return project


def run_stages(project, *commands, **environment):
    lines = "".join(f"    - python stages/{command}\n" for command in commands)
    (project.root / "dvc.yaml").write_text(f"stages:\n  only:\n    cmd:\n{lines}")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    variables = project.build_environment(**environment)
    return subprocess.Popen(["dvc", "repro"], cwd=project.root, env=variables, **pipes)


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_later_stages_reuse_library_imports_but_not_project_code_or_state(project, shell):
    commands = "light.py a", "train.py b", "light.py edit", "light.py fail"
    run = run_stages(project, *commands, SHELL=shell)
    output, _ = run.communicate()
    assert [line for line in output.splitlines() if line.startswith("ran")] == [
        "ran only a False 0",
        "ran only b True 0",
        "ran only edit True 0",
        "ran only fail True edited",
    ]
    assert "exited with 3" in output


def test_stage_exits_without_waiting_for_idle_workers(project):
    run = run_stages(project, "train.py", "light.py spawn", TRANSFERABLE_WORKERS="2")
    output, _ = run.communicate(timeout=200)  # Idle workers time out after 300 seconds.
    assert run.returncode == 0, output


def test_killed_stage_terminates_its_fork_and_server_exits_with_dvc(project):
    with run_stages(project, "train.py", "light.py hang") as run:
        waiting = next(line for line in run.stdout if line.startswith("waiting"))
        fork = psutil.Process(int(waiting.split()[1]))
        server = fork.parent()
        psutil.Process(run.pid).children(recursive=True)[-1].kill()
    assert run.returncode != 0
    _, alive = psutil.wait_procs([fork, server], timeout=20)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.parametrize("warm", ["0", "1"])
def test_results_are_equal_with_and_without_the_fork_server(reference_project, fresh_project, warm):
    fresh_project.repro("evaluate@moons", TRANSFERABLE_WARM=warm, TRANSFERABLE_WORKERS="2")
    assert read_tree(fresh_project.root / "data/runs") == read_tree(
        reference_project.root / "data/runs"
    )
