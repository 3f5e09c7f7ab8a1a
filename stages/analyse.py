"""Run one analysis on one benchmark: analyse.py KIND BENCHMARK."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.analyses._stage import run_analysis
from transferable.pipeline.analysis_plan import read_analysis_plans
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.plan.schema import AnalysisStagePlan

if __name__ == "__main__":
    kind, benchmark = sys.argv[1:]
    with verify_cache_key(AnalysisStagePlan.get_path(benchmark, kind)):
        run_analysis(read_analysis_plans(kind, benchmark))
