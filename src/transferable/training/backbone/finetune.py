"""Fine-tuning of a backbone on one labelled domain."""

from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import nn
from torch.nn.functional import cross_entropy

from transferable.encoders.image.extraction import Features
from transferable.model.estimator import Problem
from transferable.runtime.compute.device import choose_device
from transferable.runtime.compute.precision import choose_dtype, format_dtype
from transferable.settings import BatchSize, Count, Positive, Precision, Seed, StrictConfig
from transferable.training.backbone.images import ImageConfig, Images
from transferable.training.backbone.splitting import BlockCount
from transferable.training.loop import Batch, Losses, TrainedMethod
from transferable.training.networks import MixedPrecisionLinear


class FinetuneConfig(StrictConfig):
    """Hyperparameters of the `finetuned` recipe. See `Images` and `TrainedMethod`."""

    backbone: str = Images.backbone
    size: Count = Images.size
    steps: Count = 100
    batch_size: BatchSize = 32
    learning_rate: Positive = 1e-3
    backbone_rate: Positive = Images.backbone_rate
    trained_blocks: BlockCount = Images.trained_blocks
    augment: bool | None = Images.augment
    orthogonal: bool = True  # Initialise the backbone's logit layer to be orthogonal.
    seed: Seed = 0
    precision: Precision = "auto"


def finetune_backbone(job: tuple[FinetuneConfig, list[bytes], list[str]]) -> bytes:
    """Fine-tune on a `job` of (config, image files, labels).

    Return the trainable weights, serialised as safetensors.
    """
    config, files, labels = job
    params = config.model_dump(include=set(_Finetuner().get_params()))
    model = _Finetuner(random_state=config.seed, **params)
    model.fit(_create_images(config, files), labels)
    weights = model.extractor.get_submodule("network.model").named_parameters()
    return save({name: p.detach().cpu().contiguous() for name, p in weights if p.requires_grad})


def embed_with_weights(
    config: FinetuneConfig, checkpoints: list[bytes], files: list[bytes]
) -> Features:
    """Embed `files` with each of `checkpoints`, which share one pass through the frozen trunk.

    The result has shape (images, checkpoints, features).
    """
    images = _create_images(config.model_copy(update={"augment": False}), files)
    dtype = choose_dtype(config.precision, choose_device())
    backbone, features = images.build_extractor(dtype), []
    for weights in checkpoints:
        backbone.network.model.load_state_dict(load(weights), strict=False)
        features.append(backbone.extract_features(images))
    return Features(np.stack(features, 1), format_dtype(dtype))


class _LogitImages(Images):
    outputs_logits = True  # ACDA's features are the outputs of ImageNet's 1,000-way layer.


def _create_images(config: FinetuneConfig, files: list[bytes]) -> Images:
    return _LogitImages(files, **config.model_dump(include=set(ImageConfig.model_fields)))


class _Finetuner(TrainedMethod):
    uses_target = False

    orthogonal: bool = True

    def build(self, problem: Problem) -> None:
        self.bottleneck = nn.Sequential()
        self.classifier = MixedPrecisionLinear(self.extractor.width, problem.classes)
        model: Any = self.extractor.get_submodule("network.model")
        if self.orthogonal and isinstance(layer := model.get_classifier(), nn.Linear):
            _orthogonalise_weight(layer)

    def losses(self, batch: Batch) -> Losses:
        return {"source": cross_entropy(self.forward(batch.source)[1], batch.labels)}


@torch.no_grad()
def _orthogonalise_weight(layer: nn.Linear) -> None:
    """Replace the singular values of `layer.weight` with their mean, making the map isotropic."""
    left, singular_values, right = torch.linalg.svd(layer.weight, full_matrices=False)
    layer.weight.copy_(singular_values.mean() * left @ right)
