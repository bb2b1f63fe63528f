"""LSTM and GRU cells."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from nmt_core.nn.backends import RnnBackend
from nmt_core.nn.fused_ops import FusedOp
from nmt_core.nn.layers import Linear
from nmt_core.nn.parameters import Layer
from nmt_core.runtime.tensorflow import tf

# (hidden_state, cell_state) for an LSTM and (hidden_state,) for a GRU. Each tensor is [N, H].
CellState = tuple[tf.Tensor, ...]


def compute_lstm_state(
    projected_inputs: tf.Tensor, projected_state: tf.Tensor, state: CellState
) -> CellState:
    """Return the next LSTM state from the input and recurrent projections, each [N, 4 * H]."""
    gates = projected_inputs + projected_state
    input_gate, forget_gate, candidate, output_gate = tf.split(gates, 4, axis=-1)
    cell_state = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell_state), cell_state


def compute_gru_state(
    projected_inputs: tf.Tensor, projected_state: tf.Tensor, state: CellState
) -> CellState:
    """Return the next GRU state from the input and recurrent projections, each [N, 3 * H]."""
    input_update, input_reset, input_candidate = tf.split(projected_inputs, 3, axis=-1)
    state_update, state_reset, state_candidate = tf.split(projected_state, 3, axis=-1)
    update_gate = tf.sigmoid(input_update + state_update)
    reset_gate = tf.sigmoid(input_reset + state_reset)
    candidate = tf.tanh(input_candidate + reset_gate * state_candidate)
    return (candidate + update_gate * (state[0] - candidate),)


def _build_state_op(compute_state: Callable[..., CellState]) -> FusedOp:
    """Fuse `compute_state` with an optional bias addition and an optional sequence mask."""

    def update_state(
        projected_inputs: tf.Tensor,
        projected_state: tf.Tensor,
        state: CellState,
        optional_inputs: dict[str, tf.Tensor],
    ) -> CellState:
        if "bias" in optional_inputs:
            projected_inputs += optional_inputs["bias"]
        next_state = compute_state(projected_inputs, projected_state, state)
        if (mask := optional_inputs.get("sequence_mask")) is None:
            return next_state
        return tuple(tf.where(mask, new, old) for new, old in zip(next_state, state, strict=True))

    return FusedOp(update_state)


class Cell(Layer):
    """A recurrent cell whose input projection can be computed for all time steps at once."""

    initial_gate_biases: ClassVar[tuple[float, ...]]
    state_tensor_count: ClassVar[int]
    state_op: ClassVar[FusedOp]

    def __init__(self, rng: Generator, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        bias = np.repeat(self.initial_gate_biases, hidden_size)
        self.input_projection = self.add_layer("project", Linear(rng, input_size, len(bias), bias))
        self.recurrent_projection = self.add_layer("recur", Linear(rng, hidden_size, len(bias)))

    def create_zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> CellState:
        shape = [batch_size, self.hidden_size]
        return tuple(tf.zeros(shape, dtype) for _ in range(self.state_tensor_count))

    def project_inputs(self, inputs: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        """Map `inputs` [..., E] to the `projected_inputs` [..., gates * H] of `step`."""
        return self.input_projection(inputs, backend, add_bias=not backend.fuses_cell_bias)

    def step(
        self,
        projected_inputs: tf.Tensor,
        state: CellState,
        backend: RnnBackend,
        sequence_mask: tf.Tensor | None = None,
    ) -> CellState:
        """Return the state after one time step.

        Args:
            projected_inputs: [N, gates * H], from `project_inputs` with the same backend.
            state: The previous state.
            backend: Executes the ops.
            sequence_mask: [N, 1]. Rows where it is false keep their previous state.
        """
        optional_inputs = {} if sequence_mask is None else {"sequence_mask": sequence_mask}
        if backend.fuses_cell_bias:
            # Expressed as ones @ bias, since the fused scan differentiates only matmul weights.
            bias = self.input_projection.bias
            ones = tf.ones([1, 1], bias.dtype)
            optional_inputs["bias"] = backend.apply_linear(ones, tf.expand_dims(bias, 0))
        projected_state = self.recurrent_projection(state[0], backend)
        return backend.run_elementwise(
            self.state_op, projected_inputs, projected_state, state, optional_inputs
        )

    def __call__(
        self, inputs: tf.Tensor, state: CellState, backend: RnnBackend
    ) -> tuple[tf.Tensor, CellState]:
        """Return the outputs and next state for one time step [N, E] or a sequence [T, N, E]."""
        if inputs.shape.rank == 3:
            return backend.unroll_cell(self, inputs, state)
        state = self.step(self.project_inputs(inputs, backend), state, backend)
        return state[0], state


class LSTMCell(Cell):
    initial_gate_biases = (0.0, 1.0, 0.0, 0.0)  # input gate, forget gate, candidate, output gate
    state_tensor_count = 2
    state_op = _build_state_op(compute_lstm_state)


class GRUCell(Cell):
    initial_gate_biases = (0.0, 0.0, 0.0)  # update gate, reset gate, candidate
    state_tensor_count = 1
    state_op = _build_state_op(compute_gru_state)


CELL_TYPES: dict[str, type[Cell]] = {"lstm": LSTMCell, "gru": GRUCell}
