"""Adapting batch by batch from the saved model alone, on the gas sensor batches in time order."""

import os
import sys

import numpy as np
from common import ROOT, record_rows

import transferable
from transferable.adapting.source_free import adapt_without_source
from transferable.datasets.suite_readers import GAS_BATCHES
from transferable.model.class_summary import summarise_classes
from transferable.pipeline.paths import FEATURES_DIRECTORY
from transferable.pipeline.storage import read_labels, read_rows
from transferable.training.distillation import distil_predictor

SEEDS = 0, 1, 2


def read_batches() -> list[tuple[np.ndarray, np.ndarray]]:
    if not (ROOT / FEATURES_DIRECTORY / "gas").is_dir():
        sys.exit("readapting.py needs `dvc repro extract@gas`.")
    os.chdir(ROOT)
    names = [f"batch{number}" for number in GAS_BATCHES]
    return [(read_rows("gas", n, names[0]), read_labels("gas", n).astype(int) - 1) for n in names]


def compute_accuracies(batches: list, seed: int) -> list[list[float]]:
    """Score the first, the previous and the re-adapted model on each batch from the third."""
    (source, y), (target, _), *later_batches = batches
    auto = transferable.create("auto", random_state=seed).fit(source, y, X_target=target)
    first = student = distil_predictor(auto.predict_proba, target, source_rows=source, seed=seed)
    class_count, pseudo_labels = len(auto.classes_), student.predict_proba(target).argmax(1)
    summary = summarise_classes(source, y, class_count)
    summary = summarise_classes(target, pseudo_labels, class_count, summary)
    accuracies = []
    for target, true_labels in later_batches:
        result = adapt_without_source(student.predict_proba, summary, target, seed=seed)
        previous, summary, teacher = student, result.summary, result.predictor.predict_proba
        student = distil_predictor(teacher, target, source_rows=result.replay_rows, seed=seed)
        predictions = (m.predict_proba(target).argmax(1) for m in (first, previous, student))
        accuracies.append([100 * np.mean(labels == true_labels) for labels in predictions])
    return accuracies


if __name__ == "__main__":
    batches = read_batches()
    results = np.array([compute_accuracies(batches, seed) for seed in SEEDS])
    results = np.concatenate([results, results.mean(1, keepdims=True)], 1)
    columns, rows = ("First model (%)", "Previous model (%)", "Adapted again (%)"), []
    for batch, scores in zip([*GAS_BATCHES[2:], "Mean"], results.swapaxes(0, 1), strict=True):
        row = {"Batch": str(batch)} | dict(zip(columns, scores.mean(0), strict=True))
        rows.append(row | {"Smallest gain": (scores[:, 2] - scores[:, 1]).min()})
    record_rows("readapting", rows)
