"""Backends that unroll a right-padded encoder with few ONNX nodes."""

from collections.abc import Callable, Sequence
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from nmt_core.exporting.conversion import emit_onnx_lstm
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.nn.backends import LOOP_BACKEND, LoopBackend, RnnBackend
from nmt_core.nn.cells import Cell, CellState
from nmt_core.nn.shapes import flatten_rows, get_shape
from nmt_core.runtime.tensorflow import tf

# The LSTM node computes in float32. Above this size, int8 loops are as fast and much smaller.
MAX_NATIVE_LSTM_SIZE = 256
ONNX_GATE_ORDER = [0, 3, 1, 2]  # input gate, output gate, forget gate, candidate


class UnmaskedLoopBackend(LoopBackend):
    """Loops that run on into the padding, so final states and padding outputs are undefined."""

    @override
    def unroll_layer(
        self, cells: Sequence[Cell], inputs: tf.Tensor, sequence_mask: tf.Tensor
    ) -> tuple[tf.Tensor, CellState]:
        length, batch_size = get_shape(sequence_mask)
        lengths = tf.reduce_sum(tf.cast(sequence_mask, tf.int32), 0)
        reversed_times = tf.maximum(lengths - 1 - tf.expand_dims(tf.range(length), 1), 0)
        reversed_rows = reversed_times * batch_size + tf.range(batch_size)  # [T, N]

        def reverse_sequences(x: tf.Tensor) -> tf.Tensor:
            return tf.gather(flatten_rows(x), reversed_rows)

        def unroll_direction(cell: Cell, reorder: Callable[[tf.Tensor], tf.Tensor]) -> Any:
            # Inside the loop, the input and recurrent projections become one int8 matmul.
            state = cell.create_zero_state(batch_size, inputs.dtype)
            outputs, state = self.scan_sequence(cell, reorder(inputs), state)
            return reorder(outputs), state

        results = map(unroll_direction, cells, (tf.identity, reverse_sequences), strict=False)
        return tf.nest.map_structure(lambda *tensors: tf.concat(tensors, -1), *results)


class NativeLstmBackend(LoopBackend):
    """For tracing graphs that are converted and never run. Requires right-padded LSTM inputs."""

    @override
    def unroll_layer(
        self, cells: Sequence[Cell], inputs: tf.Tensor, sequence_mask: tf.Tensor
    ) -> tuple[tf.Tensor, CellState]:
        input_kernels = _stack_directions([cell.input_projection.kernel for cell in cells])
        recurrent_kernels = _stack_directions([cell.recurrent_projection.kernel for cell in cells])
        input_biases = _stack_directions([cell.input_projection.bias for cell in cells])
        biases = np.concatenate([input_biases, np.zeros_like(input_biases)], 1)  # input, recurrent
        lengths = tf.reduce_sum(tf.cast(sequence_mask, tf.int32), 0)
        outputs, *state = emit_onnx_lstm(inputs, input_kernels, recurrent_kernels, biases, lengths)

        # ONNX returns outputs [T, directions, N, size] and states [directions, N, size].
        size = sum(cell.hidden_size for cell in cells)
        outputs = tf.reshape(tf.transpose(outputs, [0, 2, 1, 3]), [*get_shape(sequence_mask), size])
        return outputs, tuple(tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, size]) for x in state)


def select_export_backend(model: Seq2Seq) -> RnnBackend:
    """Return the fastest backend that suits the encoder of `model`."""
    config = model.config
    if config.reverse_source:  # The padding precedes the tokens.
        return LOOP_BACKEND
    if not (config.bridge or config.repeat_vector):  # These read the encoder's final states.
        return UnmaskedLoopBackend()
    is_small = max(config.hidden_size, model.source_embedding.output_size) <= MAX_NATIVE_LSTM_SIZE
    return NativeLstmBackend() if config.cell == "lstm" and is_small else LOOP_BACKEND


def _stack_directions(variables: list[tf.Variable]) -> NDArray[np.float32]:
    """Convert one variable [..., 4 * size] per direction to [directions, 4 * size, ...]."""
    with tf.init_scope():
        directions = [np.split(variable.numpy().T, 4) for variable in variables]
    return np.stack([np.concatenate([gates[i] for i in ONNX_GATE_ORDER]) for gates in directions])
