"""Static int8 quantization of an ONNX graph's matmuls and embedding tables.

All scales are fixed at export. ONNX Runtime's dynamic quantization computes one scale per batch,
which would make a translation depend on the other sentences in its batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from nmt_core.exporting.loop_optimization import get_used_names
from nmt_core.inference.onnx_graphs import iterate_graphs, set_nodes

# Without VNNI, x86 adds two uint8 * int8 products in 16 bits. These ranges cannot overflow that.
MAX_QUANTIZED_WEIGHT, MAX_QUANTIZED_INPUT, INPUT_ZERO_POINT = 63, 127, 128
# If the ranges of a matmul's input channels differ by at most this factor, equalization is skipped.
MAX_UNEQUALIZED_RATIO = 1.5
CONTRIB_DOMAIN = "com.microsoft"

Array = NDArray[Any]
# Maps the bytes of a weight matrix [K, N] to the maximum absolute value [K] of each input channel.
ActivationRanges = Mapping[bytes, Array]


def quantize_model(model: ModelProto, activation_ranges: ActivationRanges) -> None:
    """Quantize `model` in place. `activation_ranges` must cover every constant weight matrix."""
    _Quantizer(model, activation_ranges).rewrite_graphs()
    if CONTRIB_DOMAIN not in {opset.domain for opset in model.opset_import}:
        model.opset_import.append(helper.make_opsetid(CONTRIB_DOMAIN, 1))
    _eliminate_dead_code(model)


class _Quantizer:
    """For a gathered tensor NAME, NAME/q holds its int8 values and NAME/s their scales."""

    def __init__(self, model: ModelProto, activation_ranges: ActivationRanges) -> None:
        self._root = model.graph
        self._activation_ranges = activation_ranges
        self._graphs = list(iterate_graphs(model.graph))
        nodes = (node for graph in self._graphs for node in graph.node)
        self._producers = {name: node for node in nodes for name in node.output}
        initializers = (tensor for graph in self._graphs for tensor in graph.initializer)
        self._constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in initializers}
        self._new_constants: dict[str, Array] = {}

    def rewrite_graphs(self) -> None:
        # set_nodes copies a graph's nodes with their subgraphs, so rewrite subgraphs first.
        for graph in reversed(self._graphs):
            matmul_sums, nodes = self._find_matmul_sums(list(graph.node)), []
            for node in graph.node:
                if (output := node.output[0]) in matmul_sums:
                    nodes += self._quantize_matmul_sum(matmul_sums[output], output)
                else:
                    nodes += self._quantize_embedding_use(node)
            set_nodes(graph, nodes)
        self._root.initializer.extend(
            numpy_helper.from_array(array, name) for name, array in self._new_constants.items()
        )

    def _find_matmul_sums(self, nodes: list[NodeProto]) -> dict[str, list[NodeProto]]:
        """Map each tensor that is a sum of constant-weight matmuls to those matmuls.

        An LSTM adds its input and recurrent projections, which are faster as one matmul.
        """
        sums: dict[str, list[NodeProto]] = {}
        for node in nodes:
            if node.op_type in ("MatMul", "Gemm") and node.input[1] in self._constants:
                sums[node.output[0]] = [node]
            elif node.op_type == "Add" and all(name in sums for name in node.input):
                sums[node.output[0]] = [matmul for name in node.input for matmul in sums.pop(name)]
        return sums

    def _quantize_matmul_sum(self, matmuls: list[NodeProto], output: str) -> list[NodeProto]:
        """Return nodes that compute the sum of `matmuls` as one int8 matmul.

        Equalization scales all input channels to the same range, and the weight rows inversely.
        """
        weights = [self._constants[matmul.input[1]] for matmul in matmuls]
        bounds = _compute_input_bounds([self._activation_ranges[w.tobytes()] for w in weights])
        needs_equalization = bounds.max() > MAX_UNEQUALIZED_RATIO * bounds.min()
        row_factors = bounds / bounds.max() if needs_equalization else np.ones_like(bounds)
        equalized_weights = np.vstack(weights) * row_factors[:, None]
        values, scales = self._add_quantized_matrix(output, equalized_weights, axis=0)
        inputs = [name for matmul in matmuls for name in self._get_concat_inputs(matmul.input[0])]
        biases = [name for matmul in matmuls for name in matmul.input[2:]]
        x, nodes = inputs[0], []
        if len(inputs) > 1:
            x = f"{output}/concatenated"
            nodes.append(helper.make_node("Concat", inputs, [x], axis=1))
        if needs_equalization:
            operands = [x, self._add_constant(f"{output}/channel_factors", 1 / row_factors)]
            x = f"{output}/equalized"
            nodes.append(helper.make_node("Mul", operands, [x]))
        return nodes + self._build_int8_matmul(x, bounds.max(), values, scales, biases, output)

    def _get_concat_inputs(self, name: str) -> list[str]:
        """Return the matrices whose columns were concatenated to form `name`, or else `[name]`."""
        producer = self._producers.get(name)
        if producer and producer.op_type == "Concat" and producer.attribute[0].i in (1, -1):
            return list(producer.input)
        return [name]

    def _quantize_embedding_use(self, node: NodeProto) -> list[NodeProto]:
        """Quantize an embedding lookup or a node of the output projection. Keep other nodes.

        The output projection is Gather(table, shortlist), then Transpose, then MatMul or Gemm.
        """
        if self._get_embedding_table(node) is not None:
            return self._quantize_lookup(node)
        if node.op_type == "Transpose":
            rows, columns = node.input[0], node.output[0]
            if self._get_embedding_table(self._producers.get(rows)) is not None:
                return [
                    node,
                    helper.make_node("Transpose", [f"{rows}/q"], [f"{columns}/q"], perm=[1, 0]),
                    helper.make_node("Squeeze", [f"{rows}/s"], [f"{columns}/s"]),
                ]
        if node.op_type in ("MatMul", "Gemm"):
            x, columns, *biases = node.input
            transpose = self._producers.get(columns)
            rows = transpose.input[0] if transpose and transpose.input else ""
            if (table := self._get_embedding_table(self._producers.get(rows))) is not None:
                input_bound = self._activation_ranges[table.T.tobytes()].max()
                values, scales = f"{columns}/q", f"{columns}/s"
                return self._build_int8_matmul(x, input_bound, values, scales, biases, *node.output)
        return [node]

    def _build_int8_matmul(
        self, x: str, input_bound: float, weights: str, scales: str, biases: list[str], output: str
    ) -> list[NodeProto]:
        scale = np.float32(max(input_bound, 1e-6) / MAX_QUANTIZED_INPUT)
        input_scale = self._add_constant(f"{output}/scale", scale)
        zero_point = self._add_constant("zero_point", np.uint8(INPUT_ZERO_POINT))
        inputs = [f"{output}/x", weights, input_scale, scales, zero_point, "", *biases]
        return [
            helper.make_node("QuantizeLinear", [x, input_scale, zero_point], inputs[:1]),
            helper.make_node("MatMulIntegerToFloat", inputs, [output], domain=CONTRIB_DOMAIN),
        ]

    def _quantize_lookup(self, node: NodeProto) -> list[NodeProto]:
        (table, token_ids), (output,) = node.input, node.output
        values, scales = self._add_quantized_matrix(table, self._constants[table], axis=1)
        return [
            helper.make_node("Gather", [values, token_ids], [f"{output}/q"]),
            helper.make_node("Gather", [scales, token_ids], [f"{output}/s"]),
            helper.make_node("Cast", [f"{output}/q"], [f"{output}/f"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{output}/f", f"{output}/s"], [output]),
        ]

    def _get_embedding_table(self, node: NodeProto | None) -> Array | None:
        """Return the constant matrix that `node` gathers from, or None if it is another op."""
        table = self._constants.get(node.input[0]) if node and node.op_type == "Gather" else None
        return table if table is not None and table.ndim == 2 else None

    def _add_quantized_matrix(self, name: str, matrix: Array, axis: int) -> tuple[str, str]:
        """Quantize symmetrically, reducing over `axis`. Return the names of values and scales."""
        scales = np.maximum(np.abs(matrix).max(axis, keepdims=True), 1e-12) / MAX_QUANTIZED_WEIGHT
        return (
            self._add_constant(f"{name}/int8", np.round(matrix / scales).astype(np.int8)),
            self._add_constant(f"{name}/scales", scales if axis else scales[0]),
        )

    def _add_constant(self, name: str, value: ArrayLike) -> str:
        self._new_constants[name] = np.asarray(value)
        return name


def _compute_input_bounds(ranges: list[Array]) -> Array:
    """Concatenate calibrated channel ranges, with 10% headroom and a floor at the largest median.

    Without the floor, equalization would shrink a small channel's weights to a few int8 levels.
    A channel that calibration never activated, such as the one-hot channel of a rare word, gets
    the largest range of its input. A small range would round its weights to zero.
    """
    ranges = [np.where(values > 0, values, values.max()) for values in ranges]
    largest_median = max(np.median(channel_ranges) for channel_ranges in ranges)
    return np.maximum(1.1 * np.concatenate(ranges), largest_median + 1e-6)


def _eliminate_dead_code(model: ModelProto) -> None:
    graphs = list(iterate_graphs(model.graph))
    while True:
        used_names = {name for graph in graphs for name in get_used_names(graph)}
        dead_nodes = [
            (graph, node)
            for graph in graphs
            for node in graph.node
            if used_names.isdisjoint(node.output)
        ]
        if not dead_nodes:
            break
        for graph, node in dead_nodes:
            graph.node.remove(node)
    for graph in graphs:
        graph.ClearField("value_info")
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used_names:
                del graph.initializer[index]
