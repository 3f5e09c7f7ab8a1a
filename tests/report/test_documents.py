import csv
import subprocess
import sys

import pytest
from report.factories import OFFICE31, PUBLISHED, build_benchmark, build_planned_method, build_score

from transferable.report.published import PAPER_TABLES
from transferable.report.records import HeadlineConfig, SummaryPlan
from transferable.report.writer import write_benchmark_report, write_summary

FORMATS = "results.md", "results.csv", "results.tex", "results.tabular.tex", "../own.html"


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def render_report(tmp_path):
    def write_files(name, *arguments, **changes):
        write_benchmark_report(
            PUBLISHED, build_benchmark(name, *arguments, **changes), tmp_path / name
        )
        return tmp_path / name

    return write_files


@pytest.fixture
def render_summary(tmp_path):
    def write_files(*benchmarks, suites=None):
        headline = HeadlineConfig(methods=["source_only", "tat"])
        by_name = {benchmark.name: benchmark for benchmark in benchmarks}
        plan = SummaryPlan(benchmarks=list(by_name), headline=headline, suites=suites or {})
        write_summary(PUBLISHED, by_name, plan, tmp_path / "summary")
        return tmp_path / "summary"

    return write_files


def test_measured_row_is_followed_by_the_published_row(render_report):
    scores = {
        "tat": build_score(87.26, OFFICE31),
        "source_only": build_score([82] * 5 + [88], OFFICE31),
    }
    rows = read_csv(render_report("office31", OFFICE31, scores) / "results.csv")[:3]
    assert [(r["Result"], r["Mean"], r["Gain"], r["Gain low"], r["Mean rank"]) for r in rows] == [
        ("ours", "87.3", "4.3", "1.7", "1.2"),
        ("published (TAT table 1)", "88.4", "", "", ""),
        ("ours", "83.0", "", "", "1.8"),
    ]


def test_notes_and_stale_marker_appear_in_every_format(render_report):
    scores = {
        "tada": build_score(80, ["S-T"], fingerprint="outdated"),
        "tat": build_score(81, ["S-T"], [0]),
    }
    directory = render_report(
        "own", ["S-T"], scores, notes={"tada": "global only"}, note="all reviews"
    )
    for name in FORMATS:
        text = (directory / name).read_text(encoding="utf-8")
        assert (text.count("STALE"), text.count("global only")) == (1, 1)
        assert "all reviews" in text
        assert "Seeds: 1 run, 3 planned" in text


def test_planned_method_without_a_result_shows_not_run(render_report):
    directory = render_report("own", ["S-T"], {}, methods={"added": build_planned_method("added")})
    assert [
        (row["Method"], row["S-T"], row["Mean"]) for row in read_csv(directory / "results.csv")
    ] == [("added", "not run", "not run")]


def test_unavailable_score_shows_its_reason(render_report):
    directory = render_report(
        "own", ["S-T"], {"gfk": build_score(None, ["S-T"], unavailable="too large")}
    )
    (row,) = read_csv(directory / "results.csv")
    assert (row["S-T"], row["Note"]) == ("unavailable", "Unavailable: too large.")


def test_page_defines_task_abbreviations_and_the_baseline(render_report):
    page = render_report("own", ["S-T"], {}).with_suffix(".html").read_text(encoding="utf-8")
    assert "S = source, T = target" in page
    assert "without adaptation" in page


def test_html_page_escapes_names(render_report):
    name = "<i>a&b</i>"
    directory = render_report("own", [name], {name: build_score(80, [name])}, title=name)
    page = directory.with_suffix(".html").read_text(encoding="utf-8")
    assert "<i>" not in page
    assert "&lt;i&gt;a&amp;b&lt;/i&gt;" in page


def test_paper_table_keeps_the_published_task_order(render_summary):
    directory = render_summary(
        build_benchmark("office31", OFFICE31, {"tat": build_score(87, OFFICE31)})
    )
    for name, order in (
        ("tat-table1-office31", "A-W | D-W | W-D | A-D | D-A | W-A"),
        ("acda-table3-office31", "A-W | A-D | W-A | W-D | D-A | D-W"),
    ):
        assert order in (directory / f"{name}.md").read_text(encoding="utf-8")


def test_disabled_benchmark_shows_the_published_numbers(render_summary):
    directory = render_summary(build_benchmark("office_home", ["Ar-Cl"], {}, on=False))
    published, measured = read_csv(directory / "tat-table3-office_home.csv")[-2:]
    assert (published["Mean"], measured["Mean"]) == ("65.8", "not yet run")
    neighbours = read_csv(directory / "office_home-neighbours.csv")
    assert [row["Ar"] for row in neighbours] == ["76.7", "not yet run"]


def test_mean_over_other_tasks_is_not_compared_with_the_published_mean(render_summary):
    directory = render_summary(
        build_benchmark("office31", ["D-W"], {"tat": build_score(99, ["D-W"])})
    )
    measured = read_csv(directory / "tat-table1-office31.csv")[-1]
    assert (measured["D-W"], measured["A-W"], measured["Mean"]) == (
        "99.0",
        "not run",
        "other tasks",
    )


def test_suite_separates_development_tasks_and_lists_excluded_benchmarks(render_summary):
    tasks = ["a", "b", "c"]
    scores = {"source_only": build_score(70, tasks), "new": build_score([90, 66, 72], tasks)}
    suite = {"title": "", "methods": list(scores), "groups": {"Tables": ["run", "not_run"]}}
    directory = render_summary(
        build_benchmark("run", tasks, scores, development=["a"]),
        build_benchmark("not_run", tasks, {}),
        suites={"shifts": suite},
    )
    columns = "Part", "Tasks", "Mean gain", "Worst gain", "Tasks harmed", "Mean rank"
    rows = [row for row in read_csv(directory / "shifts.csv") if row["Method"] == "new"]
    assert [[row[column] for column in columns] for row in rows] == [
        ["Other tasks", "2", "-1.0", "-4.0", "1", "1.5"],
        ["Development tasks", "1", "20.0", "20.0", "0", "1.0"],
    ]
    assert "has been run: not_run" in (directory / "shifts.md").read_text(encoding="utf-8")
    assert (directory / "shifts.png").is_file()


def test_headline_has_a_table_without_development_tasks(render_summary):
    tasks, scores = ["a", "b", "c"], {"tat": build_score([90, 60, 70], ["a", "b", "c"])}
    directory = render_summary(
        build_benchmark("mixed", tasks, scores, development=["a"]),
        build_benchmark("all_seen", tasks, scores, development=tasks),
    )
    [row] = read_csv(directory / "headline_other_tasks.csv")
    values = [row[column] for column in ("Benchmark", "Tasks", "tat", "source_only")]
    assert values == ["mixed", "2", "65.0", "not run"]


def test_summary_is_deterministic(render_summary):
    office31 = build_benchmark("office31", OFFICE31, {"tat": build_score(87, OFFICE31)})
    first, second = (
        {f.name: f.read_bytes() for f in render_summary(office31).iterdir()} for _ in "ab"
    )
    assert {
        "headline.png",
        "headline.pdf",
        "headline.md",
        "headline.tabular.tex",
        "claims.md",
    } <= set(first)
    assert first == second


def test_every_published_file_has_a_paper_table():
    assert {table.name for table in PAPER_TABLES} == {file.stem for file in PUBLISHED.glob("*.csv")}


def test_report_stage_does_not_import_torch():
    code = "import sys, transferable.pipeline.report; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_upper_bound_has_no_rank_and_is_never_bold(render_report):
    scores = {n: build_score(x, OFFICE31) for n, x in [("tat", 88), ("dann", 84), ("bound", 97)]}
    methods = {name: build_planned_method(name) for name in scores}
    methods["bound"].is_upper_bound = True
    directory = render_report("own", OFFICE31, scores, methods=methods)
    assert [row["Mean rank"] for row in read_csv(directory / "results.csv")] == ["1.0", "2.0", ""]
    lines = (directory / "results.tabular.tex").read_text().splitlines()
    assert [line.split()[0] for line in lines if "textbf" in line] == ["tat"]


def test_tables_name_the_methods_that_were_fitted_on_components(render_report):
    scores = {name: build_score(80, ["S-T"]) for name in ("tat", "tat_literal", "dann")}
    scores["tat"].components = scores["dann"].components = 256
    directory = render_report("own", ["S-T"], scores)
    for name in FORMATS:
        text = (directory / name).read_text(encoding="utf-8").replace("\\_", "_")
        assert "Fitted on 256 principal components: tat, dann." in text
