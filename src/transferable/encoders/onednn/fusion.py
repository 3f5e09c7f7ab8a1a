"""Graph rewrites that speed up a trained convolutional network without changing its function."""

import operator

import torch
from torch import fx, nn
from torch.fx.experimental.optimization import fuse

from transferable.runtime.compute.kernels import FusedConvolution
from transferable.runtime.compute.precision import has_onednn


def optimise_for_inference(model: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """Return `model` on `device`, rewritten for inference under autocast to `dtype`."""
    model = _fold_batch_norm(model.eval()).to(device)
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif isinstance(module, nn.Linear):
            module.to(dtype)
    if isinstance(model, fx.GraphModule) and has_onednn(device, dtype):
        _fuse_convolutions(model)
    return model


def _fold_batch_norm(model: nn.Module) -> nn.Module:
    try:
        return fuse(model) if nn.BatchNorm2d in map(type, model.modules()) else model
    except fx.proxy.TraceError, TypeError:  # The model's control flow depends on its input.
        return model


def _fuse_convolutions(model: fx.GraphModule) -> None:
    """Replace each convolution, with a following addition and ReLU, by a `FusedConvolution`."""

    def is_module(node: fx.Node | None, module_type: type) -> bool:
        if node is None or node.op != "call_module":
            return False
        return type(model.get_submodule(str(node.target))) is module_type

    def get_only_user(node: fx.Node | None) -> fx.Node | None:
        return next(iter(node.users)) if node is not None and len(node.users) == 1 else None

    graph = model.graph
    for node in [node for node in graph.nodes if is_module(node, nn.Identity)]:
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)
    for node in [node for node in graph.nodes if is_module(node, nn.Conv2d)]:
        layer = model.get_submodule(node.target)
        assert isinstance(layer, nn.Conv2d)
        if layer.padding_mode != "zeros" or isinstance(layer.padding, str):
            continue
        chain, inputs, user = [node], [node.args[0]], get_only_user(node)
        if is_module(user, nn.ReLU):
            chain.append(user)
        elif user is not None and user.target is operator.add and user.args[0] is node:
            activation = get_only_user(user)
            if is_module(activation, nn.ReLU):
                chain += [user, activation]
                inputs.append(user.args[1])
        name = f"fused_{node.name}"
        model.add_module(name, FusedConvolution(layer, "relu" if len(chain) > 1 else "none"))
        with graph.inserting_after(chain[-1]):
            chain[-1].replace_all_uses_with(graph.call_module(name, tuple(inputs)))
        for replaced_node in reversed(chain):
            graph.erase_node(replaced_node)
    model.recompile()
