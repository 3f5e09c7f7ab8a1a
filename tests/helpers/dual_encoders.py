"""A tiny CLIP or SigLIP model with random weights."""

import torch
import transformers

from transferable.utils.atomic_io import write_json

TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}


def save_tiny_dual_encoder(directory, kind="clip"):
    torch.manual_seed(0)
    tower = TOWER | {"num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(
        kind, text_config=tower, vision_config=tower | {"image_size": 32, "patch_size": 8}
    )
    model = transformers.AutoModel.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(directory)
    preprocessing = {"resample": 3, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    write_json(directory / "preprocessor_config.json", preprocessing)
    return model
