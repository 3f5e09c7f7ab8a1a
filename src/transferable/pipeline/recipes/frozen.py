"""A pretrained backbone's pooled output, the concatenation of several, or raw pixels."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from transferable.datasets.tasks import NAMES_SUFFIX
from transferable.domains import UNLABELLED, Domain
from transferable.encoders.image.extraction import Backbone, extract_features
from transferable.encoders.weights import is_dual_encoder
from transferable.pipeline.storage import write_labels, write_rows
from transferable.settings import Count, ExtractionPrecision, StrictConfig

READS = "images"


class Settings(StrictConfig):
    backbone: str | Annotated[list[str], Field(min_length=1)] = "resnet50.tv_in1k"
    size: Count | None = None
    # Whether to use the centre of an image, as the papers do. Omitted from a plan if true.
    crop: bool = Field(default=True, exclude_if=bool)
    precision: ExtractionPrecision = "auto"


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    names = [settings.backbone] if isinstance(settings.backbone, str) else settings.backbone
    backbones = [Backbone(name, settings.size, settings.precision, settings.crop) for name in names]
    # A worker holds one backbone at a time, so the outer loop is over the backbones.
    features = [
        [extract_features(domain.images or [], backbone) for domain in domains.values()]
        for backbone in backbones
    ]
    for name, *parts in zip(domains, *features, strict=True):
        write_rows(directory, name, concatenate_normalised([part.rows for part in parts]))
    if isinstance(settings.backbone, str) and is_dual_encoder(settings.backbone):
        write_class_names(settings.backbone, domains, directory)
    return features[0][-1].precision


def write_class_names(backbone: str, domains: dict[str, Domain], directory: Path) -> None:
    """Write the embedded class names of each of `domains` as a further domain."""
    from transferable.encoders.image.class_names import embed_class_names  # It imports torch.

    classes = sorted({label for d in domains.values() for label in d.labels} - {UNLABELLED})
    rows, labels = embed_class_names(backbone, classes)
    for name, domain in domains.items():
        mask = np.isin(labels, sorted(set(domain.labels)))
        write_rows(directory, name + NAMES_SUFFIX, rows[mask])
        write_labels(directory, name + NAMES_SUFFIX, labels[mask].tolist())


def concatenate_normalised(parts: list[np.ndarray]) -> np.ndarray:
    """Concatenate `parts` by column. Several parts are L2-normalised, to have equal weight."""
    if len(parts) == 1:
        return parts[0]
    norms = (np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-30) for rows in parts)
    return np.hstack([rows / norm for rows, norm in zip(parts, norms, strict=True)])
