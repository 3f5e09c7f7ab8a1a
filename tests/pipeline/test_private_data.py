"""Tests of one small project on git-ignored data, which its author pushes to a remote."""

import json
import shutil
import sys

import numpy as np
import pytest
from datasets.fake_archives import read_tree
from helpers.dvc_project import DvcProject, build_minimal_params
from PIL import Image

from transferable.domains import read_domains

ANALYSIS = "neighbours@neighbours-table"
FORMULA_ID = "a;=2+2"


def write_private_data(directory):
    rng = np.random.default_rng(0)
    for domain in "source", "target":
        rows = ["id,code,size,label"]
        for index, label in enumerate("ab" * 6):
            (directory / domain / label).mkdir(parents=True, exist_ok=True)
            pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).save(directory / domain / label / f"{index}.png")
            row_id, size = (f"r{index}", rng.integers(20)) if index else (FORMULA_ID, 7777)
            rows.append(f"{row_id},{index % 3},{size},{label}")
        (directory / f"{domain}.csv").write_text("\n".join(rows))
        images = sorted((directory / domain).rglob("*.png"))
        lines = (f"{path.relative_to(directory)} {path.parent.name}\n" for path in images)
        (directory / f"{domain}.txt").write_text("".join(lines))


def build_params():
    def get_paths(suffix):
        return {domain: f"private/{domain}{suffix}" for domain in ("source", "target")}

    params = build_minimal_params()
    table = get_paths(".csv") | {"id": "id", "category": ["code"], "missing": [7777]}
    params["own_datasets"] = {"photos": get_paths(""), "table": table}
    params["own_lists"] = {"list": get_paths(".txt")}
    features = {"recipe": "end_to_end", "backbone": "test_resnet", "size": 32, "pretrained": False}
    params["benchmarks"] = {
        "photos": {"dataset": "photos", "features": features},
        "table": {"dataset": "table", "features": {"recipe": "table"}},
    }
    params["datasets"], params["studies"]["demo"]["benchmarks"] = {}, []
    params["studies"]["own"] = {"benchmarks": ["table"], "methods": ["nearest"]}
    study = {"methods": ["source_only"], "seeds": [0], "settings": {"all": {"steps": 1}}}
    params["studies"]["end_to_end"] = {"benchmarks": ["photos"], **study}
    params["analyses"]["neighbours"] = {"benchmarks": ["table"]}
    return params


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    root = tmp_path_factory.mktemp("private")
    project = DvcProject.create(root / "author", build_params())
    write_private_data(project.root / "private")
    project.edit_file(".gitignore", "/dist/", "/private/")
    with (project.root / ".dvc/config").open("a") as config:
        config.write(f"    remote = team\n['remote \"team\"']\n    url = {root / 'remote'}\n")
    project.targets = "evaluate", "index_list", f"analyse_{ANALYSIS}"
    project.repro(*project.targets)
    project.commit()
    project.run("dvc", "push", "--run-cache")
    return project


@pytest.fixture
def colleague(author, tmp_path):
    author.run("git", "clone", "-q", ".", tmp_path / "colleague")
    return DvcProject(tmp_path / "colleague")


@pytest.fixture
def author_copy(author, tmp_path):
    return DvcProject(shutil.copytree(author.root, tmp_path / "copy"))


def test_pulled_results_are_up_to_date_without_the_raw_files(author, colleague):
    colleague.run("dvc", "pull", "--with-deps", *author.targets)
    assert colleague.repro(*author.targets) == {"watch@photos", "watch@table", "index_list@list"}
    assert read_tree(colleague.root / "data") == read_tree(author.root / "data")
    assert not colleague.run("git", "status", "--porcelain").stdout

    # A setting that requires the files is refused, and the pulled outputs are not deleted.
    colleague.edit_file("params.yaml", "private/target.csv", "private/typo.csv")
    colleague.edit_file("params.yaml", "private/target.txt", "private/typo.txt")
    result = colleague.run("dvc", "repro", "--keep-going", "index", "index_list", check=False)
    assert "private/typo.csv: no such file" in result.stderr
    assert "private/typo.txt: no such file" in result.stderr
    assert read_tree(colleague.root / "data/raw") == read_tree(author.root / "data/raw")


def test_absent_files_without_recorded_hashes_suggest_dvc_pull(author_copy):
    for name in "private", "data/watched":
        shutil.rmtree(author_copy.root / name)
    result = author_copy.run("python", "stages/watch.py", "table", check=False)
    assert "dvc pull --with-deps index@table" in result.stderr


def test_list_without_its_images_keeps_the_index_until_the_list_changes(author_copy):
    command = "python", "stages/index.py", "list", "own_lists"
    shutil.rmtree(author_copy.root / "private/target")
    assert "Keeping data/raw/list" in author_copy.run(*command).stdout
    author_copy.edit_file("private/target.txt", " a\n", " b\n")
    assert author_copy.run(*command, check=False).returncode == 1


def test_analysis_is_restored_from_the_remote_run_cache(author, colleague):
    colleague.run("git", "rm", "-rq", "dvc.lock", "metrics")
    shutil.copytree(author.root / "private", colleague.root / "private")
    stages = colleague.repro("--pull", f"analyse_{ANALYSIS}")
    assert stages == {"plan", "watch@table", "index@table", f"analyse_{ANALYSIS}"}
    for name in "metrics/analyses", "metrics/means/table.neighbours":
        assert read_tree(colleague.root / name) == read_tree(author.root / name)


@pytest.mark.parametrize("script", ["analyse", "record_analysis"])
def test_interrupted_analysis_deletes_no_committed_file(author, author_copy, script):
    (author_copy.root / f"stages/{script}.py").write_text("raise KeyboardInterrupt")
    stage = f"{'compute' if script == 'analyse' else 'analyse'}_{ANALYSIS}"
    result = author_copy.run("dvc", "repro", "--force", "--single-item", stage, check=False)
    assert "KeyboardInterrupt" in result.stderr
    assert read_tree(author_copy.root / "metrics") == read_tree(author.root / "metrics")


def test_push_of_an_end_to_end_benchmark_uploads_no_private_image(author):
    assert author.read_metrics("photos")["source_only"]["accuracy"] is not None
    pushed = b"".join(read_tree(author.root.parent / "remote").values())
    assert (author.root / "data/features/photos/plan.json").read_bytes() in pushed
    assert b"\x89PNG" not in pushed


def test_end_to_end_training_refuses_an_image_that_changed_after_extraction(author_copy):
    Image.new("RGB", (8, 8)).save(author_copy.root / "private/source/a/0.png")
    command = "python", "stages/train_end_to_end.py", "photos", "source_only"
    assert "a/0.png is missing, or has changed" in author_copy.run(*command, check=False).stderr


def test_predictions_csv_quotes_a_row_with_a_formula_after_a_semicolon(author):
    text = (author.root / "data/results/table/predictions.csv").read_text()
    assert f'"S-T","{FORMULA_ID}",' in text


def test_category_and_missing_options_reach_the_reader(author):
    source = read_domains(author.root / "data/raw/table")["source"]
    assert source.columns == ["size"]
    assert np.isnan(source.table[:, 0]).tolist() == [True] + [False] * 11
    assert set(source.raw) == {"code"}
    plan = json.loads((author.root / "data/plan/datasets/photos.json").read_text())
    assert not {"category", "missing"} & set(plan["settings"])


@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("tabel", "nearest", "Did you mean 'table'?"),
        ("table", "nerest", "Did you mean 'nearest'?"),
        ("table", "dann", "add the method to studies.own.methods"),
    ],
)
def test_make_row_refuses_an_unplanned_pair_before_dvc_starts(colleague, name, method, message):
    (colleague.root / ".venv").symlink_to(sys.prefix)
    arguments = "--old-file=.venv/.installed", "row", f"BENCHMARK={name}", f"METHOD={method}"
    result = colleague.run("make", *arguments, check=False, MAKEFLAGS="")
    assert result.returncode != 0
    assert message in result.stderr
    assert not (colleague.root / "data/plan").exists()
