"""The train stage: one method on one benchmark, with its tasks and seeds in parallel."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from safetensors.numpy import save

from transferable.datasets.tasks import NAMES_SUFFIX, SOURCE_SEPARATOR
from transferable.domains import UNKNOWN, UNLABELLED
from transferable.errors import TooLargeError
from transferable.measures.cross_validation import assign_folds
from transferable.methods.registry import create, get_method_class
from transferable.model.multi_source import fit_to_sources
from transferable.pipeline.paths import RUNS_DIRECTORY
from transferable.pipeline.plan.schema import TrainPlan
from transferable.pipeline.storage import RunRecord, TaskRecord, read_labels, read_rows
from transferable.runtime.parallel.jobs import run_jobs
from transferable.solvers.novelty import GATE_THRESHOLD, fit_unknown_gate, select_ungated_rows
from transferable.utils.atomic_io import replace_directory_atomically

# The arguments are a benchmark, a domain and the task's source domain.
DomainReader = Callable[[str, str, str], Any]


@dataclass(frozen=True)
class FitJob:
    """The complete input of one fit. Only an upper bound's `source` is the labelled target."""

    method: str
    settings: dict[str, Any]
    source_labels: np.ndarray
    source: Any
    target: Any
    scored: Any
    source_row_counts: list[int]  # Of each source domain in `source`.
    is_open_set: bool  # Whether rows that resemble no source class are labelled `UNKNOWN`.


@dataclass(frozen=True)
class FitResult:
    classes: list[str]
    predictions: np.ndarray
    confidence: np.ndarray
    precision: str
    components: int | None
    history: dict[str, list[tuple[int, float]]]


def train_method(benchmark: str, name: str, read_domain: DomainReader = read_rows) -> None:
    """Write `run.json`, and each row's predicted class and confidence for every task and seed."""
    plan = TrainPlan.load(benchmark, name)
    fits = [(task.name, seed) for task in plan.tasks for seed in plan.seeds]
    jobs = _build_jobs(benchmark, plan, read_domain)
    run_job = _cross_validate_job if get_method_class(plan.method).is_upper_bound else _run_fit
    results = run_jobs(run_job, jobs, f"{name} on {benchmark}", len(fits))
    tasks, arrays = {}, {}
    for (task, seed), result in zip(fits, results, strict=True):
        if isinstance(result, str):
            tasks[task] = TaskRecord(unavailable=result)
            continue
        tasks[task] = TaskRecord(classes=result.classes)
        arrays[f"{task}/{seed}/class"] = result.predictions
        arrays[f"{task}/{seed}/confidence"] = result.confidence
    completed = [result for result in results if isinstance(result, FitResult)]
    record = RunRecord(
        fingerprint=plan.fingerprint,
        precision=" and ".join(sorted({result.precision for result in completed})),
        components=next(filter(None, (result.components for result in completed)), None),
        seeds=plan.seeds,
        tasks=tasks,
        losses=_average_losses(completed),
    )
    with replace_directory_atomically(RUNS_DIRECTORY / benchmark / name) as directory:
        (directory / "predictions.safetensors").write_bytes(save(arrays))
        record.write_file(directory / "run.json")


def _build_jobs(benchmark: str, plan: TrainPlan, read_domain: DomainReader) -> Iterator[FitJob]:
    for task in plan.tasks:
        sources = [task.sources[0] + NAMES_SUFFIX] if plan.from_class_names else task.sources
        target, is_open_set = task.target, bool(plan.inputs.classes and plan.inputs.classes.is_open)
        if get_method_class(plan.method).is_upper_bound:
            sources, target, is_open_set = [task.scored], task.scored, False
        domains = SOURCE_SEPARATOR.join(sources), target, task.scored
        counts = [len(read_labels(benchmark, source)) for source in sources]
        rows = {domain: read_domain(benchmark, domain, task.source) for domain in set(domains)}
        labels = read_labels(benchmark, domains[0])
        for seed in plan.seeds:
            settings = plan.settings | {"random_state": seed}
            source, target_rows, scored = (rows[domain] for domain in domains)
            yield FitJob(
                plan.method, settings, labels, source, target_rows, scored, counts, is_open_set
            )


def _run_fit(job: FitJob) -> FitResult | str:
    """Return the result of `job`, or the error message if it exceeds a memory limit."""
    model = create(job.method, **job.settings)
    gate = fit_unknown_gate(job.source, job.source_labels, job.target) if job.is_open_set else None
    target = select_ungated_rows(gate, job.target) if gate else job.target
    try:
        fit_to_sources(model, job.source, job.source_labels, job.source_row_counts, target)
    except TooLargeError as error:
        return str(error)
    probabilities = model.predict_proba(job.scored)
    indices = probabilities.argmax(1).astype(np.int32)
    confidence = probabilities.max(1).astype(np.float32)
    classes, components = model.classes_.tolist(), model.components_
    if gate:
        is_unknown = (unknown := gate.transform(job.scored)[:, 0]) > GATE_THRESHOLD
        indices[is_unknown], confidence[is_unknown] = len(classes), unknown[is_unknown]
        classes.append(UNKNOWN)
    return FitResult(classes, indices, confidence, model.precision_, components, model.history_)


def _cross_validate_job(job: FitJob) -> FitResult | str:
    """Predict each row of `job.source` by a fit on the labelled rows of the other folds."""
    labels, is_labelled = job.source_labels, job.source_labels != UNLABELLED
    folds = assign_folds(job.source, np.zeros(len(labels)), labels)
    classes, counts = np.unique(labels[is_labelled], return_counts=True)
    if (counts > 1).sum() < 2:
        return "too few target labels" if len(classes) else "no target labels"
    predictions, confidence = np.zeros(len(labels), np.int32), np.zeros(len(labels), np.float32)
    for fold in np.unique(folds):
        train, test = np.flatnonzero(is_labelled & (folds != fold)), np.flatnonzero(folds == fold)
        rows = {"source": job.source[train], "target": None, "scored": job.source[test]}
        if isinstance(outcome := _run_fit(replace(job, source_labels=labels[train], **rows)), str):
            return outcome
        result: FitResult = outcome
        predictions[test] = classes.searchsorted(result.classes)[result.predictions]
        confidence[test] = result.confidence
    return replace(result, classes=classes.tolist(), predictions=predictions, confidence=confidence)


def _average_losses(results: list[FitResult]) -> dict[str, dict[int, float]]:
    values: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for term, curve in result.history.items():
            for step, loss in curve:
                values[term][step].append(loss)
    return {
        term: {step: round(float(np.mean(losses)), 5) for step, losses in curve.items()}
        for term, curve in values.items()
    }
