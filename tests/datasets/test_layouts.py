"""The reader of domain published layout, from a served archive to labelled rows."""

import io
from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pytest
from datasets.fake_archives import (
    add_prefix,
    compute_digest,
    make_images,
    make_tar,
    make_zip,
    read_jpeg_comment,
    read_tree,
    write_tree,
)
from scipy import sparse
from scipy.io import savemat

from transferable.datasets.catalogue import CATALOGUE
from transferable.datasets.paper_readers import IMAGECLEF_CLASSES
from transferable.datasets.prepare import prepare
from transferable.datasets.sources import SOURCES, Counts
from transferable.datasets.suite_readers import PACS_DOMAINS
from transferable.domains import read_domains
from transferable.errors import InputError

OFFICE_HOME = ("Art", "Clipart", "Product", "Real_World")
IMAGECLEF = {"c": "caltech", "i": "imagenet", "p": "pascal"}

SYNTHETIC_LISTS = {
    **{
        f"office_home/{name}.txt": f"{name}/TV/00002.jpg 0\n{name}/Desk_Lamp/00002.jpg 1\n"
        for name in OFFICE_HOME
    },
    "imageclef/cList.txt": "c/900.finch/900_01.jpg 2\r\nc/901.scooter/901_01.jpg 10\r\n",
    "imageclef/iList.txt": "i/n01_1.JPEG 10\r\ni/n02_1.JPEG 2\r\n",
    "imageclef/pList.txt": "p/2001_1.jpg 2\r\np/2001_2.jpg 2\r\np/2001_1.jpg 10\r\n",
    "visda/validation_sample.txt": "train/train_1.jpg 10\nbus/bus_7.jpg 2\n",
}


class ImageLists:
    def __init__(self, read, real):
        self.read, self.real = read, real

    def read_rows(self, name):
        return [line.split() for line in self.read(name).decode().splitlines()]


@pytest.fixture(params=["synthetic lists", "real lists"])
def lists(request):
    if request.param == "synthetic lists":
        return ImageLists(lambda name: SYNTHETIC_LISTS[name].encode(), real=False)
    directory = request.getfixturevalue("mirror") / "lists"
    return ImageLists(lambda name: (directory / name).read_bytes(), real=True)


@pytest.fixture
def prepare_dataset(tmp_path, monkeypatch):
    """Prepare a data set from the server, or from `local_copy` in a mirror."""

    def run_prepare(name, local_copy=None):
        directory = tmp_path / ("copied" if local_copy else "downloaded")
        if local_copy:
            write_tree(tmp_path / "mirror" / name, local_copy)
            monkeypatch.setenv("TRANSFERABLE_MIRROR", str(tmp_path / "mirror"))
        prepare(name, {}, directory)
        return directory

    return run_prepare


def read_checked_domains(name, directory):
    """Read the domains in `directory`, and assert that they match the catalogue entry `name`."""
    domains, dataset = read_domains(directory), CATALOGUE[name]
    assert set(domains) == {
        domain for task in dataset.tasks for domain in (task.source, task.scored)
    }
    for domain in domains.values():
        assert (domain.images is not None) == (dataset.kind == "images")
        assert len(set(domain.ids)) == len(domain.labels)
    return domains


def list_paths_and_labels(domain):
    return sorted(zip(map(read_jpeg_comment, domain.images), domain.labels, strict=True))


def label_by_directory(paths):
    return sorted((path, PurePosixPath(path).parent.name) for path in paths)


def test_office_home_layouts_give_same_domains(
    lists, server, patch_dataset_origin, prepare_dataset
):
    paths = {
        name.lower(): [path for path, _ in lists.read_rows(f"office_home/{name}.txt")]
        for name in OFFICE_HOME
    }
    files = make_images(path for domain in paths.values() for path in domain)
    official = {path.replace("Real_World", "Real World"): files[path] for path in files}
    digest = replace(SOURCES["office_home"].expected, sha256=compute_digest("", official).sha256)
    patch_dataset_origin("office_home", expected=digest)
    server.files["OfficeHomeDataset_10072016.zip"] = make_zip(
        add_prefix("OfficeHomeDataset_10072016", official | {"ImageInfo.csv": b""})
    )
    directory = prepare_dataset("office_home")
    for name, domain in read_checked_domains("office_home", directory).items():
        assert list_paths_and_labels(domain) == label_by_directory(paths[name])
    assert read_tree(prepare_dataset("office_home", files)) == read_tree(directory)
    with pytest.raises(InputError, match="not the published ones"):
        prepare_dataset("office_home", files | {next(iter(files)): b"changed"})


def make_imageclef_files(lists):
    names = [f"{letter}List.txt" for letter in IMAGECLEF]
    files = make_images(path for name in names for path, _ in lists.read_rows(f"imageclef/{name}"))
    return files | {f"list/{name}": lists.read(f"imageclef/{name}") for name in names}


@pytest.mark.parametrize(
    "directory_names", [range(12), IMAGECLEF_CLASSES], ids=["numbers", "names"]
)
def test_imageclef_layouts_give_same_domains(
    lists, server, patch_dataset_origin, prepare_dataset, directory_names
):
    rows = {
        name: lists.read_rows(f"imageclef/{letter}List.txt") for letter, name in IMAGECLEF.items()
    }
    if not lists.real:
        patch_dataset_origin(
            "imageclef", expected=Counts(2, {name: len(rows[name]) for name in rows})
        )
    files = make_imageclef_files(lists)
    class_directories = {
        f"{path[0]}/{directory_names[int(label)]}/{PurePosixPath(path).name}": files[path]
        for domain in rows.values()
        for path, label in domain
    }
    server.files["imageclef.zip"] = make_zip(add_prefix("image_CLEF", class_directories))
    directory = prepare_dataset("imageclef")
    domains = read_checked_domains("imageclef", directory)
    for name, domain in domains.items():
        expected = sorted((path, IMAGECLEF_CLASSES[int(label)]) for path, label in rows[name])
        assert list_paths_and_labels(domain) == expected
    assert {"bird", "motorbike"} <= set(domains["caltech"].labels)
    assert max(Counter(map(read_jpeg_comment, domains["pascal"].images)).values()) == 2
    assert read_tree(prepare_dataset("imageclef", files)) == read_tree(directory)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            {"list/iList.txt": b"i/n01_1.JPEG 10\ni/gone.JPEG 2"},
            "iList.txt, entry 'i/gone.JPEG': no such",
        ),
        ({"list/iList.txt": b"i/n01_1.JPEG 12"}, "n01_1.JPEG': '12' is not a class"),
        ({"list/iList.txt": b"i/n01_1.JPEG"}, "iList.txt, entry 'i/n01_1.JPEG': '' is not"),
        ({"list/iList.txt": b"i/n01_1.JPEG 10"}, "imagenet has 1 images instead of 2"),
        ({"list/iList.txt": b"i/n01_1.JPEG 2\ni/n02_1.JPEG 2"}, "lacks the class 'motorbike'"),
        ({"i/n01_1.JPEG": b""}, "n01_1.JPEG is empty"),
    ],
)
def test_invalid_local_copy_is_rejected(patch_dataset_origin, prepare_dataset, change, reason):
    patch_dataset_origin(
        "imageclef", expected=Counts(2, {"caltech": 2, "imagenet": 2, "pascal": 3})
    )
    files = make_imageclef_files(
        ImageLists(lambda name: SYNTHETIC_LISTS[name].encode(), real=False)
    )
    with pytest.raises(InputError, match=reason):
        prepare_dataset("imageclef", files | change)


def test_visda_download_and_mirror_give_same_domains(
    lists, server, patch_dataset_origin, prepare_dataset
):
    rows = lists.read_rows("visda/validation_sample.txt")
    paths = {
        "synthetic": [f"train/{path.replace('.jpg', '.png')}" for path, _ in rows],
        "real": [f"validation/{path}" for path, _ in rows],
    }
    class_count = len({label for _, label in rows})
    patch_dataset_origin("visda", expected=Counts(class_count, dict.fromkeys(paths, len(rows))))
    for part, name in {"train": "synthetic", "validation": "real"}.items():
        list_file = {f"{part}/image_list.txt": lists.read("visda/validation_sample.txt")}
        server.files[f"{part}.tar"] = make_tar(make_images(paths[name]) | list_file)
    directory = prepare_dataset("visda")
    for name, domain in read_checked_domains("visda", directory).items():
        assert list_paths_and_labels(domain) == label_by_directory(paths[name])
    assert read_tree(prepare_dataset("visda", server.files)) == read_tree(directory)


def test_office_caltech_ignores_hidden_files(server, patch_dataset_origin, prepare_dataset):
    files = make_images(f"{name}/mug/1.jpg" for name in ("amazon", "Caltech", "dslr", "webcam"))
    patch_dataset_origin("office_caltech", expected=compute_digest("*/*/*.jpg", files))
    repository = add_prefix("Office_Caltech-91ad5c3", files | {"Caltech/.DS_Store": b"\0"})
    server.files["office_caltech.tar.gz"] = make_tar(repository, "gz")
    domains = read_checked_domains("office_caltech", prepare_dataset("office_caltech"))
    assert list_paths_and_labels(domains["caltech"]) == [("Caltech/mug/1.jpg", "mug")]


def test_surf_counts_are_not_normalised(server, patch_dataset_origin, prepare_dataset):
    counts, buffer = np.array([[0, 200], [3, 1]], dtype=np.uint8), io.BytesIO()
    savemat(buffer, {"fts": counts, "labels": np.array([[1], [10]], dtype=np.uint8)})
    for file in SOURCES["office_caltech_surf"].downloads:
        server.files[file.name] = buffer.getvalue()
    patch_dataset_origin("office_caltech_surf", expected=compute_digest("*.mat", server.files))
    domain = read_checked_domains("office_caltech_surf", prepare_dataset("office_caltech_surf"))[
        "caltech"
    ]
    np.testing.assert_array_equal(domain.table, counts.astype(np.float32), strict=True)
    assert domain.labels == ["backpack", "projector"]


def test_amazon_keeps_empty_rows_and_counts_columns_from_zero(
    server, patch_dataset_origin, prepare_dataset
):
    for file in SOURCES["amazon"].downloads:
        server.files[file.name] = b"-1 1:2\n1 \n" if "test" in file.name else b"1 0:6 4999:1\n"
    patch_dataset_origin("amazon", expected=compute_digest("*.svmlight", server.files))
    domains = read_domains(prepare_dataset("amazon"))
    train, test = domains["dvd"], domains["dvd_test"]
    assert isinstance(test.table, sparse.csr_array)
    assert (test.table.shape, test.table.dtype) == ((2, 5000), np.float32)
    assert (train.labels, test.labels) == (["positive"], ["negative", "positive"])
    assert (train.table[0, 0], train.table[0, 4999], test.table[0, 1]) == (6, 1, 2)
    assert test.table.nnz == 1


def test_pacs_sample_is_equal_for_full_archive_and_partial_copy(
    server, patch_dataset_origin, prepare_dataset
):
    names = [f"{domain}/dog/{n}.jpg" for domain in PACS_DOMAINS for n in range(100, 182)]
    sample = make_images(name for name in names if name.split("/")[-1] < "180")
    patch_dataset_origin(
        "pacs", expected=replace(SOURCES["pacs"].expected, sha256=compute_digest("", sample).sha256)
    )
    server.files["pacs.tar.gz"] = make_tar(
        add_prefix("Homework3-PACS/PACS", make_images(names)), "gz"
    )
    directory = prepare_dataset("pacs")
    assert read_checked_domains("pacs", directory)["photo"].ids == [
        f"dog/{n}.jpg" for n in range(100, 180)
    ]
    assert read_tree(prepare_dataset("pacs", sample)) == read_tree(directory)


def test_reviews_are_read_from_subdirectories_and_sampled_by_seed(
    server, patch_dataset_origin, tmp_path
):
    for file in SOURCES["reviews"].downloads:
        reviews = "".join(f"<review>\t{file.name}\r\n{n} & <so></review>" for n in range(20))
        server.files[file.name] = f"<reviews>{reviews}</reviews>".encode()
    patch_dataset_origin("reviews", expected=compute_digest("*/*.parsed", server.files))

    def prepare_sample(seed):
        prepare("reviews", {"rows": 10, "seed": seed}, tmp_path / "out")
        return read_checked_domains("reviews", tmp_path / "out")["dvd"]

    first = prepare_sample(0)
    rows = zip(first.ids, first.labels, strict=True)
    assert first.texts == [f"dvd/{label}.parsed {int(row) % 20} & <so>" for row, label in rows]
    assert len(first.ids) == 10
    assert prepare_sample(0).ids == first.ids != prepare_sample(1).ids


def test_heart_reads_missing_value_codes_as_nan(server, patch_dataset_origin, prepare_dataset):
    for file in SOURCES["heart"].downloads:
        rows = "63,1.5,?,0,233,0\n41,-9,3,1,204,2\n52,2,7,0,0,1\n"
        server.files[file.name] = (rows.replace(",", " ") if "hung" in file.name else rows).encode()
    patch_dataset_origin("heart", expected=compute_digest("processed.*", server.files))
    for domain in read_checked_domains("heart", prepare_dataset("heart")).values():
        assert domain.labels == ["healthy", "disease", "disease"]
        assert np.argwhere(np.isnan(domain.table)).tolist() == [[0, 2], [1, 1], [2, 4]]


@pytest.mark.parametrize(
    ("name", "class_count", "row_counts"),
    [
        ("office31", 31, [2817, 498, 795]),
        ("office_caltech", 10, [958, 1123, 157, 295]),
        ("office_caltech_surf", 10, [958, 1123, 157, 295]),
        ("office_caltech_inception", 10, [958, 1123, 157, 295]),
        ("amazon", 2, [2000, 4465, 2000, 3586, 2000, 5681, 2000, 5945]),
        ("amazon_all_labels", 2, [6465, 5586, 7681, 7945]),
        ("heart", 2, [303, 294, 123, 200]),
        ("wine", 2, [1599, 2000]),
        ("mushrooms", 2, [2000] * 2),
        ("adult", 2, [2000] * 2),
        ("electricity", 2, [2000] * 6),
        ("gas", 6, [445, 1244, 1586, 2000, 470]),
        ("music", 10, [1000] * 5),
        ("msrc_voc", 6, [1269, 1530]),
        ("mnist_usps", 10, [2000, 1800]),
        ("pacs", 7, [560] * 4),
        ("reviews", 2, [2000] * 4),
        ("sentences", 2, [1000] * 3),
    ],
)
def test_real_data_matches_published_digest_and_counts(
    mirror, monkeypatch, prepare_dataset, name, class_count, row_counts
):
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(mirror))
    domains = read_checked_domains(name, prepare_dataset(name)).values()
    assert [len(domain.ids) for domain in domains] == row_counts
    class_sets = {frozenset(domain.labels) for domain in domains}
    assert len(frozenset.union(*class_sets)) == class_count
    assert len(class_sets) == 1 + (name == "gas")  # One of its batches lacks a gas.
    assert len({(tuple(domain.columns or ()), *domain.raw) for domain in domains}) == 1


def test_surf_class_counts_match_image_dataset(mirror, monkeypatch, prepare_dataset):
    monkeypatch.setenv("TRANSFERABLE_MIRROR", str(mirror))
    surf, images = (
        {
            name: Counter(domain.labels)
            for name, domain in read_domains(prepare_dataset(dataset)).items()
        }
        for dataset in ("office_caltech_surf", "office_caltech")
    )
    assert surf == images
