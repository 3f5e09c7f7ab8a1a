"""Inference of a sentence-transformers model within one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import batched

import numpy as np
import regex
import torch
from sentence_transformers.util import batch_to_device
from torch import Tensor, nn

from transferable.encoders.onednn.quantisation import quantise_linear_layers
from transferable.encoders.text import backbones
from transferable.runtime.compute import kernels
from transferable.runtime.compute.determinism import use_deterministic_cuda
from transferable.runtime.compute.device import choose_device
from transferable.runtime.compute.precision import (
    choose_dtype,
    has_onednn,
    resolve_extraction_precision,
)
from transferable.utils.iterables import group_by

# Tokens per batch, and the multiple to which a chunk is padded. A CPU gains nothing from large
# batches, while on an accelerator each batch costs more than padding does.
CPU_BATCHING, ACCELERATOR_BATCHING = (96, 1), (8192, 32)


@contextmanager
def _limit_kernel_caches() -> Iterator[None]:
    """Limit oneDNN's caches of one kernel per shape, which reach a gigabyte over all lengths.

    oneDNN reads these variables when it first uses each cache.
    """
    variables = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"} - set(os.environ)
    os.environ.update(dict.fromkeys(variables, "64"))
    try:
        yield
    finally:
        for variable in variables:
            os.environ.pop(variable, None)


class TextEmbedder:
    """The model `name`, optimised for inference in `precision` on the current device.

    `fallback_prompt` applies if the model defines no prompt. None selects it by the model.
    """

    @_limit_kernel_caches()
    def __init__(self, name: str, precision: str, fallback_prompt: str | None = None):
        device, model = choose_device(), backbones.load_text_model(name)
        if precision == "auto" or fallback_prompt is None:
            info = backbones.describe_text_model(name, model)
            name = info.canonical_name
            fallback_prompt = info.fallback_prompt if fallback_prompt is None else fallback_prompt
        self.precision = resolve_extraction_precision(precision, name, device)
        dtype = choose_dtype(self.precision, device)
        self.model = model.to(device, dtype).eval()
        self.prompt, self.max_length = backbones.configure_text_model(model, fallback_prompt)
        if has_onednn(device, dtype):
            (quantise_linear_layers if self.precision == "int8" else _pack_weights)(model)
        batching = CPU_BATCHING if device.type == "cpu" else ACCELERATOR_BATCHING
        self.batch_token_count, self.padding_multiple = batching

    @use_deterministic_cuda()
    @_limit_kernel_caches()
    @torch.inference_mode()
    def __call__(self, texts: list[str], max_characters: int | None = None) -> np.ndarray:
        """Return one float32 row of unit norm for each of `texts`.

        A text is truncated at the model's limit if `max_characters` is None. Otherwise its row is
        the mean over its chunks, and only the middle of a text above `max_characters` is omitted.
        """
        if max_characters:
            half = max_characters // 2
            texts = [t if len(t) <= max_characters else f"{t[:half]}\n{t[-half:]}" for t in texts]
        lengths = self._count_tokens(texts)
        chunk_lists = [self._split_text(t, lengths) if max_characters else [t] for t in texts]
        rows = self._embed_chunks({c: lengths[c] for chunks in chunk_lists for c in chunks})
        embeddings = []
        for chunks in chunk_lists:
            weights = torch.tensor([max(1, lengths[chunk]) for chunk in chunks])[:, None]
            embeddings.append(
                (weights / weights.sum() * torch.stack([rows[c] for c in chunks])).sum(0)
            )
        return nn.functional.normalize(torch.stack(embeddings)).numpy()

    def _count_tokens(self, texts: list[str]) -> dict[str, int]:
        """Map each of `texts` to its token count with the prompt, up to `max_length`."""
        inputs = self.model.preprocess(texts, self.prompt)
        mask = inputs.get("attention_mask", torch.ones(len(texts), 1))  # A static model has none.
        return dict(zip(texts, mask.sum(1).int().tolist(), strict=True))

    def _split_text(self, text: str, lengths: dict[str, int]) -> list[str]:
        """Halve `text`, between words if possible, until each chunk fits. Update `lengths`."""
        if lengths[text] < self.max_length or len(text) < 2:
            return [text]
        middle = len(text) // 2
        separator = regex.search(r"(?r)\W", text, pos=1 + middle // 2, endpos=middle + 1)
        index = separator.start() if separator else middle
        halves = [text[:index], text[index:]]
        lengths |= self._count_tokens(halves)
        return [chunk for half in halves for chunk in self._split_text(half, lengths)]

    def _embed_chunks(self, lengths: dict[str, int]) -> dict[str, Tensor]:
        """Embed each chunk in a batch shaped by its length alone, as kernels depend on shape."""

        def pad_length(chunk: str) -> int:
            return min(lengths[chunk] + -lengths[chunk] % self.padding_multiple, self.max_length)

        rows: dict[str, Tensor] = {}
        for length, group in group_by(lengths, pad_length).items():
            batch_size = max(1, self.batch_token_count // max(1, length))
            padding = {"text": {"padding": "max_length", "max_length": length}}
            padded_group = group + group[:1] * (-len(group) % batch_size)
            for batch in batched(padded_group, batch_size, strict=True):
                inputs = self.model.preprocess(list(batch), self.prompt, processing_kwargs=padding)
                outputs = self.model(batch_to_device(inputs, self.model.device))
                rows |= dict(zip(batch, outputs["sentence_embedding"], strict=True))
        return dict(zip(rows, torch.stack(list(rows.values())).float().cpu(), strict=True))


def _pack_weights(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear:
            weight = kernels.pack_linear_weight(layer.weight, CPU_BATCHING[0])
            layer.forward = partial(kernels.apply_linear, weight, layer.bias)  # type: ignore[method-assign]
