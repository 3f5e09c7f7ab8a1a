"""Outlying cells, rows in another unit, and columns that leak the label."""

import numpy as np
import pandas as pd
import pytest

import transferable
from transferable.adapting.evaluation.leakage import find_leaking_columns
from transferable.adapting.evaluation.outliers import describe_outliers
from transferable.adapting.model import UnlikeTargetWarning
from transferable.inputs.loading import read_pair


def make_patients(seed, row_count=300, positive_fraction=0.5):
    rng = np.random.default_rng(seed)
    is_ill = rng.random(row_count) < positive_fraction
    columns = {
        "id": [f"p{row}" for row in range(row_count)],
        "pulse": rng.normal(72 + 12 * is_ill, 8).round(1),
        "glucose": rng.normal(90 + 20 * is_ill, 12).round(1),
        "height": rng.normal(170, 9, row_count).round(1),
        "income": rng.lognormal(10, 0.7, row_count).round(),
    }
    return pd.DataFrame(columns).assign(label=np.where(is_ill, "yes", "no"))


def test_clean_tables_get_no_note():
    for seed in range(0, 20, 2):
        assert describe_outliers(read_pair(make_patients(seed), make_patients(seed + 1))) == []


@pytest.mark.parametrize("title", ["source", "target"])
@pytest.mark.parametrize("value", [17.2, 1720])
def test_outlying_cell_is_named(title, value):
    frames = {"source": make_patients(0), "target": make_patients(1)}
    frames[title].loc[[7, 8], "height"] = value, np.nan
    (note,) = describe_outliers(read_pair(*frames.values()))
    assert note.startswith(f"{title}: 1 cell")
    assert f"{value} in 'height' (id 'p7')" in note


@pytest.mark.parametrize(
    ("name", "factor"), [("height", 0.01), ("glucose", 1 / 18), ("income", 1e-3)]
)
@pytest.mark.parametrize("row_count", [8, 100])
def test_rows_in_another_unit_are_counted(name, factor, row_count):
    source, target = make_patients(0), make_patients(1)
    target.loc[: row_count - 1, name] *= factor
    count = (~target[name].between(source[name].min(), source[name].max())).sum()
    assert f"{count} of 300 rows in {name!r}" in describe_outliers(read_pair(source, target))[-1]


def test_adapt_and_predict_report_rows_in_another_unit():
    target = make_patients(1)
    target.loc[:19, "height"] /= 100
    assert (
        "rows in 'height'" in transferable.adapt(make_patients(0), target, method="svm").notes[-1]
    )
    result = transferable.adapt(make_patients(0), make_patients(1), method="svm")
    with pytest.warns(UnlikeTargetWarning, match="20 of 300 rows in 'height'"):
        result.predict(target)


LEAKS = {
    "number": lambda flag, rng: flag * rng.integers(3, 9, len(flag)),
    "category": lambda flag, rng: np.where(flag, rng.choice(["icu", "ward"], len(flag)), "home"),
    "missing date": lambda flag, rng: np.where(
        flag,
        (np.datetime64("2024-01-01") + rng.integers(0, 300, len(flag)).astype("m8[D]")).astype(str),
        None,
    ),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_column_is_leaking_only_if_it_disagrees_in_the_target(kind):
    rng, source = np.random.default_rng(0), make_patients(0)
    source["outcome"] = LEAKS[kind](source.label == "yes", rng)
    target = make_patients(1, positive_fraction=0.2)
    valid = target.assign(outcome=LEAKS[kind](target.label == "yes", rng))
    assert find_leaking_columns(read_pair(source, valid)) == []
    for flag in rng.random(300) < 0.3, np.zeros(300, bool):
        target = make_patients(1).assign(outcome=LEAKS[kind](flag, rng))
        assert find_leaking_columns(read_pair(source, target)) == ["outcome"]


def test_headline_names_every_leaking_column():
    rng, source, target = np.random.default_rng(0), make_patients(0), make_patients(1)
    for frame, flag in (source, source.label == "yes"), (target, rng.random(300) < 0.3):
        frame["days"], frame["unit"] = (LEAKS[kind](flag, rng) for kind in ("number", "category"))
    for frame in target, target.drop(columns="label"):
        headline = transferable.adapt(source, frame, method="svm").verdict.headline
        assert "each of 'days', 'unit' alone predicts" in headline
        assert "--ignore days --ignore unit" in headline


def test_category_and_missing_options_reach_the_readers(run_cli):
    for name, seed in ("s.csv", 0), ("t.csv", 1):
        frame = make_patients(seed, 60).assign(ward=np.arange(60) % 3)
        frame.assign(pulse=frame.pulse.mask(frame.index < 6, 70.05)).to_csv(name, index=False)
    options = "--method svm --category ward --missing pulse=70.05"
    assert "Category: 'ward'" in run_cli(f"adapt s.csv t.csv --out out {options}")[1]
    pulse = transferable.load("out").metadata.target.numbers["pulse"]
    assert pulse.missing_fraction == pytest.approx(0.1)
