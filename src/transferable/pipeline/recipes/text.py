"""Raw text through a sentence-transformers model or as word counts, with any other columns."""

from pathlib import Path

import numpy as np

from transferable.domains import Domain
from transferable.encoders.table import TableEncoder
from transferable.encoders.text.bag_of_words import COUNTS
from transferable.encoders.text.extraction import DEFAULT_TEXT_BACKBONE, TextBackbone, embed_texts
from transferable.encoders.text.validation import check_texts
from transferable.pipeline.storage import write_rows
from transferable.settings import ExtractionPrecision, StrictConfig

READS = "table"


class Settings(StrictConfig):
    backbone: str = DEFAULT_TEXT_BACKBONE
    precision: ExtractionPrecision = "auto"


def extract(
    settings: Settings, domains: dict[str, Domain], sources: list[str], directory: Path
) -> str:
    precision = "float32"

    def embed(texts: list[str], backbone: TextBackbone) -> np.ndarray:
        nonlocal precision
        features = embed_texts(texts, backbone)
        precision = features.precision
        return features.rows

    backbone = TextBackbone(settings.backbone, settings.precision)
    if backbone.name != COUNTS and any(domain.texts for domain in domains.values()):
        check_texts(domains.values(), backbone)
    _, encoded = TableEncoder.fit_encode(list(domains.values()), backbone, embed)
    for name, rows in zip(domains, encoded, strict=True):
        write_rows(directory, name, rows)
    return precision
