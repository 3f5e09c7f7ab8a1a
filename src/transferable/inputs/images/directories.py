"""Reader of a directory of images, whose subdirectories are the classes."""

import os
from collections.abc import Iterator
from itertools import filterfalse, islice
from pathlib import Path

from transferable.domains import UNLABELLED, Domain
from transferable.errors import InputError
from transferable.inputs.context import ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.limits import SIZE_LIMITS, check_size_limits
from transferable.inputs.matching import normalise_name
from transferable.utils.formatting import format_count, format_list

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif"),
)
IGNORED_FILE_NAMES = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def read_image_directory(context: ReadContext) -> ReadResult:
    names = sorted(islice(iter_visible_files(context.path), SIZE_LIMITS["rows"] + 1))
    check_size_limits(rows=len(names))
    ids, others = [*filter(has_image_suffix, names)], [*filterfalse(has_image_suffix, names)]
    diagnostics, examples = Diagnostics(context.path), format_list(others, 5)
    if not ids:
        hint = f" To read a table or a list, name the file: {examples}." if others else ""
        raise InputError(f"holds no images.{hint}")
    if others:
        diagnostics.add_note(f"skipped {format_count(len(others), 'other file')}: {examples}.")
    if invalid := [name for name in ids if name.encode(errors="replace").decode() != name]:
        raise InputError(f"has file names that are not UTF-8. Rename {format_list(invalid)}.")
    if empty := _find_empty_directories(context.path, ids):
        diagnostics.add_note(f"skipped directories that hold no images: {format_list(empty)}.")
    labels = _infer_labels(ids, context, diagnostics)
    return ReadResult(Domain(ids, labels, [context.path / name for name in ids]), diagnostics)


def iter_visible_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the relative paths of non-hidden files. Follow symbolic links, except cycles."""
    if (real_path := directory.resolve()) in ancestors:
        return
    with os.scandir(directory) as entries:
        for entry in entries:
            if _is_hidden(entry.name):
                continue
            if entry.is_dir():
                names = iter_visible_files(Path(entry), (*ancestors, real_path))
                yield from (f"{entry.name}/{name}" for name in names)
            else:
                yield entry.name


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in IGNORED_FILE_NAMES


def _find_empty_directories(root: Path, ids: list[str]) -> list[str]:
    """List the topmost visible directories under `root` that contain none of the images `ids`."""
    used = {root / p for name in set(map(os.path.dirname, ids)) for p in Path(name, "_").parents}
    real_paths, children = set(map(Path.resolve, used)), (p for d in used for p in d.glob("*/"))
    empty = (p for p in children if not _is_hidden(p.name) and p.resolve() not in real_paths)
    return sorted(path.relative_to(root).as_posix() for path in empty)


def _infer_labels(ids: list[str], context: ReadContext, diagnostics: Diagnostics) -> list[str]:
    """Return each path's first directory, below any common prefix such as `images/`."""
    parents = [name.split("/")[:-1] for name in ids]
    while len({tuple(parts[:1]) for parts in parents}) == 1 and (
        any(len(parts) > 1 for parts in parents) or parents[0] == ["images"]
    ):
        parents = [parts[1:] for parts in parents]
    nested = sorted({parts[0] for parts in parents if parts[1:] not in ([], ["images"])})
    splits = sorted({parts[0] for parts in parents if parts and parts[0].lower() in SPLIT_NAMES})
    # A single `train` or `valid` can be a class, together with `bus` or `invalid`.
    if len(splits) > 1 or (splits and nested == splits):
        if context.is_source:
            raise InputError(
                f"holds splits and not classes: {format_list(splits)}. Name one of them, such as"
                f" {context.path / (nested or splits)[-1]}."
            )
        parents = [parts[1:] if parts and parts[0] in splits else parts for parts in parents]
    if context.is_source and nested:
        diagnostics.add_note(f"each of {format_list(nested, 5)} is one class, with its subtree.")
    return [normalise_name(parts[0]) if parts else UNLABELLED for parts in parents]
