"""report.html: the self-contained report of one run."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from transferable.adapting.annotation.csv_file import Annotation
from transferable.adapting.evaluation.data import MAJORITY, EvaluationData
from transferable.adapting.evaluation.summary import EvaluationSummary
from transferable.adapting.html.annotation_form import build_annotation_form
from transferable.adapting.html.confidence_charts import build_confidence_charts
from transferable.adapting.metadata import ModelMetadata
from transferable.domains import Domain
from transferable.inputs.loading import DomainPair
from transferable.inputs.schema import summarise_schema
from transferable.measures.classification import Scores
from transferable.report.rendering.html import render_template
from transferable.report.rendering.thumbnails import encode_thumbnail
from transferable.utils.formatting import format_list

MAX_UNCERTAIN_ROWS = 24
MAX_EXCERPT_CHARACTERS = 200
MAX_SHIFTED_COLUMNS = 10
MAX_MATRIX_CLASSES = 40


def render_report(
    metadata: ModelMetadata,
    pair: DomainPair,
    data: EvaluationData,
    summary: EvaluationSummary,
    annotations: list[Annotation],
    inputs: dict[str, Any],
) -> str:
    """Render the page. `inputs` holds the arguments of `adapt` that can be files."""
    uncertain_rows = data.find_uncertain_rows(MAX_UNCERTAIN_ROWS)
    has_known = inputs["known"] is not None
    return render_template(
        "adapt.html",
        metadata=metadata,
        pair=pair,
        is_from_names=inputs["source"] is None,
        input_names={role: _format_input_name(value) for role, value in inputs.items()},
        schema_summary=summarise_schema(pair.schema),
        summary=summary,
        name=data.name,
        baseline=data.baseline,
        methods=_build_method_rows(data),
        classes=_build_class_rows(data),
        confusion=_build_confusion_table(data.scores) if data.scores else None,
        charts=build_confidence_charts(data),
        shifts=data.column_shifts[:MAX_SHIFTED_COLUMNS],
        uncertain=[_build_uncertain_row(data, pair.target, row) for row in uncertain_rows],
        form=build_annotation_form(pair, metadata.classes, annotations, has_known),
    )


def _format_input_name(data: Any) -> str:
    """Return the last components of the paths in `data`, or "" for in-memory data."""
    items = data if isinstance(data, list | tuple) else [data]
    names = [Path(item).absolute().name for item in items if isinstance(item, str | Path)]
    return format_list(names, 3)


def _build_method_rows(data: EvaluationData) -> list[dict[str, Any]]:
    """List the final model, the candidates, the majority class and the semi-supervised learners."""
    agreement, scores = {}, {}
    for name, predictions in ({data.name: data.adapted} | data.candidates).items():
        agreement[name] = np.mean(np.array(predictions.labels, object) == data.predicted_labels)
        scores[name] = data.compute_scores(predictions)
    if data.scores:
        agreement[MAJORITY] = np.mean(data.predicted_labels == data.majority_class)
        ones = np.ones((len(data.true_labels), 1))
        scores[MAJORITY] = Scores.from_probabilities(data.true_labels, ones, [data.majority_class])
    columns: dict[str, dict] = {"weight": data.weights, "agreement": agreement, "scores": scores}
    names = agreement | data.weights
    return [{"name": n} | {key: column.get(n) for key, column in columns.items()} for n in names]


def _build_class_rows(data: EvaluationData) -> list[dict[str, Any]]:
    source, before = Counter(data.source_prior), Counter(data.candidates[data.baseline].labels)
    counts = {"source": source, "before": before, "after": Counter(data.predicted_labels)}
    return [
        {"name": name, "scores": data.scores and data.scores.classes[name]}
        | {key: counter[name] / counter.total() for key, counter in counts.items()}
        for name in (data.scores.classes if data.scores else data.adapted.classes)
    ]


def _build_confusion_table(scores: Scores) -> dict[str, Any]:
    """Return the matrix's classes (none above `MAX_MATRIX_CLASSES`) and most frequent errors."""
    cells = [
        (count, label, prediction)
        for label, row in scores.confusion.items()
        for prediction, count in row.items()
    ]
    used = {name for _, *names in cells for name in names}
    classes = [n for n in scores.classes if n in used] if len(used) <= MAX_MATRIX_CLASSES else []
    errors = sorted((cell for cell in cells if cell[1] != cell[2]), key=lambda cell: -cell[0])
    return {"classes": classes, "errors": errors[:MAX_MATRIX_CLASSES]}


def _build_uncertain_row(data: EvaluationData, target: Domain, index: int) -> dict[str, Any]:
    row, probabilities = target.select_rows([index]), data.adapted.probabilities[index]
    top_indices = np.argsort(-probabilities, kind="stable")[:2]
    return {
        "id": row.ids[0],
        "top_classes": [(data.adapted.classes[i], probabilities[i]) for i in top_indices],
        "label": data.labels[index],
        "thumbnail": row.images and encode_thumbnail(row.images[0], row.pixel_range),
        "text": row.texts and row.texts[0][:MAX_EXCERPT_CHARACTERS],
    }
