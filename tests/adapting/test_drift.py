import sys

import numpy as np
import pandas as pd
import pytest

import transferable
from transferable.adapting.evaluation.drift import DriftProfile
from transferable.adapting.model import UnlikeTargetWarning
from transferable.domains import Domain


def make_people_frame(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "height": rng.normal(170, 10, row_count),
            "income": rng.lognormal(10, 0.7, row_count),
            "smokes": (rng.random(row_count) < 0.03).astype(int),
            "ward": rng.choice(["east", "west", "north"], row_count),
            "visit": np.datetime64("2020-01-01")
            + (1000 * seed + rng.integers(0, 700, row_count)).astype("m8[D]"),
            "label": rng.choice(["a", "b"], row_count),
        }
    )


@pytest.mark.filterwarnings("ignore::transferable.adapting.model.DoNotUseWarning")
def test_predict_warns_only_if_a_column_has_drifted():
    transferable.adapt(
        make_people_frame(100, 0), make_people_frame(400, 1), method="svm", out="out"
    )
    model = transferable.load("out")
    for seed, row_count in enumerate([1, 1, 3, 10, 30, 100, 1000], 2):
        assert not model.predict(make_people_frame(row_count, seed)).warnings
    new = make_people_frame(100, 2)
    changes = [
        ("height", new.height / 100, 1),
        ("height", new.height / 2.54, 100),
        ("height", np.nan, 100),
        ("income", new.income / 12, 100),
        ("ward", new.ward.str[0], 100),
    ]
    for column, values, row_count in changes:
        with pytest.warns(UnlikeTargetWarning, match=f"adapted to, in '{column}' "):
            assert model.predict(new.assign(**{column: values})[:row_count]).warnings


def test_predict_command_warns_once_and_exits_with_zero(run_cli, write_tables, monkeypatch):
    write_tables().assign(f1=lambda rows: rows.f1 * 1000).to_csv("new.csv", index=False)
    run_cli("adapt source.csv target.csv --out out --method svm")
    monkeypatch.setattr("sys.stderr", sys.stdout)
    status, output = run_cli("predict out new.csv --out new_predictions.csv")
    assert (status, output.count("warning: The new rows are unlike")) == (0, 1)


def test_embedding_drift_is_detected_from_mean_and_variance():
    def detect_drift(rows):
        return profile.detect_drift(make_domain(rows), rows)

    def make_domain(rows):
        return Domain.from_texts(*[["x"] * len(rows)] * 3)

    target, new = np.random.default_rng(0).normal(size=(2, 200, 300))
    profile = DriftProfile.from_target(make_domain(target), target)
    assert not any(detect_drift(new[:row_count]) for row_count in (1, 2, 10, 200))
    assert detect_drift(new + 0.6)
    assert detect_drift(new / 5)
