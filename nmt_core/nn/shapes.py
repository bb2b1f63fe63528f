"""Shape utilities for tensors whose batch size and length are unknown at trace time."""

from collections.abc import Callable

from nmt_core.runtime.tensorflow import tf


def get_shape(x: tf.Tensor) -> list[int | tf.Tensor]:
    """Return the shape of `x`: an int for each static dimension, else a scalar tensor."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]


def pad_rows(x: tf.Tensor, multiple: int) -> tf.Tensor:
    """Zero-pad axis 0 of `x` to a multiple of `multiple`.

    XLA compiles a kernel once per shape, so padding bounds the number of compilations.
    """
    padding = tf.zeros([-tf.shape(x)[0] % multiple, *x.shape[1:]], x.dtype)
    return tf.concat([x, padding], 0)


def flatten_rows(x: tf.Tensor) -> tf.Tensor:
    """Reshape `x` [..., H] to [N, H]."""
    return x if x.shape.rank == 2 else tf.reshape(x, [-1, x.shape[-1]])


def apply_to_rows(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """Apply `function`, which maps [N, H] to [N, H'], to `x` [..., H]. Return [..., H']."""
    rows = function(flatten_rows(x))
    return rows if x.shape.rank == 2 else tf.reshape(rows, [*get_shape(x)[:-1], rows.shape[-1]])
