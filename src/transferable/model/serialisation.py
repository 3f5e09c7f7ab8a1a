"""Serialisation of a predictor as one safetensors file, with its layers described in JSON."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from transferable.errors import InputError
from transferable.model import layers
from transferable.model.predictor import Predictor
from transferable.model.trees import Trees
from transferable.runtime.compute.device import choose_device
from transferable.utils.atomic_io import replace_path_atomically

FORMAT_VERSION = 1
_LAYERS: dict[str, Any] = {name: cls for name, cls in vars(layers).items() if is_dataclass(cls)}
_LAYERS[Trees.__name__] = Trees


def save_predictor(predictor: Predictor, path: Path) -> None:
    """Write `predictor` to `path` atomically."""
    arrays: dict[str, Tensor] = {}
    names: dict[int, str] = {}

    def encode_node(node: Any) -> Any:
        if isinstance(node, Tensor):
            name = names.setdefault(id(node), str(len(names)))
            arrays[name] = node.detach().cpu().contiguous().clone()
            return {"array": name}
        if isinstance(node, list):
            return [encode_node(item) for item in node]
        if isinstance(node, int | float):
            return node
        kind = type(node).__name__
        if _LAYERS.get(kind) is not type(node):
            raise InputError(f"This model cannot be saved: {kind} is not in model/layers.py.")
        return {"layer": kind} | {f.name: encode_node(getattr(node, f.name)) for f in fields(node)}

    nodes = encode_node([predictor.representation, predictor.head])
    header = {"format": FORMAT_VERSION, "layers": nodes}
    with replace_path_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(arrays, {"predictor": json.dumps(header)}))


def load_predictor(path: Path) -> Predictor:
    """Read the predictor at `path` onto the default device, without executing code from it."""
    device = choose_device()

    def decode_node(node: Any) -> Any:
        if isinstance(node, list):
            return [decode_node(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return file.get_tensor(node["array"]).to(device, copy=True)
        return _LAYERS[node.pop("layer")](**{key: decode_node(item) for key, item in node.items()})

    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["predictor"])
            if header["format"] > FORMAT_VERSION:
                raise InputError(f"{path} was saved by a later release. Upgrade transferable.")
            representation, head = decode_node(header["layers"])
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged or not a model ({error}). Save it again.") from None
    return Predictor(representation, head, device)
