"""`prepare` replaces only what it has written."""

import pytest
from datasets.fake_archives import read_tree, write_tree

from transferable.datasets.prepare import prepare
from transferable.domains import read_domains
from transferable.errors import InputError


@pytest.mark.parametrize(
    ("is_prepared", "files"),
    [
        (False, {"thesis.tex": b"text"}),
        (False, {".git/HEAD": b"main"}),
        (False, {"source.safetensors": b"weights"}),
        (False, {"domains.json": b'["example.org"]'}),
        (False, {"domains.json": b'{"example.org": {"port": 80}}'}),
        (False, {"domains.json": b"not JSON"}),
        (True, {"notes.txt": b"text"}),
        (True, {"printed/3/added.png": b"image"}),
    ],
)
def test_directory_with_other_files_is_rejected_and_unchanged(tmp_path, is_prepared, files):
    if is_prepared:
        prepare("digits", {"rows": 20}, tmp_path)
    write_tree(tmp_path, files)
    expected = read_tree(tmp_path)
    with pytest.raises(InputError, match=f"not part of a prepared data set.*{next(iter(files))}"):
        prepare("moons", {}, tmp_path)
    assert read_tree(tmp_path) == expected


def test_file_is_rejected_and_unchanged(tmp_path):
    (path := tmp_path / "moons").write_text("text")
    with pytest.raises(InputError, match="is a file"):
        prepare("moons", {}, path)
    assert path.read_text() == "text"


def test_empty_directory_and_prepared_dataset_are_replaced(tmp_path):
    prepare("digits", {"rows": 20}, tmp_path)
    write_tree(tmp_path, {"printed/.DS_Store": b""})
    for row_count in (10, 12):
        prepare("moons", {"rows": row_count}, tmp_path)
        assert len(read_domains(tmp_path)["source"].ids) == row_count
    assert len(read_tree(tmp_path)) == 3


def test_symbolic_link_and_home_directory_are_resolved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to("disk")
    prepare("moons", {}, "~/link")
    assert (tmp_path / "link").is_symlink()
    assert set(read_domains(tmp_path / "disk")) == {"source", "target"}
