"""Readers of the suite of real shifts. Each takes a root directory and returns its domains."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from transferable.datasets.paper_readers import (
    AMAZON_PRODUCTS,
    concatenate_domains,
    create_table_domain,
    list_data_files,
    read_class_directories,
    read_sparse_rows,
)
from transferable.domains import Domain, Matrix, to_dense
from transferable.inputs.loading import read_labelled
from transferable.inputs.readers.array_files import load_mat, load_npy

HEART_FILES = {
    "cleveland": "processed.cleveland.data",
    "hungary": "processed.hungarian.data.original",
    "switzerland": "processed.switzerland.data",
    "va": "processed.va.data",
}
HEART_MISSING_VALUE = -9
HEART_CHOLESTEROL_INDEX = 4  # Two hospitals record an unmeasured cholesterol as 0.
WINE_FILES = {colour: f"winequality-{colour}.csv" for colour in ("red", "white")}
MIN_GOOD_WINE_QUALITY = 6
ADULT_FILES = ["adult-train.csv", "adult-test.csv"]
ADULT_SEX_COLUMN = "10"  # A column without a header is named by its position.
ELECTRICITY_PERIOD_COUNT = 6
GAS_BATCHES = (1, 2, 3, 6, 9)
GAS_COLUMN_COUNT = 128
MUSIC_NOISES = ("noiseless", "buccaneer2", "destroyerengine", "f16", "factory2")
PACS_DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
PACS_IMAGES_PER_CLASS = 80
SENTIMENTS = ("negative", "positive")
SENTENCE_FILES = {
    "amazon": "amazon_cells_labelled.txt",
    "imdb": "imdb_labelled.txt",
    "yelp": "yelp_labelled.txt",
}


def read_heart(root: Path) -> dict[str, Domain]:
    domains = {}
    for name, file in HEART_FILES.items():
        domain = read_labelled(root / file, header=False)
        assert domain.table is not None
        cells = to_dense(domain.table)
        is_missing = cells == HEART_MISSING_VALUE
        is_missing[:, HEART_CHOLESTEROL_INDEX] |= cells[:, HEART_CHOLESTEROL_INDEX] == 0
        domain = replace(domain, table=np.where(is_missing, np.nan, cells))
        domains[name] = _map_labels(domain, lambda grade: "disease" if float(grade) else "healthy")
    return domains


def read_wine(root: Path) -> dict[str, Domain]:
    def classify_quality(quality: str) -> str:
        return "good" if float(quality) >= MIN_GOOD_WINE_QUALITY else "poor"

    return {
        colour: _map_labels(read_labelled(root / file, header=False), classify_quality)
        for colour, file in WINE_FILES.items()
    }


def read_mushrooms(root: Path) -> dict[str, Domain]:
    mushrooms = read_labelled(root / "mushrooms.csv", label="type")
    return _split_by_column(mushrooms, "stalk_shape", {"enlarging": "e", "tapering": "t"})


def read_adult(root: Path) -> dict[str, Domain]:
    people = concatenate_domains([read_labelled(root / file, header=False) for file in ADULT_FILES])
    people = _map_labels(people, lambda income: income.rstrip("."))
    return _split_by_column(people, ADULT_SEX_COLUMN, {"female": "Female", "male": "Male"})


def read_electricity(root: Path) -> dict[str, Domain]:
    prices = read_labelled(root / "elec.csv", label="class")
    periods = np.array_split(np.arange(len(prices.ids)), ELECTRICITY_PERIOD_COUNT)
    return {f"period{number}": prices.select_rows(rows) for number, rows in enumerate(periods, 1)}


def read_gas(root: Path) -> dict[str, Domain]:
    domains = {}
    for batch in GAS_BATCHES:
        rows, gases = read_sparse_rows(root / f"batch{batch}.dat", 1 + GAS_COLUMN_COUNT)
        # The files number their columns from 1.
        domains[f"batch{batch}"] = create_table_domain(to_dense(rows[:, 1:]), gases)
    return domains


def read_music(root: Path) -> dict[str, Domain]:
    cells = load_npy(root / "MGR.npy")["X"]
    tracks = _create_numeric_domain(cells[:, :-2], cells[:, -2])
    return _split_rows(tracks, cells[:, -1], {name: i for i, name in enumerate(MUSIC_NOISES)})


def read_msrc_voc(root: Path) -> dict[str, Domain]:
    arrays = load_mat(root / "MSRC_vs_VOC.mat")
    msrc, voc = (_create_numeric_domain(arrays[f"X_{s}"], arrays[f"Y_{s}"]) for s in ("src", "tar"))
    return {"msrc": msrc, "voc": voc}


def read_mnist_usps(root: Path) -> dict[str, Domain]:
    arrays = load_mat(root / "MNIST_vs_USPS.mat")
    mnist, usps = (_create_numeric_domain(arrays[f"X{s}"].T, arrays[f"Y{s}"]) for s in ("s", "t"))
    return {"mnist": mnist, "usps": usps}


def read_pacs(root: Path) -> dict[str, Domain]:
    sample, domains = set(list_data_files(root, "*/*/*", PACS_IMAGES_PER_CLASS)), {}
    for name in PACS_DOMAINS:
        domain = read_class_directories(root / name)
        indices = [index for index, path in enumerate(domain.images or []) if path in sample]
        domains[name] = domain.select_rows(indices)
    return domains


def read_reviews(root: Path) -> dict[str, Domain]:
    domains = {}
    for product in AMAZON_PRODUCTS:
        texts, labels = [], []
        for sentiment in SENTIMENTS:
            # The files resemble XML, but their text is not escaped.
            content = (root / product / f"{sentiment}.parsed").read_text(encoding="utf-8")
            for text in re.findall(r"(?s)<review>(.*?)</review>", content):
                texts.append(" ".join(text.split()))
                labels.append(sentiment)
        domains[product] = Domain.from_texts(list(map(str, range(len(texts)))), labels, texts)
    return domains


def read_sentences(root: Path) -> dict[str, Domain]:
    return {
        name: _map_labels(read_labelled(root / file, header=False), lambda n: SENTIMENTS[int(n)])
        for name, file in SENTENCE_FILES.items()
    }


def _map_labels(domain: Domain, convert_label: Callable[[str], str]) -> Domain:
    return replace(domain, labels=list(map(convert_label, domain.labels)))


def _split_by_column(domain: Domain, column: str, values: dict[str, str]) -> dict[str, Domain]:
    """Return a domain for each of the `values` of `column`, without that column."""
    remaining_columns = {name: raw for name, raw in domain.raw.items() if name != column}
    cells = np.array(domain.raw[column].cells)
    return _split_rows(replace(domain, raw=remaining_columns), cells, values)


def _split_rows(domain: Domain, keys: np.ndarray, values: dict[str, Any]) -> dict[str, Domain]:
    return {name: domain.select_rows(np.flatnonzero(keys == key)) for name, key in values.items()}


def _create_numeric_domain(rows: Matrix, labels: Matrix) -> Domain:
    return create_table_domain(to_dense(rows), [str(int(n)) for n in to_dense(labels).ravel()])
