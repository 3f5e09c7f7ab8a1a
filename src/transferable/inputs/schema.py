"""The schema of the first source, which every other input must match. It is saved in model.json."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from transferable.utils.formatting import format_list
from transferable.utils.iterables import group_by

type InputKind = Literal["images", "table", "svmlight"]

MAX_NAMES_PER_ROLE = 100


class ColumnRole(StrEnum):
    """How a column is used. The values are printed, and are stored in model.json."""

    LABEL = "label"
    ID = "id"
    IMAGES = "images"
    NUMBER = "number"
    VECTOR = "list of numbers"
    CATEGORY = "category"
    TAGS = "tags"
    DATE = "date"
    TEXT = "text"
    IGNORED = "ignored"
    SECONDARY_ID = "left out (another id)"
    EMPTY = "left out (empty)"
    CONSTANT = "left out (one value)"
    HIGH_CARDINALITY = "left out (a value for nearly every row)"
    DUPLICATE_LABEL = "left out (the label again)"
    IMAGE_METADATA = "left out (beside images)"

    __repr__ = str.__repr__  # The public `result.roles` prints as a dictionary of strings.


# The roles of the columns in `Domain.raw`.
RAW_ROLES = (ColumnRole.CATEGORY, ColumnRole.TAGS, ColumnRole.DATE, ColumnRole.TEXT)
FEATURE_ROLES = (ColumnRole.NUMBER, ColumnRole.VECTOR, *RAW_ROLES)


@dataclass(frozen=True)
class InputSchema:
    """The data type and columns of an input. The field names are keys of model.json."""

    kind: InputKind
    width: int | None = None  # The number of numeric features.
    columns: list[str] | None = None  # The names of the numeric features.
    label: str | None = None
    roles: dict[str, ColumnRole] = field(default_factory=dict)
    header: bool = True
    day_first: bool | None = None  # The order for a separator that `date_orders` lacks.
    first_index: int | None = None  # For svmlight: 0 if that index occurs, otherwise 1.
    date_orders: dict[str, bool] = field(default_factory=dict)  # Separator: is the day first?
    local_time: bool = False  # Whether a time zone is ignored. Otherwise times convert to UTC.
    missing: list[str] = field(default_factory=list)  # As `ReadOptions.missing`.
    sentinels: dict[str, list[float]] = field(default_factory=dict)  # By numeric column.
    literal_nulls: list[str] = field(default_factory=list)  # Columns in which NA is a category.

    @property
    def feature_names(self) -> list[str]:
        return [*(self.columns or []), *self.get_columns_with_role(*RAW_ROLES)]

    def get_columns_with_role(self, *roles: ColumnRole) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]


def summarise_schema(schema: InputSchema) -> dict[str, str]:
    """Map the display name of each role in `schema` to a description of its columns."""
    if schema.kind == "images":
        summary = {"Label": "each image's directory or list entry", "Id": "each image's path"}
    else:
        summary = {"Label": "the first word of a line", "Id": "the row's position or index"}
        if not schema.get_columns_with_role(*FEATURE_ROLES):
            summary["Number"] = f"all {schema.width:,} columns"
    names_by_role = group_by(schema.roles, schema.roles.__getitem__)
    for role in sorted(names_by_role, key=lambda role: role not in FEATURE_ROLES):
        summary[role.capitalize()] = format_list(names_by_role[role], MAX_NAMES_PER_ROLE)
    return summary


def format_schema_summary(schema: InputSchema) -> list[str]:
    return [f"{role}: {names}" for role, names in summarise_schema(schema).items()]
