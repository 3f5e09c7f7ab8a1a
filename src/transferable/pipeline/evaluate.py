"""The evaluate stage, which scores the planned methods' predictions against the target labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from transferable.datasets.tasks import Task
from transferable.domains import UNKNOWN, UNLABELLED
from transferable.errors import check_choice
from transferable.measures import aggregation
from transferable.pipeline import paths
from transferable.pipeline.storage import RunRecord, read_ids, read_labels, write_means
from transferable.report.records import BenchmarkPlan, MethodScore, TaskScore
from transferable.utils.atomic_io import replace_directory_atomically, write_text
from transferable.utils.csv_writer import format_csv


@dataclass(frozen=True)
class Run:
    record: RunRecord
    predictions: dict[Task, np.ndarray]  # Predicted labels, as seeds x rows.


def evaluate_benchmark(benchmark: str, *methods: str) -> None:
    """Score the runs in data/runs, or only those of `methods`. Other stored scores are kept."""
    plan = BenchmarkPlan.read_file(paths.REPORT_PLAN_DIRECTORY / f"{benchmark}.json")
    for name in methods:
        check_choice(name, list(plan.methods), f"planned method on {benchmark} called")
    tasks = plan.tasks if plan.on else []
    labels = {task: read_labels(benchmark, task.scored) for task in tasks}
    for task in tasks if plan.is_open_set else []:
        is_known = np.isin(labels[task], [*set(read_labels(benchmark, task.source)), UNLABELLED])
        labels[task] = np.where(is_known, labels[task], UNKNOWN)
    run_paths = {name: paths.RUNS_DIRECTORY / benchmark / name for name in methods or plan.methods}
    runs = {name: _read_run(path, tasks) for name, path in run_paths.items() if path.is_dir()}
    scores, destination = {}, paths.METRICS_DIRECTORY / benchmark
    for name in plan.methods:
        if name in runs:
            scores[name] = _score_run(runs[name], labels)
        elif (path := destination / f"{name}.json").is_file():
            scores[name] = MethodScore.read_file(path)
    with replace_directory_atomically(destination) as directory:
        for name, score in scores.items():
            score.write_file(directory / f"{name}.json")
    quantity = "h_score" if plan.is_open_set else "accuracy"
    write_means(
        paths.MEANS_DIRECTORY / benchmark, quantity, {n: s.value for n, s in scores.items()}
    )
    if not methods:
        directory = paths.RESULTS_DIRECTORY / benchmark
        write_text(directory / "losses.csv", format_csv(_iter_loss_rows(runs)))
        predictions = format_csv(_iter_predictions(benchmark, tasks, runs))
        write_text(directory / "predictions.csv", predictions)


def _read_run(directory: Path, tasks: list[Task]) -> Run:
    run = Run(RunRecord.read_file(directory / "run.json"), {})
    arrays = load_file(directory / "predictions.safetensors")
    for task in tasks:
        if (record := run.record.tasks.get(task.name)) and record.classes:
            indices = np.stack([arrays[f"{task.name}/{seed}/class"] for seed in run.record.seeds])
            run.predictions[task] = np.array(record.classes)[indices]
    return run


def _score_run(run: Run, labels: dict[Task, np.ndarray]) -> MethodScore:
    labelled_tasks = [task for task in labels if (labels[task] != UNLABELLED).any()]
    return MethodScore(
        **_score_tasks(run, labels, labelled_tasks or list(labels)).model_dump(),
        precision=run.record.precision,
        components=run.record.components,
        seeds=len(run.record.seeds),
        fingerprint=run.record.fingerprint,
        tasks={task.name: _score_tasks(run, labels, [task]) for task in labels},
    )


def _score_tasks(run: Run, labels: dict[Task, np.ndarray], tasks: list[Task]) -> TaskScore:
    """Return the mean score of `run` on `tasks`, or the reason why one of them has no score."""
    correct_masks, class_means, h_scores = [], [], []
    for task in tasks:
        is_labelled = labels[task] != UNLABELLED
        if task not in run.predictions or not is_labelled.any():
            record = run.record.tasks.get(task.name)
            reason = (record.unavailable or "no target labels") if record else "not run"
            return TaskScore(unavailable=reason)
        true_labels = labels[task][is_labelled]
        predicted = run.predictions[task][:, is_labelled]
        # An upper bound predicts the classes that the source lacks by their names.
        if UNKNOWN in true_labels and UNKNOWN not in run.record.tasks[task.name].classes:
            predicted = np.where(np.isin(predicted, true_labels), predicted, UNKNOWN)
        correct_masks.append(is_correct := predicted == true_labels)
        h_scores.append([aggregation.compute_h_score(mask, true_labels) for mask in is_correct])
        class_means.append(100 * aggregation.compute_balanced_accuracy(is_correct, true_labels))
    accuracies = aggregation.compute_seed_accuracies(correct_masks)
    is_open_set = all(None not in values for values in h_scores)
    by_seed = 100 * np.array(h_scores).mean(0) if is_open_set else accuracies
    return TaskScore(
        accuracy=float(accuracies.mean()),
        h_score=float(by_seed.mean()) if is_open_set else None,
        spread=aggregation.compute_seed_std(by_seed),
        class_mean=float(np.mean(class_means)),
        by_seed=by_seed.tolist(),
    )


def _iter_loss_rows(runs: dict[str, Run]) -> Iterator[list]:
    yield ["method", "term", "step", "loss"]
    for name, run in runs.items():
        for term, curve in run.record.losses.items():
            yield from ([name, term, step, loss] for step, loss in curve.items())


def _iter_predictions(benchmark: str, tasks: list[Task], runs: dict[str, Run]) -> Iterator[list]:
    """Yield a header, and then for each scored row the label from each method's first seed."""
    yield ["task", "id", *runs]
    domain_ids = read_ids(benchmark)
    for task in tasks:
        ids = domain_ids[task.scored]
        columns = [run.predictions.get(task, [[""] * len(ids)])[0] for run in runs.values()]
        yield from ([task.name, *map(str, row)] for row in sorted(zip(ids, *columns, strict=True)))
