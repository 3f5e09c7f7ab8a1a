"""Loading and identification of sentence-transformers models."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import PreTrainedModel
from transformers.utils import logging

from transferable.encoders import weights
from transferable.errors import InputError
from transferable.runtime.compute.device import seed_rng

MAX_TOKENS = 512  # Per chunk. The cost of attention is quadratic in the token count.
E5_PROMPT = "query: "  # E5's authors require it, but its configuration files omit it.
# Digests that identify a copy of a model under any name.
NAMES_BY_DIGEST = {
    "d9f12e4ebe77778f2298342cac30711735696591cd8469993000e9bdd1270941": "intfloat/e5-base-v2",
    "1735c0d5049d8ea4bb596686e4c9d85eda28e4a029669ef5b664bc9eca7cb358": "intfloat/e5-small-v2",
}
MAX_SAMPLE_TEXTS, MAX_SAMPLE_CHARACTERS = 500, 2_000


@dataclass(frozen=True)
class TextModelInfo:
    """The properties of a text model that do not depend on where it is stored."""

    canonical_name: str
    digest: str
    fallback_prompt: str  # For a model whose configuration has no prompt.
    tokenizer: Any

    def compute_unknown_fraction(self, texts: Sequence[str]) -> float:
        """Return the fraction of tokens or of characters, whichever is higher, that is unknown."""
        backend = getattr(self.tokenizer, "backend_tokenizer", self.tokenizer)
        if not isinstance(backend, Tokenizer):
            return 0.0
        backend.no_padding()
        unknown_token = getattr(self.tokenizer, "unk_token", None)
        unknown_id = backend.token_to_id(
            unknown_token or getattr(backend.model, "unk_token", "") or ""
        )
        tokens: list[tuple[int, int]] = []  # Each token's id and length in characters.
        for text in texts[:: 1 + len(texts) // MAX_SAMPLE_TEXTS]:
            encoding = backend.encode(text[:MAX_SAMPLE_CHARACTERS], add_special_tokens=False)
            tokens += zip(encoding.ids, (b - a for a, b in encoding.offsets), strict=True)
        # One unknown token can stand for a whole sentence in a script without spaces.
        unknown_lengths = [length for token_id, length in tokens if token_id == unknown_id]
        total_length = max(1, sum(length for _, length in tokens))
        return max(len(unknown_lengths) / max(1, len(tokens)), sum(unknown_lengths) / total_length)


def load_text_model(name: str) -> SentenceTransformer:
    """Load onto the CPU a model from a directory or the Hub, where `name` may end in @REVISION."""
    directory = weights.find_model_directory(name)
    repository, _, suffix = name.removeprefix(weights.HUB_PREFIX).partition("@")
    revision = None if directory else suffix or weights.PINNED_REVISIONS.get(repository)
    try:
        with ExitStack() as stack, seed_rng(0, torch.device("cpu")):
            if logging.is_progress_bar_enabled():
                logging.disable_progress_bar()
                stack.callback(logging.enable_progress_bar)
            return SentenceTransformer(
                str(directory or repository), device="cpu", revision=revision
            )
    except Exception as error:  # The libraries and the Hub client share no exception type.
        raise InputError(
            f"Cannot load the text backbone {name!r}: {error}\nGive a sentence-transformers model"
            " or its directory, or 'counts'. The first use downloads from huggingface.co."
        ) from None


def configure_text_model(
    model: SentenceTransformer, fallback_prompt: str | None
) -> tuple[str | None, int]:
    """Set the attention and the token limit of `model`. Return its prompt and that limit.

    The prompt is the first of its classification, default and query prompts and `fallback_prompt`.
    """
    for module in model.modules():
        if isinstance(module, PreTrainedModel):
            # Fused attention is slower on a CPU, and on a GPU its kernel depends on the mask.
            module.set_attn_implementation("eager")
    if MAX_TOKENS < (model.max_seq_length or 0) < float("inf"):
        model.max_seq_length = MAX_TOKENS
    prompts = {key.lower(): prompt for key, prompt in model.prompts.items() if prompt}
    keys = "classification", (model.default_prompt_name or "").lower(), "query"
    prompt = next((prompts[key] for key in keys if key in prompts), fallback_prompt or None)
    return prompt, model.max_seq_length or MAX_TOKENS


def describe_text_model(name: str, model: SentenceTransformer) -> TextModelInfo:
    """Identify `model`, loaded from `name`, by its weights, or else by its name and model card."""
    # BERT's pooler is unused, and is initialised at random if the checkpoint lacks it.
    digest = weights.hash_weights(p for key, p in model.named_parameters() if ".pooler." not in key)
    canonical_name = NAMES_BY_DIGEST.get(digest, name)
    titles = [Path(canonical_name).name]
    if (directory := weights.find_model_directory(name)) and (directory / "README.md").is_file():
        readme = (directory / "README.md").read_text("utf-8", "replace")
        titles += re.findall(r"(?m)^(?:# |- name: |base_model:\s+)(.*)", readme)
    is_e5 = re.search(r"\be5\b", " ".join(titles).lower())
    tokenizer = getattr(model, "tokenizer", None)
    return TextModelInfo(canonical_name, digest, E5_PROMPT if is_e5 else "", tokenizer)


@lru_cache(maxsize=4)
def inspect_text_backbone(name: str, revision: str | None) -> TextModelInfo:
    """Load and describe the model `name`, once for each `revision` of its files."""
    return describe_text_model(name, load_text_model(name))
