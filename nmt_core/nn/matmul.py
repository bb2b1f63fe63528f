"""Matrix multiplication that avoids two performance problems of oneDNN."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nmt_core.nn.shapes import get_shape
from nmt_core.runtime.machine import has_only_avx2
from nmt_core.runtime.tensorflow import tf

PAGE_FLOATS, CACHE_LINE_FLOATS = 1024, 16  # float32 values per memory page and per cache line

# (x [..., M, K], weight [..., K, N], bias [N] or None) -> x @ weight + bias
LinearFunction = Callable[[tf.Tensor, tf.Tensor, tf.Tensor | None], tf.Tensor]


class LinearCall(NamedTuple):
    """The arguments and the result of one call to a `LinearFunction`."""

    x: tf.Tensor
    weight: tf.Tensor
    bias: tf.Tensor | None
    result: tf.Tensor


class LinearRecorder:
    """A `LinearFunction` that delegates to `linear_function` and appends each call to `calls`."""

    def __init__(self, linear_function: LinearFunction) -> None:
        self._linear_function = linear_function
        self.calls: list[LinearCall] = []

    def __call__(self, x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
        self.calls.append(LinearCall(x, weight, bias, self._linear_function(x, weight, bias)))
        return self.calls[-1].result


def compute_linear(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """The `LinearFunction` for inference and ONNX conversion. It has no custom gradient."""
    result = _batch_matmul(x, weight) if _needs_batch_matmul(x) else tf.matmul(x, weight)
    return _add_bias(result, bias)


def compute_training_linear(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    """The `LinearFunction` for training, based on `compute_training_matmul`."""
    return _add_bias(compute_training_matmul(x, weight), bias)


def compute_training_matmul(
    a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> tf.Tensor:
    """Return `tf.matmul(a, b, transpose_a, transpose_b)` using the fastest op for the shapes.

    If neither operand is transposed, the gradient selects its ops in the same way.
    """
    if _needs_batch_matmul(a):
        matmul = partial(_batch_matmul, transpose_a=transpose_a, transpose_b=transpose_b)
    elif not transpose_b and _has_cache_aliasing(a, b):
        matmul = partial(_padded_matmul, transpose_a=transpose_a)
    else:
        return tf.matmul(a, b, transpose_a, transpose_b)

    @tf.custom_gradient
    def matmul_with_gradient(a: tf.Tensor, b: tf.Tensor) -> Any:
        return matmul(a, b), lambda upstream: (
            compute_training_matmul(upstream, b, transpose_b=True),
            compute_training_matmul(a, upstream, transpose_a=True),
        )

    return matmul(a, b) if transpose_a or transpose_b else matmul_with_gradient(a, b)


def _add_bias(x: tf.Tensor, bias: tf.Tensor | None) -> tf.Tensor:
    return x if bias is None else tf.nn.bias_add(x, bias)


def _needs_batch_matmul(a: tf.Tensor) -> bool:
    return a.shape.rank > 2 and a.dtype != tf.float16  # BatchMatMulV3 has no float16 CPU kernel.


def _batch_matmul(
    a: tf.Tensor, b: tf.Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> tf.Tensor:
    """Use BatchMatMulV3, the only batched matmul that TensorFlow does not dispatch to oneDNN.

    oneDNN caches over 0.5 MB per shape, and attention produces thousands of shapes.
    """
    return tf.raw_ops.BatchMatMulV3(x=a, y=b, Tout=a.dtype, adj_x=transpose_a, adj_y=transpose_b)


def _has_cache_aliasing(a: tf.Tensor, b: tf.Tensor) -> bool:
    """Return whether the row stride of `b` is a multiple of the page size on an AVX2-only CPU.

    All rows then map to the same cache set, which halves the matmul's speed. The gate matrices
    of an LSTM with hidden size 256 have such a stride.
    """
    is_xla_step = a.shape.is_fully_defined()  # Only a fully compiled step has static shapes.
    is_page_aligned = b.dtype == tf.float32 and b.shape[-1] % PAGE_FLOATS == 0
    return has_only_avx2() and is_page_aligned and not is_xla_step


def _padded_matmul(a: tf.Tensor, b: tf.Tensor, transpose_a: bool) -> tf.Tensor:
    """Lengthen the row stride of `b` by one cache line, and drop the extra result columns."""
    padded_b = tf.concat([b, tf.zeros([get_shape(b)[0], CACHE_LINE_FLOATS])], 1)
    return tf.split(tf.matmul(a, padded_b, transpose_a), [b.shape[1], CACHE_LINE_FLOATS], 1)[0]
