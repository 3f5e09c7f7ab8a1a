"""Checks that every name in params.yaml refers to an existing entry, method or DVC stage."""

from collections.abc import Iterable
from itertools import chain

from transferable.datasets.catalogue import CATALOGUE
from transferable.errors import InputError, check_choice
from transferable.pipeline.analysis_plan import ANALYSES_PACKAGE
from transferable.pipeline.plan.dvc_stages import find_stage, read_stages
from transferable.pipeline.plan.methods import check_overrides, resolve_method
from transferable.pipeline.plan.params import Params, add_error_location
from transferable.utils.module_discovery import find_module

# A benchmark with one of these names would write into another stage's directory.
_RESERVED_NAMES = {"summary", "analyses", "plan", "means"}


def check_references(params: Params) -> None:
    """Raise InputError for an invalid name in `params`, even in an entry that no study uses."""

    def check_names(key_path: str, benchmarks: Iterable[str], methods: Iterable[str] = ()) -> None:
        with add_error_location(key_path, "benchmarks"):
            for benchmark in benchmarks:
                check_choice(benchmark, list(params.benchmarks), "benchmark")
        with add_error_location(key_path, "methods"):
            for method in methods:
                resolve_method(params, method, {})

    stages, summary = read_stages(), params.summary
    for name, benchmark in params.benchmarks.items():
        with add_error_location("benchmarks", name):
            check_choice(benchmark.dataset, [*params.datasets, *params.custom_datasets], "data set")
            if name in _RESERVED_NAMES:
                raise InputError(f"The name {name!r} is reserved. Choose another.")
    for name in params.methods:
        with add_error_location("methods", name):
            resolve_method(params, name, {})
    for name, study in params.studies.items():
        check_names(key := f"studies.{name}", study.benchmarks, study.methods)
        check_overrides(params, key, study)
        with add_error_location(key):
            is_end_to_end = "train_end_to_end.py" in stages[find_stage(key, stages)]["cmd"]
            for member in study.benchmarks:
                recipe = params.benchmarks[member].features.get("recipe", "frozen")
                if is_end_to_end != (recipe == "end_to_end"):
                    raise InputError(
                        f"{member} has the recipe {recipe!r}, but the end_to_end recipe and the "
                        "end_to_end study can only be used with each other."
                    )
    check_names("summary.headline", summary.headline.benchmarks or [], summary.headline.methods)
    for name, suite in summary.suites.items():
        with add_error_location("summary.suites", name, "groups"):
            for member in chain(*suite.groups.values()):
                check_choice(member, list(params.benchmarks), "benchmark")
        check_names(f"summary.suites.{name}", [], suite.methods)
    datasets = (CATALOGUE | params.custom_datasets).values()
    task_names = sorted({task.name for dataset in datasets for task in dataset.tasks})
    for kind, config in params.analyses.items():
        with add_error_location(key := f"analyses.{kind}"):
            settings = find_module(ANALYSES_PACKAGE, kind, "analysis").Settings(**config)
            for script in "analyse", "record_analysis":
                find_stage(key, stages, script)
            check_names(key, settings.benchmarks)
            for task in settings.tasks or []:
                check_choice(task, task_names, "task")
