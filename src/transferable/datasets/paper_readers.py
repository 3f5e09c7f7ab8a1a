"""Readers of the papers' data sets. Each takes a root directory and returns its domains."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from scipy import io, sparse

from transferable.domains import Domain, Matrix, stack_rows
from transferable.errors import InputError
from transferable.inputs.context import ReadContext
from transferable.inputs.images.directories import read_image_directory
from transferable.inputs.images.list_files import read_image_list
from transferable.inputs.readers.array_files import load_mat
from transferable.inputs.readers.svmlight import read_svmlight

AMAZON_COLUMN_COUNT = 5000
AMAZON_PRODUCTS = ("books", "dvd", "electronics", "kitchen")
SURF_FILES = {
    "amazon": "amazon_SURF_L10.mat",
    "caltech": "Caltech10_SURF_L10.mat",
    "dslr": "dslr_SURF_L10.mat",
    "webcam": "webcam_SURF_L10.mat",
}
IMAGECLEF_FEATURE_FILES = {
    name: f"imageclef-{name[0]}-resnet50-noft.mat" for name in ("caltech", "imagenet", "pascal")
}

# The rows of each class. These files are sorted by class, and store labels in a MATLAB-only type.
INCEPTION_CLASS_COUNTS = {
    "amazon": (92, 82, 94, 99, 100, 100, 99, 100, 94, 98),
    "caltech": (151, 110, 100, 138, 85, 128, 133, 94, 87, 97),
    "dslr": (12, 21, 12, 13, 10, 24, 22, 12, 8, 23),
    "webcam": (29, 21, 31, 27, 27, 30, 43, 30, 27, 30),
}

# Class names in the order of the class numbers in each data set's files.
SURF_CLASSES = (
    *("backpack", "bike", "calculator", "headphones", "keyboard"),
    *("laptop_computer", "monitor", "mouse", "mug", "projector"),
)
IMAGECLEF_CLASSES = (
    *("aeroplane", "bike", "bird", "boat", "bottle", "bus"),
    *("car", "dog", "horse", "monitor", "motorbike", "people"),
)


def read_office31(root: Path) -> dict[str, Domain]:
    names = ("amazon", "dslr", "webcam")
    return {name: read_class_directories(root / name / "images") for name in names}


def read_office_caltech(root: Path) -> dict[str, Domain]:
    names = ("amazon", "Caltech", "dslr", "webcam")
    return {name.lower(): read_class_directories(root / name) for name in names}


def read_office_home(root: Path) -> dict[str, Domain]:
    paths = {name.lower(): root / name for name in ("Art", "Clipart", "Product", "Real_World")}
    if not paths["real_world"].is_dir():
        paths["real_world"] = root / "Real World"
    return {name: read_class_directories(path) for name, path in paths.items()}


def read_imageclef(root: Path) -> dict[str, Domain]:
    """Read each domain, with the id `<label>/<file name>` in either layout of the copy."""
    domains = {}
    for name in ("caltech", "imagenet", "pascal"):
        rows = _iter_imageclef_rows(root / name[0], root / "list" / f"{name[0]}List.txt")
        paths = dict(sorted({f"{label}/{path.name}": path for label, path in rows}.items()))
        labels = [row_id.partition("/")[0] for row_id in paths]
        domains[name] = Domain(list(paths), labels, list(paths.values()))
    return domains


def read_imageclef_features(root: Path) -> dict[str, Domain]:
    domains = {}
    for name, file in IMAGECLEF_FEATURE_FILES.items():
        content = load_mat(root / file)
        numbers = content["labels"].ravel()
        labels = [_resolve_imageclef_class(str(int(number)), root / file) for number in numbers]
        features = content["resnet50_features"].reshape(len(labels), -1)
        domains[name] = create_table_domain(features, labels)
    return domains


def read_visda(root: Path) -> dict[str, Domain]:
    paths = {"synthetic": root / "train", "real": root / "validation"}
    return {name: read_class_directories(path) for name, path in paths.items()}


def read_office_caltech_surf(root: Path) -> dict[str, Domain]:
    domains = {}
    for name, file in SURF_FILES.items():
        content = load_mat(root / file)
        labels = [SURF_CLASSES[number - 1] for number in content["labels"].ravel()]
        domains[name] = create_table_domain(content["fts"], labels)
    return domains


def read_office_caltech_inception(root: Path) -> dict[str, Domain]:
    domains = {}
    for name, counts in INCEPTION_CLASS_COUNTS.items():
        features = io.loadmat(root / f"{name}_inceptionresnet.mat")["features"]
        domains[name] = create_table_domain(features, np.repeat(SURF_CLASSES, counts).tolist())
    return domains


def read_amazon(root: Path) -> dict[str, Domain]:
    domains = {}
    for product in AMAZON_PRODUCTS:
        for name, split in {product: "train", f"{product}_test": "test"}.items():
            X, signs = read_sparse_rows(root / f"{product}_{split}.svmlight", AMAZON_COLUMN_COUNT)
            labels = ["positive" if float(sign) > 0 else "negative" for sign in signs]
            domains[name] = create_table_domain(X, labels)
    return domains


def read_amazon_pooled(root: Path) -> dict[str, Domain]:
    """Read each product's training and test reviews as one domain, as TAT's script does."""
    parts = read_amazon(root)
    return {key: concatenate_domains([parts[key], parts[f"{key}_test"]]) for key in AMAZON_PRODUCTS}


def read_class_directories(directory: Path) -> Domain:
    if not directory.is_dir():
        raise InputError(f"the directory {directory} is missing")
    return read_image_directory(ReadContext(directory)).domain


def read_sparse_rows(path: Path, column_count: int) -> tuple[sparse.csr_array, list[str]]:
    """Return the rows and labels of the svmlight file `path`, which omits its `column_count`."""
    domain = read_svmlight(ReadContext(path)).domain
    rows = sparse.csr_array(domain.table)
    rows.resize(len(domain.ids), column_count)
    return rows, domain.labels


def create_table_domain(table: Matrix, labels: list[str]) -> Domain:
    return Domain([str(row) for row in range(len(labels))], labels, table=table.astype(np.float32))


def concatenate_domains(parts: list[Domain]) -> Domain:
    """Concatenate the rows of `parts`, which have the same columns, and renumber the ids."""
    table = stack_rows([part.table for part in parts if part.table is not None])
    raw = {
        name: replace(column, cells=[cell for part in parts for cell in part.raw[name].cells])
        for name, column in parts[0].raw.items()
    }
    labels = [label for part in parts for label in part.labels]
    return replace(create_table_domain(table, labels), columns=parts[0].columns, raw=raw)


def list_data_files(root: Path, pattern: str, max_per_directory: int | None = None) -> list[Path]:
    """Return the matches of `pattern` under `root`, excluding hidden files and directories.

    Each directory contributes its first `max_per_directory` matches in code-point order.
    """
    matches = sorted(root.glob(pattern), key=lambda path: path.parts)
    visible = [p for p in matches if not any(n.startswith(".") for n in p.relative_to(root).parts)]
    groups = groupby(visible, lambda path: path.parent)
    return [path for _, paths in groups for path in islice(paths, max_per_directory)]


def _iter_imageclef_rows(directory: Path, list_path: Path) -> Iterator[tuple[str, Path]]:
    """Yield (label, image) pairs, labelled by `list_path` if it exists, else by subdirectory."""
    images = read_class_directories(directory).images or []
    if not list_path.is_file():
        yield from ((_resolve_imageclef_class(p.parent.name, p.parent), p) for p in images)
        return
    # The listed paths have different prefixes in different copies, so only file names are matched.
    images_by_name = {path.name: path for path in images}
    entries = read_image_list(ReadContext(list_path)).domain
    for entry, label in zip(entries.ids, entries.labels, strict=True):
        name, location = entry.rpartition("/")[2], f"{list_path}, entry {entry!r}"
        if name not in images_by_name:
            raise InputError(f"{location}: no such image under {directory}")
        yield _resolve_imageclef_class(label, location), images_by_name[name]


def _resolve_imageclef_class(label: str, location: str | Path) -> str:
    """Return the class name for `label`, which is a class name or a class number."""
    for number, name in enumerate(IMAGECLEF_CLASSES):
        if label in (name, str(number)):
            return name
    valid_labels = f"0 to {len(IMAGECLEF_CLASSES) - 1}, or {', '.join(IMAGECLEF_CLASSES)}"
    raise InputError(f"{location}: {label!r} is not a class ({valid_labels})")
