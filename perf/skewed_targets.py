"""`auto` on Office-31 targets that lack classes, have a long tail, or are not shifted."""

import numpy as np
from common import read_office31_task, record_rows

import transferable
from transferable.datasets.catalogue import CATALOGUE
from transferable.runtime.parallel.jobs import run_jobs

SEEDS = 7, 8, 9, 10  # Each draws other classes and rows.


def iter_cases(seed: int):
    rng = np.random.default_rng(seed)
    tasks = CATALOGUE["office31"].tasks
    for task in tasks:
        X, y, target, true_labels = read_office31_task(task.source, task.target)
        ranks = rng.permutation(31)[true_labels]
        tail = rng.random(len(true_labels)) < 0.05 ** (ranks / 30)
        for kind, mask in ("10 of 31 classes", ranks < 10), ("long tail, 20 to 1", tail):
            yield kind, (X, y, target[mask], true_labels[mask])
    for domain in sorted({task.source for task in tasks}):
        X, y, *_ = read_office31_task(domain, domain)
        is_held_out = rng.random(len(y)) < 0.3
        yield (
            "held out from the source",
            (X[~is_held_out], y[~is_held_out], X[is_held_out], y[is_held_out]),
        )


def compute_accuracies(case: tuple) -> list[float]:
    X, y, target, true_labels = case
    models = (
        transferable.create(name).fit(X, y, X_target=target) for name in ("source_only", "auto")
    )
    return [100 * model.score(target, true_labels) for model in models]


if __name__ == "__main__":
    kinds, problems = zip(*(case for seed in SEEDS for case in iter_cases(seed)), strict=True)
    results, rows = np.array(run_jobs(compute_accuracies, problems, "Fitting")), []
    for kind in dict.fromkeys(kinds):
        baseline, auto = results[np.array(kinds) == kind].T
        row = {
            "Target": kind,
            "Targets": len(auto),
            "source_only (%)": baseline.mean(),
            "auto (%)": auto.mean(),
        }
        rows.append(row | {"Smallest gain": (auto - baseline).min()})
    record_rows("skewed_targets", rows)
