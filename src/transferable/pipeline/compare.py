"""`make compare`: a paired t test between two methods, from the scores in metrics/."""

from transferable.errors import InputError, check_choice
from transferable.pipeline.report import read_benchmark, read_summary_plan
from transferable.report.rendering.elements import Number
from transferable.report.results import STALE_NOTE


def compare_methods(name: str, method: str, baseline: str) -> str:
    """Describe the difference in accuracy of `method` from `baseline` on the benchmark `name`."""
    check_choice(name, read_summary_plan().benchmarks, "benchmark")
    benchmark, pair = read_benchmark(name), (method, baseline)
    for key in pair:
        check_choice(key, list(benchmark.scores), f"result on {name} for")
    difference = benchmark.compute_difference(*pair)
    first, second = map(benchmark.get_accuracies, pair)
    if difference is None or first is None or second is None:
        raise InputError(f"{method} and {baseline} do not both have an accuracy on every task.")
    gains = first.mean(1) - second.mean(1)
    lines = [
        f"{method} minus {baseline} on {name}: {Number.from_difference(difference)} points",
        f"Higher on {(gains > 0).sum()} of {len(gains)} tasks, lower on {(gains < 0).sum()}.",
        "A t test needs more than one task or more than one seed."
        if difference.p_value is None
        else f"p = {difference.p_value:.2g} in a two-sided t test over tasks and seeds.",
        *(f"{key}: {STALE_NOTE}" for key in pair if benchmark.is_stale(key)),
    ]
    return "\n".join(lines)
