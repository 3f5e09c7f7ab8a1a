"""The analyses, one module each, named after its key under `analyses` in params.yaml.

A module defines two hooks:

Settings : subclass of AnalysisSettings
    The schema of its section of params.yaml.
run(plan: AnalysisPlan) -> dict
    Compute the analysis for one benchmark and one seed. The result may contain NumPy values, and
    has these keys:

    tasks : dict
        The results of each task. They are committed, and averaged over seeds for the report.
    metrics : dict of str to float or None
        Summary values for `dvc metrics`.
    details : dict, optional
        Results that are large or identify rows. Those of the first seed are stored outside git.

The package `transferable.report.views` describes the hook that displays the results.
"""
