"""Tests of the documented uses of `dvc exp`, `dvc commit` and `make`."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from datasets.fake_archives import read_tree
from helpers.dvc_project import ROOT, DvcProject, build_minimal_params
from PIL import Image

DANN = "src/transferable/methods/dann.py"
TRAIN = "train_demo@moons-dann"
# Renames a loss term, which shows whether a worker ran the edited file.
EDIT = '"source": ', '"edited": '


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    params = build_minimal_params(["dann", "gfk"])
    params["benchmarks"]["moons"]["settings"]["gfk"] = {"dimensions": 2}
    params["analyses"]["boundaries"] = {"benchmarks": ["moons"], "methods": ["gfk"]}
    project = DvcProject.create(tmp_path_factory.mktemp("original"), params)
    project.repro()
    project.commit()
    return project


@pytest.fixture
def project(original, tmp_path):
    return DvcProject(shutil.copytree(original.root, tmp_path / "project"))


def clone_repository(root, directory):
    """Clone the last commit of `root`, and link its .venv to the current environment."""
    clone = DvcProject(directory)
    DvcProject(root).run("git", "clone", "-q", ".", directory)
    (directory / ".venv").symlink_to(sys.prefix)
    return clone


def run_make(project, *arguments):
    return project.run_and_list_stages(
        "make", "--old-file=.venv/.installed", *arguments, MAKEFLAGS=""
    )


def read_loss_terms(project):
    return set(json.loads((project.root / "data/runs/moons/dann/run.json").read_text())["losses"])


def test_queued_experiment_runs_its_queued_code_in_workers(project):
    project.edit_file(DANN, *EDIT)
    project.run("dvc", "exp", "run", "--queue", "--name", "edited", TRAIN)
    project.run("git", "restore", DANN)
    project.run("dvc", "exp", "run", "--run-all", TRANSFERABLE_WORKERS="2")
    project.run("dvc", "exp", "apply", "edited")
    assert read_loss_terms(project) == {"edited", "domain"}

    # The run cache gives each version of the code its own result.
    project.run("git", "restore", DANN)
    assert project.repro(TRAIN) == {"plan"}
    assert read_loss_terms(project) == {"source", "domain"}


def test_comments_rerun_nothing_and_dvc_commit_keeps_results_after_a_refactor(project):
    reports = read_tree(project.root / "reports")
    project.edit_file("src/transferable/model/estimator.py", '"""', '# A comment.\n"""Reworded. ')
    project.edit_file(
        "src/transferable/report/rendering/markdown_csv.py", '"""', '# A comment.\n"""Reworded. '
    )
    assert project.repro() == {"plan"}

    project.edit_file(
        "src/transferable/model/estimator.py", "\n\nclass ", "\n\nUNUSED = 1\n\n\nclass "
    )
    result = project.run("dvc", "repro", "--force", "--single-item", TRAIN, check=False)
    assert "Run `dvc repro --force plan`" in result.stderr
    project.run("dvc", "checkout")
    project.repro("plan")
    assert TRAIN in project.run("dvc", "status").stdout
    project.run("dvc", "commit", "--force")
    assert project.repro() == set()
    assert read_tree(project.root / "reports") == reports


def test_changed_pin_or_thread_count_invalidates_the_train_stage(project):
    for file, old, new in (
        ("constraints.txt", "\ntorch==", "\ntorch==1"),
        (
            "src/transferable/runtime/parallel/thread_limits.py",
            "set_num_threads(1)",
            "set_num_threads(2)",
        ),
    ):
        project.edit_file(file, old, new)
        project.repro("plan")
        assert TRAIN in project.run("dvc", "status", TRAIN).stdout
        project.run("git", "restore", file)


def test_set_param_reruns_only_the_affected_stages(project):
    setting = "benchmarks.moons.settings.gfk.dimensions=1"
    stages = project.run_and_list_stages("dvc", "exp", "run", "-S", setting, "evaluate@moons")
    assert stages == {"plan", "train_demo@moons-gfk", "evaluate@moons"}
    plan = json.loads((project.root / "data/plan/train/moons/gfk.json").read_text())
    assert plan["settings"]["dimensions"] == 1


def test_temporary_experiment_reads_git_ignored_domains(tmp_path):
    rng, params = np.random.default_rng(0), build_minimal_params()
    for domain in "abc":
        for index in range(8):
            label = "" if domain == "c" else ("dark", "light")[index % 2]
            pixels = rng.integers(0, 50, (4, 4), np.uint8) + np.uint8(150 * (index % 2))
            (tmp_path / "photos" / domain / label).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / "photos" / domain / label / f"{index}.png")
    domains = {domain: f"photos/{domain}" for domain in "abc"}
    params["own_datasets"] = {"shop": {"domains": domains, "unlabelled": ["c"]}}
    params["benchmarks"] = {"shop": {"dataset": "shop", "features": {"backbone": "pixels"}}}
    params["datasets"], params["studies"]["demo"]["benchmarks"] = {}, []
    params["studies"]["own"] = {"benchmarks": ["shop"], "methods": ["nearest"]}
    project = DvcProject.create(tmp_path, params)
    project.edit_file(".gitignore", "/dist/", "/photos/")
    project.commit()

    project.run("dvc", "exp", "run", "--temp", "--name", "own")
    project.run("dvc", "exp", "apply", "own")
    score = project.read_metrics("shop")["nearest"]
    by_task = {name: task["accuracy"] for name, task in score["tasks"].items()}
    assert by_task == {"a-b": 100, "a-c": None, "b-a": 100, "b-c": None}
    assert score["accuracy"] == 100
    # The experiment's outputs are valid in the workspace until an image changes.
    assert project.repro("extract@shop") == {"watch@shop"}
    Image.new("L", (4, 4)).save(tmp_path / "photos/c/0.png")
    assert project.repro("index@shop") == {"watch@shop", "index@shop"}


def test_temporary_experiment_resolves_a_relative_mirror(project):
    (project.root.parent / "mirror/office31").mkdir(parents=True)
    project.edit_file("params.yaml", "datasets:\n", "datasets:\n  office31: {}\n")
    project.edit_file(
        "params.yaml",
        "benchmarks:\n",
        "benchmarks:\n  office31: {dataset: office31, features: {}}\n",
    )
    project.edit_file("params.yaml", "own:\n    benchmarks: []", "own:\n    benchmarks: [office31]")
    command = "dvc", "exp", "run", "--temp", "download@office31"
    result = project.run(*command, check=False, TRANSFERABLE_MIRROR="../mirror")
    assert "mirror/office31: found no 'dslr/images'" in result.stderr


def test_only_the_report_stage_reads_and_declares_raw_images(project):
    graph = project.run("dvc", "dag", "--dot", "report@moons").stdout
    assert '"download@moons" -> "report@moons"' in graph
    analyses = (ROOT / "src/transferable/pipeline/analyses").glob("*.py")
    assert not [path for path in analyses if re.search("read_raw|read_domains", path.read_text())]


def test_make_row_adds_a_method_to_the_committed_results(original, tmp_path):
    clone = clone_repository(original.root, tmp_path)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/update_tables.py").touch()
    clone.edit_file("params.yaml", "    - gfk\n", "    - gfk\n    - nearest\n")
    clone.edit_file("params.yaml", "summary: {}", "summary: {headline: {methods: [dann, nearest]}}")
    stages = run_make(clone, "row", "BENCHMARK=moons", "METHOD=nearest")
    assert stages == {"plan", "download@moons", "extract@moons", "train_demo@moons-nearest"}
    metrics = clone.read_metrics()
    assert metrics == original.read_metrics() | {"nearest": metrics["nearest"]}
    output = " | ".join(f"{metrics[name]['accuracy']:.1f}" for name in ("dann", "nearest"))
    assert output in (tmp_path / "reports/summary/headline.md").read_text()
    figure = "reports/moons/boundaries.png"
    assert (tmp_path / figure).read_bytes() == (original.root / figure).read_bytes()
    compared = clone.run("python", "stages/compare_methods.py", "moons", "nearest", "dann").stdout
    gain = metrics["nearest"]["accuracy"] - metrics["dann"]["accuracy"]
    assert float(re.search(r"moons: (\S+)", compared)[1]) == pytest.approx(gain, abs=0.06)


def test_untracked_reports_do_not_mark_a_stage_as_changed(original, tmp_path):
    clone = clone_repository(original.root, tmp_path)
    assert (original.root / "reports/moons/results.csv").exists()
    assert not (tmp_path / "reports/moons/results.csv").exists()
    clone.run("dvc", "cache", "dir", original.root / ".dvc/cache")
    clone.run("dvc", "checkout")
    assert clone.run("dvc", "status", "--json", "report", "summary").stdout.strip() == "{}"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs the project's own history")
def test_make_tables_in_a_fresh_clone_reproduces_the_committed_reports(tmp_path):
    def read_reports():
        """Read the reports, ignoring the bytes of PNGs, which depend on the font library."""
        files = read_tree(tmp_path / "reports").items()
        return {name: name.endswith(".png") or text for name, text in files if "/" in name}

    clone = clone_repository(ROOT, tmp_path)
    committed, metrics = read_reports(), read_tree(tmp_path / "metrics")
    assert not (tmp_path / "reports/office31/results.tex").exists()
    assert clone.run("dvc", "repro", "--single-item", "evaluate@moons", check=False).returncode
    run_make(clone, "tables")
    assert read_reports().items() > committed.items()
    assert (tmp_path / "reports/office31/results.tabular.tex").exists()
    assert not clone.run("git", "ls-files", "--others", "--exclude-standard", "reports").stdout
    assert read_tree(tmp_path / "metrics") == metrics
    assert not clone.run("git", "diff", "--name-only", "README.md", "docs").stdout
    output = clone.run("dvc", "metrics", "show", COLUMNS="1000").stdout
    assert "metrics/means/office31/gfk.json" in output
    assert max(map(len, output.splitlines())) <= 160
