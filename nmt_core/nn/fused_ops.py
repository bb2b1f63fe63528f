"""Element-wise computations that can run as one XLA kernel.

On a CPU, TensorFlow's matmuls are faster than XLA's, but each of its element-wise ops makes a
pass over memory. Compiling a whole training step takes seconds per shape. The matmuls therefore
stay in the graph, and only the element-wise computations between them are compiled.
"""

from collections.abc import Callable
from typing import Any

from nmt_core.runtime.tensorflow import tf


class FusedOp:
    """A function of nested tensors with a fused and an unfused implementation.

    Both compute in float32 and cast the results to the dtype of the first argument.

    Attributes:
        run_unfused: Runs ordinary ops, which accept any shape and convert to ONNX.
        run_fused: Runs one XLA kernel forward and one backward, compiled once per shape.
    """

    def __init__(self, equations: Callable[..., Any]) -> None:
        def run_unfused(*arguments: Any) -> Any:
            float32_arguments = tf.nest.map_structure(
                lambda x: tf.cast(x, tf.float32) if x.dtype.is_floating else x, arguments
            )
            results = equations(*float32_arguments)
            return tf.nest.map_structure(lambda y: tf.cast(y, arguments[0].dtype), results)

        forward = tf.function(run_unfused, jit_compile=True, autograph=False)

        @tf.function(jit_compile=True, autograph=False)
        def backward(arguments: Any, result_gradients: list[tf.Tensor]) -> list[tf.Tensor | None]:
            # Recomputing the forward pass is cheaper than reading stored activations.
            results = tf.nest.flatten(run_unfused(*arguments))
            return tf.gradients(results, tf.nest.flatten(arguments), result_gradients)

        @tf.custom_gradient
        def run_fused(*arguments: Any) -> Any:
            return forward(*arguments), lambda *gradients: backward(arguments, list(gradients))

        self.run_unfused: Callable[..., Any] = run_unfused
        self.run_fused: Callable[..., Any] = run_fused
