"""Constrained types of hyperparameters and configuration fields."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Precision = Literal["auto", "float32", "bfloat16"]
ExtractionPrecision = Literal[Precision, "int8"]
Count = Annotated[int, Field(ge=1)]
BatchSize = Annotated[int, Field(ge=2)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def check_unique(items: list) -> list:
    """Return `items`, or raise ValueError if it has duplicates."""
    if len(set(items)) < len(items):
        raise ValueError("each item may be listed only once")
    return items


Seeds = Annotated[list[Seed], Field(min_length=1), AfterValidator(check_unique)]


class StrictConfig(BaseModel):
    """Base class of configuration models, in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid")
