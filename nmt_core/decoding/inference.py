"""The encoder and a complete search as one `tf.function`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.beam_search import run_beam_search
from nmt_core.decoding.request import (
    MASKED_LOG_PROB,
    REQUEST_TENSOR_NAMES,
    RESULT_TENSOR_NAMES,
    SearchRequest,
)
from nmt_core.decoding.step_decoder import Seq2SeqStepDecoder, StepDecoder
from nmt_core.errors import UserError
from nmt_core.model.seq2seq import TOKEN_IDS_SPEC, Seq2Seq
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS, GO, PAD

DEFAULT_LENGTH_PENALTY = SearchConfig().length_penalty
REQUEST_SPECS = SearchRequest(
    source_ids=TOKEN_IDS_SPEC,
    max_lengths=tf.TensorSpec([None], tf.int32),
    min_length=tf.TensorSpec([], tf.int32),
    shortlist=tf.TensorSpec([None], tf.int32),
    candidate_indices=tf.TensorSpec([None, None], tf.int32),
    candidate_mask=tf.TensorSpec([None, None], tf.float32),
    beam_size=tf.TensorSpec([], tf.int32),
    length_penalty=tf.TensorSpec([], tf.float32),
    attention_width=tf.TensorSpec([], tf.int32),
    temperature=tf.TensorSpec([], tf.float32),
    top_k=tf.TensorSpec([], tf.int32),
    random_values=tf.TensorSpec([None, None], tf.float32),
    placeholder_ranks=tf.TensorSpec([None, None], tf.int32),
    max_run_lengths=tf.TensorSpec([None, None], tf.int32),
    beam_threshold=tf.TensorSpec([], tf.float32),
    term_arcs=tf.TensorSpec([4, None, None], tf.int32),
    term_penalties=tf.TensorSpec([None, None], tf.float32),
    term_source_masks=tf.TensorSpec([None, None, None], tf.float32),
    determiner_ids=tf.TensorSpec([None, None, None], tf.int32),
    token_contexts=tf.TensorSpec([None, None], tf.int32),
    suffix_mask=tf.TensorSpec([None], tf.float32),
)


def build_search_function(decoder: StepDecoder, supports_terms: bool = False) -> Any:
    """Return a `tf.function` that searches with `decoder` and is traced once.

    It takes the fields of a `SearchRequest` as positional arguments, named by
    REQUEST_TENSOR_NAMES, and returns a dict whose keys are RESULT_TENSOR_NAMES.
    """
    signature = list(map(tf.TensorSpec.from_spec, REQUEST_SPECS, REQUEST_TENSOR_NAMES, strict=True))

    def run_search(*fields: tf.Tensor) -> dict[str, tf.Tensor]:
        result = run_beam_search(decoder, SearchRequest(*fields), supports_terms)
        return dict(zip(RESULT_TENSOR_NAMES, result, strict=True))

    return tf.function(run_search, input_signature=signature, autograph=False)


class InferenceOutput(NamedTuple):
    """K hypotheses per sentence, in the order of the input and by descending score."""

    token_ids: tf.Tensor  # [B, K, L]: tokens, then EOS unless the length limit was hit, then PAD
    scores: tf.Tensor  # [B, K]: log-probability divided by length ** length_penalty


class InferenceDecoder:
    """A `tf.function` from source token IDs to translations, over a model's variables.

    It applies no constraints other than `banned_ids`.

    Args:
        model: The model. Its variables are shared, so each call uses their current values.
        beam_size: The number of hypotheses per sentence. 1 is greedy search.
        length_penalty: The exponent of the length that scores are divided by.
        max_length: The maximum number of output tokens, including EOS, or a function that
            computes it [B] from the float64 source lengths [B].
        banned_ids: Token IDs that are never generated, in addition to PAD and GO.
    """

    def __init__(
        self,
        model: Seq2Seq,
        beam_size: int = 1,
        length_penalty: float = DEFAULT_LENGTH_PENALTY,
        max_length: int | Callable[[tf.Tensor], tf.Tensor] = 100,
        banned_ids: Iterable[int] = (),
    ) -> None:
        vocabulary_size = model.decoder.vocabulary_size
        if not 1 <= beam_size <= vocabulary_size:
            raise UserError(
                f"beam_size must be between 1 and the vocabulary size, {vocabulary_size}, "
                f"got {beam_size}."
            )
        if not callable(max_length) and max_length < 1:
            raise UserError(f"max_length must be at least 1, got {max_length}.")
        self.model = model
        self._beam_size = beam_size
        self._length_penalty = length_penalty
        self._max_length = max_length
        self._candidate_mask = np.zeros((1, vocabulary_size), np.float32)
        self._candidate_mask[0, [PAD, GO, *banned_ids]] = MASKED_LOG_PROB

    @tf.function(input_signature=[TOKEN_IDS_SPEC], autograph=False)
    def __call__(self, source_ids: tf.Tensor) -> InferenceOutput:
        """Translate `source_ids`, int32 [B, S] and right-padded with PAD."""
        result = run_beam_search(Seq2SeqStepDecoder(self.model), self._build_request(source_ids))
        shape, order = (
            [tf.shape(source_ids)[0], self._beam_size],
            tf.argsort(result.sentence_indices),
        )
        token_ids = tf.gather(tf.reshape(result.token_ids, [*shape, -1]), order)
        is_after_eos = tf.cumsum(tf.cast(token_ids == EOS, tf.int32), 2) > 1
        scores = tf.gather(tf.reshape(result.scores, shape), order)
        return InferenceOutput(tf.where(is_after_eos, PAD, token_ids), scores)

    def _build_request(self, source_ids: tf.Tensor) -> SearchRequest:
        batch_size = tf.shape(source_ids)[0]
        if callable(self._max_length):
            source_lengths = tf.reduce_sum(tf.cast(source_ids != PAD, tf.float64), 1)
            max_lengths = tf.cast(self._max_length(source_lengths), tf.int32)
        else:
            max_lengths = tf.fill([batch_size], self._max_length)
        all_ids = np.arange(self.model.decoder.vocabulary_size, dtype=np.int32)
        return SearchRequest(
            source_ids=source_ids,
            max_lengths=max_lengths,
            min_length=tf.constant(1),
            shortlist=tf.constant(all_ids),
            candidate_indices=tf.tile(all_ids[None], [batch_size, 1]),
            candidate_mask=tf.tile(self._candidate_mask, [batch_size, 1]),
            beam_size=tf.constant(self._beam_size, tf.int32),
            length_penalty=tf.constant(self._length_penalty, tf.float32),
            attention_width=tf.constant(0),
            temperature=tf.constant(0.0),
            top_k=tf.constant(1),
            random_values=tf.zeros([batch_size, tf.reduce_max(max_lengths)]),
            placeholder_ranks=tf.zeros([batch_size, 0], tf.int32),
            max_run_lengths=tf.expand_dims(max_lengths, 1),
        )
