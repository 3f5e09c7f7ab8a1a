import numpy as np
import pytest
from helpers.dvc_project import ROOT

from transferable.datasets.tasks import Task
from transferable.domains import write_matrix
from transferable.errors import InputError
from transferable.measures import aggregation
from transferable.pipeline import paths
from transferable.pipeline.evaluate import evaluate_benchmark
from transferable.pipeline.plan.schema import FeatureInputs, TrainPlan
from transferable.pipeline.train import train_method
from transferable.report.records import BenchmarkPlan, MethodScore
from transferable.utils.atomic_io import read_json, write_json

TASKS = [Task("S-T", "s", "t", "t")]


def test_aggregates_match_hand_computed_values():
    is_correct = np.array([[1, 1, 1, 0], [1, 0, 0, 0]], bool)
    accuracies = aggregation.compute_seed_accuracies([is_correct, np.ones((2, 9), bool)])
    assert accuracies.tolist() == [87.5, 62.5]
    assert aggregation.compute_seed_std(np.array([1.0, 3.0])) == pytest.approx(2**0.5)
    assert aggregation.compute_seed_std(np.array([1.0])) is None
    class_mean = 100 * aggregation.compute_balanced_accuracy(is_correct, np.array(list("aaab")))
    assert class_mean == pytest.approx(100 / 3)


def train_and_evaluate(methods, ids="0123"):
    """Run `methods`, a dict of settings by name, on a benchmark `b` in the working directory."""
    for domain in "st":
        rows = np.eye(4, dtype=np.float32)
        write_matrix(paths.FEATURES_DIRECTORY / f"b/rows/{domain}.safetensors", rows)
        write_json(paths.FEATURES_DIRECTORY / f"b/labels/{domain}.json", list("xxyy"))
    write_json(paths.RUNS_DIRECTORY / "b/ids.json", {"t": list(ids)})
    inputs = FeatureInputs(dataset={}, recipe="table", features={})
    for name, settings in methods.items():
        plan = TrainPlan(method=name, settings=settings, tasks=TASKS, inputs=inputs, seeds=[0])
        plan.write_file(TrainPlan.get_path("b", name))
        train_method("b", name)
    planned = {"methods": {name: {"title": name} for name in methods}, "analyses": {}}
    plan = BenchmarkPlan(
        name="b", title="b", dataset="b", on=True, tasks=TASKS, development=[], **planned
    )
    plan.write_file(paths.REPORT_PLAN_DIRECTORY / "b.json")
    evaluate_benchmark("b")


def test_method_over_its_memory_limit_is_scored_as_unavailable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train_and_evaluate({"tjm": {"memory_gib": 1e-9}, "nearest": {}})
    assert read_json(paths.MEANS_DIRECTORY / "b/nearest.json") == {"accuracy": 100}
    score = read_json(paths.METRICS_DIRECTORY / "b/tjm.json")
    assert score["accuracy"] is None
    assert "would need" in score["tasks"]["S-T"]["unavailable"]


def test_committed_scores_are_rewritten_byte_for_byte(tmp_path):
    files = list(ROOT.glob("metrics/office31/*.json"))
    assert files
    for path in files:
        MethodScore.read_file(path).write_file(tmp_path / "copy.json")
        assert (tmp_path / "copy.json").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("content", ["<<<<<<< HEAD\n{}", '{"accuracy": "high"}'])
def test_invalid_score_file_raises_an_error_that_names_it(tmp_path, content):
    (tmp_path / "tat.json").write_text(content)
    with pytest.raises(InputError, match=r"tat\.json, "):
        MethodScore.read_file(tmp_path / "tat.json")
