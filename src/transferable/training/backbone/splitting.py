"""Splitting of a timm model into a frozen trunk and trainable top blocks."""

from itertools import chain, groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from torch import Tensor, fx, nn

from transferable.settings import Count

BlockCount = Count | Literal["all"]


class BackboneSplit(NamedTuple):
    """Modules that share a model's weights, such that `top(trunk(x))` is `forward_features(x)`."""

    trunk: nn.Module
    top: nn.Module


def freeze_lower_blocks(model: Any, trained_blocks: int) -> None:
    """Freeze `model` below its top `trained_blocks` blocks. The stem counts as a block."""
    from timm.models import group_parameters  # Slow to import, and unused for tables.

    group_by_name: Any = group_parameters(model, model.group_matcher(coarse=False), reverse=True)
    head_names = model.pretrained_cfg["classifier"]  # A name, or a tuple of names.
    matrices = {
        layer.weight
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear) and not name.startswith(head_names)
    }
    runs = groupby(model.named_parameters(), lambda item: group_by_name[item[0]])
    groups = [[parameter for _, parameter in run] for _, run in runs]
    # The final normalisation and the classification head are groups, but do not count as blocks.
    starts = [index for index, group in enumerate(groups) if not matrices.isdisjoint(group)]
    if trained_blocks < len(starts):
        for parameter in chain(*groups[: starts[-trained_blocks]]):
            parameter.requires_grad_(False)


def split_backbone(model: Any) -> BackboneSplit | None:
    """Split `model` at the input of its first trainable layer.

    Return None if `model` cannot be traced, or if more than one tensor crosses that boundary.
    """
    root = _ForwardFeatures(model)
    try:
        graph = _Tracer().trace(root)
    except fx.proxy.TraceError, TypeError:  # The model has data-dependent control flow.
        return None
    image, *nodes = graph.nodes
    first_trained = next(node for node in nodes if node.op == "output" or _is_trainable(root, node))
    if not first_trained.all_input_nodes:
        return None
    boundary = first_trained.all_input_nodes[0]

    trunk = fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    trunk.graph_copy(graph, copies)
    trunk.output(copies[boundary])

    with graph.inserting_after(image):
        boundary.replace_all_uses_with(graph.placeholder("maps"))
    top = _prune_graph(root, graph)
    if image.users:
        return None
    graph.erase_node(image)
    top.recompile()
    return BackboneSplit(_prune_graph(root, trunk), top)


class _ForwardFeatures(nn.Module):
    def __init__(self, model: Any):
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> Tensor:
        return self.model.forward_features(image)


class _Tracer(fx.Tracer):
    """A tracer that enters only the modules that have both frozen and trainable parameters."""

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return len({parameter.requires_grad for parameter in module.parameters()}) < 2


def _is_trainable(root: nn.Module, node: fx.Node) -> bool:
    if node.op not in ("call_module", "get_attr"):
        return False
    attribute = attrgetter(str(node.target))(root)
    tensors = attribute.parameters() if isinstance(attribute, nn.Module) else [attribute]
    return any(tensor.requires_grad for tensor in tensors)


def _prune_graph(root: nn.Module, graph: fx.Graph) -> fx.GraphModule:
    module = fx.GraphModule(root, graph)
    graph.eliminate_dead_code()
    module.delete_all_unused_submodules()
    module.recompile()
    return module
