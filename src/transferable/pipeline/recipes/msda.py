"""mSDA features, fitted without labels on every row of every domain, as its authors did."""

from pathlib import Path

import numpy as np

from transferable.domains import Domain, Matrix, hash_matrix_rows, stack_rows
from transferable.encoders.msda import fit_denoisers
from transferable.pipeline.recipes import table
from transferable.pipeline.storage import write_rows
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_float64_device
from transferable.runtime.parallel.jobs import run_jobs
from transferable.settings import Count, Dropout, StrictConfig

READS = "table"


class Settings(StrictConfig):
    layers: Count = 5
    noise: Dropout = 0.7


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    tables = list(table.encode_domains(domains).values())
    (encoded,) = run_jobs(_encode_tables, [(settings, tables)], "Fitting mSDA")
    for name, rows in zip(domains, encoded, strict=True):
        write_rows(directory, name, rows)
    return "float32, stored as float16"


@use_deterministic_cuda()
def _encode_tables(job: tuple[Settings, list]) -> list[Matrix]:
    settings, tables = job
    # In content order, data sets that split the same rows differently share one cache entry.
    rows = stack_rows(tables)
    order = np.argsort(hash_matrix_rows(rows), stable=True)
    device = choose_float64_device()
    # Every value is in [-1, 1], so float16 is sufficiently precise.
    _, (codes,) = fit_denoisers(
        [rows[order]], settings.layers, settings.noise, device, 0, "float16"
    )
    ends = np.cumsum([table.shape[0] for table in tables])
    return [codes[indices] for indices in np.split(np.argsort(order), ends[:-1])]
