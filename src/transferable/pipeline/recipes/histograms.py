"""The standard SURF preprocessing: L1-normalised rows, standardised within each domain."""

from pathlib import Path

import numpy as np

from transferable.domains import Domain, to_dense
from transferable.pipeline.recipes import table
from transferable.pipeline.storage import write_rows

READS = table.READS
Settings = table.Settings


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    for name, rows in table.encode_domains(domains).items():
        write_rows(directory, name, standardise_proportions(to_dense(rows)))
    return "float32"


def standardise_proportions(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(1, keepdims=True, dtype=np.float64)
    proportions = counts / np.where(totals == 0, 1, totals)
    std = proportions.std(0)
    return ((proportions - proportions.mean(0)) / np.where(std > 0, std, 1)).astype(np.float32)
