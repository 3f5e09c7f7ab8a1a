"""The tables and figures of each analysis, in a module named after the analysis.

A module defines one hook:

exhibits(view: AnalysisResults) -> list of Table, Chart or Gallery
    Build the report elements for one benchmark from the stored results in `view`. It is also
    called with no results if a paper has a table for that analysis and benchmark.
"""
