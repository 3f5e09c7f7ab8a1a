"""The directories under reports/: one for each benchmark, and one for the summary."""

from base64 import b64encode
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from transferable.report import claims
from transferable.report.accuracy import build_benchmark_table, build_paper_table, explain_names
from transferable.report.analysis_results import build_analysis_elements
from transferable.report.calibration import build_calibration_summary
from transferable.report.headline import build_headline
from transferable.report.published import PAPER_TABLES
from transferable.report.records import SummaryPlan
from transferable.report.rendering import latex
from transferable.report.rendering.elements import Chart, Element, Table
from transferable.report.rendering.html import render_template
from transferable.report.rendering.markdown_csv import escape_markdown, render_csv, render_markdown
from transferable.report.rendering.plots import RenderedFigure
from transferable.report.results import Benchmark
from transferable.report.suite import build_suite
from transferable.utils.atomic_io import replace_directory_atomically, write_text

SUMMARY_TITLE = "TAT and ACDA, reproduced"


@dataclass(frozen=True)
class ReportSection:
    title: str
    elements: list[Element]
    introduction: str = ""


def write_benchmark_report(published: Path, benchmark: Benchmark, destination: Path) -> None:
    table = build_benchmark_table(published, benchmark)
    accuracy = ReportSection("Accuracy", [table], explain_names(benchmark))
    sections = [accuracy, ReportSection("Analyses", build_analysis_elements(published, benchmark))]
    with replace_directory_atomically(destination) as directory:
        _write_elements(directory, sections)
        write_text(directory / "results.md", _render_markdown_page(benchmark.title, sections))
    _write_html_page(destination, benchmark.title, sections)


def write_summary(
    published: Path, benchmarks: dict[str, Benchmark], plan: SummaryPlan, destination: Path
) -> None:
    claim_tables = claims.build_claim_tables(published, benchmarks)
    claim_section = ReportSection("Claims", [*claim_tables], claims.CAPTION)
    sections = [ReportSection("Headline", build_headline(published, plan.headline, benchmarks))]
    suites = [
        e for name, suite in plan.suites.items() for e in build_suite(name, suite, benchmarks)
    ]
    suites += build_calibration_summary(benchmarks.values())
    sections.append(ReportSection("Suites", suites))
    for paper in dict.fromkeys(table.paper for table in PAPER_TABLES):
        tables = [table for table in PAPER_TABLES if table.paper == paper and not table.analysis]
        elements: list[Element] = [build_paper_table(published, t, benchmarks) for t in tables]
        sections.append(ReportSection(f"Tables of the {paper} paper", elements))
    for name, benchmark in benchmarks.items():
        elements = build_analysis_elements(published, benchmark)
        elements = [replace(element, name=f"{name}-{element.name}") for element in elements]
        sections.append(ReportSection(f"Analyses of {benchmark.title}", elements))
    with replace_directory_atomically(destination) as directory:
        _write_elements(directory, sections)
        write_text(directory / "claims.md", _render_markdown_page(SUMMARY_TITLE, [claim_section]))
    _write_html_page(destination, SUMMARY_TITLE, [claim_section, *sections])


def write_table(directory: Path, table: Table, with_tabular: bool) -> None:
    """Write `table` as Markdown, CSV, a LaTeX document and optionally a `tabular`."""
    renderers = {"md": render_markdown, "csv": render_csv, "tex": latex.render_document}
    if with_tabular:
        renderers["tabular.tex"] = latex.render_tabular
    for suffix, render_table in renderers.items():
        write_text(directory / f"{table.name}.{suffix}", render_table(table))


def _write_elements(directory: Path, sections: list[ReportSection]) -> None:
    for element in (element for section in sections for element in section.elements):
        if isinstance(element, Table):
            write_table(directory, element, element.compares_methods)
        elif isinstance(element, Chart):
            (directory / f"{element.name}.png").write_bytes(element.png)
            if isinstance(element.png, RenderedFigure):
                (directory / f"{element.name}.pdf").write_bytes(element.png.pdf)


def _render_markdown_page(title: str, sections: list[ReportSection]) -> str:
    blocks = [f"# {escape_markdown(title)}"]
    for section in sections:
        blocks.append(escape_markdown(section.introduction))
        for element in section.elements:
            heading = escape_markdown(element.title)
            if isinstance(element, Table):
                blocks += [f"## {heading}", render_markdown(element).rstrip()]
            elif isinstance(element, Chart):
                image = f"![{heading}]({quote(element.name)}.png)"
                blocks += [f"## {heading}", image, escape_markdown(element.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _write_html_page(directory: Path, title: str, sections: list[ReportSection]) -> None:
    """Write the page outside `directory`, which git tracks, because it shows data set images."""
    sections = [section for section in sections if section.elements]
    page = render_template("report.html", title=title, sections=sections, base64=b64encode)
    write_text(directory.with_suffix(".html"), page)
