import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy import sparse

import transferable
from transferable.adapting.migration import migrate_metadata
from transferable.domains import Domain, RawColumn, to_dense
from transferable.encoders.columns import MAX_CATEGORY_LIMIT, ColumnEncoder
from transferable.encoders.table import TableEncoder
from transferable.encoders.text.extraction import TextBackbone
from transferable.inputs.loading import read_pair


def make_domain(numbers, **raw):
    names = list(map(str, range(len(numbers))))
    table = np.array(numbers, np.float32)[:, None]
    return Domain(names, names, None, table, ["x"], {k: RawColumn(k, v) for k, v in raw.items()})


def test_column_encoder_imputes_numbers_and_encodes_dates_categories_and_tags():
    source = pd.DataFrame(
        {
            "size": [1, 2, 9],
            "day": ["2024-01-02 06:00", "2025-02-01", "2023-03-01"],
            "colour": ["red", "blue", "?"],
            "tags": [["a", "b"], [], ["b"]],
            "label": list("aab"),
        }
    )
    new = source[:2].assign(size=None, colour=["RED", "green"])
    pair = read_pair(pd.concat([source] * 5, ignore_index=True), new)
    expected = [
        [2, *(0, 0, 1.25 / 7, 0.25), *(0, 0, 1), *(1, 1)],
        [2, *(13 / 12, 1 / 12, 5 / 7, 0), *(0, 0, 0), *(0, 0)],
    ]
    np.testing.assert_allclose(ColumnEncoder.fit([pair.source])(pair.target), expected, atol=0.005)


def make_merchant_frame(row_count, value_count, seed):
    merchants = np.random.default_rng(seed).permutation(row_count) % value_count
    labels = np.random.default_rng(0).choice(["a", "b"], value_count)[merchants]
    return pd.DataFrame({"merchant": [f"shop{i}x" for i in merchants], "label": labels})


@pytest.mark.parametrize("source_row_count", [1200, 3000])  # 4 and 8 or more rows per value.
def test_all_400_values_of_a_category_reach_the_saved_model(source_row_count):
    source, target = make_merchant_frame(source_row_count, 400, 1), make_merchant_frame(400, 400, 2)
    model = transferable.adapt(source, target.drop(columns="label"), method="svm").model
    assert np.mean(model.predict(target).labels == target.label) > 0.95


def test_rare_values_are_encoded_but_not_stored():
    cells = ["common"] * 5 + ["secret"] * 4 + ["private"]
    table = make_domain([0] * 10, category=cells, tags=cells, text=cells)
    encoder, (rows,) = TableEncoder.fit_encode([table], TextBackbone("counts"), None)
    assert "common" in repr(encoder)
    assert "secret" not in repr(encoder)
    assert "private" not in repr(encoder)
    assert len(np.unique(to_dense(rows), axis=0)) == 3
    one_hot = encoder.columns(make_domain([0, 0], category=["SECRET", "new"], tags=["", ""]))
    assert one_hot.sum(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("value_count", [20_000, 40_000])
def test_feature_count_is_bounded(value_count):
    table = make_domain([0] * value_count, category=[f"c{i}" for i in range(value_count)])
    encoder = ColumnEncoder.fit([table])
    assert encoder.categories == {"category": []}
    assert encoder.buckets == {"category": list(range(MAX_CATEGORY_LIMIT))}


@pytest.mark.parametrize(
    "texts",
    [
        ("यह माल अब", "यह मील अब"),
        ("ข้าวผัดอร่อย", "ข่าวผัดอร่อย"),
        ("很好吃", "很难吃"),
        ("a 👍", "a 👎"),
    ],
)
def test_counts_distinguish_marks_and_generalise_without_spaces(texts):
    def make_text_domain(suffixes):
        cells = [text + suffix for suffix in suffixes for text in texts]
        return Domain.from_texts(cells, ["a", "b"] * len(suffixes), cells)

    domains = [make_text_domain("กขคงจฉ"), make_text_domain("ชซ")]
    _, (source, target) = TableEncoder.fit_encode(domains, TextBackbone("counts"), None)
    model = transferable.create("svm").fit(source, domains[0].labels)
    assert model.predict(target).tolist() == domains[1].labels


def test_format_2_counts_keep_their_words_and_columns():
    text = {"name": "counts", "precision": "float32"}
    stored = {"columns": {"medians": [], "categories": {}}, "text": text, "vocabulary": ["म", "ल"]}
    content = migrate_metadata({"format_version": 2, "encoder": stored})
    encoder = TypeAdapter(TableEncoder).validate_python(content["encoder"])
    rows = encoder.encode_domain(Domain.from_texts(["0"], [""], ["माल मील ल new"]), None)
    assert to_dense(rows).tolist() == [[2, 3]]


def test_empty_sparse_columns_are_dropped():
    table = sparse.csr_array(([1.0, 2.0], ([0, 1], [3, 99_999])), dtype=np.float32)
    domain = Domain(["0", "1"], ["a", "b"], table=table)
    assert to_dense(ColumnEncoder.fit([domain])(domain)).tolist() == [[1, 0], [0, 2]]


cells = st.tuples(
    st.floats(-8, 8, width=32) | st.just(np.nan),
    st.sampled_from(["", "a", "A", "b"]),
    st.text("ab 字", max_size=6),
)


@given(st.lists(cells, min_size=1, max_size=6))
def test_single_row_encoding_matches_fit_encode(rows):
    numbers, categories, texts = map(list, zip(*rows, strict=True))
    table = make_domain(numbers, category=categories, text=texts)
    encoder, (fitted,) = TableEncoder.fit_encode([table], TextBackbone("counts"), None)
    single_rows = [
        to_dense(encoder.encode_domain(table.select_rows([row]), None))[0]
        for row in range(len(rows))
    ]
    np.testing.assert_array_equal(single_rows, to_dense(fitted))
    assert np.isfinite(single_rows).all()


def test_numeric_column_is_scaled_relative_to_text_variance():
    table = make_domain([10, 5000, 90000, 7], text=["good", "bad", "very good", "very bad"])
    _, (rows,) = TableEncoder.fit_encode([table], TextBackbone("counts"), None)
    variances = to_dense(rows).var(axis=0)
    assert variances[-1] / variances[:-1].sum() == pytest.approx(1 / 32, rel=1e-3)


def test_adapting_again_with_labels_retains_categories_that_the_new_target_lacks():
    source, target = make_merchant_frame(3000, 400, 1), make_merchant_frame(400, 400, 2)
    model = transferable.adapt(source, target.drop(columns="label"), method="svm").model
    known = pd.DataFrame({"id": range(20), "label": target.label[:20]})
    model = transferable.adapt(model, target[:200].drop(columns="label"), known=known).model
    assert np.mean(model.predict(target).labels == target.label) > 0.95
