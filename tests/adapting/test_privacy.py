"""No row of the source or the target can be recovered from a saved model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import transferable
from transferable.adapting import fitting
from transferable.training import distillation

NUMERIC_COLUMNS = ["height", "pulse", "glucose"]


def make_patients(seed, row_count=41):
    rng = np.random.default_rng(seed)
    is_ill = np.arange(row_count) % 2
    values = rng.normal([170, 70, 90], [9, 8, 12], (row_count, 3)) + np.outer(is_ill, [0, 20, 30])
    frame = pd.DataFrame(values, columns=NUMERIC_COLUMNS)
    return frame.assign(label=np.where(is_ill, "ill", "well"))


@pytest.fixture(autouse=True)
def short_distillation(monkeypatch):
    """Shorten the optimisation, which does not determine which arrays are stored."""
    monkeypatch.setattr(distillation, "MAX_MIXTURES", 200)
    monkeypatch.setattr(distillation, "ROUND_STEPS", 2)


def read_stored_numbers(directory):
    """Return the arrays of the weights, and one array of all the numbers in model.json."""
    numbers = []
    json.loads(Path(directory, "model.json").read_text(), parse_float=numbers.append)
    return [*load_file(Path(directory, "model.safetensors")).values(), np.array(numbers, float)]


def find_recovered_columns(directory, frames):
    """Name the columns of which the model stores cells, as they are or under an affine map."""
    arrays, names = read_stored_numbers(directory), set()
    numbers = np.concatenate([array.ravel() for array in arrays]).astype(np.float32)
    vectors = [v for a in arrays for b in (a, a.T) for v in b.reshape(-1, *b.shape[-1:] or [1])]
    for frame in *frames, pd.concat(frames):
        for name in NUMERIC_COLUMNS:
            values = np.sort(frame[name].to_numpy(np.float32))
            candidates = [np.sort(v) for v in vectors if len(v) == len(values) and v.std()]
            is_affine = any(abs(np.corrcoef(v, values)[0, 1]) > 0.9999 for v in candidates)
            if is_affine or np.isin(values, numbers).any():
                names.add(name)
    return names


@pytest.mark.parametrize("method", sorted({*transferable.method_names()} - {"target_supervised"}))
def test_no_row_is_recoverable_from_the_model_of_any_method(method, monkeypatch):
    create = transferable.create

    def create_fast_estimator(name, **params):
        names = [
            key for key, value in create(name).get_params().items() if "steps" in key and value
        ]
        return create(name, **dict.fromkeys(names, 2) | params)

    monkeypatch.setattr(transferable, "create", create_fast_estimator)
    monkeypatch.setattr(fitting, "MIN_DISTANCE_ROWS", 100)
    source, target = make_patients(0), make_patients(1)
    transferable.adapt(source, target[NUMERIC_COLUMNS], method=method).model.save("out")
    assert find_recovered_columns("out", [source, target]) == set()


def test_recovery_succeeds_on_a_model_that_is_not_distilled():
    source, target = make_patients(0), make_patients(1)
    model = transferable.adapt(source, target[NUMERIC_COLUMNS], method="svm").model
    X, X_target = (frame[NUMERIC_COLUMNS].to_numpy() for frame in (source, target))
    estimator = transferable.create("nearest").fit(X, source.label, X_target=X_target)
    replace(model, predictor=estimator.predictor_).save("out")
    assert find_recovered_columns("out", [source, target])


def test_taught_model_has_no_rows_and_a_size_independent_of_the_row_count():
    for row_count in 41, 401:
        source, target = make_patients(0, row_count), make_patients(1, row_count)
        known = target[["label"]].reset_index(names="id")[:20]
        result = transferable.adapt(
            source, target[NUMERIC_COLUMNS], known=known, out=f"{row_count}"
        )
        assert find_recovered_columns(f"{row_count}", [source, target]) == set()
        actual = transferable.load(f"{row_count}").predict(target).probabilities
        np.testing.assert_array_equal(actual[20:], result.predictions.probabilities[20:])
    for name, tolerance in ("model.safetensors", 0), ("model.json", 0.05):
        small, large = (Path(directory, name).stat().st_size for directory in ("41", "401"))
        assert large == pytest.approx(small, rel=tolerance)


@pytest.mark.parametrize("row_count", [3, 60])
def test_model_stores_no_rare_category_word_or_value(row_count):
    def make_frame(seed, count):
        frame = make_patients(seed, count).assign(ward=np.resize(["east", "east", "west"], count))
        frame["text"] = [f"the patient feels {label} again today" for label in frame.label]
        frame.loc[:1, ["ward", "text"]] = f"secret{seed}@example.org", f"call Secret{seed} today"
        frame.loc[:2, "dose"] = np.array([123.25, 77.75, 41.125]) + seed
        return frame

    options = {"method": "svm", "backbone": "counts", "text": "text"}
    transferable.adapt(make_frame(0, 60), make_frame(1, row_count), out="out", **options)
    text = Path("out/model.json").read_text()
    assert "east" in text
    assert "secret" not in text.lower()
    numbers = np.concatenate([array.ravel() for array in read_stored_numbers("out")])
    assert not np.isin([123.25, 77.75, 41.125, 124.25, 78.75, 42.125], numbers).any()


def test_saving_a_format_2_model_does_not_mark_it_as_distilled():
    transferable.load(Path(__file__).parent / "stored/version2_taught").save("out")
    assert not transferable.load("out").metadata.is_distilled
