"""A benchmark's stored results, together with the plan that requests them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from transferable.measures.significance import Difference, compute_paired_difference
from transferable.report.records import AnalysisRecord, BenchmarkPlan, MethodScore, PlannedMethod

BASELINE = "source_only"
OPEN_SET_NOTE = (
    "Scored by H-score, the harmonic mean of the shared classes' mean recall and the recall of"
    " unknown rows, which one detector rejects for every method."
)
STALE_NOTE = "STALE: made under other settings; run dvc repro."


@dataclass(frozen=True)
class Benchmark:
    """A plan, and the stored scores and analyses that it lists."""

    plan: BenchmarkPlan
    scores: dict[str, MethodScore]
    analyses: dict[str, list[AnalysisRecord]]
    # The remaining fields serve figures of per-row results, which metrics/ does not store.
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    figure_directory: Path | None = None  # Contains the previously rendered figures.
    find_image: Callable[[str, str], Path | None] = lambda domain, row_id: None

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def title(self) -> str:
        return self.plan.title

    @property
    def tasks(self) -> list[str]:
        return [task.name for task in self.plan.tasks]

    @property
    def scored_tasks(self) -> list[str]:
        """The tasks on which some method has an accuracy, which requires target labels."""
        return [t for t in self.tasks if any(self._get_seed_accuracies(m, t) for m in self.scores)]

    @property
    def context(self) -> str:
        """The benchmark's note, and the methods that were fitted on principal components."""
        titles = defaultdict(list)
        for method, score in self.scores.items():
            titles[score.components].append(self.get_method(method).title)
        reductions = (
            f"Fitted on {count} principal components: {', '.join(titles[count])}"
            for count in sorted(filter(None, titles))
        )
        notes = join_sentences(OPEN_SET_NOTE * self.plan.is_open_set, self.plan.note, *reductions)
        return f"{self.title}: {notes}" if notes else ""

    @property
    def missing_result_text(self) -> str:
        return "not run" if self.plan.on else "not yet run"

    def get_method(self, name: str) -> PlannedMethod:
        """Return the plan's entry for the method `name`, or a default one if it is not planned."""
        return self.plan.methods.get(name) or PlannedMethod(title=name)

    def is_stale(self, name: str) -> bool:
        """Return whether the method or analysis `name` has a result under unplanned settings."""
        if name in self.scores:
            return self.scores[name].fingerprint != self.get_method(name).fingerprint
        records = self.analyses.get(name)
        return (
            records is not None and records[0].fingerprint != self.plan.analyses[name].fingerprint
        )

    def get_accuracies(self, method: str, tasks: Sequence[str] | None = None) -> np.ndarray | None:
        """Return accuracies as tasks x seeds, or None unless `method` has one on each task."""
        rows = [self._get_seed_accuracies(method, task) for task in tasks or self.scored_tasks]
        return np.array(rows) if rows and all(rows) else None

    def compute_difference(self, method: str, baseline: str) -> Difference | None:
        first, second = self.get_accuracies(method), self.get_accuracies(baseline)
        return None if first is None or second is None else compute_paired_difference(first, second)

    def _get_seed_accuracies(self, method: str, task: str) -> list[float]:
        score = self.scores.get(method)
        return score.tasks[task].by_seed if score and task in score.tasks else []


def join_sentences(*parts: str | None) -> str:
    """Join the non-empty `parts`, ending each with a full stop."""
    return " ".join(part.removesuffix(".") + "." for part in parts if part)
