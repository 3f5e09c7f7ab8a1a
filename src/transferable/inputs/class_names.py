"""Reading of `--class-names`: the names of classes that have no labelled images."""

import os
import re
from collections.abc import Iterable
from typing import Any

from transferable.errors import InputError
from transferable.inputs.context import ReadOptions, create_context
from transferable.inputs.diagnostics import Diagnostics, raise_collected_errors
from transferable.inputs.limits import check_size_limits
from transferable.inputs.matching import make_match_key, match_names, normalise_name
from transferable.inputs.readers.text_io import read_text
from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by

_HEADER_PATTERN = re.compile(r"((class|label|category)(name)?|name)e?s?|categories")
_COMMENT_PATTERN = re.compile(r"# |sep=|```")
_MAX_TITLE_LINES = 6
_MAX_NAME_CHARACTERS = 200


def read_class_names(data: Any, encoding: str = "utf-8") -> list[str]:
    """Return the sorted names in `data`: a sequence, or a text file with one name per line."""
    if not isinstance(data, Iterable | os.PathLike):
        raise InputError(f"class_names is {data!r}. Pass a file or a list of names.")
    if not isinstance(data, str | os.PathLike):
        return _validate_names(list(map(str, data)))
    context, names = create_context(data, "class names", ReadOptions(encoding=encoding)), []
    with (diagnostics := Diagnostics(context.path)).collect_errors():
        names = _validate_names(_split_names(read_text(context)))
    raise_collected_errors(diagnostics)
    return names


def merge_class_names(classes: list[str], names: list[str]) -> list[str]:
    """Return the sorted `classes`, with each of `names` that matches none of them."""
    return sorted({*classes, *set(names) - match_names(names, classes).keys()})


def _split_names(text: str) -> list[str]:
    lines = [" ".join(re.split(r"[^\S\t]+", line)).strip(" \t,;") for line in text.splitlines()]
    lines = [line for line in lines if not _COMMENT_PATTERN.match(line)]
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        # Below other text, only an empty line tells a header from a class such as "label".
        if _is_header(line) and not (index and lines[index - 1]):
            lines = lines[index + 1 :]
            break
    if len(lines := list(filter(None, lines))) == 1:
        lines = re.split(r"[,;\t]", lines[0].strip("[]"))
    names = [line.strip(" \"'") for line in lines]
    if header := next((n for n in names if _is_header(n) and n.lower().startswith("class")), None):
        raise InputError(f"has the header {header!r} among its names. Remove it and any title.")
    is_numbered = all(re.match(r"\d+[.:)]?[\s,;]", name) for name in names[1:])
    if names[1:] and (is_numbered or all(re.search(r"[,;\t]", name) for name in names[-2:])):
        raise InputError(f"has several columns, as in {names[-1]!r:.200}. Keep only the names.")
    return names


def _is_header(line: str) -> bool:
    return bool(line and _HEADER_PATTERN.fullmatch(make_match_key(line.strip("\"'"))))


def _validate_names(names: list[str]) -> list[str]:
    names = list(filter(None, map(normalise_name, names)))
    if not names:
        raise InputError("--class-names has no name. Write one name on each line.")
    if invalid := [
        n for n in names if len(n) > _MAX_NAME_CHARACTERS or not any(map(str.isalpha, n))
    ]:
        raise InputError(f"{format_list(invalid, 3)} cannot describe an image. Use a few words.")
    names = sorted(group[0] for group in group_by(names, make_match_key).values())
    check_size_limits(classes=len(names))
    return names
