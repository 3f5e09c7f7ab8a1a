"""Compatibility with models of earlier format versions. No other module tests a version."""

import re
from pathlib import Path
from typing import Any


def migrate_metadata(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the `content` of a model.json to the current format, preserving its predictions."""
    if content["format_version"] < 2:
        if content.get("backbone"):
            content = content | {"scale_by_dtype": True}
        else:  # Tables were numeric, with no imputation.
            content = content | {"encoder": {"columns": {"medians": [], "categories": {}}}}
    if content["format_version"] < 3:
        content = _migrate_preprocessing(content)
    return content


def get_required_keys(version: int) -> list[str]:
    """List the keys of model.json in format `version` whose absence `ModelMetadata` would miss."""
    keys_by_version = ["weights_sha256", "backbone"], ["pixel_range", "encoder"], ["sha256"]
    return [key for keys in keys_by_version[: int(version)] for key in keys]


def _migrate_preprocessing(content: dict[str, Any]) -> dict[str, Any]:
    """Record the preprocessing of formats 1 and 2, where it differs from the fields' defaults."""
    encoder = content.get("encoder")
    if isinstance(encoder, dict) and isinstance(text := encoder.get("text"), dict):
        is_e5 = re.search(r"\be5\b", Path(str(text.get("name"))).name.lower())
        text = text | {"max_characters": None, "fallback_prompt": "query: " if is_e5 else ""}
        content = content | {"encoder": encoder | {"text": text, "has_legacy_words": True}}
    # Without a stored range, `predict` measures one on the inverted values.
    return content | {"invert_white_is_zero": content.get("pixel_range") is None}


def get_unsupported_file_names(content: dict[str, Any]) -> list[str]:
    """List the output files that did not yet exist in the format version of `content`."""
    versions = {"probabilities.csv": 2, "verdict.json": 2, "metrics.json": 3}
    return [
        name for name, first in versions.items() if content.get("format_version") in range(first)
    ]
