"""The catalogue of data sets, with the input kind, transfer tasks and parameters of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from transferable.datasets.tasks import Task


class DatasetSettings(BaseModel):
    """An entry under `datasets:` in params.yaml. The papers' data sets have no parameters."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class MoonsSettings(DatasetSettings):
    rows: int = Field(1000, ge=4, le=1_000_000)
    rotation: float = Field(30.0, ge=-360, le=360)
    noise: float = Field(0.1, ge=0, le=10)
    seed: int = Field(0, ge=0, lt=2**32)


class DigitsSettings(DatasetSettings):
    rows: int = Field(1797, ge=20, le=1797)  # scikit-learn has 1,797 handwritten digits.
    seed: int = Field(0, ge=0, lt=2**32)


class SampleSettings(DatasetSettings):
    rows: int = Field(2000, ge=10)  # Maximum row count of a domain.
    seed: int = Field(0, ge=0, lt=2**32)


@dataclass(frozen=True)
class Dataset:
    title: str
    kind: Literal["images", "table"]
    tasks: list[Task]
    settings: type[DatasetSettings] = DatasetSettings
    development: tuple[str, ...] = ()  # The tasks on which defaults were chosen.


def _parse_tasks(names: str, **domains: str) -> list[Task]:
    """Parse the task `names`, such as "A-W D-W", using the abbreviations `domains`."""
    tasks = []
    for name in names.split():
        source, target = (domains[abbreviation] for abbreviation in name.split("-"))
        tasks.append(Task(name, source, target, target))
    return tasks


def _create_suite_dataset(
    title: str,
    domains: dict[str, str],
    development: str,
    pairs: Callable[[Iterable[str], int], Iterable[tuple[str, ...]]] = permutations,
    kind: Literal["images", "table"] = "table",
) -> Dataset:
    """Return a data set with a task for each of the `pairs` of `domains`, keyed by abbreviation."""
    tasks = _parse_tasks(" ".join(map("-".join, pairs(domains, 2))), **domains)
    names = [task.name for task in tasks] if development == "all" else development.split()
    return Dataset(title, kind, tasks, SampleSettings, tuple(names))


def _map_initials(*domains: str) -> dict[str, str]:
    return {domain[0].upper(): domain for domain in domains}


_PRODUCTS = _map_initials("books", "dvd", "electronics", "kitchen")
_PERIODS = {number: f"period{number}" for number in "123456"}
_BATCHES = {number: f"batch{number}" for number in "12369"}
_REVIEW_TASKS = _parse_tasks("B-D B-E B-K D-B D-E D-K E-B E-D E-K K-B K-D K-E", **_PRODUCTS)
_HELD_OUT_REVIEW_TASKS = [replace(task, scored=f"{task.target}_test") for task in _REVIEW_TASKS]
_OFFICE_CALTECH_TASKS = _parse_tasks(
    "C-A C-W C-D A-C A-W A-D W-C W-A W-D D-C D-A D-W", C="caltech", A="amazon", W="webcam", D="dslr"
)
_IMAGECLEF_TASKS = _parse_tasks("I-P P-I I-C C-I C-P P-C", I="imagenet", P="pascal", C="caltech")

CATALOGUE: dict[str, Dataset] = {
    "moons": Dataset(
        "Rotated moons",
        "table",
        _parse_tasks("S-T", S="source", T="target"),
        MoonsSettings,
        ("S-T",),
    ),
    "digits": Dataset(
        "Printed and handwritten digits",
        "images",
        _parse_tasks("P-H H-P", P="printed", H="handwritten"),
        DigitsSettings,
        ("P-H", "H-P"),
    ),
    "office31": Dataset(
        "Office-31",
        "images",
        _parse_tasks("A-W D-W W-D A-D D-A W-A", A="amazon", W="webcam", D="dslr"),
        development=("A-W", "D-A"),
    ),
    "office_caltech": Dataset("Office+Caltech-10", "images", _OFFICE_CALTECH_TASKS),
    "office_caltech_surf": Dataset("Office+Caltech-10 (SURF)", "table", _OFFICE_CALTECH_TASKS),
    "office_caltech_inception": Dataset(
        "Office+Caltech-10 (Inception-ResNet-v2)", "table", _OFFICE_CALTECH_TASKS
    ),
    "amazon": Dataset("Amazon reviews", "table", _HELD_OUT_REVIEW_TASKS, development=("B-K",)),
    "amazon_all_labels": Dataset(
        "Amazon reviews, all labels", "table", _REVIEW_TASKS, development=("B-K",)
    ),
    "office_home": Dataset(
        "Office-Home",
        "images",
        _parse_tasks(
            "Ar-Cl Ar-Pr Ar-Rw Cl-Ar Cl-Pr Cl-Rw Pr-Ar Pr-Cl Pr-Rw Rw-Ar Rw-Cl Rw-Pr",
            Ar="art",
            Cl="clipart",
            Pr="product",
            Rw="real_world",
        ),
        development=("Ar-Cl", "Pr-Rw"),
    ),
    "imageclef": Dataset("ImageCLEF-DA", "images", _IMAGECLEF_TASKS),
    "imageclef_features": Dataset("ImageCLEF-DA (ResNet-50 features)", "table", _IMAGECLEF_TASKS),
    "visda": Dataset(
        "VisDA-2017", "images", _parse_tasks("Synthetic-Real", Synthetic="synthetic", Real="real")
    ),
    "heart": _create_suite_dataset(
        "Heart disease",
        _map_initials("cleveland", "hungary", "switzerland", "va"),
        "C-H C-S C-V H-C",
    ),
    "wine": _create_suite_dataset("Wine quality", _map_initials("red", "white"), "all"),
    "mushrooms": _create_suite_dataset("Mushrooms", _map_initials("enlarging", "tapering"), "all"),
    "adult": _create_suite_dataset("Adult income", _map_initials("female", "male"), "all"),
    # In the next two data sets, the source always precedes the target in time.
    "electricity": _create_suite_dataset("Electricity prices", _PERIODS, "3-4 4-6", combinations),
    "gas": _create_suite_dataset("Gas sensors", _BATCHES, "1-2 1-6 2-3 6-9", combinations),
    "music": _create_suite_dataset(
        "Music genres",
        _map_initials("noiseless", "buccaneer2", "destroyerengine")
        | {"F16": "f16", "Fa": "factory2"},
        "N-F16 Fa-B",
    ),
    "msrc_voc": _create_suite_dataset("MSRC and VOC 2007", _map_initials("msrc", "voc"), "all"),
    "mnist_usps": _create_suite_dataset("MNIST and USPS", _map_initials("mnist", "usps"), "all"),
    "pacs": _create_suite_dataset(
        "PACS", _map_initials("art_painting", "cartoon", "photo", "sketch"), "all", kind="images"
    ),
    "reviews": _create_suite_dataset("Amazon reviews, raw text", _PRODUCTS, "B-K"),
    "sentences": _create_suite_dataset(
        "Review sentences", _map_initials("amazon", "imdb", "yelp"), ""
    ),
}
