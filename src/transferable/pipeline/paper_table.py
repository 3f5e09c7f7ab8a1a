"""`make table`: the stages behind one table of a paper, and a selection of its rows and columns."""

from dataclasses import dataclass, replace
from pathlib import Path

from transferable.errors import InputError, check_choice
from transferable.pipeline import paths
from transferable.pipeline.plan.dvc_stages import find_stage, find_train_stage, read_stages
from transferable.pipeline.report import read_benchmark, read_summary_plan
from transferable.report.accuracy import build_paper_table
from transferable.report.analysis_results import build_analysis_elements
from transferable.report.published import PAPER_TABLES, PaperTable
from transferable.report.rendering.elements import Table, mark_best_in_columns
from transferable.report.results import Benchmark
from transferable.report.writer import write_table

TABLES_DIRECTORY = Path("data/tables")


@dataclass(frozen=True)
class TableRequest:
    """The paper's table `name`, such as "tat-table1". An empty selection means all.

    `rows` are labels as the table prints them, in any letter case.
    """

    name: str
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    benchmark: str = ""

    @property
    def paper(self) -> PaperTable:
        papers = {table.short_name: table for table in PAPER_TABLES}
        check_choice(self.name, list(papers), "table")
        return papers[self.name]

    def list_results(self) -> list[tuple[str, str]]:
        """List the (benchmark, method) pairs of the selected rows."""
        rows = self.build_table().rows
        return list(dict.fromkeys(row.result for row in rows if row.result))

    def list_stages(self) -> list[str]:
        """List the DVC stages that compute the selected rows."""
        results = self.list_results()
        if not (kind := self.paper.analysis):
            return [find_train_stage(*result) for result in results]
        stage = find_stage(f"analyses.{kind}", read_stages(), "record_analysis")
        return [f"{stage}@{kind}-{self._find_analysed_benchmark().name}"]

    def build_table(self) -> Table:
        """Build the table from the stored results, with only the selected rows and columns."""
        if self.paper.analysis:
            benchmark, kinds = self._find_analysed_benchmark(), [self.paper.analysis]
            elements = build_analysis_elements(paths.PUBLISHED_DIRECTORY, benchmark, kinds)
            table = next(element for element in elements if isinstance(element, Table))
        else:
            table = build_paper_table(
                paths.PUBLISHED_DIRECTORY, self.paper, self._read_benchmarks()
            )
        labels = {row.labels[0].lower(): row.labels[0] for row in table.rows}
        selected = [labels.get(label.lower(), label) for label in self.rows]
        for label in selected:
            check_choice(label, list(labels.values()), f"row of {self.name} called")
        for column in self.columns:
            check_choice(column, table.columns, f"column of {self.name} called")
        rows = [row for label in selected for row in table.rows if row.labels[0] == label]
        if rows and not self.paper.analysis:
            rows = mark_best_in_columns(rows, highest=table.list_best_columns())
        columns = list(dict.fromkeys(self.columns)) or table.columns
        return replace(table, name=self.name, rows=rows or table.rows, columns=columns)

    def write_files(self) -> Path:
        """Write the table in every format, and return the path of the `tabular`."""
        write_table(TABLES_DIRECTORY, self.build_table(), with_tabular=True)
        return TABLES_DIRECTORY / f"{self.name}.tabular.tex"

    def _read_benchmarks(self) -> dict[str, Benchmark]:
        planned = read_summary_plan().benchmarks
        names = [name for name in self.paper.benchmarks if name in planned]
        if self.benchmark:
            check_choice(self.benchmark, names, f"benchmark of {self.name} called")
        return {name: read_benchmark(name) for name in names if self.benchmark in ("", name)}

    def _find_analysed_benchmark(self) -> Benchmark:
        benchmarks = self._read_benchmarks()
        for benchmark in benchmarks.values():
            if self.paper.analysis in benchmark.plan.analyses:
                return benchmark
        raise InputError(
            f"{self.name} needs the analysis {self.paper.analysis} on {' or '.join(benchmarks)}. "
            f"In params.yaml, add one to analyses.{self.paper.analysis}.benchmarks."
        )
