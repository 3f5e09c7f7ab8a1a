"""Each analysis from stored features to the report, on moons with special characters in names."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from datasets.fake_archives import read_tree
from PIL import Image
from report.factories import PUBLISHED, build_benchmark
from sklearn.datasets import make_moons

from transferable.datasets.tasks import Task
from transferable.domains import Domain, write_domains
from transferable.errors import InputError
from transferable.methods.registry import create
from transferable.model.estimator import BaseAdaptationClassifier
from transferable.pipeline import report
from transferable.pipeline.analyses._stage import run_analysis
from transferable.pipeline.analysis_plan import ANALYSES_PACKAGE, AnalysisPlan
from transferable.pipeline.paths import (
    ANALYSIS_METRICS_DIRECTORY,
    FEATURES_DIRECTORY,
    MEANS_DIRECTORY,
    METRICS_DIRECTORY,
    RAW_DIRECTORY,
    REPORT_PLAN_DIRECTORY,
    RESULTS_DIRECTORY,
    RUNS_DIRECTORY,
)
from transferable.pipeline.record_analysis import record_analysis
from transferable.pipeline.storage import read_labels, read_rows, write_rows
from transferable.semi_supervised.sampling import DomainSample
from transferable.utils.atomic_io import read_json, write_json
from transferable.utils.module_discovery import find_module, list_module_names

KINDS = list_module_names(ANALYSES_PACKAGE)
TASK = Task("<s>-t_&%|$", "source", "target", "target")
CLASSES = np.array(["<b>&$a$", "_50%|"])
ROW_COUNT = 60
FAST_HYPERPARAMETERS = {"steps": 10, "precision": "float32"}
SMALL_SETTINGS = {
    "acda_thresholds": {"thresholds": [0.5, 0.6, 1], "mistakes": 3},
    "embedding": {"methods": ["acda"], "rows": 15},
    "label_budget": {"budgets": [0, 10]},
    "selection": {
        "methods": ["tat", "dann"],
        "spaces": {
            "tat": {"domain_step": [0.3, 1]},
            "dann": {"weight": [0, 0.1], "width": [8, 16]},
        },
    },
}


def write_features(labelled=True, columns=2):
    domains = {}
    for seed, name in enumerate(["source", "target"]):
        rows, classes = make_moons(ROW_COUNT, noise=0.3, random_state=seed)
        labels = CLASSES[classes].tolist() if labelled or name == "source" else [""] * ROW_COUNT
        write_rows(
            FEATURES_DIRECTORY / "own",
            name,
            (rows + seed / 4).astype("f")[:, np.arange(columns) % 2],
        )
        write_json(FEATURES_DIRECTORY / "own" / "labels" / f"{name}.json", labels)
        ids = [f"{name}<{row}>" for row in range(ROW_COUNT)]
        domains[name] = Domain(ids, labels, images=[Path("image.png")] * ROW_COUNT)
    Image.new("RGB", (300, 200), "red").save("image.png")
    write_domains(RAW_DIRECTORY / "own", domains)
    write_json(
        RUNS_DIRECTORY / "own" / "ids.json", {name: rows.ids for name, rows in domains.items()}
    )


def run_and_read(kind, seeds=(0,), fingerprint="current"):
    """Run the analysis `kind`, and return the stored result of the first seed."""
    settings = create_settings(kind)
    methods = {m: {"method": m, "settings": FAST_HYPERPARAMETERS} for m in settings.methods}
    settings.check_methods(methods)
    parameters = settings.model_dump(exclude={"benchmarks", "tasks", "seeds"})
    run_analysis(
        [
            AnalysisPlan(kind, "own", "own", parameters, [TASK], methods, s, fingerprint)
            for s in seeds
        ]
    )
    record_analysis(kind, "own")
    stored = read_json(RESULTS_DIRECTORY / "own" / f"{kind}.json")
    means = [
        read_json(path).popitem()[1] for path in (MEANS_DIRECTORY / f"own.{kind}").glob("*.json")
    ]
    return stored["seeds"][0] | {"details": stored["details"], "means": means}


def create_settings(kind):
    return find_module(ANALYSES_PACKAGE, kind, "analysis").Settings(**SMALL_SETTINGS.get(kind, {}))


def render_report(kinds):
    shutil.copytree(PUBLISHED, "data/published", dirs_exist_ok=True)
    plan = build_benchmark("own", [TASK.name], {}, dict.fromkeys(kinds)).plan.model_dump()
    for kind, entry in plan["analyses"].items():
        entry["methods"] = {m: {"title": m, "note": ""} for m in create_settings(kind).methods}
    write_json(REPORT_PLAN_DIRECTORY / "own.json", plan)
    report.render_benchmark_report("own")
    return Path("reports/own")


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def use_temporary_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    write_features()


def test_html_shows_every_analysis_and_committed_files_contain_no_row_data():
    directory = render_report({kind: run_and_read(kind) for kind in KINDS})
    page = directory.with_suffix(".html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == len(list(directory.glob("*.png"))) == 9
    assert page.count("data:image/jpeg") == 3
    assert "<b>&$a$" not in page
    assert "&lt;b&gt;&amp;$a$" in page
    assert TASK.name in read_csv(directory / "a_distance.csv")[0]
    for path in [
        *directory.glob("*.md"),
        *directory.glob("*.csv"),
        *METRICS_DIRECTORY.rglob("*.json"),
    ]:
        text = path.read_text(encoding="utf-8")
        assert "base64" not in text
        assert "target<" not in text

    # Without data/, as in a clone, the committed per-row figures are reused. Their PDF files are
    # not committed, so they could be older than the PNG files, and are dropped.
    committed = read_tree(directory)
    for name in "boundaries", "embedding_domains", "embedding_classes", "embedding_confident":
        assert committed.pop(f"{name}.pdf").startswith(b"%PDF")
    shutil.rmtree("data")
    assert read_tree(render_report(KINDS)) == committed


def test_a_distance_reuses_fits_of_adaptability(stage_cache_directory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("TRANSFERABLE_IN_STAGE")
        expected = run_and_read("a_distance", seeds=(0, 1))
    run_and_read("adaptability")
    fitted, fit = [], BaseAdaptationClassifier.fit

    def record_fit(model, *arguments, **options):
        fitted.append((type(model).__name__, model.random_state))
        return fit(model, *arguments, **options)

    monkeypatch.setattr(BaseAdaptationClassifier, "fit", record_fit)
    assert run_and_read("a_distance", seeds=(0, 1)) == expected
    assert fitted == [("TAT", 0), ("DANN", 1), ("MCD", 1), ("TAT", 1)]


def test_table_shows_the_mean_over_seeds():
    run_and_read("acda_ablation", seeds=(0, 1))
    by_seed = [
        r["tasks"][TASK.name]["ACDA-DA"]
        for r in read_json(ANALYSIS_METRICS_DIRECTORY / "own/acda_ablation.json")
    ]
    assert by_seed[0] != by_seed[1]
    rows = {
        row["Method"]: row
        for row in read_csv(render_report(["acda_ablation"]) / "acda_ablation.csv")
    }
    assert float(rows["ACDA-DA"]["Mean"]) == pytest.approx(np.mean(by_seed), abs=0.051)


def test_unlabelled_target_makes_only_label_dependent_results_unavailable():
    write_features(labelled=False)
    results = {kind: run_and_read(kind) for kind in KINDS}
    assert None not in results["a_distance"]["means"]
    for kind in "adaptability", "boundaries", "acda_ablation", "acda_thresholds", "selection":
        assert set(results[kind]["means"]) == {None}
    directory = render_report(results)
    assert {row["Lambda"] for row in read_csv(directory / "adaptability.csv")} == {"unavailable"}


def test_selection_uses_target_labels_only_for_the_oracle():
    searches = run_and_read("selection")["tasks"][TASK.name]
    assert [len(search["candidates"]) for search in searches.values()] == [2, 2]
    before = searches["tat"]
    flipped = CLASSES[(read_labels("own", "target") == CLASSES[0]).astype(int)]
    write_json(FEATURES_DIRECTORY / "own" / "labels" / "target.json", flipped.tolist())
    after = run_and_read("selection")["tasks"][TASK.name]["tat"]
    for old, new in zip(before["candidates"], after["candidates"], strict=True):
        assert old["scores"] is not None
        assert old["scores"] == new["scores"]
        assert old["accuracy"] == pytest.approx(100 - new["accuracy"])
    assert before["chosen"] | {"oracle": None} == after["chosen"] | {"oracle": None}


@pytest.mark.parametrize(
    ("variant", "settings"), [("ACDA", {}), ("ACDA-T/DA", {"transfer": False, "alignment": False})]
)
def test_ablation_row_equals_the_separately_fitted_variant(variant, settings):
    source, target = (read_rows("own", name, "source") for name in ("source", "target"))
    model = create("acda", **FAST_HYPERPARAMETERS, **settings)
    model.fit(source, read_labels("own", "source"), X_target=target)
    accuracy = 100 * np.mean(model.predict(target) == read_labels("own", "target"))
    assert run_and_read("acda_ablation")["tasks"][TASK.name][variant] == pytest.approx(accuracy)


def test_higher_thresholds_select_fewer_rows_and_mistakes_are_misclassified():
    result = run_and_read("acda_thresholds")
    result, mistakes = result["tasks"][TASK.name], result["details"][TASK.name]
    counts = [point["selected"] for point in result["thresholds"].values()]
    assert ROW_COUNT == counts[0] >= counts[1] >= counts[2] == 0
    labels = dict(
        zip(
            read_json(RUNS_DIRECTORY / "own/ids.json")["target"],
            read_labels("own", "target"),
            strict=True,
        )
    )
    assert all(labels[m["id"]] == m["label"] != m["predicted"] for m in mistakes)


def test_neighbour_accuracy_equals_brute_force_search():
    rows, labels = read_rows("own", "target", "source"), read_labels("own", "target")
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    nearest = (unit.astype(float) @ unit.T - 3 * np.eye(ROW_COUNT)).argmax(axis=1)
    result = run_and_read("neighbours")["tasks"]["t_&%|$"]["1"]
    assert result == pytest.approx(100 * np.mean(labels[nearest] == labels))


def test_stale_analysis_is_marked_in_table_and_figure_caption():
    directory = render_report({"a_distance": run_and_read("a_distance", fingerprint="before")})
    assert all("STALE" in row["Note"] for row in read_csv(directory / "a_distance.csv"))
    assert "<figcaption>STALE" in directory.with_suffix(".html").read_text(encoding="utf-8")


def test_boundaries_rejects_three_columns_and_writes_nothing():
    write_features(columns=3)
    with pytest.raises(InputError, match="3 columns"):
        run_and_read("boundaries")
    assert not RESULTS_DIRECTORY.exists()


@pytest.mark.parametrize(
    ("kind", "settings", "method", "message"),
    [
        ("acda_ablation", {}, "tat", "just acda"),
        ("selection", {"grid": {"stepz": [1]}}, "tat", "stepz"),
        ("selection", {"grid": {"steps": [0]}}, "tat", "steps"),
        ("selection", {"grid": {"steps": list(range(1, 1002))}}, "tat", "at most 1000"),
        ("selection", {"trials": 7}, "tat", "only 6 of the 7"),
        ("selection", {"spaces": {"dann": {}}}, "tat", "no listed method 'dann'"),
    ],
)
def test_check_methods_rejects_invalid_settings(kind, settings, method, message):
    validated = find_module(ANALYSES_PACKAGE, kind, "analysis").Settings(**settings)
    with pytest.raises(InputError, match=message):
        validated.check_methods({method: {"method": method, "settings": {}}})


def test_label_budget_trains_only_on_selected_labels_and_excludes_them_from_scoring():
    source, target = (read_rows("own", name, "source") for name in ("source", "target"))
    class_indices = np.unique(read_labels("own", "source"), return_inverse=True)[1]
    selected = DomainSample.from_arrays(source, class_indices, target).select_representative_rows(
        10
    )
    before = run_and_read("label_budget")["tasks"][TASK.name]["taught"]["10"]
    labels = read_labels("own", "target")
    flipped = CLASSES[(labels == CLASSES[0]).astype(int)]
    flipped[selected] = labels[selected]
    write_json(FEATURES_DIRECTORY / "own" / "labels" / "target.json", flipped.tolist())
    assert before > 70
    assert run_and_read("label_budget")["tasks"][TASK.name]["taught"]["10"] == pytest.approx(
        100 - before
    )
