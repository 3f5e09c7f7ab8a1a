"""The schemas of the files in metrics/, which the pipeline writes and the reports read."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from transferable.datasets.tasks import Task
from transferable.settings import StrictConfig, check_unique
from transferable.utils.json_model import JsonModel

# A name becomes part of a path and of a stage's command.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
Names = Annotated[list[Name], AfterValidator(check_unique)]
Percent = Annotated[float, AfterValidator(lambda value: round(value, 2))]


class TaskScore(JsonModel):
    accuracy: Percent | None = None
    # Only on an open-set benchmark, where `spread` and `by_seed` describe it instead of `accuracy`.
    h_score: Percent | None = Field(default=None, exclude_if=lambda value: value is None)
    spread: Percent | None = None  # The standard deviation over seeds.
    class_mean: Percent | None = None
    unavailable: str | None = None  # The reason why `accuracy` is None.
    by_seed: list[Percent] = Field(default=[], exclude_if=lambda accuracies: not accuracies)

    @property
    def value(self) -> float | None:
        """The number by which methods are compared."""
        return self.accuracy if self.h_score is None else self.h_score


class MethodScore(TaskScore):
    """metrics/<benchmark>/<method>.json. The inherited fields are means over `tasks`."""

    precision: str
    components: int | None = Field(default=None, exclude_if=lambda count: count is None)
    seeds: int
    fingerprint: str
    tasks: dict[str, TaskScore]


class AnalysisRecord(BaseModel):
    """One seed's element of metrics/analyses/<benchmark>/<analysis>.json."""

    seed: int
    fingerprint: str
    details: str  # The hash of the per-row results, which are stored in data/results.
    tasks: dict[str, Any]


class MethodDescription(BaseModel):
    title: str
    note: str = ""


class PlannedMethod(BaseModel):
    title: str
    latex: str = ""
    note: str = ""
    is_upper_bound: bool = Field(default=False, exclude_if=lambda value: not value)
    seeds: int | None = None  # None for a deterministic method.
    fingerprint: str = ""


class PlannedAnalysis(BaseModel):
    fingerprint: str
    methods: dict[str, MethodDescription]


class BenchmarkPlan(JsonModel):
    """metrics/plan/<benchmark>.json: the results that params.yaml requests on a benchmark."""

    name: str
    title: str
    latex: str = ""
    note: str = ""
    dataset: str
    on: bool  # Whether any study lists the benchmark.
    is_open_set: bool = Field(default=False, exclude_if=lambda value: not value)
    tasks: list[Task]
    development: list[str]  # The tasks on which defaults were chosen.
    methods: dict[str, PlannedMethod]
    analyses: dict[str, PlannedAnalysis]


class HeadlineConfig(StrictConfig):
    methods: Names = Field(default=["source_only", "tat", "acda", "auto"])
    benchmarks: Names | None = None  # None selects all.


class SuiteConfig(StrictConfig):
    """A table of gains over the first of `methods`, on named groups of benchmarks."""

    title: str
    methods: Annotated[Names, Field(min_length=2)]
    groups: dict[str, Names]


class SummaryPlan(JsonModel):
    """metrics/plan/summary.json: the tables that combine several benchmarks."""

    benchmarks: list[str]
    headline: HeadlineConfig
    suites: dict[str, SuiteConfig]
