"""A default fit of four deep baselines against skada's, with equal steps, batches and optimiser."""

from functools import partial

import numpy as np
import torch
from common import (
    list_training_precisions,
    make_synthetic_task,
    measure_seconds,
    record_by_hardware,
)
from skada import deep
from torch import nn

import transferable
from transferable.runtime.compute.device import choose_device

BATCH_SIZE, STEPS_PER_EPOCH, FEATURE_COUNT, WIDTH, CLASS_COUNT = 64, 20, 2048, 256, 31
X, y, target, _ = make_synthetic_task(
    BATCH_SIZE * STEPS_PER_EPOCH, BATCH_SIZE * STEPS_PER_EPOCH, FEATURE_COUNT, CLASS_COUNT
)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.bottleneck = nn.Sequential(nn.Linear(FEATURE_COUNT, WIDTH), nn.ReLU())
        self.classifier = nn.Linear(WIDTH, CLASS_COUNT)

    def forward(self, rows, sample_weight=None):
        return self.classifier(self.bottleneck(rows))


def build_discriminator(inputs: int, width: int) -> nn.Module:
    layers = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, 1)
    return nn.Sequential(*layers, nn.Sigmoid(), nn.Flatten(0))


def fit_skada(name: str, steps: int) -> None:
    common_options = {
        "batch_size": BATCH_SIZE,
        "max_epochs": steps // STEPS_PER_EPOCH,
        "train_split": None,
        "verbose": 0,
    }
    common_options |= {"optimizer": torch.optim.Adam, "lr": 1e-3, "optimizer__weight_decay": 5e-3}
    joint_width = WIDTH * CLASS_COUNT
    method, layer, method_options = {
        "dann": (deep.DANN, "bottleneck", {"domain_classifier": build_discriminator(WIDTH, WIDTH)}),
        "cdan": (
            deep.CDAN,
            "bottleneck",
            {
                "domain_classifier": build_discriminator(joint_width, 64),
                "max_features": joint_width,
            },
        ),
        "dan": (deep.DAN, "bottleneck", {"sigmas": [0.25, 0.5, 1.0, 2.0, 4.0]}),
        "deep_coral": (deep.DeepCoral, "classifier", {}),
    }[name]
    model = method(Network(), layer, device=choose_device(), **method_options, **common_options)
    domains = np.repeat([1, -1], len(y))
    model.fit(np.vstack([X, target]), np.r_[y, np.full(len(y), -1)], sample_domain=domains)


def run_measurements() -> list[dict]:
    rows = []
    for name in "dann", "cdan", "dan", "deep_coral":
        peer_seconds = measure_seconds(partial(fit_skada, name, transferable.DANN.steps), 2)
        for precision in list_training_precisions():
            model = transferable.create(name, precision=precision)
            seconds = measure_seconds(partial(model.fit, X, y, X_target=target), 2)
            row = {"Method": model.title, "Precision": precision, "Ours (s)": seconds}
            rows.append(row | {"skada (s)": peer_seconds, "Ratio": peer_seconds / seconds})
    return rows


if __name__ == "__main__":
    record_by_hardware("baseline_fits", run_measurements())
