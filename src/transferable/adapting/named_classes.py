"""Classes that `--class-names` describes, as rows in the feature space of the images."""

from dataclasses import replace

import numpy as np

from transferable.domains import Domain, Matrix
from transferable.errors import InputError
from transferable.inputs.loading import DomainPair


def check_named_classes(pair: DomainPair, classes: list[str]) -> None:
    if pair.target.images is None:
        raise InputError("--class-names is for images, and the target is a table or text.")
    if len(classes) < 2:
        raise InputError(f"--class-names has only {classes[0]!r}. List two or more classes.")


def embed_named_classes(
    pair: DomainPair, classes: list[str], backbone_name: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return rows and labels for the names of all `classes`, if some have no source rows."""
    if set(classes) <= set(pair.source_labels):
        return None
    from transferable.encoders.image.class_names import embed_class_names  # It imports torch.

    return embed_class_names(backbone_name, classes)


def use_names_as_source(
    pair: DomainPair, matrices: list[Matrix], name_rows: tuple[np.ndarray, np.ndarray]
) -> tuple[DomainPair, list[Matrix]]:
    """Make `name_rows` the source of `pair`, which has none."""
    rows, labels = name_rows
    source = Domain(labels.tolist(), labels.tolist(), images=[])
    return replace(pair, sources=[source]), [rows, *matrices]
