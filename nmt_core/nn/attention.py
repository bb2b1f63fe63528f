"""Attention over the encoder outputs. A is the number of heads, and D = H / A the head size."""

from typing import NamedTuple, override

from numpy.random import Generator

from nmt_core.nn.backends import RnnBackend
from nmt_core.nn.layers import Linear
from nmt_core.nn.parameters import Layer
from nmt_core.nn.shapes import get_shape
from nmt_core.runtime.tensorflow import tf

ATTENTION_MASK_VALUE = -1e4  # Gives a softmax weight of 0, and is representable in float16.


class BeamLayout(NamedTuple):
    """Maps N packed rows to and from the B * K beam slots. Slot `b * K + k` is of sentence b."""

    slot_indices: tf.Tensor  # [N]: the slot of each row
    sentence_indices: tf.Tensor  # [N]: the sentence of each row
    row_indices: tf.Tensor  # [B * K]: the row of each slot, or any row if the slot has none


class AttentionMemory(NamedTuple):
    """The projected encoder outputs, which are constant during decoding."""

    keys: tf.Tensor  # [B, A, D, S]
    values: tf.Tensor  # [B, A, S, D]
    attention_mask: tf.Tensor  # [B, 1, 1, S], additive: ATTENTION_MASK_VALUE on padding, else 0
    beam_layout: BeamLayout | tuple[()] = ()  # for queries that omit some hypotheses


class DotAttention(Layer):
    """Luong's dot attention. Subclasses override the projections and the score function."""

    def __init__(self, rng: Generator, hidden_size: int, head_count: int = 1) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.head_count = head_count
        self.head_size = hidden_size // head_count

    def build_memory(
        self, encoder_outputs: tf.Tensor, sequence_mask: tf.Tensor, backend: RnnBackend
    ) -> AttentionMemory:
        """Project `encoder_outputs` [S, B, H]. `sequence_mask` [S, B] is false on padding."""
        keys, values = self.project_memory(encoder_outputs, backend)
        is_padding = 1 - tf.cast(tf.transpose(sequence_mask), encoder_outputs.dtype)
        attention_mask = is_padding * ATTENTION_MASK_VALUE
        return AttentionMemory(
            keys=tf.transpose(self._split_heads(keys), [1, 2, 3, 0]),
            values=tf.transpose(self._split_heads(values), [1, 2, 0, 3]),
            attention_mask=tf.expand_dims(tf.expand_dims(attention_mask, 1), 1),
        )

    def __call__(
        self, x: tf.Tensor, memory: AttentionMemory, backend: RnnBackend
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the context vectors, shaped like `x`, and the attention weights [B, A, Q, S].

        `x` is either a target sequence [T, B, H], with Q = T, or one time step of K hypotheses
        per sentence [B * K, H], with Q = K. With `memory.beam_layout`, that step is [N, H].
        """
        is_sequence = x.shape.rank == 3
        queries = self.project_queries(x, backend)
        if layout := memory.beam_layout:
            queries = tf.gather(queries, layout.row_indices)
        if is_sequence:
            queries = tf.transpose(self._split_heads(queries), [1, 2, 0, 3])
        else:
            shape = [get_shape(memory.keys)[0], -1, self.head_count, self.head_size]
            queries = tf.transpose(tf.reshape(queries, shape), [0, 2, 1, 3])
        scores = self.compute_scores(queries, memory.keys, backend)
        attention_weights = tf.nn.softmax(scores + memory.attention_mask)
        context = backend.apply_linear(attention_weights, memory.values)  # [B, A, Q, D]
        context = tf.transpose(context, [2, 0, 1, 3] if is_sequence else [0, 2, 1, 3])
        shape = get_shape(x) if is_sequence else [-1, self.hidden_size]
        context = tf.reshape(context, shape)
        return tf.gather(context, layout.slot_indices) if layout else context, attention_weights

    def project_memory(
        self, encoder_outputs: tf.Tensor, backend: RnnBackend
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the keys and the values, each [S, B, H]."""
        return encoder_outputs, encoder_outputs

    def project_queries(self, x: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        """Return the queries, shaped like `x` [..., H]."""
        return x

    def compute_scores(self, queries: tf.Tensor, keys: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        """Return the scores [B, A, Q, S] for `queries` [B, A, Q, D] and `keys` [B, A, D, S]."""
        return backend.apply_linear(queries, keys)

    def _split_heads(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reshape(x, [*get_shape(x)[:-1], self.head_count, self.head_size])


class GeneralAttention(DotAttention):
    """Luong's general attention: a dot product with linearly projected keys."""

    def __init__(self, rng: Generator, hidden_size: int, head_count: int = 1) -> None:
        super().__init__(rng, hidden_size, head_count)
        self.key_projection = self.add_layer("to_key", Linear(rng, hidden_size, hidden_size))

    @override
    def project_memory(
        self, encoder_outputs: tf.Tensor, backend: RnnBackend
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return self.key_projection(encoder_outputs, backend), encoder_outputs


class AdditiveAttention(GeneralAttention):
    """Bahdanau's additive attention: `score = v @ tanh(W @ query + U @ key)`."""

    def __init__(self, rng: Generator, hidden_size: int, head_count: int = 1) -> None:
        super().__init__(rng, hidden_size, head_count)
        self.query_projection = self.add_layer("to_query", Linear(rng, hidden_size, hidden_size))
        self.score_projection = self.add_layer("to_score", Linear(rng, hidden_size, 1))

    @override
    def project_queries(self, x: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        return self.query_projection(x, backend)

    @override
    def compute_scores(self, queries: tf.Tensor, keys: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        sums = tf.expand_dims(queries, 3) + tf.expand_dims(tf.transpose(keys, [0, 1, 3, 2]), 2)
        return tf.squeeze(self.score_projection(tf.tanh(sums), backend), -1)


class MultiHeadAttention(GeneralAttention):
    """Multi-head scaled dot-product attention, without an output projection."""

    def __init__(self, rng: Generator, hidden_size: int, head_count: int) -> None:
        super().__init__(rng, hidden_size, head_count)
        self.query_projection = self.add_layer("to_query", Linear(rng, hidden_size, hidden_size))
        self.value_projection = self.add_layer("to_value", Linear(rng, hidden_size, hidden_size))

    @override
    def project_memory(
        self, encoder_outputs: tf.Tensor, backend: RnnBackend
    ) -> tuple[tf.Tensor, tf.Tensor]:
        keys = self.key_projection(encoder_outputs, backend) * self.head_size**-0.5
        return keys, self.value_projection(encoder_outputs, backend)

    @override
    def project_queries(self, x: tf.Tensor, backend: RnnBackend) -> tf.Tensor:
        return self.query_projection(x, backend)


ATTENTION_TYPES: dict[str, type[DotAttention]] = {
    "dot": DotAttention,
    "general": GeneralAttention,
    "additive": AdditiveAttention,
    "multi-head": MultiHeadAttention,
}
