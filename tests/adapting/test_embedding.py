from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.backbones import write_test_images
from helpers.text_models import TEXTS, save_tiny_text_model
from PIL import Image

import transferable
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.text.extraction import TextBackbone, embed_texts
from transferable.errors import InputError


def test_images_are_embedded_in_input_order():
    Path("images").mkdir()
    paths = write_test_images(Path("images"), 3)
    expected = extract_features(paths, Backbone("pixels")).rows
    np.testing.assert_array_equal(transferable.embed("images", "pixels"), expected)
    for data in paths[::-1], list(map(str, paths[::-1])), list(map(Image.open, paths[::-1])):
        np.testing.assert_array_equal(transferable.embed(data, "pixels"), expected[::-1])


def test_texts_are_embedded_from_list_series_and_table(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    backbone = save_tiny_text_model(tmp_path)
    texts = [text.strip() for text in TEXTS]
    expected = embed_texts(texts, TextBackbone(backbone)).rows
    frame = pd.DataFrame({"review": [text or None for text in texts], "size": 1.5})
    for data in texts, frame.review, frame:
        actual = transferable.embed(data, backbone=backbone, text=["review"])
        assert actual.dtype == np.float32
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("data", "backbone", "message"),
    [
        (pd.DataFrame({"size": [0.5, 1.5]}), None, "no images or text"),
        (["good"], "counts", "fitted by `adapt`"),
        ("absent.csv", None, "no such file"),
        ([], None, "has no rows"),
    ],
)
def test_unusable_input_is_refused(data, backbone, message):
    with pytest.raises(InputError, match=message):
        transferable.embed(data, backbone)
