"""Errors that a user can correct, reported as one message without a traceback."""

import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Invalid data or settings. The message names the file, row or parameter, and the fix."""


class TooLargeError(InputError):
    """A job needs more memory than a stated limit. It is raised before the allocation."""


def check_choice(name: str, valid_names: list[str], noun: str) -> None:
    """Raise InputError unless `name` is in `valid_names`. The message calls it a `noun`."""
    if name not in valid_names:
        matches = get_close_matches(str(name).lower(), valid_names, 1)
        choices = ", ".join(valid_names)
        hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {choices}."
        raise InputError(f"There is no {noun} {name!r}. {hint}")


def format_validation_error(error: ValidationError, *key_path: str, prefix: str = "") -> str:
    """Return a line for each invalid field in `error`, with its path below `key_path` and value."""
    lines = []
    for field in error.errors():
        path = ".".join(map(str, (*key_path, *field["loc"]))) or "top level"
        message = field["msg"]
        if field["type"] == "extra_forbidden":
            message = "no such parameter. Check its spelling and its indentation."
        elif not isinstance(field["input"], dict):
            message += f", but it is {reprlib.repr(field['input'])}."
        lines.append(f"{prefix}{path}: {message}")
    return "\n".join(lines)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Convert an InputError or an OSError to one message and exit status 1."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
