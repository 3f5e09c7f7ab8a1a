"""ONNX nodes for an image or text backbone, in float32."""

import warnings
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from transferable.adapting.onnx_graph.builder import OPSET_VERSIONS, GraphBuilder
from transferable.encoders.image.backbones import ImageNetwork
from transferable.encoders.image.extraction import PIXELS, Backbone
from transferable.encoders.resolution import resolve_image_backbone, resolve_text_backbone
from transferable.encoders.text.extraction import TextBackbone
from transferable.errors import InputError


class _ImageModule(nn.Module):
    def __init__(self, network: ImageNetwork):
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.model(self.network.normalise_pixels(pixels))


class _TextModule(nn.Module):
    def __init__(self, model: nn.Module, settings: dict[str, Any]):
        super().__init__()
        self.model, self.settings = model, settings

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        inputs = self.settings | {"input_ids": input_ids, "attention_mask": attention_mask}
        return self.model(inputs)["sentence_embedding"]


def add_image_features(builder: GraphBuilder, backbone: Backbone, **description: Any) -> str:
    """Add the input "pixels", with `description`, and return its features under `backbone`."""
    backbone = resolve_image_backbone(backbone)  # It checks the digest.
    shape = [size := backbone.image_size, size, 3]
    network = None if backbone.name == PIXELS else ImageNetwork(backbone.name, size)
    description |= {
        "kind": "images",
        "resampling": network.interpolation if network else "bilinear",
    }
    pixels = builder.add_input("pixels", np.uint8, ["rows", *shape], **description)
    pixels = builder.add_node("Cast", pixels, to=TensorProto.FLOAT)
    if network is None:
        return builder.add_node("Div", builder.add_node("Flatten", pixels), 255.0)
    graph = _export_module(_ImageModule(network), backbone.name, [torch.zeros(2, *shape)], [0])
    return builder.add_subgraph(graph, pixels)


def add_text_features(builder: GraphBuilder, backbone: TextBackbone, columns: list[str]) -> str:
    """Add inputs for the tokenised chunks of the text `columns`, and return each row's features."""
    from transferable.encoders.text import backbones  # Slow to import.

    backbone, node = resolve_text_backbone(backbone), builder.add_node  # It checks the digest.
    model = backbones.load_text_model(backbone.name).float()
    prompt, max_tokens = backbones.configure_text_model(model, backbone.fallback_prompt)
    example = dict(model.preprocess(["a", "a a a", "a a"], prompt))
    if "attention_mask" not in example or not hasattr(model.tokenizer, "backend_tokenizer"):
        raise InputError(
            f"The backbone {backbone.name!r} cannot be exported: it is not a transformer with a"
            " tokenizer.json. Adapt again with another --backbone."
        )
    settings = {key: value for key, value in example.items() if not isinstance(value, Tensor)}
    tensors = [example["input_ids"], example["attention_mask"]]
    graph = _export_module(_TextModule(model, settings), backbone.name, tensors, [0, 1])
    tokenizer = model.tokenizer.backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    description = {"columns": columns, "prompt": prompt or "", "max_tokens": max_tokens}
    description |= {"max_characters": backbone.max_characters, "tokenizer": tokenizer.to_str()}
    description |= {"kind": "tokens", "pad_id": model.tokenizer.pad_token_id or 0}
    ids = builder.add_input("input_ids", np.int64, ["chunks", "tokens"], **description)
    mask = builder.add_input("attention_mask", np.int64, ["chunks", "tokens"], kind="mask")
    indices = builder.add_input("text_indices", np.int64, ["chunks"], kind="indices")
    token_counts = node("Cast", node("ReduceSum", mask, [1]), to=TensorProto.FLOAT)
    chunks = node("Mul", builder.add_subgraph(graph, ids, mask), token_counts)
    text_count, width = node("Add", node("ReduceMax", indices), 1), node("Shape", chunks, start=1)
    zeros = node("ConstantOfShape", node("Concat", text_count, width, axis=0))
    sums = node("ScatterND", zeros, node("Unsqueeze", indices, [1]), chunks, reduction="add")
    row_shape = node("Concat", [-1], node("Mul", width, len(columns)), axis=0)
    return node(
        "Div", node("Reshape", builder.normalise_rows(sums), row_shape), len(columns) ** 0.5
    )


def _export_module(module: nn.Module, name: str, inputs: list[Tensor], axes: list[int]) -> Any:
    """Return the ONNX graph of `module`, in which `axes` of each of `inputs` are dynamic."""
    shapes = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for _ in inputs]
    options: dict = {
        "dynamic_shapes": shapes,
        "opset_version": OPSET_VERSIONS[""],
        "verbose": False,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern torch's own internals.
            program: Any = torch.onnx.export(module.eval(), tuple(inputs), **options)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"The backbone {name!r} cannot be exported ({reason}). Adapt again with another"
            " --backbone."
        ) from None
    return program.model_proto.graph
