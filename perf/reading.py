"""Time and peak memory of reading and encoding a table, at two sizes ten times apart."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import get_peak_mib, record_rows

from transferable.encoders.table import TableEncoder
from transferable.encoders.text.extraction import TextBackbone
from transferable.inputs.loading import read_pair

WORDS = np.array([f"word{number}" for number in range(2000)])
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}
# The format, whether a column holds text, and the larger number of rows.
CASES = [
    ("csv", False, 200_000),
    ("parquet", False, 200_000),
    ("jsonl", False, 100_000),
    ("xlsx", False, 20_000),
    ("csv", True, 50_000),
]


def write_table(path: Path, rows: int, with_text: bool) -> None:
    """Write ten numeric columns with missing values, three categorical ones, a date and a text."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, 10)).round(4)
    frame = pd.DataFrame(np.where(rng.random(numbers.shape) < 0.05, np.nan, numbers))
    frame = frame.add_prefix("x").assign(
        **{f"kind{size}": rng.choice(WORDS[:size], rows) for size in (3, 10, 30)},
        day=(np.datetime64("2020-01-01") + rng.integers(0, 1000, rows)).astype(str),
        label=rng.choice(["a", "b"], rows),
    )
    if with_text:
        frame["text"] = list(map(" ".join, rng.choice(WORDS, (rows, 12))))
    WRITERS[path.suffix[1:]](frame, path)


def measure_reading(warm_up: Path, path: Path) -> tuple[float, float]:
    """Return the CPU seconds and peak MiB that `path` needs beyond the tiny file `warm_up`."""

    def read_and_get_usage(file: Path) -> np.ndarray:
        pair = read_pair(file, file)
        TableEncoder.fit_encode([pair.source, pair.target], TextBackbone("counts"), None)
        return np.array(
            [time.process_time(), get_peak_mib(resource.getrusage(resource.RUSAGE_SELF))]
        )

    before = read_and_get_usage(warm_up)
    return tuple((read_and_get_usage(path) - before).tolist())


def run_measurements() -> list[dict]:
    results = []
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as executor,
    ):
        for suffix, with_text, rows in CASES:
            paths = {size: Path(directory, f"{size}.{suffix}") for size in (100, rows // 10, rows)}
            executor.submit(write_tables, paths, with_text).result()
            tiny, *timed = paths.values()
            small, large = (executor.submit(measure_reading, tiny, path).result() for path in timed)
            results.append(
                {
                    "Format": suffix + " with text" * with_text,
                    "Rows of each domain": rows,
                    "CPU time (s)": large[0],
                    "Ratio to a tenth of the rows": large[0] / small[0],
                    "Added memory (MiB)": large[1],
                    "Ratio of memory": large[1] / max(small[1], 1),
                }
            )
    return results


def write_tables(paths: dict[int, Path], with_text: bool) -> None:
    for rows, path in paths.items():
        write_table(path, rows, with_text)


if __name__ == "__main__":
    record_rows("reading", run_measurements())
