"""The report and summary stages, which render reports/ from metrics/."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from transferable.domains import Domain
from transferable.pipeline import paths
from transferable.pipeline.storage import read_raw_domains
from transferable.report.records import AnalysisRecord, BenchmarkPlan, MethodScore, SummaryPlan
from transferable.report.results import Benchmark
from transferable.report.writer import write_benchmark_report, write_summary
from transferable.utils.atomic_io import read_json
from transferable.utils.code_hash import hash_json


def render_benchmark_report(name: str) -> None:
    """Render one benchmark. A figure of per-row results is redrawn only if its data is present."""
    benchmark, destination = read_benchmark(name), paths.REPORTS_DIRECTORY / name
    details = {kind: _read_details(benchmark, kind) for kind in benchmark.analyses}
    finder = partial(_find_image, benchmark.plan.dataset)
    benchmark = replace(benchmark, details=details, figure_directory=destination, find_image=finder)
    write_benchmark_report(paths.PUBLISHED_DIRECTORY, benchmark, destination)


def render_summary() -> None:
    plan = read_summary_plan()
    benchmarks = {name: read_benchmark(name) for name in plan.benchmarks}
    write_summary(paths.PUBLISHED_DIRECTORY, benchmarks, plan, paths.REPORTS_DIRECTORY / "summary")


def render_all_reports() -> None:
    for name in read_summary_plan().benchmarks:
        render_benchmark_report(name)
    render_summary()


def read_summary_plan() -> SummaryPlan:
    return SummaryPlan.read_file(paths.REPORT_PLAN_DIRECTORY / "summary.json")


def read_benchmark(name: str) -> Benchmark:
    """Read the plan of the benchmark `name`, and those of its planned results that are stored."""
    plan = BenchmarkPlan.read_file(paths.REPORT_PLAN_DIRECTORY / f"{name}.json")
    benchmark = Benchmark(plan, {}, {})
    for method in plan.methods:
        if (path := paths.METRICS_DIRECTORY / name / f"{method}.json").is_file():
            benchmark.scores[method] = MethodScore.read_file(path)
    for kind in plan.analyses:
        if (path := paths.ANALYSIS_METRICS_DIRECTORY / name / f"{kind}.json").is_file():
            benchmark.analyses[kind] = [AnalysisRecord(**record) for record in read_json(path)]
    return benchmark


def _read_details(benchmark: Benchmark, kind: str) -> dict[str, Any]:
    """Return the per-row results in data/, unless they are older than metrics/, as after a pull."""
    path = paths.RESULTS_DIRECTORY / benchmark.name / f"{kind}.json"
    details = read_json(path)["details"] if path.is_file() else {}
    return details if hash_json(details) == benchmark.analyses[kind][0].details else {}


def _find_image(dataset: str, domain: str, row_id: str) -> Path | None:
    rows = _read_domains(dataset).get(domain)
    path = rows and rows.images and row_id in rows.ids and rows.images[rows.ids.index(row_id)]
    return path if path and path.is_file() else None


@cache
def _read_domains(dataset: str) -> dict[str, Domain]:
    return read_raw_domains(dataset) if (paths.RAW_DIRECTORY / dataset).is_dir() else {}
