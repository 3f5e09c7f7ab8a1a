"""`adapt` with a saved model in place of the source."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import transferable

STORED = Path(__file__).parent / "stored"


def make_batch(seed, shift=0.0):
    rng, y = np.random.default_rng(seed), np.arange(90) % 3
    frame = pd.DataFrame(3 * np.eye(3)[y] + rng.normal(0, 0.4, (90, 3)) + [shift, 0, 0])
    return frame.add_prefix("x").assign(
        id=[f"{seed}-{row}" for row in range(90)], label=np.array(list("abc"))[y]
    )


@pytest.fixture
def first():
    return transferable.adapt(make_batch(0), make_batch(1), method="svm", out="model")


@pytest.mark.filterwarnings("ignore::transferable.adapting.model.UnlikeTargetWarning")
def test_command_adapts_a_model_in_place_to_a_shifted_target(first, run_cli):
    (target := make_batch(2, shift=3.5)).to_csv("target.csv", index=False)
    status, output = run_cli("adapt model target.csv --out model --label label")
    assert status == 0
    assert "Adapting helped" in output
    assert "compared with the saved model" in output
    assert "from a saved model" in Path("model/report.html").read_text("utf-8")
    before, after = (m.predict(target).labels for m in (first, transferable.load("model")))
    assert np.mean(after == target.label) > 0.95 > np.mean(before == target.label)
    assert pd.read_csv("model/predictions.csv").label.tolist() == after


def test_earlier_labels_keep_counting_without_the_known_file(first):
    def swap_labels(frame):
        return frame.assign(label=frame.label.replace({"a": "b", "b": "a"}))

    target = swap_labels(make_batch(2))
    second = transferable.adapt(
        first, target.drop(columns="label"), known=target[["id", "label"]][:50]
    )
    third = transferable.adapt(second.model, swap_labels(make_batch(3)))
    assert third.metrics["accuracy"] > 0.95
    assert third.metrics["changed_fraction"] < 0.05


def test_options_that_the_model_fixes_are_rejected(first):
    for options in {"method": "tat"}, {"ignore": "x0"}, {"backbone": "counts"}, {"label": "x1"}:
        with pytest.raises(transferable.InputError, match=f"--{next(iter(options))} cannot be"):
            transferable.adapt("model", make_batch(2), **options)
    with pytest.raises(transferable.InputError, match="cannot be combined"):
        transferable.adapt(["model", make_batch(0)], make_batch(2))


@pytest.mark.parametrize("name", ["version1_images", "version2_table"])
def test_model_of_an_earlier_format_is_distilled_with_the_same_labels(name):
    (rows,) = (STORED / name).glob("rows*")
    result = transferable.adapt(STORED / name, rows, out="out")
    assert any("format 1 or 2" in note for note in result.notes)
    expected = transferable.load(STORED / name).predict(rows).labels
    assert transferable.load("out").predict(rows).labels == expected


def test_output_directory_must_not_be_the_source_directory(image_directories):
    with pytest.raises(transferable.InputError, match="is the source directory"):
        transferable.adapt("source", "target", out="source")
