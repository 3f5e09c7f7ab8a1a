"""The time and accuracy of default fits on wide rows, and of the same fits on all columns."""

from functools import partial

import numpy as np
from common import OFFICE31_SHAPE, make_synthetic_task, measure_seconds, record_by_hardware
from scipy import sparse

import transferable

DOCUMENT_COUNT, VOCABULARY_SIZE, DOCUMENT_LENGTH = 5000, 100_000, 100


def make_word_counts(shift: int) -> tuple:
    """Draw Zipf-distributed words. Three of each row give its class, and five move by `shift`."""
    rng = np.random.default_rng(shift)
    labels, frequencies = (
        rng.integers(2, size=DOCUMENT_COUNT),
        1 / np.arange(10, VOCABULARY_SIZE + 10),
    )
    shape = DOCUMENT_COUNT, DOCUMENT_LENGTH
    words = rng.choice(VOCABULARY_SIZE, shape, p=frequencies / frequencies.sum())
    words[:, :3] = 2000 + 2 * rng.integers(300, size=(DOCUMENT_COUNT, 3)) + labels[:, None]
    words[:, 3:8] = (words[:, 3:8] + shift) % VOCABULARY_SIZE
    cells = np.ones(words.size, np.float32), (np.indices(shape)[0].ravel(), words.ravel())
    return sparse.csr_array(cells, shape=(DOCUMENT_COUNT, VOCABULARY_SIZE)), labels


def measure_fit(task: tuple, name: str, **params) -> tuple[float, float]:
    """Return the seconds of a fit on `task`, and its accuracy."""
    X, y, target, target_labels = task
    model = transferable.create(name, **params)
    seconds = measure_seconds(partial(model.fit, X, y, X_target=target))
    return seconds, 100 * model.score(target, target_labels)


def run_measurements() -> list[dict]:
    dense, counts = (
        make_synthetic_task(*OFFICE31_SHAPE),
        (*make_word_counts(0), *make_word_counts(5000)),
    )
    measure_fit(dense, "tat", steps=10)  # The first fit imports modules.
    rows = []
    for name in "source_only", "tat", "acda", "auto":
        seconds, _ = measure_fit(dense, name)
        full_seconds = None if name == "auto" else measure_fit(dense, name, components=None)[0]
        sparse_seconds, accuracy = measure_fit(counts, name)
        row = {"Method": name, "Dense (s)": seconds, "Dense, all columns (s)": full_seconds}
        rows.append(row | {"Sparse (s)": sparse_seconds, "Sparse accuracy (%)": accuracy})
    return rows


if __name__ == "__main__":
    record_by_hardware("components", run_measurements())
