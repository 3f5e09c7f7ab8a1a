"""The content of model.json: everything about a model except its weights."""

import copy
import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from transferable.adapting.decision import DecisionRule
from transferable.adapting.evaluation.drift import DriftProfile
from transferable.adapting.migration import get_required_keys, migrate_metadata
from transferable.domains import PixelRange, hash_text
from transferable.encoders.image.extraction import Backbone
from transferable.encoders.table import TableEncoder
from transferable.errors import InputError, format_validation_error
from transferable.inputs.schema import InputSchema
from transferable.utils.atomic_io import read_json, write_json

FORMAT = "transferable-model"
FORMAT_VERSION = 3
RESTORE_HINT = "Restore it, or run `transferable adapt` again."


class ModelMetadata(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """A model's training options and preprocessing, in the current format."""

    method: str
    settings: dict[str, Any] = {}  # Only the hyperparameters that the user set.
    seed: int
    classes: list[str]
    class_prior: list[float] | None = None  # Of the source. Formats 1 and 2 lack it.
    # Whether the weights are a `Student`. Otherwise they are a `Predictor`, which may contain rows.
    is_distilled: bool = False
    input_schema: Annotated[InputSchema, Field(alias="layout")]
    backbone: Backbone | None = None  # For images.
    pixel_range: PixelRange | None = None  # For images of more than 8 bits per channel.
    scale_by_dtype: bool = False  # Whether such images use their type's range instead.
    invert_white_is_zero: bool = True  # Whether such a TIFF's photometric tag is applied.
    encoder: TableEncoder | None = None  # For tables.
    training_label_count: Annotated[int, Field(alias="taught")] = 0  # Of target rows.
    decision: DecisionRule = DecisionRule()
    rejection: str | None = None  # The run's headline, if it set `do_not_use`.
    target: DriftProfile | None = None  # The reference for drift detection in `predict`.


def read_stored_metadata(path: Path) -> dict[str, Any] | None:
    """Parse the model.json at `path`. Return None if it is missing or not in this format."""
    try:
        content = read_json(path)
    except FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError:
        return None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None


def read_metadata(path: Path) -> tuple[ModelMetadata, str, bool]:
    """Return the migrated content of `path`, its hash of the weights, and if it has a checksum."""
    if (content := read_stored_metadata(path)) is None:
        raise InputError(
            f"{path} is missing or is not a model. Pass the output directory of `adapt`."
        )
    if (version := content.get("format_version", 0)) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format_version={version!r}, and this release reads versions 1 to"
            f" {FORMAT_VERSION}. Upgrade transferable."
        )
    if missing := [key for key in get_required_keys(version) if key not in content]:
        raise InputError(f"{path} lacks the entry {missing[0]!r}. {RESTORE_HINT}")
    checksum = content.pop("sha256", None)
    try:
        metadata = ModelMetadata.model_validate(migrate_metadata(copy.deepcopy(content)))
    except ValidationError as error:
        details = format_validation_error(error)
        raise InputError(f"{path} is invalid. {RESTORE_HINT}\n{details}") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} has an invalid entry ({error!r}). {RESTORE_HINT}") from None
    is_consistent = (
        metadata.classes == sorted(set(metadata.classes))
        and (metadata.backbone is None) == (metadata.input_schema.kind != "images")
        and (metadata.backbone is None) != (metadata.encoder is None)
    )
    if not is_consistent or checksum not in (None, _compute_checksum(content)):
        raise InputError(f"{path} has been edited or damaged. {RESTORE_HINT}")
    return metadata, content["weights_sha256"], checksum is not None


def write_metadata(path: Path, metadata: ModelMetadata, weights_sha256: str) -> None:
    header = {"format": FORMAT, "weights_sha256": weights_sha256, "format_version": FORMAT_VERSION}
    content = header | metadata.model_dump(mode="json")
    write_json(path, content | {"sha256": _compute_checksum(content)})


def _compute_checksum(content: dict[str, Any]) -> str:
    """Hash `content`, except for a backbone's precision, which may be changed to suit a machine."""
    return hash_text(re.sub(r'"precision": "\w+"', "precision", json.dumps(content)))
