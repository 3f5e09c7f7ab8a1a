"""A TAT step on 2,048 columns, against plain float32 autograd with the same networks."""

from functools import partial
from itertools import product

import torch
from common import (
    OFFICE31_SHAPE,
    list_training_precisions,
    make_synthetic_task,
    measure_step_ms,
    record_by_hardware,
    scale_step_count,
)
from helpers.reference_implementations import ReferenceNetwork, compute_reference_tat_loss

import transferable
from transferable.runtime.compute.device import choose_device

X, y, target, _ = make_synthetic_task(*OFFICE31_SHAPE)


def train_reference(inner_steps: int, steps: int) -> None:
    settings, device = transferable.TAT(inner_steps=inner_steps), choose_device()
    discriminator = ReferenceNetwork(2048, settings.width, 1)
    classifier = ReferenceNetwork(2048, settings.width, 31, settings.classifier_norm)
    networks = torch.nn.ModuleList([discriminator, classifier]).to(device)
    optimiser = torch.optim.Adam(networks.parameters(), weight_decay=settings.weight_decay)
    source, labels, unlabelled = (torch.tensor(part, device=device) for part in (X, y, target))
    for _ in range(steps):
        source_indices, target_indices = (
            torch.randint(len(rows), (settings.batch_size,)) for rows in (X, target)
        )
        loss, _ = compute_reference_tat_loss(
            *networks,
            source[source_indices],
            labels[source_indices],
            unlabelled[target_indices],
            settings,
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    loss.item()


def train_transferable(inner_steps: int, precision: str, steps: int) -> None:
    model = transferable.TAT(inner_steps=inner_steps, precision=precision, steps=steps)
    model.set_params(components=None).fit(X, y, X_target=target)


def run_measurements() -> list[dict]:
    rows, default = [], transferable.TAT.inner_steps
    thread_counts = {1, torch.get_num_threads()} if choose_device().type == "cpu" else {1}
    for inner_steps, threads in product((default, 10), sorted(thread_counts)):
        torch.set_num_threads(threads)
        reference_ms = measure_step_ms(partial(train_reference, inner_steps), 20)
        for precision in list_training_precisions():
            our_ms = measure_step_ms(
                partial(train_transferable, inner_steps, precision), scale_step_count(80)
            )
            row = {
                "K": inner_steps,
                "Threads": threads,
                "Precision": precision,
                "Ours (ms)": our_ms,
            }
            rows.append(row | {"Plain autograd (ms)": reference_ms, "Ratio": reference_ms / our_ms})
    return rows


if __name__ == "__main__":
    record_by_hardware("tat_step", run_measurements())
