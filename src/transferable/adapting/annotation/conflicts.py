"""The note on a to_label.csv that a run did not replace."""

from dataclasses import replace
from pathlib import Path

from transferable.adapting.annotation.csv_file import Annotation
from transferable.adapting.annotation.reader import read_annotations
from transferable.adapting.annotation.row_hashes import check_row_hashes
from transferable.adapting.output_paths import ROW_HASHES
from transferable.errors import InputError
from transferable.inputs.loading import DomainPair
from transferable.utils.formatting import format_count, format_list

MAX_NAMED_ROWS = 10


def describe_conflicts(
    path: Path, annotations: list[Annotation], pair: DomainPair, classes: list[str]
) -> str:
    """Explain how the file at `path` differs from the `annotations` that the run used."""
    prefix = f"{path} was not replaced, since it contains"
    try:
        stored = [a for a in read_annotations(path, replace(pair, notes=[]), classes) if a.label]
        check_row_hashes(stored, pair, [path.with_name(ROW_HASHES)])
    except InputError:
        return (
            f"{prefix} labels or edits that this run cannot read or match to the target. To get a"
            " new file, move it away or download one from the report."
        )
    used = {annotation.row: annotation for annotation in annotations}
    if conflicts := [a.name for a in stored if used.get(a.row, a) != a]:
        return (
            f"{prefix} {format_count(len(conflicts), 'label')} that --known contradicts, for the"
            f" ids {format_list(conflicts, MAX_NAMED_ROWS)}. This run used those of --known."
            f" Delete {path} if it is out of date."
        )
    if unused := [annotation.name for annotation in stored if annotation.row not in used]:
        return (
            f"{prefix} {format_count(len(unused), 'label')} that this run did not use, for the ids"
            f" {format_list(unused, MAX_NAMED_ROWS)}. To use them, add --known {path}"
        )
    return f"{prefix} edits other than labels, or has been saved in another format."
