"""The files that stages pass to each other.

A benchmark's directory in data/features stores labels apart from features:

rows/<domain>.safetensors            features
rows/<source>/<domain>.safetensors   features from a network fine-tuned on that source
labels/<domain>.json                 the label of each row
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field

from transferable.datasets.tasks import SOURCE_SEPARATOR
from transferable.domains import Domain, Matrix, read_domains, read_matrix, stack_rows, write_matrix
from transferable.pipeline.paths import FEATURES_DIRECTORY, RAW_DIRECTORY, RUNS_DIRECTORY
from transferable.utils.atomic_io import read_json, replace_directory_atomically, write_json
from transferable.utils.dvc_workspace import resolve_workspace_path
from transferable.utils.json_model import JsonModel


class TaskRecord(JsonModel):
    """Either the `classes` that predictions index, or the reason why a task is `unavailable`."""

    classes: list[str] = Field(default=[], exclude_if=lambda classes: not classes)
    unavailable: str = Field(default="", exclude_if=lambda reason: not reason)


class RunRecord(JsonModel):
    """data/runs/<benchmark>/<method>/run.json."""

    fingerprint: str
    precision: str
    components: int | None = None  # The number of principal components, if it reduced the rows.
    seeds: list[int]
    tasks: dict[str, TaskRecord]
    losses: dict[str, dict[int, float]]  # The mean over fits, by loss term and step.


def write_rows(directory: Path, domain: str, rows: Matrix, source: str = "") -> None:
    write_matrix(directory / "rows" / source / f"{domain}.safetensors", rows)


def write_labels(directory: Path, domain: str, labels: list[str]) -> None:
    write_json(directory / "labels" / f"{domain}.json", labels)


def read_rows(benchmark: str, domain: str, source: str) -> Matrix:
    """Return the features of `domain`, which may join several, for a task from `source`."""
    directory = FEATURES_DIRECTORY / benchmark / "rows"
    if (directory / source).is_dir():
        directory /= source
    first, *others = (
        read_matrix(directory / f"{name}.safetensors") for name in domain.split(SOURCE_SEPARATOR)
    )
    return stack_rows([first, *others]) if others else first


def read_labels(benchmark: str, domain: str) -> np.ndarray:
    directory, names = FEATURES_DIRECTORY / benchmark / "labels", domain.split(SOURCE_SEPARATOR)
    return np.array([label for name in names for label in read_json(directory / f"{name}.json")])


def read_ids(benchmark: str) -> dict[str, list[str]]:
    """Return the id of each stored row, by domain."""
    return read_json(RUNS_DIRECTORY / benchmark / "ids.json")


def read_raw_domains(dataset: str) -> dict[str, Domain]:
    """Read `dataset`, resolving image paths that an experiment's copy lacks in the workspace."""
    return {
        name: replace(
            domain, images=domain.images and [*map(resolve_workspace_path, domain.images)]
        )
        for name, domain in read_domains(RAW_DIRECTORY / dataset).items()
    }


def write_means(destination: Path, quantity: str, values: dict[str, float | None]) -> None:
    """Write one file per value, because `dvc metrics` shows a row per file and a column per key."""
    with replace_directory_atomically(destination) as directory:
        for name, value in values.items():
            file_stem = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
            write_json(directory / f"{file_stem}.json", {quantity: value})
