"""The schemas of the files in data/plan, each of which holds the settings of one stage."""

import operator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field

from transferable.datasets.tasks import Task
from transferable.pipeline.paths import PLAN_DIRECTORY
from transferable.settings import StrictConfig
from transferable.utils.code_hash import hash_json
from transferable.utils.json_model import JsonModel

Settings = dict[str, Any]


class ClassSelection(StrictConfig):
    """The classes that a benchmark keeps in its sources and in its targets. None keeps all."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: Annotated[list[str], Field(min_length=2)] | None = None
    target: Annotated[list[str], Field(min_length=1)] | None = None

    @property
    def is_open(self) -> bool:
        """Whether a target can have a class that the source lacks."""
        return self.source is not None and not (self.target and {*self.target} <= {*self.source})


class StagePlan(JsonModel):
    subdirectory: ClassVar[str]

    @classmethod
    def get_path(cls, *names: str) -> Path:
        """Return the file of the stage that `names` identify, such as a benchmark and a method."""
        return PLAN_DIRECTORY / cls.subdirectory / f"{'/'.join(names)}.json"

    @classmethod
    def load(cls, *names: str) -> Self:
        return cls.read_file(cls.get_path(*names))

    def compute_fingerprint(self) -> str:
        """Hash the settings, so that a report can detect a result that was made under others.

        The hash excludes code, because a refactor must not mark results as stale.
        """
        return hash_json(self.model_dump(exclude={"fingerprint", "seeds"}))


class DatasetPlan(StagePlan):
    subdirectory = "datasets"

    on: bool  # Whether any study uses the data set.
    settings: Settings


class FeaturePlan(StagePlan):
    subdirectory = "features"

    on: bool
    dataset: str
    recipe: str
    settings: Settings
    sources: list[str]  # The domains on which a backbone is fine-tuned.
    revisions: dict[str, str] = Field(default={}, exclude_if=operator.not_)  # As in FeatureInputs.
    classes: ClassSelection | None = Field(default=None, exclude_if=operator.not_)


class FeatureInputs(BaseModel):
    """The settings that determine a benchmark's features, for inclusion in a fingerprint."""

    dataset: dict[str, Settings]
    recipe: str
    features: Settings
    # The digest of each local backbone, whose name does not identify its weights.
    revisions: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    classes: ClassSelection | None = Field(default=None, exclude_if=operator.not_)


class TrainPlan(StagePlan):
    subdirectory = "train"

    method: str
    settings: Settings
    tasks: list[Task]
    inputs: FeatureInputs
    from_class_names: bool = Field(default=False, exclude_if=operator.not_)
    fingerprint: str = ""
    seeds: list[int]


class AnalysisStagePlan(StagePlan):
    subdirectory = "analyses"

    dataset: str
    settings: Settings
    tasks: list[Task]
    methods: dict[str, dict[str, Any]]  # The `method` and the resolved `settings` of each name.
    inputs: FeatureInputs
    fingerprint: str = ""
    seeds: list[int]
