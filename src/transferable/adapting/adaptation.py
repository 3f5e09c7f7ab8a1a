"""The `adapt` function. torch is imported only after the input has passed validation."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import transferable
from transferable.adapting import decision, named_classes, output_paths, readaptation
from transferable.adapting.annotation import csv_file, row_hashes
from transferable.adapting.annotation.conflicts import describe_conflicts
from transferable.adapting.annotation.csv_file import Annotation
from transferable.adapting.annotation.reader import read_annotations
from transferable.adapting.encoding import DEFAULT_IMAGE_BACKBONE, encode_domains, encode_new_domain
from transferable.adapting.evaluation.drift import DriftProfile
from transferable.adapting.evaluation.metrics import compute_metrics
from transferable.adapting.evaluation.outliers import describe_outliers
from transferable.adapting.evaluation.summary import EvaluationSummary, summarise_evaluation
from transferable.adapting.fitting import FitOptions, FitResult, fit_and_compare
from transferable.adapting.html.report import render_report
from transferable.adapting.metadata import ModelMetadata
from transferable.adapting.model import Model, write_results
from transferable.adapting.output_paths import (
    ANNOTATIONS,
    ROW_HASHES,
    expand_path,
    is_same_file_as_any,
)
from transferable.adapting.predictions import Predictions
from transferable.domains import UNKNOWN
from transferable.errors import InputError, check_choice
from transferable.inputs.class_names import merge_class_names, read_class_names
from transferable.inputs.context import ReadOptions
from transferable.inputs.loading import DomainPair, read_pair, read_target
from transferable.inputs.schema import format_schema_summary
from transferable.utils.atomic_io import write_json, write_text
from transferable.utils.formatting import format_list


@dataclass(frozen=True)
class Adaptation:
    """The result of `adapt`: a model, its predictions for the target, and their evaluation.

    Attributes
    ----------
    model : Model
        The adapted classifier, distilled so that it contains no rows, with its preprocessing.
    predictions : Predictions
        The predictions for the target, in its row order.
    verdict : EvaluationSummary
        Whether the model is usable and whether adaptation helped, as in verdict.json.
    metrics : dict of str to float
        The content of metrics.json.
    roles : dict of str to str
        The role of each source column, such as ``"number"``, ``"category"`` or ``"id"``.
    notes : list of str
        What was assumed, skipped or flagged in the input.
    report : str
        The content of report.html.
    to_label : str
        The content of to_label.csv.
    row_hashes : dict of str to str
        The hash of each row that `to_label` lists.
    input_paths : list of Path
        The input files, which `save` never replaces.
    """

    model: Model = field(repr=False)
    predictions: Predictions = field(repr=False)
    verdict: EvaluationSummary
    metrics: dict[str, float]
    roles: Mapping[str, str]
    notes: list[str]
    report: str = field(repr=False)
    to_label: str = field(repr=False)
    row_hashes: dict[str, str] = field(repr=False)
    input_paths: list[Path] = field(repr=False)

    def predict(self, new: Any, encoding: str = "utf-8") -> Predictions:
        """Classify `new` with the model. `Model.predict` describes the parameters."""
        return self.model.predict(new, encoding)

    def save(self, output_directory: str | Path) -> None:
        """Write the model, the predictions and the report to `output_directory`: all, or none.

        to_label.csv is written too, unless that would discard a label or an edit.
        """
        directory = expand_path(output_directory)
        with output_paths.write_run(directory, self.input_paths, []) as staging_directory:
            write_results(staging_directory, self.model, self.predictions, self.verdict)
            write_json(staging_directory / output_paths.METRICS, self.metrics)
            write_text(staging_directory / output_paths.REPORT, self.report)
            write_text(staging_directory / ANNOTATIONS, self.to_label)
            write_json(staging_directory / ROW_HASHES, self.row_hashes)
            # Checked last, since the user may have saved labels during the run.
            is_input = is_same_file_as_any(directory / ANNOTATIONS, self.input_paths)
            if is_input or not csv_file.is_replaceable(directory / ANNOTATIONS, self.to_label):
                (staging_directory / ANNOTATIONS).unlink()
                (staging_directory / ROW_HASHES).unlink()


def adapt(
    source: Any,
    target: Any,
    *,
    out: str | Path | None = None,
    known: Any = None,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    backbone: str | None = None,
    label: str | None = None,
    id: str | None = None,
    ignore: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    category: str | Sequence[str] = (),
    missing: str | float | Sequence[str | float] = (),
    class_names: str | Path | Sequence[str] | None = None,
    open_set: bool = False,
    class_weight: Mapping[Any, float] | None = None,
    min_accuracy: float | None = None,
    check_rows: int | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    known_encoding: str = "utf-8",
    seed: int = 0,
    verbose: bool = False,
) -> Adaptation:
    """Train on the labelled `source`, classify `target`, and evaluate whether adaptation helped.

    Parameters
    ----------
    source : path, DataFrame, list of image files or records, list of sources, or Model
        The labelled data: class directories of images, an image list, or a table. A model, its
        directory or an earlier result is adapted again without its data, and then fixes the
        method, the backbone and the options that describe columns. With `class_names`, it may be
        None.
    target : path, DataFrame, or list of image files or records
        The data to classify. Its labels are optional, and are used only for scoring.
    out : str or Path, optional
        The directory for the model, the predictions and the report. By default nothing is written.
    known : path or DataFrame, optional
        Labels for rows of `target`, in the format of to_label.csv. Rows with the purpose
        ``teach`` are trained on, and rows with the purpose ``check`` are only scored.
    method : str, default="auto"
        One of `method_names()`.
    settings : mapping, optional
        Hyperparameters of `method`, such as ``{"steps": 500}``.
    backbone : str, optional
        The feature extractor: for images a timm model or ``"pixels"``, and for text a
        sentence-transformers model, its directory or ``"counts"``.
    label : str, optional
        The column of class labels. By default it is inferred from the column names.
    id : str, optional
        The column of row ids. By default it is inferred, or else the row index is the id.
    ignore : str or sequence of str, default=()
        Columns to exclude from the features.
    text : str or sequence of str, default=()
        Columns to read as text, however short their values are.
    category : str or sequence of str, default=()
        Columns to read as categories, even if they contain numbers. In the label column, every
        value is then a class, including -1.
    missing : str, number or sequence of them, default=()
        Values that mean missing: ``VALUE`` in every feature column, or ``"COLUMN=VALUE"`` in one.
        ``""`` disables the detection of codes such as -999.
    class_names : path or sequence of str, optional
        Classes of images that have no labelled source, as names or a file with one on each line.
        The backbone must be a CLIP or SigLIP model.
    open_set : bool, default=False
        Whether to label rows that resemble no class ``"<unknown>"``, and not adapt to them.
    class_weight : mapping, optional
        The cost of missing a row of a class, such as ``{"fraud": 20}``. Other classes cost 1.
        It changes labels, and no probability.
    min_accuracy : float, optional
        A fraction. Predictions get the column ``accepted``, which is true above a confidence at
        which the ``check`` rows of `known` show this accuracy.
    check_rows : int, optional
        The number of ``check`` rows in to_label.csv. By default it is 50.
    header : bool, default=True
        Whether tables have a header row. Without one, the last column is the label.
    encoding : str, default="utf-8"
        The encoding of `source` and `target`, if they are text files.
    known_encoding : str, default="utf-8"
        The encoding of `known`, if it is a text file.
    seed : int, default=0
        The random seed for training.
    verbose : bool, default=False
        Whether to print the inferred schema and the notes before training.

    Returns
    -------
    Adaptation
        The model, its predictions for `target`, and their evaluation.

    Raises
    ------
    InputError
        If the input or an option is invalid. Nothing is written.

    See Also
    --------
    load : Load a saved model.

    Examples
    --------
    >>> result = transferable.adapt("leeds.csv", "hull.csv", label="disease")  # doctest: +SKIP
    >>> print(result.verdict)  # doctest: +SKIP
    >>> result.save("model")  # doctest: +SKIP
    """
    settings = _validate_settings(method, settings or {})
    decision.check_min_accuracy(min_accuracy)
    if check_rows is not None and not (isinstance(check_rows, Integral) and check_rows > 0):
        raise InputError(f"--check-rows is {check_rows!r}. Pass a positive integer, such as 200.")
    if source is None and class_names is None:
        raise InputError("There is no source. Pass both SOURCE and TARGET, or --class-names.")
    model = source.model if isinstance(source, Adaptation) else readaptation.find_model(source)
    inputs = {"source": source, "target": target, "known": known, "class_names": class_names}
    input_paths = _collect_paths([source, target, known])
    input_paths += _collect_paths(class_names if isinstance(class_names, str | Path) else None)
    if out is not None:
        _check_output_directory(out := expand_path(out), input_paths, None if model else source)
    options: dict[str, Any] = {"label": label, "id": id, "header": header, "encoding": encoding}
    options |= {"ignore": ignore, "text": text, "category": category, "missing": missing}
    backbone = backbone and str(backbone)
    if model:
        arguments = method, settings, backbone, open_set, class_names
        readaptation.check_options(model.metadata, ReadOptions(**options), *arguments)
        classes = model.metadata.classes
        pair = read_target(target, model.metadata.input_schema, classes, encoding)
        pair.notes.extend(readaptation.describe_model(model))
    else:
        pair, classes = _read_domains(source, target, class_names, options)
    annotations = [] if known is None else read_annotations(known, pair, classes, known_encoding)
    directories = [path.parent for path in _collect_paths(known)] + _collect_paths(out)
    row_hashes.check_row_hashes(annotations, pair, [d / ROW_HASHES for d in directories])
    all_classes = _add_target_classes(classes, annotations, open_set, is_saved_model=bool(model))
    rule = model.metadata.decision if model else decision.DecisionRule()
    rule = rule.with_options(class_weight, min_accuracy, all_classes)
    pair.notes.extend(describe_outliers(pair))
    if verbose:
        lines = format_schema_summary(pair.schema) + [f"note: {note}" for note in pair.notes]
        print(*lines, sep="\n", flush=True)

    fit_options = FitOptions(all_classes, method, settings, seed, check_rows, open_set)
    if model:
        X, fields = encode_new_domain(pair.target, model.metadata), dict(model.metadata)
        fit = readaptation.refit_and_compare(model, pair.target, X, annotations, fit_options)
    else:
        name_rows = named_classes.embed_named_classes(
            pair, classes, backbone or DEFAULT_IMAGE_BACKBONE
        )
        matrices, fields = encode_domains([*pair.sources, pair.target], backbone)
        if name_rows and not pair.sources:
            pair, matrices = named_classes.use_names_as_source(pair, matrices, name_rows)
            name_rows = None
        X, fit = matrices[-1], fit_and_compare(pair, matrices, annotations, fit_options, name_rows)
    fields |= {"settings": settings, "seed": seed, "classes": all_classes}
    fields["target"] = DriftProfile.from_target(pair.target, X)
    fit = replace(fit, data=fit.data.with_rule(rule))
    result = _build_result(fit, pair, fields, inputs, input_paths)
    if out is not None:
        result.save(out)
        path = Path(out, ANNOTATIONS)
        is_input = is_same_file_as_any(path, input_paths)
        if not is_input and not csv_file.is_replaceable(path, result.to_label):
            result.notes.append(describe_conflicts(path, annotations, pair, classes))
            if verbose:
                print(f"note: {result.notes[-1]}")
    return result


def _check_output_directory(out: Path, input_paths: list[Path], source_data: Any) -> None:
    output_paths.check_output_directory(out, input_paths)
    if is_same_file_as_any(out, _collect_paths(source_data)):
        raise InputError(
            f"{out} is the source directory, and with a model in it would be read as a saved"
            " model. Choose another --out."
        )


def _read_domains(
    source: Any, target: Any, class_names: Any, options: dict[str, Any]
) -> tuple[DomainPair, list[str]]:
    """Return the domains, and the classes of `source` together with those in `class_names`."""
    names = [] if class_names is None else read_class_names(class_names, options["encoding"])
    pair = read_pair(source, target, class_names=names, **options)
    classes = merge_class_names(sorted(set(pair.source_labels)), names)
    if names:
        named_classes.check_named_classes(pair, classes)
    return pair, classes


def _add_target_classes(
    classes: list[str], annotations: list[Annotation], open_set: bool, is_saved_model: bool
) -> list[str]:
    """Return `classes` with those that `annotations` teach, and with `UNKNOWN` if `open_set`."""
    training_classes = csv_file.get_labels(csv_file.TEACH, annotations).values()
    all_classes = sorted({*classes, *training_classes, *[UNKNOWN] * bool(open_set)})
    if is_saved_model and (new_classes := sorted(set(all_classes) - set(classes))):
        raise InputError(
            f"--known teaches {format_list(new_classes)}, and a saved model cannot gain a class."
            " Adapt from the source data, or clear those labels."
        )
    return all_classes


def _build_result(
    fit: FitResult,
    pair: DomainPair,
    metadata_fields: dict[str, Any],
    inputs: dict[str, Any],
    input_paths: list[Path],
) -> Adaptation:
    """Evaluate `fit`, and complete `metadata_fields` with the outcome."""
    data, to_label = fit.data, row_hashes.add_cell_hashes(fit.annotations, pair)
    summary = summarise_evaluation(data)
    outcome: dict[str, Any] = {
        "method": data.method,
        "class_prior": [round(data.source_prior[name], 6) for name in metadata_fields["classes"]],
        "decision": data.adapted.rule,
        "is_distilled": True,
        "input_schema": pair.schema,
        "training_label_count": len(data.training_labels),
        "rejection": summary.headline if summary.do_not_use else None,
    }
    metadata = ModelMetadata(**metadata_fields | outcome)
    return Adaptation(
        Model(metadata, fit.student, fit.class_summary),
        data.adapted.with_labels(data.training_labels),
        summary,
        compute_metrics(data, summary),
        pair.schema.roles,
        pair.notes,
        render_report(metadata, pair, data, summary, to_label, inputs),
        csv_file.to_csv(to_label),
        row_hashes.compute_row_hashes(to_label, pair.target),
        input_paths,
    )


def _validate_settings(method: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with each value converted to the type that `method` declares."""
    check_choice(method, transferable.method_names(), "method")
    if method == "target_supervised":
        raise InputError(
            "target_supervised is an upper bound. To learn from target labels, use --known."
        )
    if "random_state" in settings:
        raise InputError("random_state cannot be set with --set. Use --seed instead.")
    params = transferable.create(method, **settings).get_params() if settings else {}
    return {name: params[name] for name in settings}


def _collect_paths(data: Any) -> list[Path]:
    if isinstance(data, list | tuple):
        return [path for item in data for path in _collect_paths(item)]
    return [expand_path(data)] if isinstance(data, str | os.PathLike) else []
