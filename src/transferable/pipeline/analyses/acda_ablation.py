"""ACDA with every combination of its three parts (ACDA table 4)."""

from typing import Any

from transferable.methods.acda import fit_variants
from transferable.pipeline.analyses._jobs import Job, average_tasks, check_single_method, run_tasks
from transferable.pipeline.analysis_plan import AnalysisPlan, AnalysisSettings

SWITCHES = {"T": "transfer", "C": "correlation", "DA": "alignment"}
OMITTED_PARTS = ("T/C/DA", "T/DA", "T/C", "C/DA", "T", "DA", "C", "")
# Without its three parts, ACDA still adapts through its discriminator and its centring.
UNADAPTED = "No adaptation"
VARIANTS: dict[str, dict[str, Any]] = {
    UNADAPTED: dict.fromkeys([*SWITCHES.values(), "centring"], False) | {"beta": 0}
} | {
    f"ACDA-{parts}".rstrip("-"): {name: p not in parts.split("/") for p, name in SWITCHES.items()}
    for parts in OMITTED_PARTS
}


class Settings(AnalysisSettings):
    quantity = "accuracy"

    methods: list[str] = ["acda"]  # noqa: RUF012

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        check_single_method(methods, "acda")


def run(plan: AnalysisPlan) -> dict[str, Any]:
    tasks = run_tasks(plan, _score_variants)
    return {"tasks": tasks, "metrics": average_tasks(tasks)}


def _score_variants(job: Job) -> dict[str, float | None]:
    base, variants = job.create_estimator(job.case), list(VARIANTS.values())
    models = fit_variants(base, variants, job.source, job.source_labels, job.target)
    return dict(zip(VARIANTS, map(job.compute_accuracy, models), strict=True))
