"""The input and output directories of the stages, relative to the project root."""

from pathlib import Path

PLAN_DIRECTORY = Path("data/plan")
RAW_DIRECTORY = Path("data/raw")
FEATURES_DIRECTORY = Path("data/features")
RUNS_DIRECTORY = Path("data/runs")
ANALYSES_DIRECTORY = Path("data/analyses")
RESULTS_DIRECTORY = Path("data/results")
METRICS_DIRECTORY = Path("metrics")
WATCHED_DIRECTORY = Path("data/watched")
PUBLISHED_DIRECTORY = Path("data/published")
REPORTS_DIRECTORY = Path("reports")

# Git tracks these, so that reports can be rendered without any data.
REPORT_PLAN_DIRECTORY = METRICS_DIRECTORY / "plan"
ANALYSIS_METRICS_DIRECTORY = METRICS_DIRECTORY / "analyses"
MEANS_DIRECTORY = METRICS_DIRECTORY / "means"
