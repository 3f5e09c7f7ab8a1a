"""`adapt` as a stage of the user's own DVC repository."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers.dvc_project import ROOT

import transferable
from transferable.adapting.output_paths import RUN_FILES


def run_dvc(*arguments):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "DVC_NO_ANALYTICS": "1"}
    command = [sys.executable, "-m", "dvc", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_documented_stage_reruns_with_labels_and_keeps_them(write_tables):
    target = write_tables(["a", "b"])
    target.drop(columns="label").to_csv("target.csv", index=False)
    (stage,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/handover.md").read_text(), re.S)
    Path("dvc.yaml").write_text(stage)
    Path("labels.csv").write_text("id,purpose,label\n")
    run_dvc("init", "--no-scm")
    run_dvc("repro")
    frame = pd.read_csv("model/to_label.csv")
    frame.assign(label=frame.id.map(target.set_index("id").label)).to_csv("labels.csv", index=False)
    shutil.copy("labels.csv", "model/to_label.csv")
    labels = Path("labels.csv").read_text()
    run_dvc("repro")
    metrics = json.loads(run_dvc("metrics", "show", "--json"))[""]["data"]["model/metrics.json"]
    assert (metrics["data"]["accuracy"], metrics["data"]["training_rows"]) == (1, 15)
    assert Path("labels.csv").read_text() == Path("model/to_label.csv").read_text() == labels


def test_run_replaces_earlier_files_after_dvc_deleted_model_json(write_tables):
    write_tables()
    result = transferable.adapt("source.csv", "target.csv", method="svm", out="out")
    for count in range(1, len(RUN_FILES)):
        for name in RUN_FILES[:count]:
            Path("out", name).unlink()
        result.save("out")
    Path("out/model.json").unlink()
    Path("out/predictions.csv").write_text("edited by the user")
    with pytest.raises(transferable.InputError, match=r"predictions\.csv is not from an earlier"):
        result.save("out")


def test_metrics_are_flat_numbers_and_a_users_metrics_file_is_protected(write_tables):
    write_tables()
    result = transferable.adapt("source.csv", "target.csv", method="svm", out="out")
    transferable.load("out").save("copy")
    metrics = json.loads(Path("copy/metrics.json").read_text())
    assert {type(value) for value in metrics.values()} == {int, float}
    assert metrics["accuracy"] == pytest.approx(result.verdict.scores.accuracy)
    shutil.copytree(Path(__file__).parent / "stored/version2_table", "old")
    Path("old/metrics.json").write_text("{}")
    with pytest.raises(transferable.InputError, match=r"metrics\.json is not from an earlier"):
        result.save("old")
