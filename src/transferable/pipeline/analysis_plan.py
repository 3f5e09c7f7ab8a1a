"""The settings and the plan of an analysis."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from transferable.datasets.tasks import Task
from transferable.pipeline.plan.schema import AnalysisStagePlan
from transferable.settings import Seeds, StrictConfig

ANALYSES_PACKAGE = "transferable.pipeline.analyses"


class AnalysisSettings(StrictConfig):
    """Base class of the `Settings` of an analysis: its section of params.yaml.

    A subclass adds its fields, and may override the class attributes and `check_methods`.

    Parameters
    ----------
    seeds : list of int, optional
        Seeds for this analysis, instead of the default ones.
    benchmarks : list of str
        The benchmarks to analyse.
    tasks : list of str, optional
        The tasks to analyse. For a benchmark that has none of them, all its tasks are analysed.
    methods : list of str
        The methods to fit, with their hyperparameters on each benchmark.

    Attributes
    ----------
    takes_images : bool
        Whether the analysis can run on an end-to-end benchmark.
    repeated : bool
        Whether it runs for every seed by default, instead of only for the first.
    quantity : str
        The name of its summary values in `dvc metrics`.
    """

    takes_images: ClassVar[bool] = False
    repeated: ClassVar[bool] = True
    quantity: ClassVar[str] = "value"

    seeds: Seeds | None = None
    benchmarks: list[str] = []  # noqa: RUF012  (pydantic copies defaults)
    tasks: list[str] | None = None
    methods: list[str] = []  # noqa: RUF012

    def check_methods(self, methods: dict[str, dict[str, Any]]) -> None:
        """Validate the listed methods during the plan stage. By default, accept any.

        Parameters
        ----------
        methods : dict
            The registered `method` and the resolved `settings` of each name in `self.methods`.

        Raises
        ------
        InputError
            If the analysis does not support them.
        """


@dataclass(frozen=True)
class AnalysisPlan:
    """The argument of an analysis's `run`: one benchmark and one seed.

    Attributes
    ----------
    kind, benchmark, dataset : str
        The names of the analysis, of the benchmark and of the benchmark's data set.
    settings : dict
        The fields of the analysis's `Settings`, except `benchmarks`, `tasks` and `seeds`.
    tasks : list of Task
        The tasks to analyse.
    methods : dict
        The registered `method` and the resolved `settings` of each listed method.
    seed : int
        The `random_state` of every estimator.
    fingerprint : str
        A hash of the configuration, with which the report detects stale results.
    inputs : dict
        The benchmark's `recipe`, and its settings under `features`.
    """

    kind: str
    benchmark: str
    dataset: str
    settings: dict[str, Any]
    tasks: list[Task]
    methods: dict[str, dict[str, Any]]
    seed: int
    fingerprint: str
    inputs: dict[str, Any] = field(default_factory=dict)


def read_analysis_plans(kind: str, benchmark: str) -> list[AnalysisPlan]:
    """Return one plan per seed for the analysis `kind` on `benchmark`."""
    plan = AnalysisStagePlan.load(benchmark, kind)
    fields: dict[str, Any] = plan.model_dump(exclude={"seeds"}) | {"tasks": plan.tasks}
    return [AnalysisPlan(kind, benchmark, seed=seed, **fields) for seed in plan.seeds]
