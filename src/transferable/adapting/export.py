"""Export of a saved model as one ONNX file."""

import json
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from transferable.adapting.model import DoNotUseWarning, load
from transferable.adapting.output_paths import RUN_FILES, check_output_file, expand_path
from transferable.errors import InputError
from transferable.model.student import LOG_SHARPNESS_RANGE, Student
from transferable.utils.atomic_io import replace_path_atomically

if TYPE_CHECKING:
    from transferable.adapting.onnx_graph.builder import GraphBuilder

MAX_FILE_BYTES = 2**31 - 2**24  # The limit of a protocol buffer, less room for nodes and metadata.


def export(model_directory: str | Path, out: str | Path) -> None:
    """Write a saved model as one ONNX file, with its preprocessing and its backbone.

    The graph's outputs are ``predicted_label`` and ``probabilities``, and ``accepted`` if the
    model has a `min_accuracy`. Its metadata has the JSON entries ``classes`` and ``inputs``.
    The manual's page on export describes the inputs.

    Parameters
    ----------
    model_directory : str or Path
        The directory that `adapt` or `save` wrote.
    out : str or Path
        The file to write. It is replaced only if the export succeeds.

    Raises
    ------
    InputError
        If the extra ``export`` is not installed, the model is of format 1 or 2, or its backbone
        has changed, cannot be converted or exceeds 2 GB.

    Warns
    -----
    DoNotUseWarning
        If the model's run set ``do_not_use``.

    Examples
    --------
    >>> transferable.export("model", "model.onnx")  # doctest: +SKIP
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError("Export needs ONNX. Run `pip install 'transferable[export]'`.")
    from transferable.adapting.onnx_graph.builder import GraphBuilder
    from transferable.adapting.onnx_graph.tables import add_table_features

    model, out, builder = load(model_directory), expand_path(out), GraphBuilder()
    check_output_file(out, [model.directory / name for name in RUN_FILES])
    if not isinstance(model.predictor, Student):
        raise InputError(
            f"{model.directory} has a model of format 1 or 2, which cannot be exported. Run"
            " `transferable adapt` again."
        )
    metadata, classes = model.metadata, model.metadata.classes
    if metadata.encoder:
        features = add_table_features(builder, metadata.encoder, metadata.input_schema)
    else:
        from transferable.adapting.onnx_graph.backbones import add_image_features  # Imports torch.

        assert metadata.backbone
        features = add_image_features(builder, metadata.backbone, pixel_range=metadata.pixel_range)
    probabilities = _add_student(builder, model.predictor, features)
    rule = metadata.decision
    costs = builder.add_node("Mul", probabilities, rule.get_weights(classes).astype(np.float32))
    indices = builder.add_node("ArgMax", costs, axis=1, keepdims=0)
    labels = builder.add_node("Gather", np.array(classes, object), indices)
    builder.add_output("predicted_label", labels, object, ["rows"])
    builder.add_output("probabilities", probabilities, np.float32, ["rows", len(classes)])
    if rule.min_accuracy is not None:
        columns = builder.add_node("Unsqueeze", indices, [1])
        confidence = builder.add_node("GatherElements", probabilities, columns, axis=1)
        is_accepted = builder.add_node("GreaterOrEqual", confidence, rule.min_confidence)
        builder.add_output(
            "accepted", builder.add_node("Squeeze", is_accepted, [1]), bool, ["rows"]
        )
    if sum(len(tensor.raw_data) for tensor in builder.graph.initializer) > MAX_FILE_BYTES:
        raise InputError("One ONNX file holds at most 2 GB. Adapt with a smaller --backbone.")
    properties = {"classes": classes, "inputs": builder.descriptions}
    properties["missing"] = metadata.input_schema.missing
    if model.verdict and model.verdict.do_not_use:
        properties["do_not_use"] = model.verdict.headline
        warnings.warn(model.verdict.headline, DoNotUseWarning, stacklevel=2)
    onnx_model = builder.build_model({key: json.dumps(value) for key, value in properties.items()})
    with replace_path_atomically(out) as temporary_path:
        temporary_path.write_bytes(onnx_model.SerializeToString())


def _add_student(builder: GraphBuilder, student: Student, rows: str) -> str:
    """Add the nodes of `Student.predict_proba`, and return the probabilities of `rows`."""
    node = builder.add_node
    centred = node("Unsqueeze", node("Sub", rows, student.centres), [1])
    features = node("Asinh", node("Flatten", node("Mul", centred, student.factors)))
    if student.unit_norm:
        features = builder.normalise_rows(features)
    hidden = node("Relu", node("Gemm", features, student.hidden_weights, student.hidden_bias))
    logits = node("Gemm", hidden, student.output_weights, student.output_bias)
    weights = student.sharpness_weights
    log_sharpness = node("Gemm", hidden, weights[:-1, None], weights[-1:])
    sharpness = node("Exp", node("Clip", log_sharpness, *LOG_SHARPNESS_RANGE))
    return node("Softmax", node("Mul", logits, sharpness))
