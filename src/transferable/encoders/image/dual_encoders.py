"""CLIP and SigLIP models in the format of transformers, by their Hub name or directory.

The image tower is loaded into timm's `VisionTransformer`, so that int8 inference, fine-tuning and
ONNX export work as for any other backbone.
"""

import re
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Resampling
from safetensors import safe_open
from torch import Tensor, nn

from transferable.encoders.weights import (
    CLIP_BACKBONE,
    PINNED_REVISIONS,
    find_model_directory,
    is_dual_encoder,
)
from transferable.errors import InputError
from transferable.utils.atomic_io import read_json

_TEXT_BATCH_SIZE = 64
# A config.json may omit these entries of `vision_config`.
_DEFAULT_CONFIG = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "image_size": 224,
}
_DEFAULT_CONFIG_BY_TYPE = {
    "clip": {"patch_size": 32, "hidden_act": "quick_gelu", "layer_norm_eps": 1e-5},
    "siglip": {"patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6},
}
# Substitutions from the names of transformers' tensors to those of timm's, applied in order.
_RENAMES = {
    r"^vision_model\.": "",
    r"^head\.probe": "attn_pool.latent",
    r"^head\.(attention\.)?": "attn_pool.",
    r"^embeddings\.class_embedding": "cls_token",
    r"^embeddings\.patch_embedding": "patch_embed.proj",
    r"^embeddings\.position_embedding\.weight": "pos_embed",
    r"^encoder\.layers": "blocks",
    r"self_attn": "attn",
    r"out_proj": "proj",
    r"pre_layrnorm": "norm_pre",
    r"(post_)?layer_?norm": "norm",
    r"^visual_projection": "head",
}


def load_image_tower(name: str, size: int | None, pretrained: bool = True) -> nn.Module:
    """Load the image tower of `name` for images of `size` x `size`, or of its own size."""
    from timm.models.vision_transformer import VisionTransformer  # Slow to import.

    content = read_json(_find_file(name, "config.json"))
    if (kind := content.get("model_type")) not in _DEFAULT_CONFIG_BY_TYPE:
        raise InputError(f"its model_type is {kind!r}, and only 'clip' and 'siglip' are supported.")
    config = _DEFAULT_CONFIG | _DEFAULT_CONFIG_BY_TYPE[kind] | content["vision_config"]
    is_clip = kind == "clip"
    options: dict[str, Any] = {
        "img_size": config["image_size"],
        "patch_size": config["patch_size"],
        "embed_dim": config["hidden_size"],
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": (config["intermediate_size"] + 0.5) / config["hidden_size"],  # It truncates.
        "act_layer": config["hidden_act"].replace("_pytorch", ""),
        "norm_layer": partial(nn.LayerNorm, eps=config["layer_norm_eps"]),
        "num_classes": content.get("projection_dim", 512) if is_clip else 0,
        "global_pool": "token" if is_clip else "map",
        "class_token": is_clip,
        "pre_norm": is_clip,
    }
    with torch.device("meta" if pretrained else "cpu"):  # Initialising the weights takes seconds.
        model: Any = VisionTransformer(**options)
    if pretrained:
        weights = _read_weights(_find_file(name, "model.safetensors"), model.state_dict())
        model.load_state_dict(weights, assign=True)
    if size not in (None, config["image_size"]):
        model.set_input_size((size, size))
    preprocessing = read_json(_find_file(name, "preprocessor_config.json"))
    model.pretrained_cfg = {
        "input_size": (3, config["image_size"], config["image_size"]),
        "interpolation": Resampling(preprocessing["resample"]).name.lower(),
        "mean": preprocessing["image_mean"],
        "std": preprocessing["image_std"],
    }
    return model


def embed_texts(name: str, texts: list[str]) -> np.ndarray:
    """Return the output of the text tower of `name`, in the space of its image features."""
    import transformers  # Slow to import.

    if not is_dual_encoder(name):
        raise InputError(
            f"The backbone {name!r} cannot embed class names. Use a CLIP or SigLIP model, such as"
            f" {CLIP_BACKBONE}."
        )
    is_clip = read_json(_find_file(name, "config.json"))["model_type"] == "clip"
    location, revision = find_model_directory(name) or name, PINNED_REVISIONS.get(name)
    transformers.utils.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(location, revision=revision)
    model = transformers.AutoModel.from_pretrained(
        location, revision=revision, dtype=torch.float32, use_safetensors=True
    )
    length, outputs = model.config.text_config.max_position_embeddings, []
    for batch in batched(texts, _TEXT_BATCH_SIZE, strict=False):
        # SigLIP was trained on lower-case texts of the full length, and pools the last position.
        tokens = tokenizer(
            [text.lower() for text in batch],
            padding="longest" if is_clip else "max_length",
            truncation=True,
            max_length=length,
            return_tensors="pt",
        )
        with torch.inference_mode():
            outputs.append(model.get_text_features(tokens["input_ids"]).pooler_output)
    return torch.cat(outputs).numpy()


def _find_file(name: str, file_name: str) -> Path:
    from huggingface_hub import hf_hub_download

    if directory := find_model_directory(name):
        return directory / file_name
    return Path(hf_hub_download(name, file_name, revision=PINNED_REVISIONS.get(name)))


def _read_weights(path: Path, expected: dict[str, Tensor]) -> dict[str, Tensor]:
    """Read the image tower at `path`, with the names and shapes of timm's `expected` tensors."""
    weights = {}
    with safe_open(path, "pt") as file:
        for key in filter(re.compile("vision_model|visual_projection").match, file.keys()):
            name = key
            for pattern, replacement in _RENAMES.items():
                name = re.sub(pattern, replacement, name)
            weights[name] = file.get_tensor(key).to(torch.float32, copy=True)
    for name in expected.keys() - weights.keys():
        prefix, _, suffix = name.rpartition(".")
        if prefix.endswith(".qkv"):
            parts = (weights[f"{prefix.removesuffix('qkv')}{p}_proj.{suffix}"] for p in "qkv")
            weights[name] = torch.cat(list(parts))
        elif prefix in ("attn_pool.q", "attn_pool.kv"):
            query, key, value = weights[f"attn_pool.in_proj_{suffix}"].chunk(3)
            weights[name] = query if prefix == "attn_pool.q" else torch.cat([key, value])
        elif name == "head.bias":
            weights[name] = torch.zeros(expected[name].shape)
    return {name: weights[name].reshape(tensor.shape) for name, tensor in expected.items()}
