"""Linear, embedding, layer normalization and dropout layers."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from nmt_core.nn.backends import RnnBackend
from nmt_core.nn.fused_ops import FusedOp
from nmt_core.nn.parameters import Layer, ParameterRole
from nmt_core.nn.shapes import apply_to_rows
from nmt_core.runtime.tensorflow import tf


class Linear(Layer):
    """`x @ kernel + bias`. The layer has a bias only if `initial_bias` is given."""

    def __init__(
        self,
        rng: Generator,
        input_size: int,
        output_size: int,
        initial_bias: ArrayLike | None = None,
    ) -> None:
        super().__init__()
        initial_kernel = rng.uniform(-1, 1, (input_size, output_size)) * input_size**-0.5
        self.kernel = self.add_parameter("kernel", initial_kernel, ParameterRole.HIDDEN_MATRIX)
        self.bias: tf.Variable = None
        if initial_bias is not None:
            initial_bias = np.broadcast_to(initial_bias, output_size)
            self.bias = self.add_parameter("bias", initial_bias, ParameterRole.VECTOR)

    def __call__(self, x: tf.Tensor, backend: RnnBackend, add_bias: bool = True) -> tf.Tensor:
        """Map `x` [..., input_size] to [..., output_size]."""
        bias = self.bias if add_bias else None
        return apply_to_rows(lambda rows: backend.apply_linear(rows, self.kernel, bias), x)


class Embedding(Layer):
    """A token embedding table. With `embedding_size=0`, tokens are one-hot encoded instead."""

    def __init__(self, rng: Generator, vocabulary_size: int, embedding_size: int) -> None:
        super().__init__()
        self.output_size = embedding_size or vocabulary_size
        self.table: tf.Variable = None
        if embedding_size:
            # This scale suits a tied output projection. Lookups rescale to unit variance.
            initial_table = rng.normal(0, embedding_size**-0.5, (vocabulary_size, embedding_size))
            self.table = self.add_parameter("table", initial_table, ParameterRole.EMBEDDING)

    def __call__(self, token_ids: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        """Map `token_ids` [...] to embeddings [..., output_size] of type `dtype`."""
        if self.table is None:
            return tf.one_hot(token_ids, self.output_size, dtype=dtype)
        return tf.cast(tf.nn.embedding_lookup(self.table, token_ids) * self.output_size**0.5, dtype)


@FusedOp
def _apply_layer_norm(x: tf.Tensor, scale: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
    # ONNX Runtime fuses exactly this sequence of ops into one LayerNormalization node.
    centered = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(centered**2, -1, keepdims=True)
    return centered / tf.sqrt(variance + 1e-5) * scale + offset


class LayerNorm(Layer):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = self.add_parameter("gain", np.ones(size), ParameterRole.VECTOR)
        self.offset = self.add_parameter("shift", np.zeros(size), ParameterRole.VECTOR)

    def __call__(self, x: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        """Normalize `x`, [N, H] or [T, N, H], over its last axis."""
        return backend.run_positionwise(_apply_layer_norm, x, self.scale, self.offset)


@FusedOp
def _apply_dropout(
    x: tf.Tensor, rate: tf.Tensor, key: tf.Tensor, *residual: tf.Tensor
) -> tf.Tensor:
    # Hashing each element's index is several times faster than TensorFlow's random generators.
    # The index is a sum of two ranges: XLA would store a single one as a constant as large as x.
    width = x.shape[-1]
    row_offsets = tf.cast(tf.range(0, tf.size(x), width)[:, None], tf.uint32)
    columns = tf.cast(tf.range(width), tf.uint32)
    counters = _hash_uint32(tf.cast(key, tf.uint32)) + row_offsets + columns
    random_bits = tf.reshape(_hash_uint32(counters), tf.shape(x))
    random_uint24 = tf.cast(tf.bitwise.right_shift(random_bits, 8), tf.int32)
    keep_mask = random_uint24 >= tf.cast(rate * 2**24, tf.int32)
    return sum(residual, x * tf.where(keep_mask, 1 / (1 - rate), 0.0))


def _hash_uint32(bits: tf.Tensor) -> tf.Tensor:
    """Apply the 32-bit finalizer of MurmurHash3."""
    for shift, multiplier in (16, 0x85EBCA6B), (13, 0xC2B2AE35):
        bits = (bits ^ tf.bitwise.right_shift(bits, shift)) * multiplier
    return bits ^ tf.bitwise.right_shift(bits, 16)


class Dropout(NamedTuple):
    """Stateless dropout: the mask is a function of `key`, so a resumed run reproduces it."""

    rate: tf.Tensor | None = None  # float32 scalar
    key: tf.Tensor | None = None  # int32 scalar; None disables dropout

    def fold_in(self, index: int | tf.Tensor) -> Dropout:
        """Return a dropout with an independent key for the sublayer or time step `index`."""
        return self if self.key is None else self._replace(key=self.key * 1009 + (index + 1))

    def __call__(self, x: tf.Tensor, backend: RnnBackend, *residual: tf.Tensor) -> tf.Tensor:
        """Apply dropout to `x`, [N, H] or [T, N, H], then add `residual` if it is given."""
        if self.key is None:
            return sum(residual, x)
        return backend.run_positionwise(_apply_dropout, x, self.rate, self.key, *residual)


NO_DROPOUT = Dropout()
