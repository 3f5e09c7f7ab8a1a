"""The download stage."""

from transferable.datasets.prepare import prepare
from transferable.domains import write_domains
from transferable.pipeline.paths import RAW_DIRECTORY
from transferable.pipeline.plan.schema import DatasetPlan
from transferable.utils.atomic_io import replace_directory_atomically


def download_dataset(dataset: str) -> None:
    plan = DatasetPlan.load(dataset)
    if plan.on:
        prepare(dataset, plan.settings, RAW_DIRECTORY / dataset)
        return
    print(f"Skipped {dataset}: no study in params.yaml lists a benchmark that uses it.")
    with replace_directory_atomically(RAW_DIRECTORY / dataset) as directory:
        write_domains(directory, {})
