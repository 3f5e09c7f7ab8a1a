"""Checks that a text backbone can represent the texts of a domain."""

import logging
from collections.abc import Iterable

from transferable.domains import Domain
from transferable.encoders.text.extraction import TextBackbone
from transferable.encoders.weights import get_backbone_revision
from transferable.errors import InputError
from transferable.utils.formatting import format_count

MULTILINGUAL_BACKBONE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_UNKNOWN_FRACTION = 0.5


def check_texts(domains: Iterable[Domain], backbone: TextBackbone, min_row_count: int = 1) -> None:
    """Refuse a text column that is mostly unknown to `backbone`, and warn of overlong texts.

    A column with fewer than `min_row_count` non-empty cells is not refused.
    """
    from transferable.encoders.text.backbones import inspect_text_backbone  # Slow to import.

    info = inspect_text_backbone(backbone.name, get_backbone_revision(backbone.name))
    limit = backbone.max_characters
    for name, column in (item for domain in domains for item in domain.raw.items()):
        texts = list(filter(None, column.cells)) if column.kind == "text" else []
        fraction = info.compute_unknown_fraction(texts)
        if fraction > MAX_UNKNOWN_FRACTION and len(texts) >= min_row_count:
            raise InputError(
                f"{fraction:.0%} of the text in column {name!r} is unknown to the tokenizer of"
                f" {backbone.name!r}. Adapt with a multilingual backbone, such as"
                f" `--backbone {MULTILINGUAL_BACKBONE}`, or with `--backbone counts`."
            )
        if limit and (long_count := sum(len(text) > limit for text in texts)):
            logging.getLogger(__name__).warning(
                f"Column {name!r} has {format_count(long_count, 'text')} of over {limit:,}"
                f" characters. Only the first and the last {limit // 2:,} of each are used."
            )
