"""The `transferable` command. Subcommands import their dependencies lazily, so --help is fast."""

import gc
import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import transferable
from transferable.errors import InputError, exit_on_user_error
from transferable.runtime.compute.huge_pages import enable_huge_pages
from transferable.utils.progress import enable_progress_bars

Encoding = Annotated[str, Option(metavar="NAME", help="Encoding of text files, such as cp1252.")]

app = typer.Typer(
    help="Adapt a classifier from a labelled source domain to an unlabelled target domain.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def adapt(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="SOURCE... TARGET",
            help="Each SOURCE is labelled data (class directories, a list or a table), or a saved"
            " model. TARGET is the data to classify, whose labels are only for scoring.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Directory for the results and the model.")],
    known: Annotated[
        Path | None, Option(metavar="FILE", help="Labels for TARGET: to_label.csv, filled in.")
    ] = None,
    method: Annotated[str, Option(metavar="M", help="Such as tat, acda or source_only.")] = "auto",
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A hyperparameter of the method. Repeatable."),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            metavar="B",
            help="For images: a timm model, or 'pixels'. For text: a sentence-transformers model,"
            " its directory, or 'counts'.",
        ),
    ] = None,
    label: Annotated[str | None, Option(metavar="COLUMN", help="The column of labels.")] = None,
    id: Annotated[str | None, Option(metavar="COLUMN", help="The column of row ids.")] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to exclude. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to read as text. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="A column to read as categories, even if it contains numbers. In the label column,"
            " every value is then a class. Repeatable.",
        ),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="A value that means missing in every feature column, or COLUMN=VALUE for one"
            " column. '' disables the detection of codes such as -999. Repeatable.",
        ),
    ] = None,
    class_names: Annotated[
        Path | None,
        Option(metavar="FILE", help="Classes of images, one name on each line. Needs no SOURCE."),
    ] = None,
    open_set: Annotated[
        bool, Option("--open-set", help="Label rows that resemble no class <unknown>.")
    ] = False,
    class_weight: Annotated[
        list[str] | None,
        Option(metavar="CLASS=WEIGHT", help="The cost of missing a row of CLASS. Repeatable."),
    ] = None,
    min_accuracy: Annotated[
        float | None,
        Option(
            metavar="FRACTION", help="Accept only rows on which check labels show this accuracy."
        ),
    ] = None,
    check_rows: Annotated[
        int | None, Option(metavar="N", help="The number of check rows to label, instead of 50.")
    ] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="Tables have no header row, and the label is last.")
    ] = False,
    encoding: Encoding = "utf-8",
    known_encoding: Annotated[str, Option(metavar="NAME", help="Encoding of --known.")] = "utf-8",
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Random seed.")] = 0,
) -> None:
    """Train on each SOURCE, classify TARGET, and evaluate whether adaptation helped."""
    from transferable.adapting.output_paths import ANNOTATIONS, PREDICTIONS, REPORT

    *sources, target = paths
    result = transferable.adapt(
        sources[0] if len(sources) == 1 else sources or None,
        target,
        out=out,
        known=known,
        method=method,
        settings=dict(map(_parse_setting, settings or [])),
        backbone=backbone,
        label=label,
        id=id,
        ignore=ignore or [],
        text=text or [],
        category=category or [],
        missing=missing or [],
        class_names=class_names,
        open_set=open_set,
        class_weight=dict(map(_parse_class_weight, class_weight or [])),
        min_accuracy=min_accuracy,
        check_rows=check_rows,
        header=not no_header,
        encoding=encoding,
        known_encoding=known_encoding,
        seed=seed,
        verbose=True,
    )
    print(result.verdict)
    print(f"Wrote {out / PREDICTIONS}, {out / REPORT} and the model.")
    if known is None and result.verdict.scores is None:
        print(f"Next: label rows in the report or in {out / ANNOTATIONS}, and add --known FILE.")


@app.command()
def predict(
    directory: Annotated[Path, Argument(metavar="DIR", help="The --out directory of `adapt`.")],
    new: Annotated[Path, Argument(help="Data of the type that the model was adapted on.")],
    out: Annotated[Path, Option(metavar="FILE", help="CSV file for the predictions.")],
    encoding: Encoding = "utf-8",
) -> None:
    """Classify NEW with a saved model."""
    from transferable.adapting.model import DoNotUseWarning, UnlikeTargetWarning
    from transferable.adapting.output_paths import METADATA, WEIGHTS, check_output_file, expand_path
    from transferable.utils.atomic_io import write_text

    directory, new, out = map(expand_path, (directory, new, out))
    check_output_file(out, [new, directory / METADATA, directory / WEIGHTS])
    with warnings.catch_warnings(action="ignore", category=UnlikeTargetWarning):
        warnings.simplefilter("ignore", DoNotUseWarning)  # Both are printed below.
        predictions = (model := transferable.load(directory)).predict(new, encoding)
    if model.metadata.rejection:
        print(f"warning: {model.metadata.rejection}", file=sys.stderr)
    for note in predictions.notes:
        print(f"note: {note}")
    for warning in predictions.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    write_text(out, predictions.to_csv())
    print(f"Wrote {out}.")


@app.command()
def export(
    directory: Annotated[Path, Argument(metavar="DIR", help="The --out directory of `adapt`.")],
    out: Annotated[Path, Option(metavar="FILE", help="The ONNX file to write.")],
) -> None:
    """Write a saved model, with its backbone, as one ONNX file."""
    from transferable.adapting.model import DoNotUseWarning

    with warnings.catch_warnings(record=True, action="always", category=DoNotUseWarning) as records:
        transferable.export(directory, out)
    for record in records:
        print(f"warning: {record.message}", file=sys.stderr)
    print(f"Wrote {out}.")


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """Split NAME=VALUE, and parse the value as YAML, as in params.yaml."""
    import yaml

    name, separator, value = assignment.partition("=")
    with suppress(yaml.YAMLError):
        if separator:
            return name.strip(), yaml.safe_load(value)
    raise InputError(f"--set {assignment!r} is not NAME=VALUE, as in --set steps=500.")


def _parse_class_weight(assignment: str) -> tuple[str, Any]:
    name, separator, weight = assignment.rpartition("=")
    if not separator:
        raise InputError(f"--class-weight {assignment!r} is not CLASS=WEIGHT, as in fraud=20.")
    return name.strip(), weight


def main() -> None:
    enable_huge_pages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The console may not be UTF-8.
    enable_progress_bars()
    # Importing torch allocates a million live objects, which the collector scans for a second.
    gc.set_threshold(100_000)
    with exit_on_user_error():
        try:
            app()
        finally:
            gc.freeze()
