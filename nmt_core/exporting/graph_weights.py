"""Reads a model's parameters from the constants of its ONNX search graph.

Conversion discards the variable names, so a constant is identified by its position in the
dataflow that computes the logits. The traversal never follows token IDs or a loop's back edge,
and therefore does not depend on the search.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, numpy_helper

from nmt_core.artifacts.checkpoints import Arrays
from nmt_core.config.options import ModelConfig
from nmt_core.exporting.onnx_backend import ONNX_GATE_ORDER
from nmt_core.exporting.quantization import Array
from nmt_core.inference.onnx_graphs import get_subgraphs, iterate_graphs

# For these ops, the number of leading inputs that hold activations or weights. The other inputs
# are token IDs, indices or tensors of which only the shape is used.
DATA_INPUT_COUNTS = {"Gather": 1, "Shape": 0, "OneHot": 0}
# The suffixes under which quantization stores a matrix's equalization factors, in any release.
CHANNEL_FACTOR_SUFFIXES = ("channel_factors", "evening")

type Shapes = Mapping[str, tuple[int, ...]]  # by checkpoint key


class ExportMismatchError(Exception):
    """An export's files do not hold the model that its record declares."""


class _Constant(NamedTuple):
    value: Array
    is_gain: bool = False  # Distinguishes a layer normalization's gain from its shift.


def read_graph_weights(graph: GraphProto, config: ModelConfig, shapes: Shapes) -> Arrays:
    """Return the float32 weights in `graph` by checkpoint key, dequantized if it is int8.

    Args:
        graph: The search graph of an export.
        config: The architecture.
        shapes: The shape of each parameter by checkpoint key, in registration order.

    Raises:
        ExportMismatchError: If the constants of `graph` do not match `shapes`.
    """
    weights: Arrays = {}
    key_groups, constant_groups = _group_keys(shapes, config), _Dataflow(graph).group_constants()
    for keys, constants in zip(key_groups, constant_groups, strict=True):
        weights |= _match_constants({key: shapes[key] for key in keys}, constants)
    return {key: weights[key] for key in shapes}


def _group_keys(keys: Collection[str], config: ModelConfig) -> tuple[list[str], list[str]]:
    """Return the `keys` used before decoding and those used at each step, in dataflow order."""
    memory_keys = [key for key in keys if "/to_key/" in key or "/to_value/" in key]
    encoder_keys = [key for key in keys if not key.startswith("decoder/")] + memory_keys
    attention_keys = [key for key in keys if "/attention/" in key and key not in memory_keys]
    step_keys = [key for key in keys if key not in encoder_keys + attention_keys]
    end = 1 + step_keys.index(f"decoder/layers/{config.attention_layer_index}/cell/recur/kernel")
    return encoder_keys, step_keys[:end] + attention_keys + step_keys[end:]


def _match_constants(shapes: Shapes, constants: Iterable[_Constant]) -> Arrays:
    """Assign `constants` to the keys of `shapes`. Both are in dataflow order."""
    pending, weights = deque(constants), {}
    for key, shape in shapes.items():
        is_gain = key.endswith("/gain")
        if pending and key.endswith("/project/kernel") and len(pending[0].value) > shape[0]:
            # Quantization stacked an LSTM's input and recurrent kernels. The bias is next.
            input_kernel, recurrent_kernel = np.split(pending[0].value, [shape[0]])
            pending[0] = _Constant(input_kernel)
            pending.insert(2, _Constant(recurrent_kernel))
        if pending and (pending[0].value.shape, pending[0].is_gain) == (shape, is_gain):
            weights[key] = np.array(pending.popleft().value, order="C")
        elif len(shape) == 1:  # Conversion removes x * 1, x + 0 and unused layer normalizations.
            weights[key] = np.full(shape, is_gain, np.float32)
        else:
            raise ExportMismatchError(f"the graph has no constant of shape {shape} for {key}")
    if pending:
        raise ExportMismatchError(f"a constant of shape {pending[0].value.shape} has no parameter")
    return weights


class _Dataflow:
    """The data dependencies between the tensors of a graph and of all its subgraphs."""

    def __init__(self, root: GraphProto) -> None:
        self._graphs = list(iterate_graphs(root))
        self._constants = _read_float_constants(self._graphs)
        self._producers: dict[str, NodeProto] = {}  # by first output
        self._dependencies: dict[str, list[str]] = {}
        for node in (node for graph in self._graphs for node in graph.node):
            if node.op_type == "Loop":
                (body,) = get_subgraphs(node)
                # The first output of the body is the loop condition.
                sources = [*node.input, *(output.name for output in body.output[1:])]
                targets = [*(body_input.name for body_input in body.input), *node.output]
                self._dependencies |= {t: [s] for t, s in zip(targets, sources, strict=True) if t}
            else:
                first_output, *other_outputs = filter(None, node.output)
                self._producers[first_output] = node
                self._dependencies[first_output] = _get_data_inputs(node)
                self._dependencies |= {name: [first_output] for name in other_outputs}

    def group_constants(self) -> tuple[list[_Constant], list[_Constant]]:
        """Return the constants used before decoding and those used at each step, in order."""
        step_graph, output_projection = self._find_output_projection()
        step_names = {name for node in step_graph.node for name in node.output}
        decoder_output, *output_parameters = output_projection.input
        nodes = self._collect_nodes([decoder_output])
        encoder_nodes = [node for node in nodes if step_names.isdisjoint(node.output)]
        step_nodes = [node for node in nodes if not step_names.isdisjoint(node.output)]
        step_nodes += self._collect_nodes(output_parameters)
        seen_tables: set[str] = set()
        encoder_constants = list(self._iterate_constants(encoder_nodes, seen_tables))
        return encoder_constants, list(self._iterate_constants(step_nodes, seen_tables))

    def _iterate_constants(
        self, nodes: list[NodeProto], seen_tables: set[str]
    ) -> Iterator[_Constant]:
        """Yield the constant operands of `nodes`. Skip and update `seen_tables`."""
        for node in nodes:
            if node.op_type == "LSTM":
                yield from _split_lstm_weights(*(self._constants[name] for name in node.input[1:4]))
                continue
            for index, name in enumerate(_get_data_inputs(node)):
                if name in self._constants and name not in seen_tables:
                    is_gain = (node.op_type, index) == ("LayerNormalization", 1)
                    yield _Constant(self._constants[name], is_gain or node.op_type == "Mul")
                    if node.op_type == "Gather" and self._constants[name].ndim == 2:
                        seen_tables.add(name)

    def _find_output_projection(self) -> tuple[GraphProto, NodeProto]:
        """Return the graph that multiplies by `Transpose(Gather(table))`, and that matmul."""
        names = set(self._constants)
        for op_type in "Gather", "Transpose":
            producers = self._producers.items()
            names = {name for name, n in producers if n.op_type == op_type and n.input[0] in names}
        for graph in self._graphs:
            for node in graph.node:
                if node.op_type.startswith(("MatMul", "Gemm")) and node.input[1] in names:
                    return graph, node
        raise ExportMismatchError("the graph has no output projection")

    def _collect_nodes(self, names: list[str]) -> list[NodeProto]:
        """Return the nodes that `names` depend on, in depth-first postorder by operand."""
        nodes, visited = [], set()
        stack = [(name, False) for name in reversed(names)]
        while stack:
            name, is_expanded = stack.pop()
            if is_expanded and name in self._producers:
                nodes.append(self._producers[name])
            elif name not in visited:
                visited.add(name)
                stack.append((name, True))
                stack += ((source, False) for source in self._dependencies.get(name, [])[::-1])
        return nodes


def _get_data_inputs(node: NodeProto) -> list[str]:
    return node.input[: DATA_INPUT_COUNTS.get(node.op_type)]


def _read_float_constants(graphs: list[GraphProto]) -> Arrays:
    """Return the non-scalar float initializers by name, and the int8 ones in dequantized form."""
    arrays = {t.name: numpy_helper.to_array(t) for graph in graphs for t in graph.initializer}
    for name in [name for name, array in arrays.items() if array.dtype == np.int8]:
        prefix = name.rpartition("/")[0]
        if (scales := arrays.pop(f"{prefix}/scales", None)) is not None:
            arrays[name] = arrays[name] * scales
            for suffix in CHANNEL_FACTOR_SUFFIXES:
                arrays[name] *= np.reshape(arrays.pop(f"{prefix}/{suffix}", 1), (-1, 1))
    return {name: x for name, x in arrays.items() if x.dtype == np.float32 and x.ndim}


def _split_lstm_weights(
    input_kernels: Array, recurrent_kernels: Array, biases: Array
) -> Iterator[_Constant]:
    """Yield the input kernel, bias and recurrent kernel of each direction of an ONNX LSTM."""
    biases = np.add(*np.split(biases, 2, axis=1))  # input and recurrent biases
    for direction in zip(input_kernels, biases, recurrent_kernels, strict=True):
        for array in direction:
            gates = np.split(array, 4)
            yield _Constant(np.concatenate([gates[i] for i in np.argsort(ONNX_GATE_ORDER)]).T)
