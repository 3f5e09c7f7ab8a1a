"""Reader of a text file that lists images, with `path label` or `path` on each line."""

import os
import re
from functools import cache
from pathlib import Path

from transferable.domains import Domain
from transferable.errors import InputError
from transferable.inputs.context import ReadContext, ReadResult
from transferable.inputs.diagnostics import Diagnostics
from transferable.inputs.images.directories import IMAGE_SUFFIXES, has_image_suffix
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import normalise_name, split_words
from transferable.inputs.readers.text_io import open_text
from transferable.utils.formatting import format_list

# Both paths and labels can contain spaces, so the image suffix marks the end of the path.
LIST_ENTRY_PATTERN = re.compile(
    rf'"?(.+?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))"?(?:(?:\s*[,;]|\s)\s*(.*))?',
    re.IGNORECASE,
)
MULTIPLE_VALUES_PATTERN = re.compile(r"[-+\d.]+(\s*[,;\t]|\s+[-+\d.]+(\s|$))")
PATH_SAMPLE_SIZE = 200  # The number of names that are tested under each candidate root directory.


def read_image_list(context: ReadContext) -> ReadResult:
    names, labels, invalid_lines = [], [], []
    with open_text(context) as lines:
        for line_number, line in enumerate(map(str.strip, lines), 1):
            check_size_limits(rows=line_number)
            entry = LIST_ENTRY_PATTERN.fullmatch(line)
            if not line or line.startswith("# "):
                continue
            if entry and not MULTIPLE_VALUES_PATTERN.match(entry[2] or ""):
                names.append(entry[1])
                labels.append(normalise_name(re.sub(r'^"(.*)"$', r"\1", entry[2] or "")))
            else:
                invalid_lines.append(line_number)
    diagnostics = Diagnostics(context.path)
    if invalid_lines:
        diagnostics.add_error(f"line {format_list(invalid_lines)}: not 'path label' or 'path'.")
    return ReadResult(Domain(names, labels, resolve_image_paths(names, context.path)), diagnostics)


def resolve_image_paths(names: list[str], list_file: Path) -> list[Path]:
    """Resolve `names`, which may lack a suffix, against the root under which most of them exist.

    The candidates are the directory of `list_file`, its parent and the working directory. If none
    has a match, they are the subdirectories of the first.
    """
    names = [name.replace("\\", "/") for name in names]

    @cache
    def index_by_stem(directory: Path) -> dict[str, str]:
        try:
            files = sorted(filter(has_image_suffix, os.listdir(directory)))
        except OSError, ValueError:
            return {}
        return {name.rpartition(".")[0]: name for name in files}

    def add_suffix(path: Path) -> Path:
        if has_image_suffix(path.name):
            return path
        return path.parent / index_by_stem(path.parent).get(path.name, path.name)

    def count_existing(root: Path) -> int:
        return sum(is_image_file(add_suffix(root / name)) for name in names[:PATH_SAMPLE_SIZE])

    root = max(list_file.parent, list_file.resolve().parent.parent, Path(), key=count_existing)
    if not count_existing(root):
        siblings = [path for path in sorted(list_file.parent.glob("*/")) if count_existing(path)]
        name_matches = [path for path in siblings if list_file.stem in split_words(path.name)]
        if len(candidates := name_matches or siblings) > 1:
            raise InputError(
                f"names images that are in each of {format_list(map(str, candidates))}."
                " Add the directory to each path."
            )
        root = next(iter(candidates), root)
    return [add_suffix(root / name) for name in names]


def is_image_file(path: Path) -> bool:
    return has_image_suffix(path.name) and os.path.isfile(path)
