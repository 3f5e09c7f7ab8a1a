"""Fitting of the requested method, its semi-supervised ensemble, and the baselines."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import transferable
from transferable.adapting.annotation import csv_file
from transferable.adapting.annotation.csv_file import CHECK, TEACH, Annotation
from transferable.adapting.evaluation.data import BASELINE, LABELS_ALONE, EvaluationData
from transferable.adapting.evaluation.drift import DriftProfile
from transferable.adapting.evaluation.leakage import find_leaking_columns
from transferable.adapting.predictions import Predictions
from transferable.domains import Domain, Matrix, stack_rows
from transferable.errors import TooLargeError
from transferable.inputs.loading import DomainPair
from transferable.measures.calibration import predict_effect
from transferable.model.multi_source import fit_to_sources
from transferable.model.student import Student
from transferable.utils.sampling import sample_indices

if TYPE_CHECKING:
    from transferable.model.predictor import Predictor

# Rows per domain for the A-distance. The maximum bounds its cost at about a second.
MIN_DISTANCE_ROWS, MAX_DISTANCE_ROWS = 10, 1_000


@dataclass(frozen=True)
class FitResult:
    student: Student
    class_summary: dict[str, np.ndarray]  # The fields of a `ClassSummary`.
    data: EvaluationData
    annotations: list[Annotation]  # The rows of to_label.csv.


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `adapt` that affect a fit, and the model's `classes`."""

    classes: list[str]
    method: str
    settings: dict[str, Any]
    seed: int
    check_row_count: int | None
    open_set: bool


def fit_and_compare(
    pair: DomainPair,
    matrices: list[Matrix],
    annotations: list[Annotation],
    options: FitOptions,
    name_rows: tuple[np.ndarray, np.ndarray] | None,
) -> FitResult:
    """Fit the method and the baselines, and distil and calibrate the final classifier.

    `matrices` are the features of each source and then of the target. The only target labels used
    in training are the `annotations` with the purpose `teach`. `name_rows` are the embeddings and
    labels of the names of all classes, if some class has only a name.
    """
    from transferable.adapting.evaluation.single_class import is_like_top_class
    from transferable.adapting.gates import fit_gates
    from transferable.model.class_extension import add_gates, map_classes
    from transferable.model.class_summary import summarise_classes
    from transferable.semi_supervised import confidence, ensemble, learners, sampling
    from transferable.training.distillation import distil_predictor
    from transferable.training.temperature import calibrate_student

    source, target = stack_rows(matrices[:-1]), matrices[-1]
    classes, method, seed = options.classes, options.method, options.seed
    y = np.searchsorted(np.array(classes, object), np.array(pair.source_labels, object))
    training_labels, check_labels = (csv_file.get_labels(p, annotations) for p in (TEACH, CHECK))
    gates, known_target = fit_gates(source, y, target, classes, name_rows, options.open_set)
    source_classes = [classes[index] for index in np.unique(y)]
    row_counts = [matrix.shape[0] for matrix in matrices[:-1]]

    def fit_method(name: str, **params: Any) -> Any:
        if name == "auto" and pair.source.images == []:  # No image is near an embedded name.
            params["without"] = (*params.get("without", ()), "novelty")
        estimator = transferable.create(name, random_state=seed, **params)
        return fit_to_sources(estimator, source, y, row_counts, known_target)

    def extend_classes(predictor: Predictor, is_calibrated: bool = False) -> Predictor:
        selected = [gate.calibrated if is_calibrated else gate.predictor for gate in gates]
        return add_gates(map_classes(predictor, source_classes, classes), selected, is_calibrated)

    def predict_target(predictor: Predictor | Student) -> Predictions:
        return Predictions(pair.target.ids, classes, predictor.predict_proba(target))

    model = fit_method(method, **options.settings)
    auto = model if method == "auto" else fit_method("auto")  # It calibrates every method.
    candidates = ensemble.get_candidate_predictors(method, model)
    members = list(candidates)[1:]
    if BASELINE not in candidates and not (auto is model and options.settings):
        candidates[BASELINE] = auto.members_["source only"]  # Refitting would give the same model.
    # The other baselines can be compared only on labelled target rows.
    has_labels = training_labels or check_labels or pair.target.has_labels
    for name in ensemble.BASELINE_METHODS if has_labels else [BASELINE]:
        if name not in candidates:
            with suppress(TooLargeError):
                candidates[name] = fit_method(name).predictor_
    candidates = {name: extend_classes(predictor) for name, predictor in candidates.items()}
    predictions = {name: predict_target(predictor) for name, predictor in candidates.items()}
    baselines = [name for name in ensemble.BASELINE_METHODS if name in predictions]

    sample = replace(sampling.DomainSample.from_arrays(source, y, target), class_count=len(classes))
    supervised = None
    if training_labels:
        rows, target_y = index_labels(training_labels, classes)
        supervised = ensemble.fit_with_target_labels(sample, candidates, rows, target_y)
        if len(set(target_y)) > 1:
            predictions[LABELS_ALONE] = predict_target(
                learners.fit_labels_alone(sample, rows, target_y)
            )
            baselines.append(LABELS_ALONE)
    # The labels reach the student only through the teacher, which discounts a mistyped one.
    teacher = (supervised.predictor if supervised else candidates[method]).predict_proba
    raw_count = count_raw_columns(pair.target)
    student = distil_predictor(
        teacher, target, source_rows=source, raw_column_count=raw_count, seed=seed
    )
    reference = extend_classes(auto.calibrated_predictor_, is_calibrated=True).predict_proba
    student = calibrate_student(
        student, target, confidence.build_confidence_estimator(reference, supervised)
    )
    adapted, effect = predict_target(student), None
    if not training_labels:
        predictions[method] = adapted
        rows = sample.target_indices
        labels = (predictions[name].label_indices[rows] for name in (method, BASELINE))
        effect = predict_effect(reference(target[rows]), *labels)
    rows = sample.select_representative_rows(csv_file.count_rows_per_purpose(target.shape[0]))
    annotations = csv_file.extend_annotations(
        annotations, rows, pair.target.ids, options.check_row_count
    )
    prior = np.bincount(y, minlength=len(classes)) / len(y)
    data = EvaluationData(
        method,
        adapted,
        predictions,
        members=members,
        baselines=baselines,
        source_prior=dict(zip(classes, prior.tolist(), strict=True)),
        target_labels=pair.target.labels,
        training_labels=training_labels,
        check_labels=check_labels,
        check_rows=[annotation.row for annotation in annotations if annotation.purpose == CHECK],
        weights=supervised.weights if supervised else {},
        a_distance=_estimate_a_distance(source, target),
        column_shifts=DriftProfile.from_sources(pair.sources).compute_shifts(pair.target),
        leaking_columns=find_leaking_columns(pair),
        is_like_top_class=is_like_top_class(sample, adapted.probabilities),
        is_like_baseline_class=is_like_top_class(sample, predictions[BASELINE].probabilities),
        expected_effect=effect,
        unknown_fraction=auto.unknown_fraction_,
    )
    summary = summarise_classes(source, y, len(classes))
    summary = summarise_classes(target, adapted.label_indices, len(classes), summary)
    return FitResult(student, vars(summary), data, annotations)


def count_raw_columns(domain: Domain) -> int | None:
    """Count the numeric features that precede encoded categories. None in any other layout."""
    has_categories = domain.raw and not domain.texts  # Text features precede the numeric ones.
    return domain.table.shape[1] if has_categories and domain.table is not None else None


def index_labels(labels: dict[int, str], classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of `labels`, and the index of each label in `classes`."""
    return np.array(list(labels), int), np.array(list(map(classes.index, labels.values())), int)


def _estimate_a_distance(*matrices: Matrix) -> float | None:
    if min(matrix.shape[0] for matrix in matrices) < MIN_DISTANCE_ROWS:
        return None
    rng = np.random.default_rng(0)
    samples = (X[sample_indices(X.shape[0], MAX_DISTANCE_ROWS, rng, sort=False)] for X in matrices)
    return transferable.a_distance(*samples)
