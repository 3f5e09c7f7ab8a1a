"""For each source domain, the outputs of a backbone that is fine-tuned on that domain only."""

from functools import partial
from pathlib import Path

import numpy as np

from transferable.domains import Domain
from transferable.encoders.image.extraction import embed_in_shards
from transferable.pipeline.storage import write_rows
from transferable.runtime.parallel.jobs import run_jobs
from transferable.training.backbone.finetune import (
    FinetuneConfig,
    embed_with_weights,
    finetune_backbone,
)

READS = "images"
Settings = FinetuneConfig

# Images per job. Each job reloads the weights, and all its feature maps must fit in the cache.
_SHARD_SIZE = 256


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    jobs = (
        (settings, [path.read_bytes() for path in domains[name].images or []], domains[name].labels)
        for name in sources
    )
    models = run_jobs(finetune_backbone, jobs, "Fine-tuning", total=len(sources))
    (directory / "models").mkdir()
    for source, weights in zip(sources, models, strict=True):
        (directory / "models" / f"{source}.safetensors").write_bytes(weights)
    for name, domain in domains.items():
        embed = partial(embed_with_weights, settings, models)
        features = embed_in_shards(embed, domain.images or [], _SHARD_SIZE)
        for index, source in enumerate(sources):
            write_rows(directory, name, np.ascontiguousarray(features.rows[:, index]), source)
    return features.precision
