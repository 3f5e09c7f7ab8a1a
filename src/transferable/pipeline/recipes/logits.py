"""A frozen backbone's logits: the control for `finetuned`, which trains the same outputs."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from transferable.domains import Domain
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.embedder import ImageEmbedder
from transferable.encoders.image.extraction import (
    Backbone,
    Features,
    embed_in_shards,
    extract_features,
)
from transferable.errors import InputError
from transferable.model.loaders import apply_layers_in_blocks
from transferable.pipeline.storage import write_rows
from transferable.runtime.parallel.jobs import run_jobs
from transferable.settings import Count, ExtractionPrecision, StrictConfig

READS = "images"

_SHARD_SIZE = 64


class Settings(StrictConfig):
    backbone: str = "resnet50.tv_in1k"
    size: Count = 224
    precision: ExtractionPrecision = "auto"


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    (classifier,) = run_jobs(_load_linear_classifier, [settings], "Loading the classifier")
    backbone = Backbone(settings.backbone, settings.size, settings.precision)
    for name, domain in domains.items():
        paths = domain.images or []
        if classifier:  # Its input is the output of the `frozen` recipe, which may be cached.
            features = extract_features(paths, backbone)
            (rows,) = run_jobs(partial(_apply_layer, classifier), [features.rows], "Classifying")
        else:
            features = embed_in_shards(partial(_embed_files, settings), paths, _SHARD_SIZE)
            rows = features.rows
        write_rows(directory, name, rows)
    return features.precision


def _load_linear_classifier(settings: Settings) -> nn.Linear | None:
    """Return the backbone's last layer, or None if its classifier is not one linear layer."""
    model = ImageNetwork(settings.backbone, settings.size, head=True).model
    if not model.num_classes:
        raise InputError(f"{settings.backbone} gives no class scores. Use the recipe `frozen`.")
    return layer if type(layer := model.get_classifier()) is nn.Linear else None


def _apply_layer(layer: nn.Linear, rows: np.ndarray) -> np.ndarray:
    return apply_layers_in_blocks(rows, [layer], torch.device("cpu")).numpy()


def _embed_files(settings: Settings, files: list[bytes]) -> Features:
    embedder = _load_embedder(settings.backbone, settings.size, settings.precision)
    return Features(embedder(files), embedder.precision)


@lru_cache(maxsize=1)
def _load_embedder(backbone: str, size: int, precision: str) -> ImageEmbedder:
    return ImageEmbedder(ImageNetwork(backbone, size, head=True), size, precision)
