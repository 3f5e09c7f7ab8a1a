"""An output directory holds one whole run, wherever its replacement fails or is killed."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import transferable
from transferable.adapting.transaction import replace_files_atomically

OUT = Path("out")


def read_files(directory=OUT):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def assert_only_regular_files():
    assert all(path.is_file() and not path.is_symlink() for path in OUT.iterdir())


@pytest.fixture
def runs(write_tables):
    """Return two results with no file in common. The first is saved, beside a file of the user."""
    results = []
    for classes, row_count in (["a", "b"], 12), (["c", "d"], 14):
        write_tables(classes, row_count)
        results.append(transferable.adapt("source.csv", "target.csv", method="nearest"))
    for result, directory in zip(results, ["old", "new"], strict=True):
        result.save(directory)
        Path(directory, "notes.txt").write_text("user data")
    return results


def reset_output(source="old"):
    shutil.rmtree(OUT, ignore_errors=True)
    shutil.copytree(source, OUT, symlinks=True)


def replace_with_new_files():
    with replace_files_atomically(OUT, []) as staging_directory:
        shutil.copytree("new", staging_directory, dirs_exist_ok=True)
        (staging_directory / "notes.txt").unlink()


@pytest.mark.parametrize("has_labels", [False, True])
def test_kill_at_any_rename_leaves_one_run_and_next_run_cleans_up(runs, monkeypatch, has_labels):
    if has_labels:
        for directory in "old", "new":
            Path(directory, "to_label.csv").write_text("id,purpose,label\ntarget1,teach,a\n")
        shutil.copy("old/.to_label.json", "new")
    expected, snapshots, replace = [read_files(Path(n)) for n in ("old", "new")], [], os.replace

    def copy_state_and_replace(*paths):
        """Record the directory as a process killed before this rename would leave it."""
        snapshots.append(shutil.copytree(OUT, Path(f"killed{len(snapshots)}"), symlinks=True))
        replace(*paths)

    reset_output()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_state_and_replace)
        runs[1].save(OUT)
    assert {expected.index(read_files(snapshot)) for snapshot in snapshots} == {0, 1}
    for snapshot in snapshots:
        reset_output(snapshot)
        assert transferable.load(OUT).predictions is not None
        (OUT / ".run-123.partial").mkdir()
        runs[1].save(OUT)
        assert read_files() == expected[1]
        assert_only_regular_files()


@pytest.mark.parametrize("failure", ["once", "persistent", "once without links"])
def test_failed_rename_leaves_one_run(runs, monkeypatch, failure):
    expected, replace = [read_files(Path(name)) for name in ("old", "new")], os.replace

    def reject_link(*_, **__):
        raise PermissionError("links are not supported")

    if "without links" in failure:
        monkeypatch.setattr(os, "symlink", reject_link)
        monkeypatch.setattr(os, "link", reject_link)
    for failing_index in itertools.count():
        reset_output()
        counter = itertools.count(-failing_index)

        def replace_or_fail(*paths, counter=counter):
            if (offset := next(counter)) == 0 or (offset > 0 and failure == "persistent"):
                raise OSError("rename failed")
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace_or_fail)
            try:
                replace_with_new_files()
                break
            except OSError:
                assert read_files() in expected
        if failure != "persistent":
            assert_only_regular_files()
    assert failing_index >= 8
    assert read_files() == expected[1]


def test_concurrent_saves_leave_one_run(runs):
    reset_output()
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda result: result.save(OUT), runs * 4))
    assert read_files() in [read_files(Path(name)) for name in ("old", "new")]
    assert_only_regular_files()


def test_saving_only_a_model_removes_the_results_of_another_run(runs):
    runs[0].model.save("old")
    assert transferable.load("old").predictions is not None
    runs[1].model.save("old")
    expected = {"model.json", "model.safetensors", "notes.txt", "to_label.csv", ".to_label.json"}
    assert set(os.listdir("old")) == {*expected, ".run.json"}
