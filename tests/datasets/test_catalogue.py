import re
import subprocess
import sys
from pathlib import Path

import pytest

from transferable.datasets.catalogue import CATALOGUE
from transferable.datasets.prepare import prepare
from transferable.datasets.sources import SOURCES
from transferable.datasets.tasks import Task
from transferable.errors import InputError

PUBLISHED = Path(__file__).parents[2] / "data" / "published"


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("office31", "tat-table1-office31"),
        ("imageclef", "tat-table2-imageclef"),
        ("office_home", "tat-table3-office_home"),
        ("amazon", "tat-table4-amazon"),
        ("visda", "tat-table5-visda"),
        ("office_caltech", "acda-table1-office_caltech"),
        ("office_caltech_surf", "acda-table1-office_caltech"),
    ],
)
def test_task_names_match_published_table_columns(name, table):
    header = (PUBLISHED / f"{table}.csv").read_text(encoding="utf-8").splitlines()[0]
    assert [task.name for task in CATALOGUE[name].tasks] == re.findall(r"\w+-\w+", header)


def test_only_amazon_is_scored_on_a_test_split():
    assert CATALOGUE["amazon"].tasks[0] == Task("B-D", "books", "dvd", "dvd_test")
    for name, dataset in CATALOGUE.items():
        assert all((task.scored != task.target) == (name == "amazon") for task in dataset.tasks)


def test_every_dataset_is_generated_or_has_an_origin():
    assert set(CATALOGUE) == {"moons", "digits", *SOURCES}


def test_catalogue_imports_no_heavy_library():
    code = "import sys, transferable.datasets.catalogue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "transferable.datasets.catalogue" in loaded
    assert not {"torch", "sklearn", "pandas", "matplotlib"}.intersection(loaded)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mons", {}, "choose from moons"),
        ("moons", {"rotaton": 10}, "datasets.moons.rotaton"),
        ("moons", {"rows": 10**9}, "datasets.moons.rows"),
        ("moons", {"noise": float("nan")}, "datasets.moons.noise"),
        ("office31", {"seed": 1}, "datasets.office31.seed"),
    ],
)
def test_error_names_invalid_setting(tmp_path, name, settings, message):
    with pytest.raises(InputError, match=message):
        prepare(name, settings, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_development_tasks_exist():
    for dataset in CATALOGUE.values():
        assert set(dataset.development) <= {task.name for task in dataset.tasks}


def test_source_precedes_target_in_temporal_datasets():
    for name, count in ("gas", 10), ("electricity", 15):
        assert [task.source < task.target for task in CATALOGUE[name].tasks] == [True] * count
