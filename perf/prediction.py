"""Latency of predicting one row with a saved model, against a scikit-learn pipeline."""

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from common import record_rows
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import transferable

WORDS = np.array([f"word{number}" for number in range(2000)])
# The numbers of numeric, category, date and text columns.
CASES = {
    "13 numbers": (13, 0, 0, 0),
    "13 mixed columns": (9, 3, 1, 0),
    "100 numbers": (100, 0, 0, 0),
    "100 mixed columns": (78, 20, 2, 0),
    "word counts": (0, 0, 0, 1),
    "word counts and 5 columns": (3, 2, 0, 1),
}
ROW_COUNT, TIMED_ROW_COUNT, PASS_COUNT = 600, 100, 7


def make_frame(column_counts: tuple[int, ...], seed: int) -> pd.DataFrame:
    """Return a labelled table in which 5% of the numbers and categories are missing."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, ROW_COUNT)
    generators = {
        "number": lambda: rng.normal(labels).round(4),
        "category": lambda: rng.choice(WORDS[:10], ROW_COUNT),
        "date": lambda: rng.integers(18_000, 19_000, ROW_COUNT).astype("datetime64[D]").astype(str),
        "text": lambda: list(map(" ".join, rng.choice(WORDS, (ROW_COUNT, 30)))),
    }
    columns = {"label": pd.Series(labels)}
    for (kind, generate), count in zip(generators.items(), column_counts, strict=True):
        missing_fraction = 0.05 if kind in ("number", "category") else 0
        for index in range(count):
            is_missing = rng.random(ROW_COUNT) < missing_fraction
            columns[f"{kind}{index}"] = pd.Series(generate()).mask(is_missing)
    return pd.DataFrame(columns)


def fit_pipeline(frame: pd.DataFrame) -> Pipeline:
    """Fit the usual scikit-learn preprocessing and a logistic regression to `frame`."""
    to_days = FunctionTransformer(lambda dates: np.array(dates, "datetime64[D]").astype(float))
    transformers = {
        "number": make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        "category": OneHotEncoder(handle_unknown="ignore"),
        "date": make_pipeline(to_days, StandardScaler()),
    }
    steps = [(step, list(frame.filter(like=kind))) for kind, step in transformers.items()]
    steps += [(CountVectorizer(), name) for name in frame.filter(like="text")]
    pipeline = make_pipeline(make_column_transformer(*steps), LogisticRegression())
    return pipeline.fit(frame.drop(columns="label"), frame["label"])


def measure_median_ms(predict: Callable, rows: list) -> float:
    """Return the median CPU time of `predict` over `rows`, in the fastest of several passes."""

    def time_call(row: object) -> float:
        start = time.process_time()
        predict(row)
        return time.process_time() - start

    return 1000 * min(statistics.median(map(time_call, rows)) for _ in range(PASS_COUNT))


def measure_case(name: str) -> dict:
    source, target, new = (make_frame(CASES[name], seed) for seed in range(3))
    new = new.drop(columns="label")[:TIMED_ROW_COUNT]
    frames = [new[index : index + 1] for index in range(len(new))]
    records = [[record] for record in new.to_dict("records")]
    with tempfile.TemporaryDirectory() as directory:
        transferable.adapt(source, target, backbone="counts", out=directory)
        measure_model = partial(measure_median_ms, transferable.load(directory).predict)
    return {
        "Input": name,
        "DataFrame (ms)": measure_model(frames),
        "Record (ms)": measure_model(records),
        "scikit-learn (ms)": measure_median_ms(fit_pipeline(source).predict_proba, frames),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # A single row can trigger the drift warning.
    record_rows("prediction", list(map(measure_case, CASES)))
