import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers.backbones import write_test_images
from PIL import Image

from transferable.encoders import cache
from transferable.encoders.cache import extract_cached_image_features, get_cache_path
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.errors import InputError

PIXELS = Backbone("pixels", 4)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRANSFERABLE_CACHE", str(tmp_path / "cache"))
    return write_test_images(tmp_path, 12)


@pytest.fixture
def extracted(monkeypatch):
    extracted_paths = []

    def record_extraction(paths, backbone):
        rows = extract_features(paths, backbone)
        extracted_paths.extend(paths)
        return rows

    monkeypatch.setattr(cache, "extract_features", record_extraction)
    return extracted_paths


def test_only_new_content_or_new_settings_are_extracted(paths, extracted):
    extract_cached_image_features(paths[:10], PIXELS)
    paths.append(shutil.copy(paths[0], Path("renamed.png")))
    Image.new("RGB", (8, 8), "red").save(paths[1])
    rows = extract_cached_image_features(paths, PIXELS)
    assert extracted[10:] == [paths[1], paths[10], paths[11]]
    np.testing.assert_array_equal(rows, extract_features(paths, PIXELS).rows)
    assert extract_cached_image_features(paths[:1], Backbone("pixels", 2)).shape == (1, 12)


def test_interrupted_run_keeps_committed_rows(paths, extracted, monkeypatch):
    monkeypatch.setattr(cache, "IMAGES_PER_TRANSACTION", 4)
    Path("broken.png").write_text("not an image")
    with pytest.raises(InputError):
        extract_cached_image_features([*paths[:9], Path("broken.png")], PIXELS)
    extract_cached_image_features(paths, PIXELS)
    assert extracted == paths


def test_concurrent_runs_return_correct_rows(paths, monkeypatch):
    monkeypatch.setattr(cache, "IMAGES_PER_TRANSACTION", 3)
    with ThreadPoolExecutor(3) as threads:
        for rows in threads.map(extract_cached_image_features, [paths] * 3, [PIXELS] * 3):
            np.testing.assert_array_equal(rows, extract_features(paths, PIXELS).rows)


def test_corrupt_database_raises_with_its_path(paths):
    extract_cached_image_features(paths, PIXELS)
    get_cache_path().write_text("damaged" * 100)
    with pytest.raises(InputError, match=r"features\.sqlite.*Delete it"):
        extract_cached_image_features(paths, PIXELS)


@pytest.mark.parametrize(
    "value",
    [
        "substr(row, 5)",
        "zeroblob(length(row))",
        "NULL",
        "'text'",
        "(SELECT row FROM features WHERE rowid = 2)",
    ],
)
def test_corrupt_row_is_reported_once_and_extracted_again(paths, extracted, caplog, value):
    expected = extract_cached_image_features(paths, PIXELS)
    with closing(sqlite3.connect(get_cache_path(), autocommit=True)) as database:
        database.execute(f"UPDATE features SET row = {value} WHERE rowid = 1")
    for _ in range(2):
        np.testing.assert_array_equal(extract_cached_image_features(paths, PIXELS), expected)
    [message] = caplog.messages
    assert f"{get_cache_path()} has 1 corrupt row" in message
    assert extracted == [*paths, paths[0]]
