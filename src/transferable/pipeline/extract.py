"""The extract stage, which applies a feature recipe to a data set."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from transferable.datasets.tasks import TARGET_SUFFIX
from transferable.domains import UNLABELLED, Domain
from transferable.errors import InputError, check_choice
from transferable.inputs.images.high_bit_depth import convert_to_8bit
from transferable.pipeline.paths import FEATURES_DIRECTORY, RUNS_DIRECTORY
from transferable.pipeline.plan.schema import ClassSelection, FeaturePlan
from transferable.pipeline.storage import read_raw_domains, write_labels
from transferable.utils.atomic_io import replace_directory_atomically, write_json
from transferable.utils.module_discovery import find_module

RECIPES_PACKAGE = "transferable.pipeline.recipes"


def extract_benchmark(benchmark: str) -> None:
    plan = FeaturePlan.load(benchmark)
    raw_domains = read_raw_domains(plan.dataset) if plan.on else {}
    domains = {name: sort_by_content(domain) for name, domain in raw_domains.items()}
    if plan.classes and domains:
        domains = select_classes(domains, plan.classes)
    with replace_directory_atomically(FEATURES_DIRECTORY / benchmark) as directory:
        record = plan.model_dump()
        if plan.on:
            record["precision"] = apply_recipe(plan, domains, directory)
        write_json(directory / "plan.json", record)
    ids = {name: domain.ids for name, domain in domains.items()}
    write_json(RUNS_DIRECTORY / benchmark / "ids.json", ids)


def apply_recipe(plan: FeaturePlan, domains: dict[str, Domain], directory: Path) -> str:
    """Write the features and labels of `domains` to `directory`, and return the precision used."""
    recipe = find_module(RECIPES_PACKAGE, plan.recipe, "feature recipe")
    kind = "table" if any(domain.images is None for domain in domains.values()) else "images"
    if kind != recipe.READS:
        raise InputError(
            f"The recipe {plan.recipe!r} reads {recipe.READS}, but {plan.dataset} holds "
            f"{kind}. Choose another in params.yaml: `frozen` for images, `table` for a table."
        )
    converted = dict(domains)
    with ExitStack() as stack:
        for name, domain in domains.items():
            write_labels(directory, name, domain.labels)
            if domain.images and plan.recipe != "end_to_end":  # That converts them on reading.
                images = stack.enter_context(convert_to_8bit(domain.images, domain.pixel_range))
                converted[name] = replace(domain, images=images)
        return recipe.extract(recipe.Settings(**plan.settings), converted, plan.sources, directory)


def select_classes(domains: dict[str, Domain], selection: ClassSelection) -> dict[str, Domain]:
    """Return each of `domains` twice: with the source's classes, and with the target's."""
    all_classes = sorted({label for domain in domains.values() for label in domain.labels})
    selected = {}
    for suffix, classes in ("", selection.source), (TARGET_SUFFIX, selection.target):
        for name in classes or []:
            check_choice(name, all_classes, "class")
        for name, domain in domains.items():
            mask = np.isin(domain.labels, [*(classes or all_classes), UNLABELLED])
            if not mask.any():
                raise InputError(f"The domain {name} has no row of the `classes` {classes}.")
            selected[name + suffix] = domain.select_rows(np.flatnonzero(mask))
    return selected


def sort_by_content(domain: Domain) -> Domain:
    """Sort the rows of `domain` by content hash, because the file order reveals the classes."""
    return domain.select_rows(np.argsort(domain.hash_rows(), stable=True))
