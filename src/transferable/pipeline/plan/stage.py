"""The plan stage: validate params.yaml, and write the settings and code key of each later stage.

DVC therefore reruns a stage exactly when its resolved settings, its code or its data has changed.
"""

from transferable.pipeline.paths import PLAN_DIRECTORY, REPORT_PLAN_DIRECTORY
from transferable.pipeline.plan.benchmarks import BenchmarkPlanner, PlanFiles, get_dataset_settings
from transferable.pipeline.plan.cache_keys import CODE_KEY_SUFFIX, build_cache_key
from transferable.pipeline.plan.params import Params, read_params
from transferable.pipeline.plan.reference_checks import check_references
from transferable.pipeline.plan.schema import DatasetPlan
from transferable.report.records import SummaryPlan
from transferable.utils.atomic_io import replace_directory_atomically, write_json
from transferable.utils.module_discovery import list_module_names

VIEWS_PACKAGE = "transferable.report.views"


def write_plans() -> None:
    files = build_plan_files(read_params())
    for destination in PLAN_DIRECTORY, REPORT_PLAN_DIRECTORY:
        with replace_directory_atomically(destination) as directory:
            for path, content in files.items():
                if path.is_relative_to(destination):
                    write_json(directory / path.relative_to(destination), content)


def build_plan_files(params: Params) -> PlanFiles:
    check_references(params)
    files = PlanFiles()
    used = {params.benchmarks[b].dataset for s in params.studies.values() for b in s.benchmarks}
    for name in (*params.datasets, *params.custom_datasets):
        plan = DatasetPlan(on=name in used, settings=get_dataset_settings(params, name))
        files.add_stage(plan, [name], "index" if name in params.custom_datasets else "download")
    for name in params.benchmarks:
        BenchmarkPlanner(params, name, files).add_plans()
    summary = SummaryPlan(benchmarks=list(params.benchmarks), **params.summary.model_dump())
    files[REPORT_PLAN_DIRECTORY / "summary.json"] = summary.model_dump()
    views = [f"{VIEWS_PACKAGE}.{name}" for name in list_module_names(VIEWS_PACKAGE)]
    scripts = {"evaluate": [], "record_analysis": [], "report": views, "summary": views}
    for script, modules in scripts.items():
        files[PLAN_DIRECTORY / f"{script}{CODE_KEY_SUFFIX}"] = build_cache_key(script, *modules)
    return files
