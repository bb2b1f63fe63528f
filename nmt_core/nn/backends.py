"""Backends: interchangeable ways to execute the same layers on the same weights.

Layers define the equations and take a backend as an argument. The backend selects the ops for
matmuls, element-wise computations and loops over time.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

from nmt_core.nn.fused_ops import FusedOp
from nmt_core.nn.matmul import LinearFunction, compute_linear, compute_training_linear
from nmt_core.nn.scan import scan_with_autodiff, scan_with_custom_gradient
from nmt_core.nn.shapes import apply_to_rows, flatten_rows, get_shape, pad_rows
from nmt_core.runtime.tensorflow import tf

if TYPE_CHECKING:
    from nmt_core.nn.cells import Cell, CellState

FUSED_ROW_MULTIPLE = 256

# (inputs at one time step, state, backend) -> (output, next state)
type ScanStep = Callable[[Any, Any, RnnBackend], tuple[tf.Tensor, Any]]


class RnnBackend(ABC):
    """Executes layers. A backend with a native RNN op overrides `unroll_cell` or `unroll_layer`."""

    # Whether a cell adds its bias in the gate computation rather than in the input projection.
    fuses_cell_bias: ClassVar[bool] = False

    def __init__(self, linear_function: LinearFunction) -> None:
        self._linear_function = linear_function

    def with_linear_function(self, linear_function: LinearFunction) -> Self:
        """Return a copy whose `apply_linear` calls `linear_function`, such as a recorder."""
        backend = copy.copy(self)
        backend._linear_function = linear_function
        return backend

    def apply_linear(
        self, x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Return `x @ weight + bias` for `x` [..., M, K], `weight` [..., K, N] and `bias` [N]."""
        return self._linear_function(x, weight, bias)

    @abstractmethod
    def run_elementwise(self, op: FusedOp, *arguments: Any) -> Any:
        """Return the result of `op` for the `arguments` of one time step."""

    @abstractmethod
    def run_positionwise(self, op: FusedOp, x: tf.Tensor, *arguments: tf.Tensor) -> tf.Tensor:
        """Apply `op` to the rows of `x`, [N, H] or [T, N, H], and return the same shape.

        Each of `arguments` either has the shape of `x` or has a lower rank and is broadcast.
        """

    @abstractmethod
    def scan_sequence(
        self, step: ScanStep, inputs: Any, state: Any, reverse: bool = False
    ) -> tuple[tf.Tensor, Any]:
        """Run `step` over axis 0 of `inputs`. Return the outputs [T, ...] and the final state.

        `step` must compute with the backend that it receives as its third argument.
        """

    def unroll_cell(
        self,
        cell: Cell,
        inputs: tf.Tensor,
        state: CellState,
        sequence_mask: tf.Tensor | None = None,
        reverse: bool = False,
    ) -> tuple[tf.Tensor, CellState]:
        """Run `cell` over a sequence. Return the outputs [T, N, H] and the final state.

        Args:
            cell: The recurrent cell.
            inputs: [T, N, E].
            state: The initial state.
            sequence_mask: [T, N], false on padding, where the output is zero and the state is
                left unchanged.
            reverse: Whether to iterate from the last time step to the first.
        """

        def step(
            step_inputs: tuple[tf.Tensor, ...], state: CellState, backend: RnnBackend
        ) -> tuple[tf.Tensor, CellState]:
            projected_inputs, *step_mask = step_inputs
            state = cell.step(projected_inputs, state, backend, *step_mask)
            return state[0], state

        if sequence_mask is None:
            return self.scan_sequence(step, (cell.project_inputs(inputs, self),), state, reverse)
        sequence_mask = tf.expand_dims(sequence_mask, -1)
        scan_inputs = (cell.project_inputs(inputs, self), sequence_mask)
        outputs, state = self.scan_sequence(step, scan_inputs, state, reverse)
        return outputs * tf.cast(sequence_mask, outputs.dtype), state

    def unroll_layer(
        self, cells: Sequence[Cell], inputs: tf.Tensor, sequence_mask: tf.Tensor
    ) -> tuple[tf.Tensor, CellState]:
        """Run a unidirectional or bidirectional layer from a zero state.

        Args:
            cells: The forward cell, and optionally the backward cell.
            inputs: [T, N, E].
            sequence_mask: [T, N], false on padding.

        Returns:
            The outputs [T, N, H] and the final state, with the directions concatenated along H.
        """
        batch_size = get_shape(inputs)[1]
        results = []
        for direction, cell in enumerate(cells):
            state = cell.create_zero_state(batch_size, inputs.dtype)
            results.append(self.unroll_cell(cell, inputs, state, sequence_mask, direction == 1))
        return tf.nest.map_structure(lambda *tensors: tf.concat(tensors, -1), *results)


class LoopBackend(RnnBackend):
    """Ordinary TensorFlow ops and autodiff. Accepts any shape and converts to ONNX."""

    def __init__(self) -> None:
        super().__init__(compute_linear)

    @override
    def run_elementwise(self, op: FusedOp, *arguments: Any) -> Any:
        return op.run_unfused(*arguments)

    @override
    def run_positionwise(self, op: FusedOp, x: tf.Tensor, *arguments: tf.Tensor) -> tf.Tensor:
        flat_arguments = [flatten_rows(a) if a.shape.rank == x.shape.rank else a for a in arguments]
        return apply_to_rows(lambda rows: op.run_unfused(rows, *flat_arguments), x)

    @override
    def scan_sequence(
        self, step: ScanStep, inputs: Any, state: Any, reverse: bool = False
    ) -> tuple[tf.Tensor, Any]:
        return scan_with_autodiff(lambda x, state: step(x, state, self), inputs, state, reverse)


class FusedBackend(RnnBackend):
    """XLA-fused element-wise ops and a custom scan gradient, for training.

    Kernels are compiled once per batch size, so batches should have few distinct sizes.
    """

    fuses_cell_bias = True  # The addition costs nothing inside the fused kernel.

    def __init__(self) -> None:
        super().__init__(compute_training_linear)

    @override
    def run_elementwise(self, op: FusedOp, *arguments: Any) -> Any:
        return op.run_fused(*arguments)

    @override
    def run_positionwise(self, op: FusedOp, x: tf.Tensor, *arguments: tf.Tensor) -> tf.Tensor:
        if x.shape.rank == 2:
            return op.run_fused(x, *arguments)

        def flatten_and_pad(argument: tf.Tensor) -> tf.Tensor:
            if argument.shape.rank != x.shape.rank:
                return argument
            rows = flatten_rows(argument)
            return rows if x.shape.is_fully_defined() else pad_rows(rows, FUSED_ROW_MULTIPLE)

        rows, shape = op.run_fused(*map(flatten_and_pad, (x, *arguments))), get_shape(x)
        return tf.reshape(tf.split(rows, [shape[0] * shape[1], -1])[0], shape)

    @override
    def scan_sequence(
        self, step: ScanStep, inputs: Any, state: Any, reverse: bool = False
    ) -> tuple[tf.Tensor, Any]:
        def run_step(x: Any, state: Any, linear_function: LinearFunction) -> tuple[tf.Tensor, Any]:
            return step(x, state, self.with_linear_function(linear_function))

        return scan_with_custom_gradient(run_step, inputs, state, reverse)


LOOP_BACKEND, FUSED_BACKEND = LoopBackend(), FusedBackend()
