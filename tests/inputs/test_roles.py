import numpy as np
import pandas as pd
import pytest

from transferable.errors import InputError
from transferable.inputs.loading import read_labelled, read_pair
from transferable.inputs.schema import ColumnRole

ROWS = range(40)
BASE = pd.DataFrame({"x": np.linspace(0, 1, len(ROWS)), "label": ["a", "b"] * 20})


def infer_role(name, cells, **options):
    frame = pd.concat([BASE[["x"]], pd.Series(cells, name=name), BASE[["label"]]], axis=1)
    return read_pair(frame, frame, **options).schema.roles[name]


@pytest.mark.parametrize(
    ("name", "cell", "role"),
    [
        ("weight", lambda n: "?" if n % 3 else f"{n}.5", "number"),
        ("children", lambda n: ["0", "1", "2", "3+"][n % 4], "category"),
        ("job", lambda n: ["some college, no degree", "high school"][n % 2], "category"),
        ("version", lambda n: f"v1.{n % 3}.10", "category"),
        ("code", lambda n: f"QX-{n * 7}", ColumnRole.HIGH_CARDINALITY),
        ("customer", lambda n: f"Ann Smith{n}", ColumnRole.HIGH_CARDINALITY),
        ("site", lambda n: "Leeds", ColumnRole.CONSTANT),
        ("member", lambda n: "x" if n % 3 else "", "category"),
        ("remark", lambda n: "", ColumnRole.EMPTY),
        ("title", lambda n: f"a mug for {n}", "text"),
        ("remark", lambda n: f"这个产品非常好用{n}", "text"),
        ("review", lambda n: ["very good", "bad"][n % 3 % 2], "text"),
        ("seen", lambda n: f"{n % 28 + 1} March 2024", "date"),
        ("day", lambda n: 45000 + n % 9, "date"),
        ("created_at", lambda n: 45000.25 + n, "date"),
        ("steps_per_day", lambda n: 45000 + n % 9, "number"),
        ("zip", lambda n: 10_000 + 7 * n, ColumnRole.HIGH_CARDINALITY),
        ("visit_date", lambda n: 45000 + n % 9, "date"),
        ("topics", lambda n: str(["x", "y"][: n % 3]), "tags"),
        ("visit", lambda n: 100 + n, "id"),
        ("zip_code", lambda n: 58570 + n % 5, "category"),
        ("customerZIP", lambda n: float(58570 + n % 5), "category"),
        ("postcode", lambda n: "58570-1234" if n == 7 else str(58570 + n % 5), "category"),
        ("branch", lambda n: f"{n % 12:03}", "category"),
        ("lines_of_code", lambda n: n % 7, "number"),
        ("amount", lambda n: f"{n * 7:05}", "number"),
        ("heat_idx", lambda n: 80 + n / 3, "number"),
        ("row_idx", lambda n: 7 * n, "id"),
    ],
)
def test_column_role_is_inferred_from_name_and_values(name, cell, role):
    assert infer_role(name, list(map(cell, ROWS))) == role


def test_sorted_numeric_first_column_is_a_feature():
    frame = pd.DataFrame({"income": [20_000 + 37 * n for n in ROWS]}).join(BASE)
    assert read_labelled(frame).columns == ["income", "x"]


def test_options_override_inferred_roles():
    assert infer_role("visit", list(ROWS), id="x") == "number"
    assert infer_role("price", ["$5"] * 40, ignore="price") == "ignored"
    assert infer_role("item", [f"mug {n}" for n in ROWS], text=["item"]) == "text"
    with pytest.raises(InputError, match="no 'prize' for --ignore"):
        infer_role("price", list(ROWS), ignore=["prize"])


def test_name_column_is_text_when_there_is_no_other_feature():
    frame = pd.DataFrame({"name": [f"mug {n}" for n in ROWS], "category": BASE.label})
    assert read_labelled(frame).texts == list(frame.name)


def test_source_feature_is_not_used_as_target_label():
    source = BASE.rename(columns={"label": "disease"}).assign(category=list("uvvu") * 10)
    pair = read_pair(source, source.drop(columns="disease"), "disease")
    assert not pair.target.has_labels
    assert pair.target.raw == pair.source.raw


def test_sparse_integer_labels_are_rejected_and_consecutive_ones_accepted():
    with pytest.raises(InputError, match="regression"):
        read_pair(BASE.assign(label=[n * n % 317 for n in ROWS]), BASE)
    assert len(set(read_pair(BASE.assign(label=ROWS), BASE).source.labels)) == 40


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["1", "2"] * 17 + ["3+", "none of these"] * 3, "category"),
        (["1", "2"] * 19 + ["3+"] * 2, "category"),
        (["[1, 2]"] * 33 + [""] * 7, "list of numbers"),
    ],
)
def test_role_is_independent_of_row_order(cells, role):
    assert infer_role("answer", cells) == infer_role("answer", cells[::-1]) == role


def test_category_option_reads_numbers_as_categories():
    frame = BASE.assign(shop=[7.0, 12.0] * 20)
    assert read_labelled(frame, category="shop").raw["shop"].cells[:2] == ["7", "12"]
    with pytest.raises(InputError, match="no 'shops' for --category"):
        read_labelled(frame, category="shops")
