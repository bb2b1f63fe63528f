"""Loops over the time axis: one differentiated by autodiff, and one with a custom gradient.

Autodiff accumulates a weight's gradient step by step, from small matmuls and in low precision.
The custom backward loop stores only the gradient of each matmul's result. It then computes each
weight's gradient as one large matmul over all time steps.
"""

from collections.abc import Callable
from typing import Any

from nmt_core.nn.matmul import (
    LinearFunction,
    LinearRecorder,
    compute_training_linear,
    compute_training_matmul,
)
from nmt_core.nn.shapes import get_shape
from nmt_core.runtime.tensorflow import should_record_backprop, tf

# (inputs at one time step, state) -> (output, next state). Inputs and state are nested tensors.
StepFunction = Callable[[Any, Any], tuple[tf.Tensor, Any]]
# The same, with the function that the step must use for its matmuls as a third argument.
LinearStepFunction = Callable[[Any, Any, LinearFunction], tuple[tf.Tensor, Any]]


def scan_with_autodiff(
    step: StepFunction, inputs: Any, state: Any, reverse: bool
) -> tuple[tf.Tensor, Any]:
    """Run `step` over axis 0 of `inputs` [T, ...]. Return outputs [T, ...] and the final state."""
    length = get_shape(tf.nest.flatten(inputs)[0])[0]
    # tf2onnx stacks outputs in write order, so reverse the tensors and always iterate forward.
    reorder = (lambda x: tf.reverse(x, [0])) if reverse else tf.identity
    inputs = tf.nest.map_structure(reorder, inputs)

    def forward_step(time: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        # A gather converts to one ONNX node, a slice to five.
        return step(tf.nest.map_structure(lambda x: tf.gather(x, time), inputs), state)

    outputs, final_state = _run_loop(forward_step, state, length, reverse=False)
    return reorder(outputs.stack()), final_state


def scan_with_custom_gradient(
    step: LinearStepFunction, inputs: Any, state: Any, reverse: bool
) -> tuple[tf.Tensor, Any]:
    """Like `scan_with_autodiff`, with a faster and more precise gradient.

    Gradients propagate to `inputs`, `state` and the weights that `step` passes to its
    `LinearFunction`. Those weights must be the same at every time step.

    Raises:
        ValueError: If `step` passes a bias, or otherwise uses a captured tensor that an active
            `tf.GradientTape` watches. Its gradient would be lost.
    """
    length = get_shape(tf.nest.flatten(inputs)[0])[0]

    def forward_step(time: tf.Tensor, state: Any) -> tuple[Any, Any]:
        recorder = LinearRecorder(compute_training_linear)
        output, next_state = step(_slice_time_step(inputs, time), state, recorder)
        calls = recorder.calls
        return (output, state, [c.x for c in calls], [c.result for c in calls]), next_state

    saved, final_state = _run_loop(forward_step, state, length, reverse)
    outputs, states, linear_inputs, linear_results = saved
    weights = _collect_weights(step, _slice_time_step(inputs, 0), state)
    sources = (_filter_floats(inputs), tf.nest.flatten(state), weights)

    def gradient(output_gradients: tf.Tensor, *final_gradients: tf.Tensor) -> list[tf.Tensor]:
        def backward_step(time: tf.Tensor, state_gradients: list[tf.Tensor]) -> tuple[Any, Any]:
            step_state, step_results = tf.nest.map_structure(
                lambda array: array.read(time), (states, linear_results)
            )
            upstream = [output_gradients[time], *state_gradients]
            step_inputs = _slice_time_step(inputs, time)
            return _backpropagate_step(step, step_inputs, step_state, step_results, upstream)

        arrays, initial_gradients = _run_loop(
            backward_step, list(final_gradients), length, not reverse
        )
        input_gradients, result_gradients = tf.nest.map_structure(lambda a: a.stack(), arrays)
        result_gradients = list(map(_merge_time_into_rows, result_gradients))
        weight_gradients = [
            compute_training_matmul(_merge_time_into_rows(x.stack()), upstream, transpose_a=True)
            for x, upstream in zip(linear_inputs, result_gradients, strict=True)
        ]
        return [*input_gradients, *initial_gradients, *weight_gradients]

    values = list(map(tf.stop_gradient, [outputs.stack(), *tf.nest.flatten(final_state)]))
    stacked_outputs, *flat_final_state = tf.custom_gradient(lambda *_: (values, gradient))(
        *tf.nest.flatten(sources)
    )
    return stacked_outputs, tf.nest.pack_sequence_as(final_state, flat_final_state)


def _run_loop(step: Callable[..., Any], state: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    """Call `step(time, state)` `length` times. Return a TensorArray per output, and the state."""
    example_outputs = step(tf.constant(0), state)[0]  # Traced for its structure, then pruned.
    arrays = tf.nest.map_structure(
        lambda x: tf.TensorArray(x.dtype, length, element_shape=x.shape, clear_after_read=False),
        example_outputs,
    )

    def loop_body(iteration: tf.Tensor, state: Any, arrays: Any) -> tuple[tf.Tensor, Any, Any]:
        time = length - 1 - iteration if reverse else iteration
        outputs, next_state = step(time, state)
        tf.nest.map_structure(lambda new, old: new.set_shape(old.shape), next_state, state)
        arrays = tf.nest.map_structure(lambda array, x: array.write(time, x), arrays, outputs)
        return iteration + 1, next_state, arrays

    _, final_state, arrays = tf.while_loop(
        lambda iteration, *_: iteration < length, loop_body, (0, state, arrays)
    )
    return arrays, final_state


def _collect_weights(step: LinearStepFunction, inputs: Any, state: Any) -> list[tf.Tensor]:
    """Trace `step` outside the loop, and return the weights of its matmuls in call order.

    The trace stops the gradient at every tensor that the custom gradient covers. If a tape still
    records the outputs, they depend on a watched tensor that it does not cover.
    """
    recorder = LinearRecorder(
        lambda x, weight, bias: compute_training_linear(x, tf.stop_gradient(weight), bias)
    )
    inputs, state = tf.nest.map_structure(tf.stop_gradient, (inputs, state))
    outputs = step(inputs, state, recorder)
    has_bias = any(call.bias is not None for call in recorder.calls)
    if has_bias or should_record_backprop(tf.nest.flatten(outputs)):
        raise ValueError(
            "The scan cannot compute the gradient of a tensor that `step` captures and does not "
            "use as the `weight` of `backend.apply_linear`. Pass the tensor in `inputs` or "
            "`state`, wrap it in `tf.stop_gradient`, or use LoopBackend."
        )
    return [call.weight for call in recorder.calls]


def _backpropagate_step(
    step: LinearStepFunction,
    inputs: Any,
    state: Any,
    linear_results: list[tf.Tensor],
    upstream: list[tf.Tensor],
) -> tuple[Any, list[tf.Tensor]]:
    """Differentiate one time step, replaying the saved `linear_results` in place of its matmuls.

    Return ((input gradients, gradients of `linear_results`), state gradients).
    """
    result_gradients: dict[int, tf.Tensor] = {}
    linear_inputs: list[tf.Tensor] = []
    remaining_results = enumerate(linear_results)

    def replay_linear(x: tf.Tensor, weight: tf.Tensor, _: tf.Tensor | None) -> tf.Tensor:
        index, result = next(remaining_results)
        tape.watch(x)  # The tape must call `gradient` even if x is a constant.
        linear_inputs.append(x)

        def gradient(result_gradient: tf.Tensor) -> tf.Tensor:
            result_gradients[index] = result_gradient
            return compute_training_matmul(result_gradient, weight, transpose_b=True)

        return tf.custom_gradient(lambda _: (result, gradient))(x)

    sources = (_filter_floats(inputs), tf.nest.flatten(state), linear_inputs)
    with tf.GradientTape() as tape:
        tape.watch(sources)
        # The output is often also part of the state, and each use has its own upstream gradient.
        targets = [tf.identity(x) for x in tf.nest.flatten(step(inputs, state, replay_linear))]
    input_gradients, state_gradients, _ = tape.gradient(targets, sources, upstream, "zero")
    ordered_result_gradients = [result_gradients[index] for index in range(len(linear_results))]
    return (input_gradients, ordered_result_gradients), state_gradients


def _merge_time_into_rows(x: tf.Tensor) -> tf.Tensor:
    """Reshape [T, ..., M, K] to [..., T * M, K]."""
    _, *batch_shape, _, column_count = get_shape(x)
    row_axis = len(batch_shape) + 1
    transposed = tf.transpose(x, [*range(1, row_axis), 0, row_axis, row_axis + 1])
    return tf.reshape(transposed, [*batch_shape, -1, column_count])


def _slice_time_step(inputs: Any, time: tf.Tensor | int) -> Any:
    return tf.nest.map_structure(lambda x: x[time], inputs)  # Unlike a gather, this does not copy.


def _filter_floats(structure: Any) -> list[tf.Tensor]:
    return [x for x in tf.nest.flatten(structure) if x.dtype.is_floating]
