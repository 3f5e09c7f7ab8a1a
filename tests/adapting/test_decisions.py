import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import transferable
from transferable.inputs.class_names import read_class_names

SETTINGS = {"steps": 100}


def make_frame(class_count, seed):
    rng, y = np.random.default_rng(seed), np.arange(40 * class_count) % class_count
    X = 3 * np.eye(40)[y] + rng.normal(0.1 * seed, 0.3, (len(y), 40))
    labels = np.array(["ant", "bee", "cow", "dog", "elk", "fox", "gnu"])[y]
    return pd.DataFrame(X).add_prefix("x").assign(label=labels)


def test_unknown_rows_get_a_warning_and_a_low_confidence():
    target = make_frame(7, 1)
    result = transferable.adapt(make_frame(5, 0), target.drop(columns="label"), settings=SETTINGS)
    is_unknown = target.label.isin(["fox", "gnu"])
    assert "resembles no source class" in result.verdict.headline
    assert result.predictions.confidence[is_unknown].mean() < 0.6
    assert result.predictions.confidence[~is_unknown].mean() > 0.8


def test_saved_open_set_model_labels_new_rows_unknown(tmp_path):
    transferable.adapt(
        make_frame(5, 0), make_frame(7, 1), open_set=True, settings=SETTINGS, out=tmp_path
    )
    new = make_frame(7, 1)
    expected = new.label.replace(["fox", "gnu"], "<unknown>")
    assert (transferable.load(tmp_path).predict(new).labels == expected).mean() > 0.95


def test_known_labels_teach_new_classes_and_set_the_threshold(tmp_path):
    target = make_frame(7, 1)
    purposes = np.repeat(["teach", "check"], [49, 60])
    known = pd.DataFrame({"id": range(109), "purpose": purposes, "label": target.label[:109]})
    result = transferable.adapt(
        make_frame(5, 0), target, known=known, min_accuracy=0.9, settings=SETTINGS, out=tmp_path
    )
    assert result.verdict.scores.accuracy > 0.95
    assert transferable.load(tmp_path).predict(target).to_frame().accepted.all()


def test_class_weight_changes_labels_and_no_probability():
    source, target = make_frame(3, 0), make_frame(3, 1).drop(columns="label")
    options = {"settings": SETTINGS, "min_accuracy": 0.95, "check_rows": 55}
    plain = transferable.adapt(source, target, **options)
    weighted = transferable.adapt(source, target, class_weight={"BEE": 1e15}, **options)
    assert set(weighted.predictions.labels) == {"bee"}
    assert np.array_equal(plain.predictions.probabilities, weighted.predictions.probabilities)
    assert not plain.predictions.accepted.any()
    assert "At least 45 more" in plain.verdict.facts["Accepted"]
    assert plain.to_label.count(",check,") == 55


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea\u00a0lion\n",
        "\ufeffClass name\r\n\r\nsea lion \r\ncat",
        '"cat"; "sea lion"',
        "Animals of the zoo\n\nclass\ncat\nsea lion",
        "sep=;\n# Exported today\nlabel\ncat\nsea lion",
    ],
)
def test_class_names_are_read_as_typed(text, tmp_path):
    (tmp_path / "names.txt").write_text(text, "utf-8")
    assert read_class_names(tmp_path / "names.txt") == ["cat", "sea lion"]


def test_header_among_class_names_is_refused_unless_it_can_be_a_class(tmp_path):
    (path := tmp_path / "names.txt").write_text("bottle\nlabel\ncap")
    assert read_class_names(path) == ["bottle", "cap", "label"]
    path.write_text("Animals\nclass\ncat")
    with pytest.raises(transferable.InputError, match="header 'class'"):
        read_class_names(path)


def test_overlapping_classes_give_no_warning_of_unknown_rows():
    X, y = make_classification(1200, 300, n_informative=20, class_sep=1.5, random_state=0)
    model = transferable.Auto(steps=200, scaling="rows").fit(X[:600], y[:600], X_target=X[600:])
    assert model.unknown_fraction_ == 0


def test_onnx_export_applies_class_weights_and_the_threshold():
    target = make_frame(3, 1)
    target.iloc[80:, :-1] = np.random.default_rng(0).normal(0.5, 1, (40, 40))
    known = pd.DataFrame({"id": range(120), "purpose": "check", "label": target.label})
    options = {"min_accuracy": 0.85, "class_weight": {"bee": 5}, "settings": SETTINGS}
    transferable.adapt(
        make_frame(3, 0), target.drop(columns="label"), known=known, out="model", **options
    )
    transferable.export("model", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    inputs = {column.name: target[column.name].to_numpy("f") for column in session.get_inputs()}
    labels, accepted = session.run(["predicted_label", "accepted"], inputs)
    expected = transferable.load("model").predict(target)
    assert labels.tolist() == expected.labels
    assert accepted.tolist() == expected.accepted.tolist()
    assert 0 < accepted.sum() < len(target)
