"""The warning of unknown classes, and `--open-set`, on Office-31 with and without such classes."""

import numpy as np
import yaml
from common import ROOT, read_office31_task, record_rows

import transferable
from transferable.datasets.catalogue import CATALOGUE
from transferable.domains import UNKNOWN
from transferable.measures.aggregation import compute_h_score
from transferable.pipeline.storage import read_labels
from transferable.runtime.parallel.jobs import run_jobs
from transferable.solvers.novelty import GATE_THRESHOLD, fit_unknown_gate, select_ungated_rows

BACKBONES = {"ResNet-50": "office31", "CLIP ViT-B/32": "office31_clip"}
SETTINGS = {"closed": "office31", "open": "office31_open", "universal": "office31_universal"}


def iter_cases(features: str, benchmark: str):
    """Yield each task's `features`, with the classes that `benchmark` gives each side."""
    benchmarks = yaml.safe_load((ROOT / "params.yaml").read_bytes())["benchmarks"]
    classes = benchmarks[benchmark].get("classes", {})
    for task in CATALOGUE["office31"].tasks:
        case, rows = [], read_office31_task(task.source, task.target, features)[::2]
        for X, side in zip(rows, ("source", "target"), strict=True):
            labels = np.array(read_labels(features, getattr(task, side)), object)
            mask = np.isin(labels, classes.get(side, labels))
            case += [X[mask], labels[mask]]
        yield case


def score_case(case: list) -> tuple[bool, float, float]:
    """Return whether the default warns, and the scores without and with `--open-set`."""
    X, y, target, true_labels = case
    true_labels = np.where(np.isin(true_labels, y), true_labels, UNKNOWN)
    default, gate = transferable.Auto().fit(X, y, X_target=target), fit_unknown_gate(X, y, target)
    gated = transferable.Auto().fit(X, y, X_target=select_ungated_rows(gate, target))
    is_rejected = gate.transform(target)[:, 0] > GATE_THRESHOLD
    scores = []
    for labels in default.predict(target), np.where(is_rejected, UNKNOWN, gated.predict(target)):
        h_score = compute_h_score(labels == true_labels, true_labels)
        scores.append(100 * ((labels == true_labels).mean() if h_score is None else h_score))
    return default.unknown_fraction_ > 0, *scores


if __name__ == "__main__":
    rows = []
    for backbone, features in BACKBONES.items():
        for setting, benchmark in SETTINGS.items():
            results = np.array(run_jobs(score_case, [*iter_cases(features, benchmark)], setting))
            warned, default, gated = results.T
            row = {"Backbone": backbone, "Setting": setting}
            row["Tasks with a warning"] = f"{warned.sum():.0f} of {len(warned)}"
            rows.append(row | {"Default (%)": default.mean(), "--open-set (%)": gated.mean()})
    record_rows("unknown_classes", rows)
