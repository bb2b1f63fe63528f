"""Conversion of a `tf.function` to ONNX. This is the only module that imports tf2onnx."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from nmt_core.runtime.tensorflow import tf  # Before tf2onnx, which imports TensorFlow.

# isort: split
import onnx
from tf2onnx import tf_loader
from tf2onnx.onnx_opset.tensor import GatherV2
from tf2onnx.tfonnx import process_tf_graph

from nmt_core.runtime.machine import collect_graphs
from nmt_core.runtime.onnx_session import create_onnx_session

OPSET = 17
# TensorFlow ops with an exact ONNX equivalent. To support old runtimes, tf2onnx would wrap them
# in casts or expand them into arithmetic.
EQUIVALENT_OPS = {"SelectV2": "Where", "Less": "Less", "Greater": "Greater"}


def convert_function(function: Any) -> onnx.ModelProto:
    """Convert `function` to an ONNX model in which its variables are constants.

    Args:
        function: A `tf.function` that returns a dict. The names in its `input_signature` and the
            keys of the dict become the model's input and output names.
    """
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    concrete_function, signature = function.get_concrete_function(), function.input_signature
    onnx_names = [spec.name for spec in signature] + sorted(concrete_function.structured_outputs)
    input_names = [tensor.name for tensor in concrete_function.inputs[: len(signature)]]
    output_names = [tensor.name for tensor in concrete_function.outputs]
    frozen_graph = tf_loader.from_function(concrete_function, input_names, output_names)
    collect_graphs()
    handlers = {name: (_keep_node, [onnx_name]) for name, onnx_name in EQUIVALENT_OPS.items()}
    handlers |= {"GatherV2": (_convert_gather, []), "PyFunc": (_convert_lstm, [])}
    handlers |= {"TensorScatterAdd": (_convert_scatter, [])}
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen_graph, name="")
        del frozen_graph
        onnx_graph = process_tf_graph(
            graph,
            opset=OPSET,
            input_names=input_names,
            output_names=output_names,
            tensors_to_rename=dict(zip(input_names + output_names, onnx_names, strict=True)),
            custom_op_handlers=handlers,
        )
    # tf2onnx's optimizers take several times as long as the conversion. Use simplify_model.
    return onnx_graph.make_model("search")


def emit_onnx_lstm(*inputs: Any) -> list[tf.Tensor]:
    """Add a placeholder op that converts to ONNX's LSTM, and that TensorFlow cannot run.

    `inputs` are the operator's X, W, R, B and sequence_lens. The results are Y, Y_h and Y_c.
    """
    return tf.numpy_function(lambda *_: None, inputs, [tf.float32] * 3)


def simplify_model(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` after ONNX Runtime's hardware-independent constant folding and fusion."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "simplified.onnx"
        create_onnx_session(model.SerializeToString(), save_simplified=path)
        return onnx.load(path)


def _keep_node(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    """Do nothing: tf2onnx has already set the node's type to the handler's first argument."""


def _convert_lstm(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    direction_count, _, hidden_size = graph.get_shape(node.input[2])
    node.type = "LSTM"
    node.attr.clear()
    node.set_attr("hidden_size", hidden_size)
    node.set_attr("direction", "bidirectional" if direction_count == 2 else "forward")


def _convert_scatter(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    """Convert a scatter whose indices are `tf.stack([row_numbers, columns], 2)`."""
    # tf2onnx has already converted the stack to a Concat of two Unsqueeze nodes.
    columns = node.inputs[1].inputs[1].input[0]
    graph.replace_input(node, node.input[1], columns, 1)
    node.type = "ScatterElements"
    node.set_attr("axis", 1)
    node.set_attr("reduction", "add")


def _convert_gather(graph: Any, node: Any, name: str, arguments: list[str]) -> None:
    if node.get_attr_value("batch_dims", 0):  # The search uses batch_dims=1, on matrices only.
        node.type = "GatherElements"
        graph.remove_input(node, node.input[2], 2)
        node.set_attr("axis", 1)
    else:
        GatherV2.version_12(graph, node)
