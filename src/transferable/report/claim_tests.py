"""Tests of a claim on one benchmark, which return a `ClaimResult` or raise `MissingResultError`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import pstdev
from typing import Any

import numpy as np

from transferable.measures.significance import (
    Difference,
    compute_paired_difference,
    compute_task_differences,
)
from transferable.report.analysis_results import RAW
from transferable.report.rendering.elements import Number
from transferable.report.results import BASELINE, Benchmark

# Ordered from worst to best, because a claim of several comparisons takes the worst outcome.
NOT_SUPPORTED, INCONCLUSIVE, SUPPORTED = OUTCOMES = "not supported", "inconclusive", "supported"

MIN_SEED_COUNT = 3
NEGLIGIBLE_GAIN = 0.5  # In accuracy points. An interval entirely below it rejects a claimed gain.
NEGLIGIBLE_LAMBDA, NEGLIGIBLE_DISTANCE = 0.01, 0.05  # The same, in the test of a single task.
REPRODUCTION_TOLERANCE = 1.0  # The accuracy points by which our mean may be below the paper's.
MIN_NEIGHBOUR_ACCURACY = 75.0  # Slightly below the lowest value that the ACDA paper reports.
ACDA_THRESHOLD = "0.9999"
ACDA_VARIANTS = "ACDA", "ACDA-C", "ACDA-DA", "ACDA-T"  # By descending accuracy in the paper.
CONTROLS, ADAPTED = (RAW, BASELINE), ("dann", "mcd")  # Training alone also loses information.


class MissingResultError(Exception):
    """A measurement that the test requires is missing or stale."""


@dataclass(frozen=True)
class ClaimResult:
    outcome: str
    evidence: str


@dataclass(frozen=True)
class Measurement:
    name: str
    values: np.ndarray  # Tasks x seeds.
    has_enough_seeds: bool
    # The standard error of each value over the sampling of rows, if the analysis estimates it.
    row_errors: np.ndarray | None = None


def check_beats(benchmark: Benchmark, method: str, baselines: Sequence[str]) -> ClaimResult:
    """Test `method` against `baselines`. One can reject the claim, but support requires all."""
    accuracy = _get_accuracy(benchmark, method)
    missing = [b for b in baselines if benchmark.get_accuracies(b) is None or benchmark.is_stale(b)]
    pairs = [(accuracy, _get_accuracy(benchmark, b)) for b in baselines if b not in missing]
    result = _compare_pairs(pairs, NEGLIGIBLE_GAIN) if pairs else None
    if result is None or (missing and result.outcome != NOT_SUPPORTED):
        raise MissingResultError(f"no current result for {', '.join(missing) or 'any baseline'}")
    return result


def check_reaches(benchmark: Benchmark, method: str, mean: float, tasks: set[str]) -> ClaimResult:
    """Test `method` against the published `mean`. `tasks` are fixed, so only seeds add variance."""
    accuracy, score = _get_accuracy(benchmark, method), benchmark.scores[method]
    if set(score.tasks) != tasks:
        raise MissingResultError("the tasks are not the paper's")
    by_seed = accuracy.values.mean(0, keepdims=True)
    difference = compute_paired_difference(by_seed, np.array([[mean - REPRODUCTION_TOLERANCE]]))
    evidence = f"{method} {Number(by_seed.mean(), score.spread)} against the published {mean:.1f}"
    return _classify_difference(difference, evidence, accuracy.has_enough_seeds)


def check_adaptability_worsens(benchmark: Benchmark) -> ClaimResult:
    measure = _bind_analysis(benchmark, "adaptability", lambda t, n: t["errors"][n]["lambda"])
    controls, adapted = [*map(measure, CONTROLS)], [measure("dann")]
    return _compare_pairs(product(adapted, controls), digits=3, task_margin=NEGLIGIBLE_LAMBDA)


def check_spectrum_widens(benchmark: Benchmark) -> ClaimResult:
    measure = _bind_analysis(benchmark, "adaptability", lambda t, n: pstdev(t["spectra"][n]))
    return _compare_pairs([(measure("dann"), measure(BASELINE))], digits=3, task_margin=0)


def check_distance_is_lower(
    benchmark: Benchmark, methods: Sequence[str], baselines: Sequence[str]
) -> ClaimResult:
    """Test whether the A-distance of each of `methods` is below that of each of `baselines`."""
    measure = _bind_analysis(benchmark, "a_distance", lambda task, name: task[name])
    pairs = [(measure(b), measure(m)) for m in methods for b in baselines]
    return _compare_pairs(pairs, digits=2, task_margin=NEGLIGIBLE_DISTANCE)


def check_parts_help(benchmark: Benchmark) -> ClaimResult:
    complete, *ablations = map(_bind_analysis(benchmark, "acda_ablation"), ACDA_VARIANTS)
    return _compare_pairs(product([complete], ablations), NEGLIGIBLE_GAIN)


def check_parts_are_ordered(benchmark: Benchmark) -> ClaimResult:
    _, *ablations = map(_bind_analysis(benchmark, "acda_ablation"), ACDA_VARIANTS)
    return _compare_pairs(pairwise(ablations))


def check_threshold_is_best(benchmark: Benchmark) -> ClaimResult:
    kind = "acda_thresholds"
    measure = _bind_analysis(benchmark, kind, lambda t, n: t["thresholds"][n]["accuracy"])
    claimed = measure(ACDA_THRESHOLD)
    first_task = next(iter(benchmark.analyses[kind][0].tasks.values()))
    others = [measure(name) for name in first_task["thresholds"] if name != ACDA_THRESHOLD]
    if not others:
        raise MissingResultError("only one threshold was tried")
    return _compare_pairs(product([claimed], others), NEGLIGIBLE_GAIN, digits=2)


def check_neighbours_agree(benchmark: Benchmark) -> ClaimResult:
    minimum = _bind_analysis(benchmark, "neighbours")("1").values.min()
    outcome = SUPPORTED if minimum >= MIN_NEIGHBOUR_ACCURACY else NOT_SUPPORTED
    return ClaimResult(outcome, f"at least {minimum:.1f}% in each domain")


def _compare_pairs(
    pairs: Iterable[tuple[Measurement, Measurement]],
    negligible: float = 0,
    digits: int = 1,
    task_margin: float | None = None,
) -> ClaimResult:
    """Test whether the first of each of `pairs` is higher, and return the least supported pair.

    With a `task_margin`, which is `negligible` for one task, each task is also tested by itself.
    """
    candidates = []
    for first, second in pairs:
        difference = compute_paired_difference(first.values, second.values)
        means = " against ".join(f"{m.name} {m.values.mean():.{digits}f}" for m in (first, second))
        evidence = f"{means}, a difference of {Number.from_difference(difference, digits)}"
        has_enough_seeds = first.has_enough_seeds and second.has_enough_seeds
        result = _classify_difference(difference, evidence, has_enough_seeds, negligible)
        if task_margin is not None and has_enough_seeds:
            result = _add_task_tests(result, first, second, task_margin)
        candidates.append((OUTCOMES.index(result.outcome), difference.mean, result))
    return min(candidates, key=lambda candidate: candidate[:2])[2]


def _add_task_tests(
    result: ClaimResult, first: Measurement, second: Measurement, margin: float
) -> ClaimResult:
    """Count the outcomes of single tasks, which decide `result` if it is inconclusive.

    Effects of one sign but different sizes give a wide interval over tasks.
    """
    row_variances = sum(
        m.row_errors.mean(1) ** 2 for m in (first, second) if m.row_errors is not None
    )
    differences = compute_task_differences(first.values - second.values, row_variances)
    counts = Counter(_classify_difference(d, "", True, margin).outcome for d in differences)
    outcome, majority = result.outcome, len(differences) / 2
    if outcome == INCONCLUSIVE and counts[NOT_SUPPORTED] > majority:
        outcome = NOT_SUPPORTED
    elif outcome == INCONCLUSIVE and counts[SUPPORTED] > majority and not counts[NOT_SUPPORTED]:
        outcome = SUPPORTED
    return ClaimResult(
        outcome,
        f"{result.evidence}; of {len(differences)} tasks, {counts[SUPPORTED]} support it and"
        f" {counts[NOT_SUPPORTED]} reject it",
    )


def _classify_difference(
    difference: Difference, evidence: str, has_enough_seeds: bool, negligible: float = 0
) -> ClaimResult:
    if not has_enough_seeds:
        return ClaimResult(INCONCLUSIVE, f"{evidence}, from fewer than {MIN_SEED_COUNT} seeds")
    low, high = difference.interval or (-np.inf, np.inf)
    outcome = SUPPORTED if low > 0 else NOT_SUPPORTED if high <= negligible else INCONCLUSIVE
    return ClaimResult(outcome, evidence)


def _get_accuracy(benchmark: Benchmark, method: str) -> Measurement:
    values = benchmark.get_accuracies(method)
    if values is None or benchmark.is_stale(method):
        raise MissingResultError(f"no current result for {method}")
    is_deterministic = benchmark.get_method(method).seeds is None
    return Measurement(method, values, is_deterministic or values.shape[1] >= MIN_SEED_COUNT)


def _bind_analysis(
    benchmark: Benchmark, kind: str, select: Callable[[Any, str], Any] = dict.__getitem__
) -> Callable[[str], Measurement]:
    """Return a function that collects `select(task_result, name)` from the analysis `kind`.

    `select` returns a number, or a number and its standard error.
    """
    if kind not in benchmark.analyses or benchmark.is_stale(kind):
        raise MissingResultError(f"no current result for {kind}")
    seeds = [record.tasks.values() for record in benchmark.analyses[kind]]

    def get_measurement(name: str) -> Measurement:
        try:
            cells = [[[*map(float, np.ravel(select(t, name)))] for t in tasks] for tasks in seeds]
        except KeyError, TypeError:  # The value is absent, or None because of missing labels.
            raise MissingResultError(f"{name} was not measured") from None
        values, *errors = np.array(cells).T
        return Measurement(name, values, len(seeds) >= MIN_SEED_COUNT, *errors)

    return get_measurement
