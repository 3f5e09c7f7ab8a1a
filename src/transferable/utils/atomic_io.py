"""Writes that either finish or leave the previous output as it was."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replace_path_atomically(destination: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `destination` if the block succeeds.

    The caller creates it as a file or a directory.
    """
    destination = Path(os.path.abspath(destination))
    with _use_temporary_path(destination) as temporary_path:
        yield temporary_path
        _move_into_place(temporary_path, destination)


@contextmanager
def replace_directory_atomically(destination: Path) -> Iterator[Path]:
    """Yield an empty directory, and rename it to `destination` if the block succeeds."""
    with replace_path_atomically(destination) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path
        if not any(temporary_path.iterdir()):
            # Git drops an empty directory, and DVC would miss it in a clone.
            (temporary_path / ".gitkeep").touch()


@contextmanager
def _use_temporary_path(destination: Path) -> Iterator[Path]:
    """Yield a fixed sibling of `destination`, so that a run removes what a killed one left."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = destination.with_name(f".{destination.name}.partial")
    remove_path(temporary_path)
    try:
        yield temporary_path
    finally:
        remove_path(temporary_path)


def _move_into_place(temporary_path: Path, destination: Path) -> None:
    backup_path = destination.with_name(f".{destination.name}.previous.partial")
    if destination.is_dir():
        remove_path(backup_path)
        destination.rename(backup_path)
    temporary_path.replace(destination)
    remove_path(backup_path)


def write_text(path: Path, text: str) -> None:
    with replace_path_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))
