"""Adaptation of a saved model to a new target, without its source."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from transferable.adapting import output_paths
from transferable.adapting.annotation import csv_file
from transferable.adapting.annotation.csv_file import CHECK, TEACH, Annotation
from transferable.adapting.evaluation.data import SAVED_MODEL, EvaluationData
from transferable.adapting.fitting import FitOptions, FitResult, count_raw_columns, index_labels
from transferable.adapting.metadata import ModelMetadata
from transferable.adapting.model import Model, SavedModel, load
from transferable.adapting.predictions import Predictions
from transferable.domains import UNKNOWN, Domain, Matrix, stack_rows, to_dense
from transferable.errors import InputError
from transferable.inputs.context import ReadOptions
from transferable.inputs.schema import FEATURE_ROLES, ColumnRole
from transferable.model.student import Student

METHOD = "source_free"


def find_model(source: Any) -> Model | None:
    """Return the model that `source` is or whose directory it names, or None for source data."""
    if isinstance(source, list | tuple):
        paths = [item for item in source if isinstance(item, str | os.PathLike | Model)]
        if (model := next(filter(None, map(find_model, paths)), None)) and len(source) > 1:
            raise InputError("A saved model cannot be combined with other sources. Pass only one.")
        return model
    if isinstance(source, str | os.PathLike):
        directory = output_paths.expand_path(source)
        names = output_paths.METADATA, output_paths.WEIGHTS
        return load(directory) if all((directory / name).is_file() for name in names) else None
    return source if isinstance(source, Model) else None


def check_options(
    metadata: ModelMetadata,
    options: ReadOptions,
    method: str,
    settings: Any,
    backbone: str | None,
    open_set: bool,
    class_names: Any,
) -> None:
    """Raise InputError if an argument of `adapt` contradicts the saved model's `metadata`."""
    schema = metadata.input_schema
    saved_backbone = metadata.backbone or (metadata.encoder and metadata.encoder.text)
    get_columns = schema.get_columns_with_role
    is_valid = {
        "--method": method == "auto",
        "--set": not settings,
        "--backbone": backbone in (None, saved_backbone and saved_backbone.name),
        "--label": options.label in (None, schema.label),
        "--id": options.id in (None, *get_columns(ColumnRole.ID)),
        "--ignore": set(options.ignore).isdisjoint(get_columns(*FEATURE_ROLES)),
        "--text": set(options.text) <= set(get_columns(ColumnRole.TEXT)),
        "--category": set(options.category) <= {schema.label, *get_columns(ColumnRole.CATEGORY)},
        "--missing": set(options.missing) <= set(schema.missing),
        "--open-set": not open_set or UNKNOWN in metadata.classes,
        "--class-names": class_names is None,
        "--no-header": options.header or not schema.header,
    }
    if names := ", ".join(name for name, valid in is_valid.items() if not valid):
        raise InputError(
            f"{names} cannot be changed when the source is a saved model. Omit the option, or adapt"
            " from the source data."
        )


def describe_model(model: Model) -> list[str]:
    """Return the notes on adapting from `model`."""
    notes = ["the source is a saved model, whose columns, classes and preprocessing are reused."]
    if isinstance(model, SavedModel) and model.verdict and model.verdict.do_not_use:
        notes.append(f"the run that saved it concluded: {model.verdict.headline}")
    if UNKNOWN in model.metadata.classes:
        notes.append(f"it has the class {UNKNOWN}, so only --known labels can adapt it.")
    if not model.metadata.is_distilled:
        notes.append(
            "it is of format 1 or 2, so only --known labels can adapt it in this run. The new model"
            " inherits any medians, categories and words, which may be those of single rows."
        )
    return notes


def refit_and_compare(
    model: Model, target: Domain, X: Matrix, annotations: list[Annotation], options: FitOptions
) -> FitResult:
    """Adapt `model` to the features `X` of `target`, with the unchanged model as the baseline."""
    from transferable.adapting.source_free import adapt_without_source, average_models
    from transferable.model.class_summary import ClassSummary
    from transferable.semi_supervised.confidence import build_confidence_estimator
    from transferable.training.distillation import distil_predictor
    from transferable.training.temperature import calibrate_student

    metadata, classes, seed = model.metadata, model.metadata.classes, options.seed
    training_labels, check_labels = (csv_file.get_labels(p, annotations) for p in (TEACH, CHECK))
    rows, y = index_labels(training_labels, classes)
    summary = ClassSummary(**model.class_summary) if model.class_summary else None
    summary = None if UNKNOWN in classes else summary  # One Gaussian cannot replay unknown rows.
    student = model.predictor
    saved = student.without_calibration() if isinstance(student, Student) else student
    result = adapt_without_source(saved.predict_proba, summary, X, rows, y, seed)
    if result.is_shifted or training_labels or not isinstance(student, Student):
        teacher = result.predictor.predict_proba
        raw_count, queries = count_raw_columns(target), result.replay_rows
        if raw_count is not None:
            probes = _make_category_probes(X, raw_count, seed)
            queries = probes if queries is None else stack_rows([queries, probes])
        student = distil_predictor(
            teacher, X, source_rows=queries, raw_column_count=raw_count, seed=seed
        )
        reference: Callable[[Matrix], np.ndarray] = model.predictor.predict_proba
        if auto := result.replay_model:
            reference = average_models(reference, auto.calibrated_predictor_, auto.classes_)
        student = calibrate_student(
            student, X, build_confidence_estimator(reference, result.ensemble)
        )
    predictors = student, result.unlabelled_predictor, model.predictor
    adapted, unlabelled, baseline = (
        Predictions(target.ids, classes, predictor.predict_proba(X)) for predictor in predictors
    )
    rows = result.sample.select_representative_rows(csv_file.count_rows_per_purpose(X.shape[0]))
    annotations = csv_file.extend_annotations(
        annotations, rows, target.ids, options.check_row_count
    )
    prior = metadata.class_prior or [1 / len(classes)] * len(classes)
    data = EvaluationData(
        METHOD,
        adapted,
        {METHOD: unlabelled if training_labels else adapted, SAVED_MODEL: baseline},
        members=[],
        baselines=[SAVED_MODEL],
        source_prior=dict(zip(classes, prior, strict=True)),
        target_labels=target.labels,
        training_labels=training_labels,
        check_labels=check_labels,
        check_rows=[annotation.row for annotation in annotations if annotation.purpose == CHECK],
        weights=result.ensemble.weights if result.ensemble else {},
        column_shifts=metadata.target.compute_shifts(target) if metadata.target else [],
        is_like_top_class=True,  # Without source rows, only labels can confirm a collapse.
    )
    return FitResult(student, vars(result.summary), data, annotations)


def _make_category_probes(X: Matrix, raw_column_count: int, seed: int) -> np.ndarray:
    """Return a row for each category that `X` lacks, so that the new model retains its effect.

    Each is a random row of `X` with that category's feature as the only one after the numeric ones.
    """
    is_absent = (X[:, raw_column_count:] != 0).sum(0) == 0
    columns = raw_column_count + np.flatnonzero(is_absent)
    probes = to_dense(X[np.random.default_rng(seed).integers(X.shape[0], size=len(columns))])
    probes[:, raw_column_count:] = 0
    probes[np.arange(len(columns)), columns] = 1
    return probes
