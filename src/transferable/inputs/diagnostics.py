"""Errors and notes about an input, collected so that one message can report all of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from transferable.errors import InputError

MAX_REPORTED_ERRORS = 1_000


@dataclass(frozen=True)
class Diagnostics:
    """Append-only lists of messages, each prefixed with `path`.

    An error makes the input unusable. A note reports an assumption or skipped data.
    """

    path: Path
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_error(self, message: str) -> None:
        self.errors.append(f"{self.path}: {message}")

    def add_note(self, message: str) -> None:
        self.notes.append(f"{self.path}: {message}".encode(errors="replace").decode())

    def add_messages(self, other: Diagnostics) -> None:
        self.errors.extend(other.errors)
        self.notes.extend(other.notes)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record an exception caused by the input, so that validation continues after the block."""
        try:
            yield
        except InputError as error:
            self.add_error(str(error))
        except (OSError, UnicodeError) as error:
            self.add_error(f"cannot be read: {error}")


def raise_collected_errors(*diagnostics: Diagnostics) -> None:
    """Raise one InputError that lists the distinct errors in `diagnostics`, if there are any."""
    errors = list(dict.fromkeys(error for entry in diagnostics for error in entry.errors))
    if len(errors) == 1:
        raise InputError(errors[0])
    if errors:
        heading = f"{len(errors):,} problems in the input:"
        omitted = ["..."] if len(errors) > MAX_REPORTED_ERRORS else []
        raise InputError("\n  ".join([heading, *errors[:MAX_REPORTED_ERRORS], *omitted]))


@contextmanager
def wrap_parser_errors(name: str) -> Iterator[None]:
    """Convert any exception to InputError: parsers raise arbitrary types on a corrupt file."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"is not a readable {name} file ({error}). Export it again.") from error
