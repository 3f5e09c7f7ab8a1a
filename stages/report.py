"""Render one benchmark's tables, figures and page: report.py BENCHMARK."""

import sys

import _bootstrap  # noqa: F401

from transferable.pipeline.paths import PLAN_DIRECTORY
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.report import render_benchmark_report

if __name__ == "__main__":
    with verify_cache_key(PLAN_DIRECTORY / "report.json"):
        render_benchmark_report(sys.argv[1])
