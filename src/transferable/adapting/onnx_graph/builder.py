"""Incremental construction of an ONNX graph."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from transferable.errors import InputError

OPSET_VERSIONS = {"": 20, "ai.onnx.ml": 2}
IR_VERSION = 10


class GraphBuilder:
    """An ONNX graph under construction. Its methods take and return the names of values."""

    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="transferable")
        self.descriptions: dict[str, dict[str, Any]] = {}  # By input name.

    def add_input(self, name: str, dtype: Any, shape: list, **description: Any) -> str:
        """Declare the input `name`, and record `description` for the file's metadata."""
        self.graph.input.append(self._declare_value(name, dtype, shape))
        self.descriptions[name] = {"dtype": np.dtype(dtype).name, "shape": shape, **description}
        return name

    def add_output(self, name: str, value: str, dtype: Any, shape: list) -> None:
        """Expose `value` as the output `name`."""
        self.graph.output.append(self._declare_value(name, dtype, shape))
        self.graph.node.append(helper.make_node("Identity", [value], [name]))

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Apply `operator` to `inputs`, each of which is a value's name or a constant."""
        names = [x if isinstance(x, str) else self.add_constant(x) for x in inputs]
        output = f"/{operator}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_constant(self, value: Any) -> str:
        """Embed `value`. Python floats become float32, and arrays keep their dtype."""
        array, name = np.asarray(value), f"/constant_{len(self.graph.initializer)}"
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add_subgraph(self, graph: onnx.GraphProto, *inputs: str) -> str:
        """Inline `graph`, which has one output, and apply it to `inputs`."""
        graph = onnx.compose.add_prefix_graph(graph, "/backbone/", inplace=True)
        for value, parameter in zip(inputs, graph.input, strict=True):
            self.graph.node.append(helper.make_node("Identity", [value], [parameter.name]))
        for node in graph.node:
            node.ClearField("metadata_props")  # Stack traces, with this machine's paths.
        self.graph.node.extend(graph.node)
        self.graph.initializer.extend(graph.initializer)
        return graph.output[0].name

    def normalise_rows(self, rows: str) -> str:
        """Scale `rows` to unit L2 norm. A row of zeros is unchanged."""
        norms = self.add_node("Max", self.add_node("ReduceL2", rows, [1]), 1e-12)
        return self.add_node("Div", rows, norms)

    def build_model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """Return the graph as a model with the properties `metadata`."""
        opsets = [helper.make_opsetid(*item) for item in OPSET_VERSIONS.items()]
        model = helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)
        helper.set_model_props(model, metadata)
        return model

    def _declare_value(self, name: str, dtype: Any, shape: list) -> onnx.ValueInfoProto:
        if name in self.descriptions:
            raise InputError(
                f"The column name {name!r} is also the name of another value in the ONNX graph."
                " Rename the column, and run `transferable adapt` again."
            )
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element_type, shape)
