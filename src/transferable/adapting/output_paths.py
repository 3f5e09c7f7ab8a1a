"""Names of the output files, and checks that writing them overwrites none of the user's data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from transferable.adapting.annotation.csv_file import is_annotation_file
from transferable.adapting.metadata import read_stored_metadata
from transferable.adapting.migration import get_unsupported_file_names
from transferable.adapting.transaction import recover_directory, replace_files_atomically
from transferable.domains import hash_file
from transferable.errors import InputError
from transferable.utils.atomic_io import read_json, write_json

METADATA, WEIGHTS = "model.json", "model.safetensors"
PREDICTIONS, PROBABILITIES = "predictions.csv", "probabilities.csv"
REPORT, SUMMARY, METRICS = "report.html", "verdict.json", "metrics.json"
MANIFEST = ".run.json"  # The hash of each of `RUN_FILES`, which identifies it without model.json.
ANNOTATIONS, ROW_HASHES = "to_label.csv", ".to_label.json"  # Replaced together or not at all.
# Every run replaces these. A valid model.json marks the others as an earlier run's output.
RUN_FILES = METADATA, WEIGHTS, PREDICTIONS, REPORT, PROBABILITIES, SUMMARY, METRICS


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, accept a file name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))


@contextmanager
def write_run(
    directory: Path, input_paths: list[Path], obsolete_names: list[str]
) -> Iterator[Path]:
    """Check `directory`, run `replace_files_atomically` on it, and update its manifest."""
    check_output_directory(directory, input_paths)
    with replace_files_atomically(directory, obsolete_names) as staging_directory:
        yield staging_directory
        paths = filter(Path.exists, (staging_directory / name for name in RUN_FILES))
        hashes = {n: x for n, x in _read_manifest(directory).items() if n not in obsolete_names}
        write_json(staging_directory / MANIFEST, hashes | {p.name: hash_file(p) for p in paths})


def check_output_directory(directory: Path, input_paths: list[Path]) -> None:
    """Raise InputError if a run cannot write to `directory` without overwriting the user's data."""
    recover_directory(directory)
    content = read_stored_metadata(directory / METADATA)
    protected_names = get_unsupported_file_names(content) if content else RUN_FILES
    manifest = _read_manifest(directory)
    for name in RUN_FILES:
        check_output_file(path := directory / name, input_paths)
        if name not in protected_names or not os.path.lexists(path):
            continue
        # DVC deletes a stage's outputs, such as model.json, and leaves the run's other files.
        if not (name in manifest and path.exists() and manifest[name] == hash_file(path)):
            raise InputError(
                f"{path} is not from an earlier run, and would be replaced."
                " Move it, or choose another --out."
            )


def check_output_file(path: Path, input_paths: list[Path]) -> None:
    """Raise InputError if `path` is not writable, is in `input_paths` or may contain labels."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Choose another --out.")
    if is_same_file_as_any(path, input_paths):
        raise InputError(f"{path} is an input, and would be replaced. Choose another --out.")
    if is_annotation_file(path):
        raise InputError(f"{path} may hold labels, and would be replaced. Choose another --out.")
    ancestor = next(parent for parent in path.absolute().parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"{ancestor} is not a writable directory. Choose another --out.")


def is_same_file_as_any(path: Path, others: list[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _read_manifest(directory: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(read_json(directory / MANIFEST))
    return {}
