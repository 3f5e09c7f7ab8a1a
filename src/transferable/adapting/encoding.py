"""Encoding of domains as feature matrices, with the same preprocessing in adapt and predict."""

from collections.abc import Sequence
from typing import Any

from transferable.adapting.metadata import ModelMetadata
from transferable.domains import Domain, Matrix
from transferable.encoders.cache import extract_cached_image_features, extract_cached_text_features
from transferable.encoders.image.extraction import Backbone
from transferable.encoders.resolution import resolve_image_backbone, resolve_text_backbone
from transferable.encoders.table import TableEncoder
from transferable.encoders.text.bag_of_words import COUNTS
from transferable.encoders.text.extraction import DEFAULT_TEXT_BACKBONE, TextBackbone
from transferable.encoders.text.validation import check_texts
from transferable.encoders.weights import CLIP_BACKBONE

DEFAULT_IMAGE_BACKBONE = CLIP_BACKBONE
MIN_REFUSED_TEXT_COUNT = 20  # In `predict`, a few unusual texts do not imply another language.


def encode_domains(
    domains: Sequence[Domain], backbone_name: str | None
) -> tuple[list[Matrix], dict[str, Any]]:
    """Return the features of `domains` (target last) and the fitted `ModelMetadata` fields."""
    if domains[0].images is None:
        text = TextBackbone(backbone_name or DEFAULT_TEXT_BACKBONE, "float32")
        if domains[0].texts and text.name != COUNTS:
            text = resolve_text_backbone(TextBackbone(text.name))
            check_texts(domains, text)
        encoder, rows = TableEncoder.fit_encode(domains, text, extract_cached_text_features)
        return rows, {"encoder": encoder}
    backbone = resolve_image_backbone(Backbone(backbone_name or DEFAULT_IMAGE_BACKBONE, crop=False))
    rows = [extract_cached_image_features(d.images or [], backbone, d.pixel_range) for d in domains]
    # New images are expected to have the target's range.
    pixel_range = next((domain.pixel_range for domain in domains[::-1] if domain.pixel_range), None)
    return rows, {"backbone": backbone, "pixel_range": pixel_range}


def encode_new_domain(domain: Domain, metadata: ModelMetadata) -> Matrix:
    """Return the features of `domain` under the preprocessing that `metadata` records."""
    if encoder := metadata.encoder:
        if encoder.text and encoder.text_columns:
            check_texts([domain], resolve_text_backbone(encoder.text), MIN_REFUSED_TEXT_COUNT)
        return encoder.encode_domain(domain, extract_cached_text_features)
    assert metadata.backbone
    is_scaled = domain.pixel_range and not metadata.scale_by_dtype
    pixel_range = (metadata.pixel_range or domain.pixel_range) if is_scaled else None
    return extract_cached_image_features(
        domain.images or [], metadata.backbone, pixel_range, metadata.invert_white_is_zero
    )
