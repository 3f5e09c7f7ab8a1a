"""Text embeddings from a sentence-transformers model, computed in shards by the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from transferable.encoders.features import Features
from transferable.runtime.parallel.jobs import get_worker_count, run_jobs
from transferable.settings import ExtractionPrecision

if TYPE_CHECKING:
    from transferable.encoders.text.embedder import TextEmbedder

DEFAULT_TEXT_BACKBONE = "intfloat/e5-base-v2"
SHARD_CHARACTERS = 50_000  # A few seconds of work for one core.


@dataclass(frozen=True)
class TextBackbone:
    """A model's name on the Hugging Face Hub or its directory, and the settings of inference."""

    name: str
    precision: ExtractionPrecision = "auto"
    max_characters: int | None = 100_000  # Per text. None truncates at the model's token limit.
    fallback_prompt: str | None = None  # If the model has none. None selects it by the model.
    digest: str | None = None  # Of the weights.


def embed_texts(texts: Sequence[str], backbone: TextBackbone) -> Features:
    """Return one float32 row of unit norm for each of `texts`, independent of the other texts."""
    # Texts of similar length share a shard, so that its batches are full.
    unique_texts = sorted(set(texts), key=lambda text: (len(text), text))
    shard_size = SHARD_CHARACTERS * (1 if get_worker_count() > 1 else 8)  # 8 saturates a GPU.
    shard_indices = np.cumsum([len(text) for text in unique_texts]) // shard_size
    starts = [0, *(np.flatnonzero(np.diff(shard_indices)) + 1), len(unique_texts)]
    shards = [unique_texts[start:end] for start, end in pairwise(starts)]
    description = f"Extracting {len(unique_texts):,} texts"
    features = Features.from_shards(run_jobs(partial(_embed_shard, backbone), shards, description))
    row_indices = {text: index for index, text in enumerate(unique_texts)}
    return Features(features.rows[[row_indices[text] for text in texts]], features.precision)


def _embed_shard(backbone: TextBackbone, texts: list[str]) -> Features:
    embedder = _load_embedder(backbone)
    return Features(embedder(texts, backbone.max_characters), embedder.precision)


@lru_cache(maxsize=1)
def _load_embedder(backbone: TextBackbone) -> TextEmbedder:
    # The text libraries take seconds to import, and only the workers need them.
    from transferable.encoders.text.embedder import TextEmbedder

    return TextEmbedder(backbone.name, backbone.precision, backbone.fallback_prompt)
