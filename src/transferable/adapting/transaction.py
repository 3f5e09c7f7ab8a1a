"""Atomic replacement of several files in a directory that also contains the user's files.

No system call renames several files at once, so the switch goes through one symbolic link:

1. The new files are written to `.run.partial/new`, and the old ones linked into `.run.partial/old`.
2. Each file is replaced by a link to `.run.partial/current/NAME`, where `current` links to `old`.
3. One rename points `current` to `new`.
4. Each link is replaced by the file that it resolves to.

Only step 3 changes what a reader sees. After an interruption, the next run performs step 4.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from transferable.utils.atomic_io import remove_path

STAGING_NAME = ".run.partial"


@contextmanager
def replace_files_atomically(directory: Path, obsolete_names: list[str]) -> Iterator[Path]:
    """Yield an empty directory, whose files then replace those in `directory`: all, or none.

    The files in `obsolete_names` that have no replacement are deleted in the same step. The list is
    read after the block has finished.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with _lock_directory(directory):
        _resolve_links(directory)
        (new := directory / STAGING_NAME / "new").mkdir(parents=True)
        try:
            yield new
            _switch_files(directory, sorted({*os.listdir(new), *obsolete_names}))
            _resolve_links(directory)
        except BaseException:
            with suppress(OSError):  # If this fails too, the links still resolve to one run.
                _resolve_links(directory)
            raise


def recover_directory(directory: Path) -> None:
    """Clean up after a `replace_files_atomically` in `directory` that was interrupted."""
    if (directory / STAGING_NAME).exists():
        with _lock_directory(directory):
            _resolve_links(directory)


def _switch_files(directory: Path, names: list[str]) -> None:
    staging = directory / STAGING_NAME
    (staging / "old").mkdir()
    for path in filter(Path.exists, (directory / name for name in names)):
        try:
            (staging / "old" / path.name).hardlink_to(path.resolve())
        except OSError:
            shutil.copy2(path, staging / "old")
    try:
        (staging / "current").symlink_to("old", target_is_directory=True)
    except OSError:
        return _switch_files_without_links(directory, names)
    for name in names:
        (staging / "link").symlink_to(Path(STAGING_NAME, "current", name))
        (staging / "link").replace(directory / name)
    (staging / "link").symlink_to("new", target_is_directory=True)
    (staging / "link").replace(staging / "current")


def _switch_files_without_links(directory: Path, names: list[str]) -> None:
    """Replace the files one by one, as FAT and Windows require, and roll back on an exception."""
    staging = directory / STAGING_NAME
    with ExitStack() as rollback:
        for name in names:
            _move_or_delete(staging / "new" / name, directory / name)
            rollback.callback(_move_or_delete, staging / "old" / name, directory / name)
        rollback.pop_all()


def _resolve_links(directory: Path) -> None:
    for path in directory.iterdir():
        target = Path(STAGING_NAME, "current", path.name)
        if path.is_symlink() and path.readlink() == target:
            _move_or_delete(directory / target, path)
    # Earlier releases staged their files in `.run-PID.partial`.
    for path in directory / STAGING_NAME, *directory.glob(".run-[0-9]*.partial"):
        remove_path(path)


def _move_or_delete(source: Path, destination: Path) -> None:
    if source.exists():
        source.replace(destination)
    else:
        destination.unlink(missing_ok=True)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Exclude other writers. The operating system releases the lock if the process dies."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            with suppress(OSError):  # Some network file systems cannot lock a directory.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
