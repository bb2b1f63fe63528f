"""Teacher-forced decoding for custom training loops."""

from nmt_core.errors import UserError
from nmt_core.model.seq2seq import TOKEN_IDS_SPEC, Seq2Seq
from nmt_core.nn.layers import NO_DROPOUT, Dropout
from nmt_core.runtime.tensorflow import tf


class TrainingDecoder:
    """A differentiable `tf.function` from sentence pairs to logits, over a model's variables.

    Args:
        model: The model. Its variables are shared, not copied.
        dropout_rate: In [0, 1). Each call draws new masks, seeded by `tf.random.set_seed`.
    """

    def __init__(self, model: Seq2Seq, dropout_rate: float = 0.0) -> None:
        if not 0 <= dropout_rate < 1:
            raise UserError(f"dropout_rate must be at least 0 and below 1, got {dropout_rate}.")
        self.model = model
        self._dropout_rate = float(dropout_rate)

    @tf.function(input_signature=[TOKEN_IDS_SPEC, TOKEN_IDS_SPEC], autograph=False)
    def __call__(self, source_ids: tf.Tensor, target_ids: tf.Tensor) -> tf.Tensor:
        """Return the logits [B, T, V], where position t predicts `target_ids[:, t]`.

        Args:
            source_ids: int32 [B, S], right-padded with PAD.
            target_ids: int32 [B, T], without GO, ending in EOS and right-padded with PAD.
        """
        dropout = NO_DROPOUT
        if self._dropout_rate:
            key = tf.random.uniform([], maxval=tf.int32.max, dtype=tf.int32)
            dropout = Dropout(tf.constant(self._dropout_rate), key)
        outputs = self.model.run_teacher_forcing(source_ids, target_ids, dropout)
        return self.model.decoder.build_output_projection()(tf.transpose(outputs, [1, 0, 2]))
