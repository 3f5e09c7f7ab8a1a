"""Tests that run DVC in temporary copies of the project."""

import csv
import json
import re

import numpy as np
import pytest
from helpers.dvc_project import ROOT, DvcProject, build_minimal_params
from PIL import Image


def get_trained_methods(stages):
    return {stage.split("-", 1)[1] for stage in stages if stage.startswith("train")}


def test_edits_rerun_only_the_affected_stages(tmp_path):
    params = build_minimal_params(["dann", "tat"])
    project = DvcProject.create(tmp_path, params)
    assert get_trained_methods(project.repro("report@moons")) == {"dann", "tat"}
    assert project.repro("report@moons") == set()
    project.commit()

    # Change a parameter, and add the manual's example method.
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/adding-a-method.md").read_text(), re.S
    )[1]
    assert example.count("\n") < 40
    (tmp_path / "src/transferable/methods/minent.py").write_text(example)
    params["studies"]["demo"]["methods"].append("minent")
    params["methods"]["tat"]["learning_rate"] = 0.05
    project.write_params(params)
    stages = project.repro("report@moons")
    assert get_trained_methods(stages) == {"tat", "minent"}
    assert "extract@moons" not in stages
    (row,) = re.findall(".*MinEnt.*", (tmp_path / "reports/moons/results.md").read_text())
    assert "backbone" not in row
    changes = json.loads(project.run("dvc", "metrics", "diff", "--json").stdout)
    assert {path: set(names) for path, names in changes.items()} == {
        f"metrics/means/moons/{name}.json": {"accuracy"} for name in ("tat", "minent")
    }
    project.run("dvc", "plots", "diff")
    assert "target entropy" in (tmp_path / "dvc_plots/index.html").read_text()

    # Edit a module, and remove a method.
    project.edit_file("src/transferable/methods/dann.py", "* batch.ramp", "* batch.ramp * 2")
    params["studies"]["demo"]["methods"].remove("minent")
    project.write_params(params)
    assert get_trained_methods(project.repro("report@moons")) == {"dann"}
    assert set(project.read_metrics()) == {"dann", "tat"}
    assert "MinEnt" not in (tmp_path / "reports/moons/results.md").read_text()


def save_images(directory, labels, seed):
    """Write one image per label into class directories. The pixels do not depend on `labels`."""
    rng = np.random.default_rng(seed)
    for index, label in enumerate(labels):
        pixels = rng.integers(0, 100, (8, 8), np.uint8) + np.uint8(30 * seed)
        pixels[index % 2 :: 2] += 90
        (directory / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / label / f"{index}.png")


@pytest.fixture(scope="module")
def custom_project(tmp_path_factory):
    """Run on one set of target images with true, permuted and no labels, and end to end."""
    root, labels = tmp_path_factory.mktemp("own"), ["a<b", "c&d"] * 15
    permuted = np.random.default_rng(0).permutation(labels)
    save_images(root / "photos/source", labels, 0)
    params = build_minimal_params()
    params["datasets"], params["benchmarks"], params["studies"]["demo"]["benchmarks"] = {}, {}, []
    for name, target_labels in {
        "correct": labels,
        "permuted": permuted,
        "unlabelled": [""] * 30,
    }.items():
        save_images(root / "photos" / name, target_labels, 1)
        params["own_datasets"][name] = {"source": "photos/source", "target": f"photos/{name}"}
        features = {"backbone": "pixels", "size": 8}
        params["benchmarks"][name] = {"dataset": name, "features": features}
    study = {"benchmarks": list(params["benchmarks"]), "methods": ["tat"]}
    params["studies"]["own"] = study | {"settings": {"all": {"steps": 30}}}
    features = {"recipe": "end_to_end", "backbone": "test_resnet", "size": 32, "pretrained": False}
    params["benchmarks"]["end_to_end"] = {"dataset": "correct", "features": features}
    study = {"benchmarks": ["end_to_end"], "methods": ["dann"], "settings": {"all": {"steps": 2}}}
    params["studies"]["end_to_end"] = study
    project = DvcProject.create(root, params)
    project.repro("evaluate", "report@unlabelled")
    return project


def test_permuted_target_labels_change_no_prediction(custom_project):
    correct, permuted, unlabelled = (
        (custom_project.root / "data/runs" / name / "tat/predictions.safetensors").read_bytes()
        for name in ("correct", "permuted", "unlabelled")
    )
    assert correct == permuted == unlabelled
    assert custom_project.read_metrics("correct")["tat"]["accuracy"] > 95
    assert custom_project.read_metrics("permuted")["tat"]["accuracy"] < 75


def test_unlabelled_target_has_predictions_but_no_accuracy(custom_project):
    assert custom_project.read_metrics("unlabelled")["tat"]["accuracy"] is None
    assert "unavailable" in (custom_project.root / "reports/unlabelled/results.md").read_text()
    with (custom_project.root / "data/results/unlabelled/predictions.csv").open() as file:
        labels = {row["id"]: row["tat"] for row in csv.DictReader(file)}
    assert (len(labels), labels["0.png"], labels["1.png"]) == (30, "a<b", "c&d")


def test_end_to_end_study_trains_on_images(custom_project):
    assert custom_project.read_metrics("end_to_end")["dann"]["seeds"] == 2
    assert (
        "dann,domain,2," in (custom_project.root / "data/results/end_to_end/losses.csv").read_text()
    )


def test_image_list_is_indexed_only_under_own_lists(custom_project):
    (custom_project.root / "list.txt").write_text(
        "photos/unlabelled/0.png\nphotos/unlabelled/1.png\n"
    )
    plan = json.loads((custom_project.root / "data/plan/datasets/correct.json").read_text())
    plan["settings"]["domains"]["target"] = "list.txt"
    (custom_project.root / "data/plan/datasets/list.json").write_text(json.dumps(plan))
    plans = custom_project.root / "data/plan/datasets"
    (plans / "correct.code.json").copy(plans / "list.code.json")
    result = custom_project.run("python", "stages/index.py", "list", "own_datasets", check=False)
    assert "from own_datasets to own_lists" in result.stderr
    custom_project.run("python", "stages/index.py", "list", "own_lists")
    assert len(json.loads((custom_project.root / "data/raw/list/hashes.json").read_text())) == 32


def test_predictions_are_independent_of_the_worker_count(custom_project):
    path = custom_project.root / "data/runs/correct/tat/predictions.safetensors"
    before = path.read_bytes()
    custom_project.run("python", "stages/train.py", "correct", "tat", TRANSFERABLE_WORKERS="2")
    assert path.read_bytes() == before
