"""The stages, rows and columns that `make table` selects, on the committed results."""

import pytest
from helpers.dvc_project import ROOT

from transferable.errors import InputError
from transferable.pipeline.paper_table import TableRequest
from transferable.report.published import PAPER_TABLES


@pytest.fixture(autouse=True)
def change_to_project_root(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_selected_rows_need_only_their_stages():
    request = TableRequest("tat-table1", ("tat", "ResNet-50"), ("Mean", "A-W"), "office31")
    assert request.list_stages() == [f"train_office31@office31-{m}" for m in ("tat", "source_only")]
    table = request.build_table()
    assert table.columns == ["Mean", "A-W"]
    assert [row.labels[0] for row in table.rows] == ["TAT", "TAT", "ResNet-50", "ResNet-50"]


def test_table_of_an_analysis_needs_its_stage():
    assert TableRequest("acda-table4").list_stages() == [
        "analyse_acda_ablation@acda_ablation-office31"
    ]


def test_table_of_a_disabled_benchmark_needs_no_stage():
    assert TableRequest("tat-table5").list_stages() == []


@pytest.mark.parametrize("paper", PAPER_TABLES, ids=lambda paper: paper.short_name)
def test_every_table_has_published_rows_and_is_in_the_index(paper):
    assert any(row.published for row in TableRequest(paper.short_name).build_table().rows)
    assert f"`{paper.short_name}`" in (ROOT / "docs/reports.md").read_text()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (TableRequest("tat-table9"), "no table .tat-table9"),
        (TableRequest("tat-table1", rows=("DAAN",)), "DANN"),
        (TableRequest("tat-table1", columns=("A-X",)), "A-W"),
        (TableRequest("tat-table1", benchmark="digits"), "office31"),
    ],
)
def test_unknown_name_is_refused_before_any_stage(request_, message):
    with pytest.raises(InputError, match=message):
        request_.list_stages()
