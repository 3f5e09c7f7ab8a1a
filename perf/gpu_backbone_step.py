"""DANN steps that train all of ResNet-50 on a GPU, against a plain loop with DataLoaders."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import timm
import torch
from common import measure_step_ms
from gpu_common import (
    BACKBONE,
    LOADER_WORKER_COUNT,
    ImageDataset,
    exit_without_cuda,
    list_office31_images,
    record_comparisons,
)
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms

from transferable import DANN, Images

BATCH_SIZE, CLASS_COUNT, WIDTH, STEP_COUNT = 32, 31, 256, 100


def build_plain_loop(domains: list[list[Path]], is_tuned: bool) -> Callable[[int], None]:
    """Return a function that runs steps. With `is_tuned`, they use bfloat16 and channels-last."""
    memory_format = torch.channels_last if is_tuned else torch.contiguous_format
    backbone = timm.create_model(BACKBONE, num_classes=0).to(memory_format=memory_format)
    encoder = nn.Sequential(backbone, nn.Linear(backbone.num_features, WIDTH), nn.ReLU())
    classifier = nn.Linear(WIDTH, CLASS_COUNT)
    discriminator = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))
    networks = nn.ModuleList([encoder, classifier, discriminator]).cuda()
    optimiser = torch.optim.Adam(networks.parameters(), 1e-4)
    config = backbone.pretrained_cfg
    steps = [transforms.Resize((256, 256)), transforms.RandomCrop(224)]
    steps += [transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    transform = transforms.Compose([*steps, transforms.Normalize(config["mean"], config["std"])])
    options = {"num_workers": LOADER_WORKER_COUNT // 2, "pin_memory": True}
    datasets = [ImageDataset(paths, transform) for paths in domains]
    source_batches, target_batches = (
        iter(DataLoader(data, BATCH_SIZE, sampler=RandomSampler(data, True, 10**6), **options))
        for data in datasets
    )
    is_source = (torch.arange(2 * BATCH_SIZE, device="cuda") < BATCH_SIZE).float()

    def run_steps(step_count: int) -> None:
        for _ in range(step_count):
            batch = *next(source_batches), next(target_batches)[0]
            source, indices, target = (tensor.cuda(non_blocking=True) for tensor in batch)
            inputs = torch.cat([source, target]).contiguous(memory_format=memory_format)
            with torch.autocast("cuda", torch.bfloat16, is_tuned):
                hidden = encoder(inputs)
                loss = cross_entropy(classifier(hidden[:BATCH_SIZE]), indices % CLASS_COUNT)
                reversed_hidden = 1.2 * hidden.detach() - 0.2 * hidden
                domain_logits = discriminator(reversed_hidden)[:, 0]
                loss = loss + binary_cross_entropy_with_logits(domain_logits, is_source)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        torch.cuda.synchronize()

    return run_steps


def compare_steps(description: str, domains: list[list[Path]]) -> None:
    source, target = (Images(paths, BACKBONE, pretrained=False) for paths in domains)
    labels = [index % CLASS_COUNT for index in range(len(source))]

    def run_our_steps(step_count: int) -> None:
        DANN(steps=step_count, batch_size=BATCH_SIZE).fit(source, labels, X_target=target)

    def measure_total_seconds(run_steps: Callable[[int], None]) -> float:
        run_steps(5)
        return measure_step_ms(run_steps, STEP_COUNT, repeat_count=2) * STEP_COUNT / 1000

    titles = {False: "a plain loop", True: "a plain loop in bfloat16 and channels-last"}
    record_comparisons(
        "DANN training all of ResNet-50",
        f"{STEP_COUNT} steps of {BATCH_SIZE} + {BATCH_SIZE} images, {description}",
        measure_total_seconds(run_our_steps),
        {title: measure_total_seconds(build_plain_loop(domains, t)) for t, title in titles.items()},
    )


if __name__ == "__main__":
    exit_without_cuda()
    with tempfile.TemporaryDirectory() as directory:
        description, paths = list_office31_images(Path(directory))
        compare_steps(description, [paths["amazon"], paths["webcam"]])
