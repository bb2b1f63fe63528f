"""The beam update for sentences with required terms. See `nmt_core.decoding.term_automaton`.

A hypothesis continues with one of its K best tokens, or along an arc of the automaton. A term is
often improbable, so hypotheses that lack it would fill the beam. As in dynamic beam allocation
(Post and Vilar, 2018), they are therefore ranked relative to the best hypothesis that has started
at least as many terms.

N is the number of hypotheses, K the beam size, A the number of arcs, and M = K + A.
"""

import math
from typing import NamedTuple

from nmt_core.decoding.constraints import add_at_columns
from nmt_core.decoding.request import MASKED_LOG_PROB, SearchRequest
from nmt_core.decoding.step_decoder import StepOutput
from nmt_core.decoding.term_automaton import TERM_END
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS

# A term's first token pays this multiple of the log of the attention on its source tokens. Any
# other token pays for that attention above a threshold, so that the term replaces the model's own
# translation of those tokens and is not added to it.
ATTENTION_WEIGHT, ATTENTION_FLOOR = 2.0, 0.01
RIVAL_WEIGHT, RIVAL_THRESHOLD = 10.0, 0.3
# The model selects a determiner for its own translation of a term. Shortly before a term, this
# fraction of the gap to the best determiner of a group is refunded, and the term's first token has
# extra weight, so that the term selects the determiner.
DETERMINER_REFUND, FIRST_TOKEN_WEIGHT = 0.75, 1.25
DETERMINER_WINDOW = 2  # source tokens before a term
DETERMINER_ATTENTION = 0.4  # on those and the term's tokens, for the whole refund
# The fraction of the cost of a term's later tokens that is refunded. Without it, a hypothesis that
# has just started a term would displace one that completed it earlier.
CONTINUATION_REFUND = 0.8
# Above this, only a pending term may follow, and not filler.
EOS_LOG_PROB_THRESHOLD = math.log(0.5)


class Selection(NamedTuple):
    """The hypotheses of the next step."""

    log_probs: tf.Tensor  # [B, K], cumulative
    parent_beams: tf.Tensor  # [B, K]: the index within its sentence of the extended hypothesis
    columns: tf.Tensor  # [B, K]: the new token's candidate column
    # [N, 2 + A]: the automaton state (0 outside a term), the number of started terms, and for each
    # arc whether its term has been started.
    term_state: tf.Tensor


class Prefixes(NamedTuple):
    """The hypotheses of the current step."""

    sentence_indices: tf.Tensor  # [B]: rows in the request
    last_ids: tf.Tensor  # [B, K]
    finished: tf.Tensor  # [B, K]
    log_probs: tf.Tensor  # [B, K], cumulative
    finished_scale: tf.Tensor  # what this step multiplies a finished hypothesis's `log_probs` by
    term_state: tf.Tensor


class _AttentionScores(NamedTuple):
    term_starts: tf.Tensor  # [N, A]: added to the first token of each arc's term
    other_tokens: tf.Tensor  # [N, 1]: added to a token outside a term
    determiner_weights: tf.Tensor  # [N, 1]: from 0 far from the terms to 1 next to one


def initialize_term_state(request: SearchRequest, hypothesis_count: tf.Tensor) -> tf.Tensor:
    return tf.zeros([hypothesis_count, 2 + tf.shape(request.term_penalties)[1]], tf.int32)


def select_with_terms(
    request: SearchRequest, prefixes: Prefixes, step: StepOutput, token_log_probs: tf.Tensor
) -> Selection:
    """Select the next beam. `token_log_probs` [N, C] include the other constraints.

    Those constraints do not apply to a term, which may have digits or repeat a phrase.
    """
    beam_size, batch_size = request.beam_size, tf.shape(prefixes.sentence_indices)[0]
    batch_rows = tf.range(batch_size * beam_size) // beam_size
    request_rows = tf.gather(prefixes.sentence_indices, batch_rows)
    arcs = tf.gather(request.term_arcs, request_rows, axis=1)
    arc_tokens, origins, destinations, term_indices = tf.unstack(arcs, 4)  # each [N, A]
    state, started_counts = prefixes.term_state[:, :1], prefixes.term_state[:, 1:2]
    is_started, is_within_term = prefixes.term_state[:, 2:], state > TERM_END

    token_contexts = tf.gather(request.token_contexts, prefixes.sentence_indices)
    contexts = tf.reshape(tf.gather(token_contexts, prefixes.last_ids, batch_dims=1), [-1, 1])
    is_open = tf.equal(origins, tf.where(is_within_term, state, contexts))
    is_open &= is_within_term | (is_started < 1)
    arc_log_probs = tf.gather(step.log_probs, arc_tokens, batch_dims=1) + _mask_where(~is_open)
    attention = _score_attention(request, prefixes, step.attention_weights)
    arc_log_probs = tf.where(
        is_within_term,
        arc_log_probs - CONTINUATION_REFUND * tf.reduce_max(arc_log_probs, 1, keepdims=True),
        FIRST_TOKEN_WEIGHT * arc_log_probs + attention.term_starts,
    )
    arc_log_probs -= tf.gather(request.term_penalties, request_rows)

    has_pending_term = started_counts <= tf.reduce_max(term_indices, 1, keepdims=True)
    is_at_end = tf.gather(step.log_probs, [EOS], axis=1) > EOS_LOG_PROB_THRESHOLD
    token_log_probs = _refund_determiners(
        token_log_probs,
        step.log_probs,
        tf.gather(request.determiner_ids, request_rows),
        attention.determiner_weights * tf.cast(has_pending_term, tf.float32),
    )
    is_eos = tf.equal(tf.range(tf.shape(token_log_probs)[1]), EOS)
    token_log_probs += _mask_where(has_pending_term & is_eos)
    token_log_probs += tf.cast(tf.equal(state, TERM_END), tf.float32) * request.suffix_mask
    top_log_probs, top_tokens = tf.math.top_k(token_log_probs, beam_size)
    top_log_probs += _mask_where(is_within_term | (has_pending_term & is_at_end))
    top_log_probs += attention.other_tokens

    zeros = tf.zeros_like(top_tokens)  # From here on, matrices are [N, M].
    finished = tf.reshape(prefixes.finished, [-1, 1])
    prefix_log_probs = tf.reshape(prefixes.log_probs, [-1, 1])
    extended = prefix_log_probs + tf.concat([top_log_probs, arc_log_probs], 1)
    continuation_count = tf.shape(extended)[1]
    finished_mask = _mask_where(tf.range(continuation_count) > 0)
    scores = tf.where(
        finished, prefix_log_probs * prefixes.finished_scale + finished_mask, extended
    )
    starts_term = tf.cast(is_open & ~is_within_term, tf.int32)
    counts = started_counts + tf.concat([zeros, starts_term], 1)
    best_indices = _select_best(scores, counts, batch_size, beam_size)

    def gather_best(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.reshape(values, [batch_size, -1]), best_indices, batch_dims=1)

    def gather_column(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(gather_best(values), [-1, 1])

    parent_beams = best_indices // continuation_count
    parent_rows = tf.reshape(parent_beams, [-1]) + batch_rows * beam_size
    current_terms = gather_column(tf.concat([zeros - 1, term_indices], 1))
    term_state = [
        gather_column(tf.concat([zeros, destinations], 1)),
        gather_column(counts),
        tf.gather(is_started, parent_rows) + tf.cast(term_indices == current_terms, tf.int32),
    ]
    tokens = tf.where(finished, EOS, tf.concat([top_tokens, arc_tokens], 1))
    return Selection(
        gather_best(scores), parent_beams, gather_best(tokens), tf.concat(term_state, 1)
    )


def _score_attention(
    request: SearchRequest, prefixes: Prefixes, weights: tf.Tensor
) -> _AttentionScores:
    """Compare the attention `weights` [N, S] with the source positions of the terms."""
    if weights.shape[1] == 0:  # The model has no attention.
        return _AttentionScores(tf.constant(0.0), tf.constant(0.0), tf.constant(1.0))
    source_masks = tf.gather(request.term_source_masks, prefixes.sentence_indices)
    batch_size, source_length, arc_count = tf.unstack(tf.shape(source_masks))
    weights = tf.reshape(weights, [batch_size, -1, source_length])
    term_weights = tf.reshape(weights @ source_masks, [-1, arc_count])
    window_mask = tf.reduce_max(source_masks, 2, keepdims=True)
    for _ in range(DETERMINER_WINDOW):
        window_mask = tf.maximum(
            window_mask, tf.concat([window_mask[:, 1:], window_mask[:, -1:]], 1)
        )
    window_weights = tf.reshape(weights @ window_mask, [-1, 1])
    excess = tf.maximum(tf.reduce_max(term_weights, 1, keepdims=True) - RIVAL_THRESHOLD, 0.0)
    return _AttentionScores(
        term_starts=ATTENTION_WEIGHT * tf.math.log(term_weights + ATTENTION_FLOOR),
        other_tokens=-RIVAL_WEIGHT * excess,
        determiner_weights=tf.minimum(window_weights / DETERMINER_ATTENTION, 1.0),
    )


def _refund_determiners(
    log_probs: tf.Tensor, model_log_probs: tf.Tensor, determiner_ids: tf.Tensor, weights: tf.Tensor
) -> tf.Tensor:
    """Return `log_probs` [N, C] with the refunds of `determiner_ids` [N, G, D] times `weights`."""
    columns = tf.reshape(determiner_ids, [tf.shape(determiner_ids)[0], -1])
    groups = tf.reshape(tf.gather(model_log_probs, columns, batch_dims=1), tf.shape(determiner_ids))
    gaps = tf.reshape(tf.reduce_max(groups, 2, keepdims=True) - groups, tf.shape(columns))
    return add_at_columns(log_probs, columns, DETERMINER_REFUND * weights * gaps)


def _select_best(
    scores: tf.Tensor, started_counts: tf.Tensor, batch_size: tf.Tensor, beam_size: tf.Tensor
) -> tf.Tensor:
    """Return [B, K]: indices into the K * M continuations of each sentence."""
    scores, counts = (tf.reshape(x, [batch_size, -1]) for x in (scores, started_counts))
    min_counts = tf.reshape(tf.range(tf.reduce_max(counts) + 1), [1, -1, 1])
    is_excluded = tf.expand_dims(counts, 1) < min_counts
    best_scores = tf.reduce_max(tf.expand_dims(scores, 1) + _mask_where(is_excluded), 2)
    # The bound keeps a masked score masked where no valid hypothesis has as many terms.
    best_scores = tf.maximum(best_scores, MASKED_LOG_PROB / 1e10)
    relative_scores = scores - tf.gather(best_scores, counts, batch_dims=1)
    # Equal masked scores are selected in index order, whatever the batch's number of padding arcs.
    return tf.math.top_k(tf.maximum(relative_scores, MASKED_LOG_PROB), beam_size).indices


def _mask_where(condition: tf.Tensor) -> tf.Tensor:
    return tf.cast(condition, tf.float32) * MASKED_LOG_PROB
