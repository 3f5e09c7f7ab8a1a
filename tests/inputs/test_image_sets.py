import re
import zlib

import pytest
from PIL import Image

from transferable.errors import InputError
from transferable.inputs.loading import read_pair

SOURCE = ["source/cat/1.png", "source/cat/2.JPG", "source/sea lion/1.png"]


@pytest.fixture
def read_inputs(tmp_path):
    def read_files(files, source="source", target="target"):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            colour = tuple(zlib.crc32(name.encode()).to_bytes(4)[:3])
            Image.new("RGB", (8, 8), colour).save(tmp_path / name)
        return read_pair(tmp_path / source, tmp_path / target)

    return read_files


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (["a.png", "b.PNG"], ["", ""]),
        (["images/a.png"], [""]),
        (["images/cat/a.png", "images/sea lion/a.png"], ["cat", "sea lion"]),
        (["test/cat/a.png", "val/a.png"], ["cat", ""]),
        (["Sea_Lion/a.png"], ["sea lion"]),
        (["monday/a.png", "tuesday/a.png"], ["", ""]),
        (["a.png", "cat/a.png", "unlabelled/a.png"], ["", "cat", ""]),
    ],
)
def test_target_labels_are_inferred_from_directories(read_inputs, files, labels):
    pair = read_inputs([*SOURCE, *(f"target/{name}" for name in files)])
    assert pair.source.labels == ["cat", "cat", "sea lion"]
    assert (pair.target.ids, pair.target.labels) == (files, labels)


def test_hidden_files_system_files_and_symlink_cycles_are_skipped(read_inputs, tmp_path):
    (tmp_path / "source/cat").mkdir(parents=True)
    (tmp_path / "source/cat/up").symlink_to(tmp_path / "source")
    for name in ("._1.png", "notes.txt"):
        (tmp_path / "source/cat" / name).write_text("not an image")
    pair = read_inputs(
        [*SOURCE, "source/.cache/1.png", "source/__MACOSX/cat/1.png", "target/a.png"]
    )
    assert pair.source.ids == ["cat/1.png", "cat/2.JPG", "sea lion/1.png"]
    assert [note.partition(": ")[2] for note in pair.notes] == [
        "skipped 1 other file: 'cat/notes.txt'."
    ]


def test_all_unreadable_images_are_reported_together(read_inputs, tmp_path):
    read_inputs([*SOURCE, "target/a.png", "target/b.png"])
    truncated = tmp_path / SOURCE[1]
    truncated.write_bytes(truncated.read_bytes()[:-12])
    (tmp_path / "target/a.png").write_bytes(b"")
    (tmp_path / "target/c.png").symlink_to("gone")
    with pytest.raises(InputError, match=r"(?s)3 problems.*2\.JPG.*a\.png.*c\.png"):
        read_inputs([])


@pytest.mark.parametrize(
    ("files", "target", "cause"),
    [
        ([*SOURCE, "source/outlier.png"], "target", "no class for 'outlier.png'"),
        (["source/train/a/1.png", "source/val/a/1.png"], "target", "splits and not classes"),
        (["source/train/a/1.png", "source/test/1.png"], "target", "splits and not classes"),
        (["source/train/1.png", "source/test/1.png"], "target", "splits and not classes"),
        ([*SOURCE, "source/new/1.png"], "source/new", "contains the target"),
        (SOURCE, "absent", "absent: no such file or directory"),
        (SOURCE, "table.csv", "has to hold images"),
    ],
)
def test_invalid_directory_structure_is_rejected(read_inputs, tmp_path, files, target, cause):
    (tmp_path / "table.csv").write_text("x\n1.5\n")
    with pytest.raises(InputError, match=cause):
        read_inputs([*files, "target/a.png"], target=target)


def test_duplicate_images_are_detected_by_content(read_inputs, tmp_path):
    read_inputs([*SOURCE, "target/a.png"])
    (tmp_path / "target/copy.png").write_bytes((tmp_path / SOURCE[0]).read_bytes())
    (note,) = read_inputs([]).notes
    assert all(part in note for part in ("1 duplicate", "'copy.png'", "'cat/1.png'"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "source/cat/1.png 007\nsource/sea lion/1.png sea lion\n"),
        ("list.txt", "\ufeffsource\\cat\\1.png\t007 \r\n\r\nsource\\sea lion\\1.png\tsea lion"),
        ("source/list.txt", "# Animals\ncat/1.png 007\nsea lion/1.png sea lion\n"),
        ("source/cat/list.txt", "cat/1.png 007\nsea lion/1.png sea lion\n"),
        ("list.csv", 'source/cat/1.png,007\n"source/sea lion/1.png","sea lion"\n'),
        ("list.csv", "Path,Age,label\nsource/cat/1.png,69,007\nsource/sea lion/1.png,7,sea lion"),
        ("list.csv", "ImageId,Age,Class\ncat/1,69,007\nsea lion/1,7,sea lion\n"),
        ("label.csv", "id,label\nsource/cat/1,007\nsource/sea lion/1,sea lion\n"),
        ("list.csv", "label;file\n007;source/cat/1.png\nsea lion;source/sea lion/1.png\n"),
    ],
)
def test_each_list_format_gives_the_same_images_and_labels(read_inputs, tmp_path, name, text):
    read_inputs([*SOURCE, "target/a.png"])
    (tmp_path / name).write_bytes(text.encode())
    source = read_inputs([], source=name).source
    assert source.labels == ["007", "sea lion"]
    assert source.images == [tmp_path / SOURCE[0], tmp_path / SOURCE[2]]


def test_table_with_missing_image_files_is_rejected(read_inputs, tmp_path):
    (tmp_path / "list.csv").write_text("Path,Age,label\ngone/1.png,69,a\ngone/2.png,7,b\n")
    with pytest.raises(InputError, match=r"images that do not exist.*--id"):
        read_inputs([], "list.csv", "list.csv")


def test_invalid_list_lines_and_missing_files_are_reported(read_inputs, tmp_path):
    (tmp_path / "list.txt").write_text("target/a.png\nnonsense\ntarget/a.png 0 1\ntarget/gone.png")
    with pytest.raises(InputError, match=r"(?s)line 2, 3.*gone\.png: no such image"):
        read_inputs([*SOURCE, "target/a.png"], target="list.txt")


def test_inconsistent_class_numbers_between_lists_add_a_note(read_inputs, tmp_path):
    (tmp_path / "one.txt").write_text("a/cat/1.png 0\na/dog/1.png 1\n")
    (tmp_path / "two.txt").write_text("b/dog/1.png 0\nb/cat/1.png 1\n")
    files = [f"{domain}/{name}/1.png" for domain in "ab" for name in ("cat", "dog")]
    assert "'cat', 'dog' have other labels" in read_inputs(files, "one.txt", "two.txt").notes[0]


@pytest.mark.parametrize("prefix", ["source", "source/images", "target"])
def test_class_directory_without_images_is_named(read_inputs, tmp_path, prefix):
    for name in "dog/puppies", ".hidden":
        (tmp_path / prefix / name).mkdir(parents=True)
    source = [name.replace("source", prefix) for name in SOURCE] if prefix != "target" else SOURCE
    [note] = read_inputs([*source, "target/cat/a.png"]).notes
    assert re.search(r"directories that hold no images: '(images/)?dog'\.$", note)
