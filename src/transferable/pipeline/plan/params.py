"""The schema of params.yaml."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from transferable.datasets.tasks import Task
from transferable.errors import InputError, format_validation_error
from transferable.pipeline.plan.schema import ClassSelection, Settings
from transferable.report.records import HeadlineConfig, Name, Names, SuiteConfig
from transferable.settings import Precision, Seeds, StrictConfig, check_unique

# A hyphen is excluded, because it separates the two domains in a task's name.
DomainName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*$")]


class CustomDatasetConfig(StrictConfig):
    """A user's data set: either a `source` and a `target`, or two or more `domains`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # For a name such as 2024.

    source: str | None = None
    target: str | None = None
    domains: dict[DomainName, str] = Field(default={})
    unlabelled: Names = Field(default=[])  # The domains that are never a source.
    label: str | None = None
    id: str | None = None
    ignore: list[str] = Field(default=[])
    text: list[str] = Field(default=[])
    # Omitted from the plan if empty, so that the fingerprints of other data sets are unaffected.
    category: list[str] = Field(default=[], exclude_if=operator.not_)
    missing: list[str | int | float] = Field(default=[], exclude_if=operator.not_)
    header: bool = True
    encoding: str = "utf-8"

    @model_validator(mode="after")
    def _resolve_domains(self) -> Self:
        if self.source and self.target and not self.domains:
            self.domains = {"source": self.source, "target": self.target}
            self.unlabelled = ["target"]
        elif self.source or self.target or len(self.domains) < 2:
            raise ValueError("set either `source` and `target`, or two or more `domains`")
        if len({name.lower() for name in self.domains}) < len(self.domains):
            raise ValueError(f"`domains` {[*self.domains]} must differ by more than letter case")
        if not set(self.unlabelled) < set(self.domains):
            raise ValueError(f"`unlabelled` must be a proper subset of {[*self.domains]}")
        return self

    @property
    def tasks(self) -> list[Task]:
        if self.source:
            return [Task("S-T", "source", "target", "target")]
        pairs = permutations(self.domains, 2)
        return [Task(f"{s}-{t}", s, t, t) for s, t in pairs if s not in self.unlabelled]


class Overrides(StrictConfig):
    seeds: Seeds | None = None
    settings: dict[Name, Settings] = Field(default={})  # By method name, or `all`.


TaskName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_+-]*$")]


class BenchmarkConfig(Overrides):
    dataset: Name
    features: Settings
    title: str = ""
    latex: str = ""  # The title in .tex files, which is not escaped.
    note: str = ""
    tasks: Annotated[list[TaskName], Field(min_length=1), AfterValidator(check_unique)] | None = (
        None
    )
    classes: ClassSelection | None = None


class StudyConfig(Overrides):
    benchmarks: Names
    methods: Names


class MethodConfig(StrictConfig):
    model_config = ConfigDict(extra="allow")  # The estimator validates the other keys.

    variant_of: Name | None = None
    from_class_names: bool = False  # Whether the embedded class names replace the source's rows.
    title: str = ""
    latex: str = ""  # The title in .tex files, which is not escaped.
    note: str = ""


class SummaryConfig(StrictConfig):
    headline: HeadlineConfig = HeadlineConfig()
    suites: dict[Name, SuiteConfig] = Field(default={})


class Params(StrictConfig):
    seeds: Seeds
    precision: Precision
    datasets: dict[Name, Settings | None]
    own_datasets: dict[Name, CustomDatasetConfig]
    own_lists: dict[Name, CustomDatasetConfig]
    benchmarks: dict[Name, BenchmarkConfig]
    methods: dict[Name, MethodConfig | None]
    studies: dict[Name, StudyConfig]
    analyses: dict[Name, Settings]
    summary: SummaryConfig = SummaryConfig()

    @property
    def custom_datasets(self) -> dict[str, CustomDatasetConfig]:
        return self.own_datasets | self.own_lists

    def get_method_config(self, name: str) -> MethodConfig:
        return self.methods.get(name) or MethodConfig()


def read_yaml(path: Path) -> Any:
    """Parse `path` with DVC's parser: in YAML 1.2, 1e-4 is a number and `no` is a string."""
    try:
        return YAML(typ="safe").load(path)
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def read_params(path: Path = Path("params.yaml")) -> Params:
    content = read_yaml(path)
    with add_error_location():
        return Params.model_validate(content)


@contextmanager
def add_error_location(*keys: str) -> Iterator[None]:
    """Prefix a validation error with the path `keys` in params.yaml, unless it has a path."""
    prefix = "params.yaml, "
    try:
        yield
    except ValidationError as error:
        raise InputError(format_validation_error(error, *keys, prefix=prefix)) from None
    except InputError as error:
        if str(error).startswith(prefix):
            raise
        raise InputError(f"{prefix}{'.'.join(keys)}: {error}") from None
