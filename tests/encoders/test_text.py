"""Text encoding, with a tiny local model that has random weights."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.text_models import TEXTS, save_tiny_text_model

import transferable
from transferable.adapting.migration import migrate_metadata
from transferable.domains import Domain, RawColumn, read_matrix
from transferable.encoders import cache
from transferable.encoders.table import TableEncoder
from transferable.encoders.text import backbones, embedder, extraction
from transferable.encoders.text.extraction import TextBackbone, embed_texts
from transferable.encoders.text.validation import check_texts
from transferable.errors import InputError
from transferable.pipeline.recipes import table as table_recipe
from transferable.pipeline.recipes import text as text_recipe


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    return save_tiny_text_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(autouse=True)
def isolated_process(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")


def make_reviews(subject):
    labels = ["good", "bad"] * 10
    texts = [f"the {subject} was {'very ' * (row % 3)}{label}" for row, label in enumerate(labels)]
    return pd.DataFrame({"text": texts, "label": labels, "n_chars": np.arange(20) % 7 * 100})


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-5), ("auto", 0.01), ("int8", 0.01)]
)
def test_embeddings_match_sentence_transformers_with_model_prompt(
    model_directory, precision, tolerance
):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(model_directory).encode(
        TEXTS, prompt="rate ", normalize_embeddings=True
    )
    actual = embed_texts(TEXTS, TextBackbone(model_directory, precision, None)).rows
    np.testing.assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize("multiple", [8, 24])  # The model stops at 32 tokens.
def test_accelerator_padding_preserves_embeddings(model_directory, multiple, monkeypatch):
    expected = embedder.TextEmbedder(model_directory, "float32")(TEXTS)
    monkeypatch.setattr(embedder, "CPU_BATCHING", (256, multiple))
    embed = embedder.TextEmbedder(model_directory, "float32")
    np.testing.assert_allclose(embed(TEXTS), expected, atol=1e-5)
    np.testing.assert_array_equal([embed([text])[0] for text in TEXTS], embed(TEXTS))


def test_static_model_matches_sentence_transformers(model_directory, tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    words = StaticEmbedding(SentenceTransformer(model_directory).tokenizer, embedding_dim=8)
    model = SentenceTransformer(modules=[words])
    model.save(str(tmp_path), create_model_card=False)
    actual = embed_texts(TEXTS, TextBackbone(str(tmp_path), "float32")).rows
    np.testing.assert_allclose(actual, model.encode(TEXTS, normalize_embeddings=True), atol=1e-6)


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_text_features_are_independent_of_batch(model_directory, precision, monkeypatch):
    monkeypatch.setattr(extraction, "SHARD_CHARACTERS", 25)
    all_rows = embed_texts(TEXTS, TextBackbone(model_directory, precision)).rows
    single_rows = [
        embed_texts([text], TextBackbone(model_directory, precision)).rows[0] for text in TEXTS
    ]
    np.testing.assert_array_equal(single_rows, all_rows)


@pytest.mark.parametrize("name", ["counts", "model_directory"])
def test_saved_text_and_numeric_model_reproduces_predictions(model_directory, name):
    target, backbone = make_reviews("meal"), model_directory if name == "model_directory" else name
    result = transferable.adapt(
        make_reviews("film"), target, method="svm", backbone=backbone, out="out"
    )
    assert result.predictions.labels == list(target.label)
    reloaded = transferable.load("out").predict(target)
    np.testing.assert_array_equal(reloaded.probabilities, result.predictions.probabilities)


def test_predict_accepts_list_of_texts():
    source, target = (make_reviews(subject)[["text", "label"]] for subject in ("film", "meal"))
    result = transferable.adapt(source, target, method="svm", backbone="counts")
    assert result.predict(["the soup was bad", "was good"]).labels == ["bad", "good"]


def test_only_new_texts_or_changed_model_are_extracted(model_directory, monkeypatch):
    extracted_texts, backbone = (
        [],
        TextBackbone(str(shutil.copytree(model_directory, Path("copy").resolve()))),
    )

    def embed(texts, backbone):
        extracted_texts.extend(texts)
        return embed_texts(texts, backbone)

    monkeypatch.setattr(cache, "embed_texts", embed)
    for texts in (["good", "good"], ["bad", "good"]):
        rows = cache.extract_cached_text_features(texts, backbone)
    np.testing.assert_array_equal(rows, embed_texts(texts, backbone).rows)
    Path("copy/modules.json").write_text(Path("copy/modules.json").read_text() + "\n")
    cache.extract_cached_text_features(["good"], backbone)
    assert extracted_texts == ["good", "bad", "good"]


def test_pipeline_requires_text_recipe_for_text_columns(model_directory):
    domains = {"one": Domain.from_texts(["a", "b"], ["", ""], ["good", "bad"])}
    text_recipe.extract(text_recipe.Settings(backbone=model_directory), domains, [], Path())
    expected = embed_texts(["good", "bad"], TextBackbone(model_directory)).rows
    np.testing.assert_array_equal(read_matrix(Path("rows/one.safetensors")), expected)
    with pytest.raises(InputError, match="recipe `text`"):
        table_recipe.extract(table_recipe.Settings(), domains, [], Path())


def test_directory_without_model_raises(tmp_path):
    with pytest.raises(InputError, match="Cannot load the text backbone"):
        embed_texts(["good"], TextBackbone(str(tmp_path)))


@pytest.mark.parametrize("separator", [" ", ","])
def test_every_word_of_a_long_text_changes_its_embedding(model_directory, separator):
    words = ["the"] * 100  # The model's limit is 32 tokens.
    texts = [separator.join([*words[:i], "bad", *words[i + 1 :]]) for i in range(101)]
    texts[-1] = separator.join(words)
    rows = embed_texts(texts, TextBackbone(model_directory, "float32")).rows
    assert (np.linalg.norm(rows[:-1] - rows[-1], axis=1) > 1e-3).all()
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-6)


def test_label_at_end_of_long_text_is_learnt(model_directory):
    source, target = (make_reviews(subject)[["text", "label"]] for subject in ("film", "meal"))
    for frame in source, target:
        frame["text"] = "the film was " * 20 + frame.text
    result = transferable.adapt(source, target, method="svm", backbone=model_directory)
    assert result.predictions.labels == list(target.label)


def test_text_above_limit_keeps_both_ends_and_warns(model_directory, caplog):
    backbone = TextBackbone(model_directory, "float32", 40)
    parts = [("good", "good", "good"), ("good", "bad", "good"), ("good", "good", "film")]
    texts = [(" was" * 10 + " ").join(words) for words in parts]
    rows = embed_texts(texts, backbone).rows
    assert [np.array_equal(rows[0], row) for row in rows] == [True, True, False]
    check_texts([Domain.from_texts(texts, texts, texts)], backbone)
    assert "'text' has 3 texts of over 40 characters" in caplog.text


def test_each_text_column_has_its_own_features(model_directory):
    raw = {"pros": RawColumn("text", ["film", "meal"]), "cons": RawColumn("text", ["meal", "film"])}
    domain = Domain(["0", "1"], ["a", "b"], None, np.empty((2, 0), np.float32), [], raw)
    embed, backbone = cache.extract_cached_text_features, TextBackbone(model_directory)
    encoder, (rows,) = TableEncoder.fit_encode([domain], backbone, embed)
    film, meal = embed(["film", "meal"], backbone) / 2**0.5
    np.testing.assert_allclose(rows, [[*film, *meal], [*meal, *film]], atol=1e-7)
    np.testing.assert_array_equal(encoder.encode_domain(domain, embed), rows)


@pytest.mark.parametrize("text", ["ข้าว ผัด อร่อย good", "the film was ข้าวผัดอร่อยมากแกงเขียวหวานหอม"])
def test_text_unknown_to_tokenizer_is_refused(model_directory, text):
    source, options = make_reviews("film"), {"method": "svm", "backbone": model_directory}
    target, message = source.assign(text=text), "column 'text' is unknown.*multilingual-MiniLM"
    with pytest.raises(InputError, match=message):
        transferable.adapt(source, target, **options)
    result = transferable.adapt(source, source, **options)
    with pytest.raises(InputError, match=message):
        result.predict(target)
    assert len(result.predict(target[:1]).labels) == 1


def test_changed_text_weights_are_refused_by_saved_model(tmp_path):
    name, reviews = save_tiny_text_model(tmp_path), make_reviews("film")
    transferable.adapt(reviews, reviews, method="svm", backbone=f"local-dir:{name}", out="out")
    Path(name, "NOTES.txt").write_text("Other files do not matter.")
    assert transferable.load("out").predict(reviews).labels == list(reviews.label)
    save_tiny_text_model(tmp_path, seed=1)
    with pytest.raises(InputError, match=r"weights of the backbone .*tiny.* have changed"):
        transferable.load("out").predict(reviews)


@pytest.mark.parametrize("evidence", ["digest", "model card"])
def test_renamed_copy_of_e5_keeps_its_prompt(tmp_path, monkeypatch, evidence):
    name = save_tiny_text_model(tmp_path, prompt="")
    original = str(shutil.copytree(name, tmp_path / "e5-small-v2"))
    if evidence == "digest":
        digest = backbones.inspect_text_backbone(original, None).digest
        monkeypatch.setitem(backbones.NAMES_BY_DIGEST, digest, "intfloat/e5-small-v2")
    else:
        Path(name, "README.md").write_text("---\nlicense: mit\n---\n# E5-small-v2\n")
    embed = cache.extract_cached_text_features
    expected = embed(TEXTS, TextBackbone(original))
    np.testing.assert_array_equal(embed(TEXTS, TextBackbone(name)), expected)
    # A model of format 2 was fitted without the prompt, on truncated texts.
    content = migrate_metadata({"format_version": 2, "encoder": {"text": {"name": name}}})
    legacy_rows = embed(
        TEXTS, TextBackbone(**content["encoder"]["text"] | {"precision": "float32"})
    )
    unprompted = backbones.load_text_model(name).encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(legacy_rows, unprompted, atol=1e-5)
    assert not np.allclose(expected[:-1], unprompted[:-1], atol=1e-2)


def test_text_extraction_leaves_no_onednn_variable(model_directory):
    embedder.TextEmbedder(model_directory, "float32")(TEXTS)
    assert not {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"} & set(os.environ)
