import csv
import io
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from transferable.report.rendering.elements import Number, Row, Table, mark_best_in_columns
from transferable.report.rendering.latex import render_document, render_tabular
from transferable.report.rendering.markdown_csv import render_csv, render_markdown
from transferable.report.rendering.plots import assign_styles, get_colour, get_marker, render_panels
from transferable.utils.csv_writer import escape_csv_formula

NAMES = ["[a]*b*", "a<b>&amp;", "_x_y_", "100%|$5$", r"\input{x}#~^", 'a--b"c']


def make_table(name):
    cells = {name: Number(1.25, 0.5, digits=2), "Gain": Number(1, interval=(-0.04, 2))}
    rows = [Row(cells, (name,), note=name), Row({name: "not run"}, (name,), context="shared")]
    return Table("t", name, ("Method",), [name, "Gain"], rows)


@pytest.mark.parametrize("cell", ["-1", "+1", "007", "-1.5e3", "-", "NA", "a=b", "", "-0,5"])
def test_escape_csv_formula_leaves_non_formulas_unchanged(cell):
    assert escape_csv_formula(cell) == cell


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\tx"])
def test_escape_csv_formula_prefixes_formulas(cell):
    assert escape_csv_formula(cell) == "'" + cell


@given(st.text("ab1 <>&_%|$*`[]()!\\~#;:", min_size=1).map(str.strip).filter(bool))
def test_markdown_renders_names_verbatim(name):
    tokens = (
        MarkdownIt().enable(["table", "strikethrough"]).parse(render_markdown(make_table(name)))
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell) for cell in cells].count(name) == 4


def test_csv_has_one_number_per_cell_and_all_notes():
    assert list(csv.reader(io.StringIO(render_csv(make_table('=a,"b'))))) == [
        ["Method", "'=a,\"b", "'=a,\"b ±", "Gain", "Gain low", "Gain high", "Note"],
        ["'=a,\"b", "1.25", "0.50", "1.0", "0.0", "2.0", "'=a,\"b"],
        ["'=a,\"b", "not run", "", "", "", "", "shared"],
    ]


@pytest.mark.skipif(not all(map(shutil.which, ["pdflatex", "pdftotext"])), reason="needs LaTeX")
def test_latex_document_compiles_and_prints_names_verbatim(tmp_path):
    rows = [Row({"A": Number(1, 0.5)}, (name,), note=f"note {name}") for name in NAMES]
    (tmp_path / "t.tex").write_text(
        render_document(Table("t", "a_b", ("Name",), ["A"], rows, "50%"))
    )
    for command in ["pdflatex", "-halt-on-error", "t.tex"], ["pdftotext", "-layout", "t.pdf"]:
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, input=b"")
    pdf_text = (tmp_path / "t.txt").read_text().replace(" ", "")
    assert [pdf_text.count(name) for name in NAMES] == [2] * len(NAMES)


def make_paper_table():
    rows = [
        Row({"A": Number(1.01), "Rank": Number(1)}, ("a_b",), note="50%\nsure"),
        Row({"A": Number(1.04, 0.5), "Rank": Number(2)}, ("K=10",)),
        Row({"A": Number(9)}, ("paper",), published=True),
        Row({"A": Number(8)}, ("old",), stale=True),
    ]
    rows = mark_best_in_columns(rows, highest=["A"], lowest=["Rank"])
    return Table("t", "Title", ("Method",), ["A", "Rank"], rows, latex={"K=10": "TAT$_{10}$"})


def test_tabular_bolds_the_best_current_result_and_uses_latex_titles():
    assert render_tabular(make_paper_table()).splitlines()[5:11] == [
        r"a\_b\textsuperscript{1} & \textbf{1.0} & \textbf{1.0} \\",
        r"TAT$_{10}$ & \textbf{1.0 $\pm$ 0.5} & 2.0 \\",
        r"paper & 9.0 &  \\",
        r"old (stale) & 8.0 &  \\",
        r"\hline",
        r"\multicolumn{3}{p{0.9\linewidth}}{\footnotesize\textsuperscript{1}50\% sure} \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_tabular_compiles_without_packages(tmp_path):
    (tmp_path / "table.tex").write_text(render_tabular(make_paper_table()))
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, input=b"").returncode == 0


def test_figures_display_names_verbatim():
    figures = []

    def draw(axes, _):
        figures.append(axes.figure)
        return {name: axes.plot([0, 1])[0] for name in NAMES}

    assert render_panels([r"$\unknown$"], draw).startswith(b"\x89PNG")
    texts = figures[0].legends[0].get_texts()
    assert [(text.get_text(), text.get_parse_math()) for text in texts] == [
        (name, False) for name in NAMES
    ]


@given(st.lists(st.sampled_from(["TAT", "Source only", "ACDA", *"abcdefghijkl"]), unique=True))
def test_main_methods_keep_their_style_and_no_two_series_share_one(names):
    styles = assign_styles(names)
    assert len({(get_colour(i), get_marker(i)) for i in styles.values()}) == len(names)
    fixed = assign_styles(["source_only", "tat"])
    assert styles.get("Source only", fixed["source_only"]) == fixed["source_only"]
    assert styles.get("TAT", fixed["tat"]) == fixed["tat"]
