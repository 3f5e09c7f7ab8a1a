"""ResNet-50 features from files on a GPU, against timm with a DataLoader and bfloat16."""

import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from common import measure_seconds
from gpu_common import (
    BACKBONE,
    LOADER_WORKER_COUNT,
    ImageDataset,
    exit_without_cuda,
    list_office31_images,
    record_comparisons,
)
from torch.utils.data import DataLoader
from torchvision import transforms

from transferable.encoders.image import backbones
from transferable.encoders.image.extraction import Backbone, extract_features

PASS_COUNT = 4  # Over the images, so that the DataLoader's start-up does not dominate.


def compare_extraction(description: str, paths: list[Path]) -> None:
    model = timm.create_model(BACKBONE, num_classes=0).eval()  # Weights do not affect the speed.
    weights, create_model = model.state_dict(), backbones._create_model

    def create_model_with_peer_weights(name: str, size: int, pretrained: bool, head: bool):
        network = create_model(name, size, False, head)
        network.load_state_dict(weights)
        return network

    backbones._create_model = create_model_with_peer_weights
    model.to("cuda", memory_format=torch.channels_last)
    config = model.pretrained_cfg
    steps = [transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(config["mean"], config["std"])])
    loader = DataLoader(
        ImageDataset(paths, transform),
        batch_size=64,
        num_workers=LOADER_WORKER_COUNT,
        pin_memory=True,
        persistent_workers=True,
    )

    @torch.inference_mode()
    @torch.autocast("cuda", torch.bfloat16)
    def extract_with_timm() -> np.ndarray:
        batches = (images.to("cuda", non_blocking=True) for images, _ in loader)
        return torch.cat([model(batch) for batch in batches]).float().cpu().numpy()

    def extract_with_ours() -> np.ndarray:
        return extract_features(paths, Backbone(BACKBONE, precision="bfloat16")).rows

    # These calls also start the workers of both, which the times exclude.
    expected, actual = map(torch.from_numpy, (extract_with_timm(), extract_with_ours()))
    assert torch.cosine_similarity(actual, expected).min() > 0.99
    peer = f"timm in bfloat16, {LOADER_WORKER_COUNT} DataLoader workers"
    record_comparisons(
        "ResNet-50 extraction",
        f"{len(paths):,} images, {description}",
        measure_seconds(extract_with_ours, 3),
        {peer: measure_seconds(extract_with_timm, 3)},
    )


if __name__ == "__main__":
    exit_without_cuda()
    with tempfile.TemporaryDirectory() as directory:
        description, domains = list_office31_images(Path(directory))
        paths = [path for domain in domains.values() for path in domain]
        compare_extraction(description, PASS_COUNT * paths)
