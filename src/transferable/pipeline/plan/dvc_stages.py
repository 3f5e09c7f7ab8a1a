"""Lookup of the stage in dvc.yaml that runs a study or an analysis."""

from difflib import get_close_matches
from pathlib import Path

from transferable.errors import InputError, check_choice
from transferable.pipeline.plan.params import read_params, read_yaml


def read_stages() -> dict[str, dict]:
    return read_yaml(Path("dvc.yaml"))["stages"]


def find_stage(key: str, stages: dict[str, dict], script: str = "train") -> str:
    """Return the stage that runs `script` on the benchmarks of `key` in params.yaml."""
    reference = f"${{{key}.benchmarks}}"
    for name, stage in stages.items():
        if stage.get("matrix", {}).get("benchmark") == reference and f"/{script}" in stage["cmd"]:
            return name
    raise InputError(
        f"dvc.yaml has no stage that runs {script}.py with matrix.benchmark set to {reference}. "
        "Copy a train_* stage, or a pair of compute_* and analyse_* stages, and edit the matrix."
    )


def find_train_stage(benchmark: str, method: str) -> str:
    """Return the name of the stage that trains `method` on `benchmark`, or raise InputError."""
    params = read_params()
    check_choice(benchmark, list(params.benchmarks), "benchmark")
    studies = {name: s for name, s in params.studies.items() if benchmark in s.benchmarks}
    study_of_method = {key: name for name, study in studies.items() for key in study.methods}
    if method not in study_of_method:
        matches = get_close_matches(method.lower(), study_of_method, 1)
        hint = f" Did you mean {matches[0]!r}?" if matches else ""
        keys = " or ".join(f"studies.{name}.methods" for name in studies)
        fix = f"add the method to {keys}" if studies else "add the benchmark to a study"
        raise InputError(f"No study runs {method!r} on {benchmark}.{hint} In params.yaml, {fix}.")
    return f"{find_stage(f'studies.{study_of_method[method]}', read_stages())}@{benchmark}-{method}"
