"""The alignment on Office-31: against ten dense float64 solves, and low-rank against exact."""

from functools import partial

import numpy as np
from common import measure_seconds, read_office31_task, record_rows
from helpers.reference_implementations import predict_reference_alignment

import transferable
from transferable.datasets.catalogue import CATALOGUE
from transferable.runtime.parallel.jobs import run_jobs


def compute_accuracy(settings: dict, task: tuple) -> float:
    X, y, target, true_labels = task
    return 100 * transferable.ARTL(**settings).fit(X, y, X_target=target).score(target, true_labels)


if __name__ == "__main__":
    X, y, target, _ = read_office31_task("amazon", "webcam")
    model, labels = transferable.ARTL(), []
    our_seconds = measure_seconds(
        lambda: labels.append(model.fit(X, y, X_target=target).predict(target)), 3
    )
    reference_seconds = measure_seconds(
        lambda: labels.append(predict_reference_alignment(X, y, target))
    )
    row = {
        "Task": "A-W",
        "Ours (s)": our_seconds,
        "Ten dense solves (s)": reference_seconds,
        "Ratio": reference_seconds / our_seconds,
    }
    record_rows("alignment", [row | {"Labels that differ": int(np.sum(labels[0] != labels[-1]))}])

    tasks = [read_office31_task(task.source, task.target) for task in CATALOGUE["office31"].tasks]
    kernels = {"exact": {}} | {
        f"rank {rank:,}": {"exact_rows": 1, "rank": rank} for rank in (2048, 1024)
    }
    means = {
        name: np.mean(run_jobs(partial(compute_accuracy, settings), tasks, name))
        for name, settings in kernels.items()
    }
    record_rows(
        "low_rank", [{"Kernel": name, "Mean accuracy (%)": mean} for name, mean in means.items()]
    )
