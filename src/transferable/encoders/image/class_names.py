"""Class names as labelled rows in the feature space of a CLIP or SigLIP backbone."""

import re
from collections.abc import Sequence

import numpy as np

from transferable.encoders.image.dual_encoders import embed_texts

PROMPTS = (
    "a photo of a {}.",
    "a close-up photo of the {}.",
    "a product photo of a {}.",
    "a low resolution photo of a {}.",
    "a picture of a {}.",
    "a drawing of a {}.",
)


def embed_class_names(backbone_name: str, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return a unit-norm row for each of `classes` in each of `PROMPTS`, and the rows' labels."""
    texts = [prompt.format(re.sub("_+", " ", name)) for name in classes for prompt in PROMPTS]
    rows = embed_texts(backbone_name, texts)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows, np.repeat(np.array(classes, object), len(PROMPTS))
