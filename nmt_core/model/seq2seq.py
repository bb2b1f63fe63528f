"""The encoder-decoder model.

Token IDs are batch-major, [B, length], and right-padded with PAD. Each target ends in EOS.
Activations are time-major.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nmt_core.config.options import Config
from nmt_core.errors import UserError
from nmt_core.model.decoder import Decoder
from nmt_core.model.encoder import Encoder, EncoderOutput
from nmt_core.nn.backends import LOOP_BACKEND, RnnBackend
from nmt_core.nn.layers import NO_DROPOUT, Dropout, Embedding
from nmt_core.nn.loss import (
    NO_REGULARIZATION,
    LossConfig,
    LossStatistics,
    SoftmaxSample,
    compute_cross_entropy,
)
from nmt_core.nn.parameters import Layer
from nmt_core.nn.shapes import flatten_rows, get_shape
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import GO, PAD

TOKEN_IDS_SPEC = tf.TensorSpec([None, None], tf.int32)


class Seq2Seq(Layer):
    """Owns all variables: the source embedding, the encoder and the decoder."""

    def __init__(
        self, config: Config, source_vocabulary_size: int, target_vocabulary_size: int
    ) -> None:
        """Build the architecture of `config.model`, initialized from `config.training.seed`."""
        super().__init__()
        self.config = config.model
        shares_embedding = config.model.tie_embeddings and config.text.joint_vocabulary
        if shares_embedding and source_vocabulary_size != target_vocabulary_size:
            raise UserError(
                "A joint vocabulary with tied embeddings needs equal vocabulary sizes, but "
                f"source_vocabulary_size is {source_vocabulary_size} and target_vocabulary_size "
                f"is {target_vocabulary_size}. Set joint_vocabulary=False."
            )
        rng, embedding_size = (
            np.random.default_rng(config.training.seed),
            config.model.embedding_size,
        )
        embedding = Embedding(rng, source_vocabulary_size, embedding_size)
        self.source_embedding = self.add_layer("embed", embedding)
        self.encoder = self.add_layer("encoder", Encoder(rng, config.model, embedding.output_size))
        if not shares_embedding:
            embedding = Embedding(rng, target_vocabulary_size, embedding_size)
        self.decoder = self.add_layer(
            "decoder", Decoder(rng, config.model, embedding, target_vocabulary_size)
        )

    @classmethod
    def from_options(
        cls, source_vocabulary_size: int, target_vocabulary_size: int, **options: Any
    ) -> Self:
        """Build a model from `nmt train` options, such as `cell="gru"` or `seed=2`.

        `embedding_size` defaults to `hidden_size`.
        """
        options.setdefault("embedding_size", options.get("hidden_size", Config().model.hidden_size))
        return cls(Config().with_options(options), source_vocabulary_size, target_vocabulary_size)

    def encode(
        self,
        source_ids: tf.Tensor,
        dropout: Dropout = NO_DROPOUT,
        dtype: tf.DType = tf.float32,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> EncoderOutput:
        """Embed and encode `source_ids` [B, S], with activations of type `dtype`."""
        token_ids = tf.transpose(source_ids)
        if self.config.reverse_source:
            token_ids = tf.reverse(token_ids, [0])  # The mask also handles leading padding.
        sequence_mask = tf.not_equal(token_ids, PAD)
        embeddings = dropout.fold_in(0)(self.source_embedding(token_ids, dtype), backend)
        return self.encoder(embeddings, sequence_mask, dropout.fold_in(1), backend)

    def run_teacher_forcing(
        self,
        source_ids: tf.Tensor,
        target_ids: tf.Tensor,
        dropout: Dropout = NO_DROPOUT,
        dtype: tf.DType = tf.float32,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> tf.Tensor:
        """Return the decoder outputs [T, B, H] that predict `target_ids` [B, T].

        The decoder inputs are `target_ids` shifted right by one, starting with GO.
        """
        encoder_output = self.encode(source_ids, dropout.fold_in(0), dtype, backend)
        state, memory = self.decoder.initialize_state(encoder_output, backend)
        start_ids = tf.fill([1, get_shape(target_ids)[0]], GO)
        input_ids = tf.concat([start_ids, tf.transpose(target_ids)[:-1]], 0)
        inputs = dropout.fold_in(1)(self.decoder.embed_inputs(input_ids, state), backend)
        return self.decoder.decode_sequence(inputs, state, memory, dropout.fold_in(2), backend)

    def compute_loss(
        self,
        source_ids: tf.Tensor,
        target_ids: tf.Tensor,
        config: LossConfig = NO_REGULARIZATION,
        *,
        target_distribution: tf.Tensor | None = None,
        output_mask: NDArray[np.bool_] | None = None,
        softmax_sample: SoftmaxSample | None = None,
        dropout: Dropout = NO_DROPOUT,
        dtype: tf.DType = tf.float32,
        backend: RnnBackend = LOOP_BACKEND,
    ) -> LossStatistics:
        """Compute the summed teacher-forced cross-entropy. See `compute_cross_entropy`.

        Args:
            source_ids: [B, S].
            target_ids: [B, T].
            config: Label smoothing and R-Drop weights. For R-Drop, repeat each row twice.
            target_distribution: Probabilities [B, T, V] that replace the one-hot targets in the
                objective. They are renormalized over `output_mask`.
            output_mask: [V], true for the tokens in the softmax. It must include PAD and all of
                `target_ids`. By default the softmax covers the whole vocabulary.
            softmax_sample: Replaces `output_mask`. The result is then an estimate.
            dropout: Applied to the embeddings and to each layer's output.
            dtype: The type of the activations, which the non-embedding weights must match.
            backend: Executes the ops.
        """
        outputs = self.run_teacher_forcing(source_ids, target_ids, dropout, dtype, backend)
        labels, distribution, output_ids = tf.transpose(target_ids), None, None
        if target_distribution is not None:
            time_major = tf.transpose(target_distribution, [1, 0, 2])
            distribution = tf.reshape(time_major, [-1, self.decoder.vocabulary_size])
        labels, token_weights = tf.reshape(labels, [-1]), None
        if softmax_sample is not None:
            output_ids, token_weights = softmax_sample
            labels = tf.searchsorted(output_ids, labels)
        elif output_mask is not None and not output_mask.all():
            output_ids = np.flatnonzero(output_mask)
            labels = tf.gather(np.cumsum(output_mask, dtype=np.int32) - 1, labels)
        if distribution is not None and output_ids is not None:
            distribution = tf.gather(distribution, output_ids, axis=1)
            totals = tf.reduce_sum(distribution, 1, keepdims=True)
            distribution = tf.math.divide_no_nan(distribution, totals)
        weights, bias = self.decoder.get_output_parameters(output_ids)
        return compute_cross_entropy(
            flatten_rows(outputs), weights, bias, labels, config, distribution, token_weights
        )

    def score_targets(
        self, source_ids: tf.Tensor, target_ids: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Score `target_ids` [B, T] as translations of `source_ids` [B, S].

        Returns:
            Each target's log-probability [B], and its number of tokens [B] that are the argmax.
        """
        output_projection = self.decoder.build_output_projection()
        logits = output_projection(self.run_teacher_forcing(source_ids, target_ids))
        log_probs, labels = tf.nn.log_softmax(logits), tf.transpose(target_ids)
        sequence_mask = tf.cast(labels != PAD, tf.float32)
        target_log_probs = tf.gather(log_probs, labels, batch_dims=2)
        is_correct = tf.cast(target_log_probs >= tf.reduce_max(log_probs, -1), tf.float32)
        return (
            tf.reduce_sum(target_log_probs * sequence_mask, 0),
            tf.reduce_sum(is_correct * sequence_mask, 0),
        )
