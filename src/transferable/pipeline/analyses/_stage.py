"""The compute stage: one analysis of one benchmark, once for each seed."""

from typing import Any

import numpy as np

from transferable.measures.aggregation import average_results
from transferable.pipeline.analysis_plan import ANALYSES_PACKAGE, AnalysisPlan
from transferable.pipeline.paths import ANALYSES_DIRECTORY
from transferable.pipeline.storage import write_means
from transferable.report.records import AnalysisRecord
from transferable.utils.atomic_io import write_json
from transferable.utils.code_hash import hash_json
from transferable.utils.module_discovery import find_module

DIGITS = 5


def run_analysis(plans: list[AnalysisPlan]) -> None:
    """Run `plans`, and write the results to data/analyses."""
    first = plans[0]
    module = find_module(ANALYSES_PACKAGE, first.kind, "analysis")
    results = [_to_json_types(module.run(plan), DIGITS) for plan in plans]
    details = results[0].get("details", {})
    hashes = {"fingerprint": first.fingerprint, "details": hash_json(details)}
    records = [
        AnalysisRecord(seed=plan.seed, tasks=result["tasks"], **hashes).model_dump()
        for plan, result in zip(plans, results, strict=True)
    ]
    directory = ANALYSES_DIRECTORY / first.benchmark
    write_json(directory / f"{first.kind}.json", {"seeds": records, "details": details})
    means = _to_json_types(average_results([result["metrics"] for result in results]), digits=3)
    write_means(directory / f"{first.kind}.means", module.Settings.quantity, means)


def _to_json_types(content: Any, digits: int) -> Any:
    """Convert `content` to JSON types, and round floats to `digits` decimals."""
    if isinstance(content, np.ndarray | np.generic):
        content = content.tolist()
    if isinstance(content, dict):
        return {str(key): _to_json_types(value, digits) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_to_json_types(value, digits) for value in content]
    return round(content, digits) + 0.0 if isinstance(content, float) else content
