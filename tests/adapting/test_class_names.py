"""`--class-names`, with a text tower that embeds the name of a colour as an image of it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.dual_encoders import save_tiny_dual_encoder
from PIL import Image, ImageColor

import transferable
from transferable.encoders.image import class_names
from transferable.encoders.image.extraction import Backbone, extract_features

COLOURS = ["blue", "lime", "red"]


def write_images(directory, colours, count):
    rng = np.random.default_rng(count)
    paths = [Path(directory, name, f"{index}.png") for name in colours for index in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = 0.8 * np.array(ImageColor.getrgb(path.parent.name)) + rng.random((8, 8, 3)) * 50
        Image.fromarray(pixels.astype(np.uint8)).save(path)
    return paths


@pytest.fixture
def backbone(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFERABLE_WORKERS", "1")
    save_tiny_dual_encoder(tmp_path / "clip")
    name, prompt_count = f"local-dir:{tmp_path / 'clip'}", len(class_names.PROMPTS)

    def embed_texts(_, texts):
        colours = [text.rstrip(".").split()[-1] for text in texts[::prompt_count]]
        return extract_features(write_images("prompts", colours, prompt_count), Backbone(name)).rows

    monkeypatch.setattr(class_names, "embed_texts", embed_texts)
    write_images("target", COLOURS, 12)
    return name


def test_names_alone_give_a_saved_model(backbone, run_cli):
    Path("names.txt").write_text("\n".join(COLOURS))
    status, _ = run_cli(f"adapt target --class-names names.txt --backbone {backbone} --out model")
    assert not status
    assert sorted(pd.read_csv("model/predictions.csv").label) == sorted(COLOURS * 12)
    shutil.rmtree("prompts")
    assert transferable.load("model").predict(write_images("new", COLOURS, 1)).labels == COLOURS


def test_names_add_classes_to_those_of_the_source(backbone):
    write_images("source", ["blue", "red"], 8)
    result = transferable.adapt("source", "target", class_names=["lime", "RED"], backbone=backbone)
    assert result.model.metadata.classes == COLOURS
    assert result.verdict.scores.accuracy == 1


def test_names_are_refused_for_a_table(write_tables):
    write_tables()
    with pytest.raises(transferable.InputError, match="is for images"):
        transferable.adapt("source.csv", "target.csv", class_names=COLOURS)
