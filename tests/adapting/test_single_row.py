import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import transferable

PREDICT_WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None  # Any import of torch now raises ImportError.
import transferable
print(*transferable.load(sys.argv[1]).predict(sys.argv[2]).labels)
"""
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make_frame(seed, row_count=60):
    rng = np.random.default_rng(seed)
    labels = np.arange(row_count) % 2
    frame = pd.DataFrame(
        {
            "height": rng.normal(170 + 10 * labels),
            "visits": rng.integers(0, 9, row_count),
            "colour": rng.choice(["red", "blue", "NA"], row_count),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.random(row_count) * 99, "D"),
            "text": [f"a {('bad', 'good')[label]} mug {rng.integers(9)}" for label in labels],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.2).assign(label=labels)


@pytest.fixture(scope="module", params=[["text"], []], ids=["table", "word counts"])
def model_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    options = {"method": "source_only", "settings": {"steps": 20}, "backbone": "counts"}
    transferable.adapt(make_frame(0), make_frame(1), ignore=request.param, out=directory, **options)
    return directory


def test_single_row_gives_exactly_the_probabilities_of_the_batch(model_directory):
    model, new = transferable.load(model_directory), make_frame(2, row_count=20)
    expected = model.predict(new).probabilities
    for index, record in enumerate(new.to_dict("records")):
        for row in new[index : index + 1], [record]:
            np.testing.assert_array_equal(model.predict(row).probabilities[0], expected[index])


def test_single_row_warning_names_only_the_column_out_of_range(model_directory):
    row = make_frame(1).dropna()[:1].assign(height=1.7)
    [warning] = transferable.load(model_directory).predict(row).warnings
    assert "'height'" in warning
    assert "'visits'" not in warning


def test_predict_does_not_import_torch(model_directory, tmp_path):
    make_frame(2).to_csv(path := tmp_path / "new.csv", index=False)
    command = [sys.executable, "-c", PREDICT_WITHOUT_TORCH, model_directory, path]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert output.split() == transferable.load(model_directory).predict(path).labels
