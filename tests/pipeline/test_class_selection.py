import json

import numpy as np
import pandas as pd
import pytest
from helpers.dvc_project import DvcProject, build_minimal_params

from transferable.datasets.catalogue import CATALOGUE
from transferable.datasets.tasks import join_tasks
from transferable.domains import Domain
from transferable.errors import InputError
from transferable.pipeline.extract import select_classes
from transferable.pipeline.plan.schema import ClassSelection


def test_each_side_keeps_only_its_classes():
    domains = {"shop": Domain(list("123"), list("abc"), table=np.eye(3))}
    selection = ClassSelection(source=["a", "b"], target=["b", "c"])
    labels = {name: domain.labels for name, domain in select_classes(domains, selection).items()}
    assert labels == {"shop": ["a", "b"], "shop.target": ["b", "c"]}
    assert selection.is_open
    assert not ClassSelection(target=["a"]).is_open


def test_task_joins_sources_other_than_its_target():
    task = join_tasks("A+D-W", CATALOGUE["office31"].tasks)
    assert (task.sources, task.target) == (["amazon", "dslr"], "webcam")
    with pytest.raises(InputError, match="W-W"):
        join_tasks("A+W-W", CATALOGUE["office31"].tasks)


def test_open_set_benchmark_with_two_sources_is_scored_by_h_score(tmp_path):
    params = build_minimal_params(["source_only"]) | {"seeds": [0], "datasets": {}}
    params["own_datasets"] = {"shops": {"domains": {name: f"{name}.csv" for name in "abc"}}}
    params["benchmarks"] = {
        "shops": {
            "dataset": "shops",
            "title": "Shops",
            "features": {"recipe": "table"},
            "tasks": ["a+b-c"],
            "classes": {"source": list("pqrst")},
            "settings": {"all": {"steps": 100}},
        }
    }
    params["studies"]["demo"]["benchmarks"] = ["shops"]
    project, rng = DvcProject.create(tmp_path, params), np.random.default_rng(0)
    for name in "abc":
        y = np.arange(280) % 7
        frame = pd.DataFrame(3 * np.eye(40)[y] + rng.normal(0, 0.3, (280, 40))).add_prefix("x")
        frame.assign(label=np.array(list("pqrstuv"))[y]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    project.run("dvc", "repro", "report@shops")
    page = (tmp_path / "reports/shops/results.md").read_text()
    assert "H-score on Shops" in page
    assert ".target" not in page
    means = json.loads((tmp_path / "metrics/means/shops/source_only.json").read_text())
    assert means["h_score"] > 90
