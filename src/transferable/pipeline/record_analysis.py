"""The analyse stage, which copies a computed analysis from data/analyses to its destinations.

It is separate from the computation because DVC has no run cache for a stage whose outputs
`persist`, and does not push outputs that git tracks.
"""

import json
from pathlib import Path

from transferable.pipeline import paths
from transferable.utils import atomic_io


def record_analysis(kind: str, benchmark: str) -> None:
    file = Path(benchmark, f"{kind}.json")
    results = atomic_io.read_json(paths.ANALYSES_DIRECTORY / file)
    atomic_io.write_json(paths.RESULTS_DIRECTORY / file, results)
    # One line per seed. `dvc metrics` ignores a top-level list, and shows only the means.
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in results["seeds"])
    atomic_io.write_text(paths.ANALYSIS_METRICS_DIRECTORY / file, f"[\n{lines}\n]\n")
    destination = paths.MEANS_DIRECTORY / f"{benchmark}.{kind}"
    with atomic_io.replace_directory_atomically(destination) as directory:
        for path in (paths.ANALYSES_DIRECTORY / benchmark / f"{kind}.means").glob("*.json"):
            atomic_io.write_json(directory / path.name, atomic_io.read_json(path))
