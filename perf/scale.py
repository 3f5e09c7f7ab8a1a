"""Time and peak memory of a fit and a prediction, at VisDA's size and at a tenth of it."""

import resource
from concurrent.futures import ProcessPoolExecutor

from common import (
    VISDA_SHAPE,
    get_peak_mib,
    make_synthetic_task,
    measure_seconds,
    record_by_hardware,
)

import transferable


def measure_fit(name: str, divisor: int) -> tuple[float, float, float]:
    X, y, target, true_labels = make_synthetic_task(
        VISDA_SHAPE[0] // divisor, VISDA_SHAPE[1] // divisor, *VISDA_SHAPE[2:]
    )
    model, scores = transferable.create(name), []
    seconds = measure_seconds(
        lambda: scores.append(model.fit(X, y, X_target=target).score(target, true_labels))
    )
    return seconds, get_peak_mib(resource.getrusage(resource.RUSAGE_SELF)) / 1024, 100 * scores[0]


if __name__ == "__main__":
    rows = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for name in "tat", "acda", "mda", "auto":
            (small, *_), (large, peak, accuracy) = (
                executor.submit(measure_fit, name, divisor).result() for divisor in (10, 1)
            )
            rows.append(
                {
                    "Method": name,
                    "20,777 rows (s)": small,
                    "207,785 rows (s)": large,
                    "Ratio": large / small,
                    "Peak memory (GiB)": peak,
                    "Accuracy (%)": accuracy,
                }
            )
    record_by_hardware("scale", rows)
