"""`make status` and `make relock`, in a clone that has none of the cached outputs."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers.dvc_project import DvcProject, build_minimal_params

NEAREST = "src/transferable/methods/nearest.py"
DOWNSTREAM = {"evaluate@moons", "report@moons", "summary"}


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    params = build_minimal_params(["nearest", "coral"])
    project = DvcProject.create(tmp_path_factory.mktemp("origin"), params)
    project.repro()
    project.commit()
    return project


@pytest.fixture
def clone(origin, tmp_path):
    origin.run("git", "clone", "-q", ".", tmp_path / "clone")
    return DvcProject(tmp_path / "clone")


def run_make(project, target, **options):

    bin_directory = Path(sys.executable).parent
    return project.run(
        "make", "-s", "-o", ".venv/.installed", f"BIN={bin_directory}", target, **options
    )


def read_status(project):
    """Return the line of `make status` for each stage."""
    return {line.split()[0]: line for line in run_make(project, "status").stdout.splitlines()[:-1]}


def append_statement(project, path):
    with (project.root / path).open("a") as file:
        file.write("\nUNUSED = 1\n")


def test_relock_after_refactor_leaves_nothing_to_rerun(origin, clone):
    append_statement(clone, NEAREST)
    timings = clone.root / "perf/results/stage_seconds.json"
    timings.parent.mkdir(parents=True)
    timings.write_text('{"train_demo@moons-nearest": {"seconds": 90}}')
    status = read_status(clone)
    assert set(status) == {"train_demo@moons-nearest", *DOWNSTREAM}
    assert status["train_demo@moons-nearest"].endswith("1.5 min  code changed")
    assert clone.run("git", "diff", "--name-only").stdout.split() == [NEAREST]

    output = run_make(clone, "relock").stdout
    assert output.splitlines() == ["relocked train_demo@moons-nearest", "Stages relocked: 1."]
    assert run_make(clone, "status").stdout == ""
    assert not (clone.root / "data/runs").exists()

    shutil.copytree(
        origin.root / ".dvc/cache/files", clone.root / ".dvc/cache/files", dirs_exist_ok=True
    )
    clone.run("dvc", "checkout")
    assert clone.repro() == set()


def test_relock_refuses_changed_settings_and_data_and_downstream_stages(clone):
    params = build_minimal_params(["nearest", "coral"])
    params["benchmarks"]["moons"]["settings"]["coral"] = {"cost": 2.5}
    clone.write_params(params)
    append_statement(clone, NEAREST)
    append_statement(clone, "src/transferable/pipeline/evaluate.py")
    clone.edit_file("metrics/moons/nearest.json", '"accuracy": ', '"accuracy": 1')
    clone.edit_file("data/published/README.md", "#", "##")
    process = run_make(clone, "relock", check=False)
    assert process.returncode != 0
    assert process.stdout == "relocked train_demo@moons-nearest\nStages relocked: 1.\n"
    refusals = dict(re.findall(r"^refused (\S+): (.*)", process.stderr, re.MULTILINE))
    assert set(refusals) == {"train_demo@moons-coral", *DOWNSTREAM}
    assert refusals["train_demo@moons-coral"] == "settings changed"
    assert "metrics/moons changed" in refusals["evaluate@moons"]
    assert "data/published changed" in refusals["report@moons"]
