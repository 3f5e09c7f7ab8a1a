"""Combine the benchmarks into the papers' tables, and test the papers' claims."""

import _bootstrap  # noqa: F401

from transferable.pipeline.paths import PLAN_DIRECTORY
from transferable.pipeline.plan.cache_keys import verify_cache_key
from transferable.pipeline.report import render_summary

if __name__ == "__main__":
    with verify_cache_key(PLAN_DIRECTORY / "summary.json"):
        render_summary()
