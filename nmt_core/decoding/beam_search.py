"""Beam search over a `StepDecoder`. With `beam_size=1` it is greedy search or sampling.

A finished hypothesis stays in the beam and repeats EOS. Its log-probability is rescaled at each
step so that its length-normalized score is constant, and all hypotheses can be compared without
normalization. A sentence is finished when all its hypotheses are, or at its maximum length.
Finished sentences are removed from the batch in groups, since that copies the others' context.
`nmt_core.decoding.constraints` adjusts each step's log-probabilities,
and `nmt_core.decoding.term_selection` replaces the beam update for a request with terms.

The decoder computes only the N unfinished hypotheses of the B * K beam slots. A hypothesis that
falls `beam_threshold` below the best one is pruned: it counts as finished, with a masked score.

K is the beam size, C the number of candidate tokens per sentence, and W the number of
continuations considered per hypothesis: K when searching, `top_k` when sampling.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nmt_core.decoding.constraints import Constraints, ConstraintState, build_counter_increments
from nmt_core.decoding.request import (
    MASKED_LOG_PROB,
    MAX_BEAM_THRESHOLD,
    SearchRequest,
    SearchResult,
)
from nmt_core.decoding.sampling import compute_sampling_mask
from nmt_core.decoding.step_decoder import StepDecoder
from nmt_core.decoding.term_selection import (
    Prefixes,
    Selection,
    initialize_term_state,
    select_with_terms,
)
from nmt_core.nn.attention import BeamLayout
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS, GO

MAX_FINISHED_FRACTION = 0.4  # of the sentences in the batch


class _ActiveBatch(NamedTuple):
    """The constant inputs of the unfinished sentences."""

    sentence_indices: tf.Tensor  # [B]: rows in the request
    max_lengths: tf.Tensor  # [B]
    candidate_ids: tf.Tensor  # [B, C]
    candidate_mask: tf.Tensor  # [B, C]
    random_values: tf.Tensor  # [B, L]
    constraints: Constraints
    context: Any


class _BeamState(NamedTuple):
    last_ids: tf.Tensor  # [B, K]
    finished: tf.Tensor  # [B, K]
    log_probs: tf.Tensor  # [B, K], cumulative
    is_active: tf.Tensor  # [B, 1]: 1.0 if the sentence has an unfinished hypothesis, else 0.0
    step_counts: tf.Tensor  # [B, 1]: the steps for which the sentence was active
    token_ids: tf.Tensor  # [B * K, time]
    attention_weights: tf.Tensor  # [B * K, time * attention_width]
    term_state: tf.Tensor  # see `Selection`
    constraint_state: ConstraintState
    state_rows: tf.Tensor  # [B * K]: each hypothesis's row in the decoder state


def run_beam_search(
    decoder: StepDecoder, request: SearchRequest, supports_terms: bool = False
) -> SearchResult:
    """Decode `request`, whose fields are tensors. Hypotheses are sorted by descending score.

    Without `supports_terms`, the graph ignores the term fields and is quicker to trace.
    """
    initial_state, context, constants = decoder.initialize_state(request)
    beam_size, is_sampling = request.beam_size, request.temperature > 0
    continuation_count = tf.where(is_sampling, request.top_k, beam_size)
    temperature = tf.where(is_sampling, request.temperature, 1.0)
    max_length = tf.reduce_max(request.max_lengths)
    is_below_min_length = tf.cast(tf.range(max_length) < request.min_length, tf.float32)
    lengths = tf.cast(tf.range(max_length), tf.float32)
    finished_scales = ((lengths + 1) / tf.maximum(lengths, 1.0)) ** request.length_penalty
    # A finished hypothesis has one continuation, EOS, rather than W copies of it.
    finished_mask = _mask_all_but_first(continuation_count)
    counter_increments = build_counter_increments(request)
    has_terms = tf.size(request.term_penalties) > 0

    def decode_until_sentences_finish(
        time: tf.Tensor, batch: _ActiveBatch, beams: _BeamState, state: Any, result: SearchResult
    ) -> Any:
        batch_size, candidate_count = tf.unstack(tf.shape(batch.candidate_ids))
        beam_offsets = tf.expand_dims(tf.range(batch_size) * beam_size, 1)
        slot_sentences = tf.range(batch_size * beam_size) // beam_size
        beam_shape = tf.stack([batch_size, beam_size])
        eos_mask = tf.cast(tf.equal(tf.range(candidate_count), EOS), tf.float32) * MASKED_LOG_PROB
        flat_shape = tf.stack([batch_size, -1])
        thresholds = tf.reshape(1 - batch.random_values, [batch_size, -1, 1, 1])
        constraints = _gather_rows(batch.constraints, slot_sentences)
        # A hypothesis is not pruned for the placeholder bonuses that it has yet to collect.
        beam_thresholds = request.beam_threshold - batch.constraints.compute_initial_scores()

        def select_without_terms(
            beams: _BeamState, token_log_probs: tf.Tensor, rows: tf.Tensor, time: tf.Tensor
        ) -> Selection:
            top_log_probs, top_columns = _gather_rows(  # [B, K, W]
                tuple(tf.math.top_k(token_log_probs, continuation_count)),
                tf.reshape(rows, beam_shape),
            )
            step_thresholds = tf.gather(thresholds, time, axis=1)
            sampling_mask = compute_sampling_mask(top_log_probs, temperature, step_thresholds)
            finished = tf.expand_dims(beams.finished, 2)
            prefix_log_probs = tf.expand_dims(beams.log_probs, 2)
            # Rescaling a finished sentence would make its rounding depend on the other sentences.
            scales = tf.gather(finished_scales, time) ** tf.expand_dims(beams.is_active, 2)
            rescaled = prefix_log_probs * scales + finished_mask
            extended = tf.where(sampling_mask, MASKED_LOG_PROB, prefix_log_probs + top_log_probs)
            continuations = tf.reshape(tf.where(finished, rescaled, extended), flat_shape)
            log_probs, best_indices = tf.math.top_k(continuations, beam_size)  # [B, K]
            columns = tf.reshape(tf.where(finished, EOS, top_columns), flat_shape)
            best_columns = tf.gather(columns, best_indices, batch_dims=1)
            parent_beams = best_indices // continuation_count
            return Selection(log_probs, parent_beams, best_columns, beams.term_state)

        def extend_beams(time: tf.Tensor, beams: _BeamState, state: Any) -> Any:
            layout = _pack_unfinished(beams.finished, slot_sentences)
            slots, rows = layout.slot_indices, layout.row_indices
            last_ids = tf.gather(tf.reshape(beams.last_ids, [-1]), slots)
            state = _gather_rows(state, tf.gather(beams.state_rows, slots))
            step = decoder.decode_step(last_ids, state, batch.context, constants, layout)
            step_log_probs = (
                constraints.adjust_log_probs(step.log_probs, beams.constraint_state, slots)
                + tf.gather(batch.candidate_mask, layout.sentence_indices)
                + tf.gather(is_below_min_length, time) * eos_mask
            )
            select_plain = partial(select_without_terms, beams, step_log_probs, rows, time)

            def select_terms() -> Selection:
                prefixes = Prefixes(
                    sentence_indices=batch.sentence_indices,
                    last_ids=beams.last_ids,
                    finished=beams.finished,
                    log_probs=beams.log_probs,
                    finished_scale=tf.gather(finished_scales, time),
                    term_state=beams.term_state,
                )
                slot_step = step._replace(log_probs=tf.gather(step.log_probs, rows))
                slot_log_probs = tf.gather(step_log_probs, rows)
                return select_with_terms(request, prefixes, slot_step, slot_log_probs)

            selection = (
                tf.cond(has_terms, select_terms, select_plain) if supports_terms else select_plain()
            )

            next_ids = tf.gather(batch.candidate_ids, selection.columns, batch_dims=1)
            next_ids, log_probs = _prune_hypotheses(next_ids, selection.log_probs, beam_thresholds)
            parent_rows = tf.reshape(selection.parent_beams + beam_offsets, [-1])
            prefix_ids = tf.gather(beams.token_ids, parent_rows)
            attention_weights = tf.concat([beams.attention_weights, step.attention_weights], 1)
            constraint_state = constraints.advance_state(
                _gather_rows(beams.constraint_state, parent_rows),
                tf.reshape(selection.columns, [-1, 1]),
                counter_increments,
            )
            finished = tf.equal(next_ids, EOS)
            next_beams = _BeamState(
                last_ids=next_ids,
                finished=finished,
                log_probs=log_probs,
                is_active=tf.reduce_max(tf.cast(~finished, tf.float32), 1, keepdims=True),
                step_counts=beams.step_counts + beams.is_active,
                token_ids=tf.concat([prefix_ids, tf.reshape(next_ids, [-1, 1])], 1),
                attention_weights=tf.gather(attention_weights, parent_rows),
                term_state=selection.term_state,
                constraint_state=constraint_state,
                state_rows=tf.gather(rows, parent_rows),
            )
            return time + 1, next_beams, step.state

        stop_time, sentence_count = tf.reduce_min(batch.max_lengths), tf.reduce_sum(beams.is_active)
        # The update with terms would rescale a finished sentence, so it is removed at once.
        min_active_count = tf.where(
            has_terms, sentence_count - 1, sentence_count * (1 - MAX_FINISHED_FRACTION)
        )

        def should_continue(time: tf.Tensor, beams: _BeamState, _: Any) -> tf.Tensor:
            return (time < stop_time) & (tf.reduce_sum(beams.is_active) > min_active_count)

        time, beams, state = _run_while_loop(should_continue, extend_beams, (time, beams, state))
        is_active = (time < batch.max_lengths) & (tf.reshape(beams.is_active, [-1]) > 0)
        finished_indices, active_indices = _find_true(~is_active), _find_true(is_active)
        final_beams = _select_sentences(beams, finished_indices, beam_size)
        new_result = SearchResult(
            sentence_indices=tf.gather(batch.sentence_indices, finished_indices),
            token_ids=_pad_time_steps(final_beams.token_ids, time, max_length),
            scores=final_beams.log_probs / final_beams.step_counts**request.length_penalty,
            attention_weights=_pad_time_steps(final_beams.attention_weights, time, max_length),
        )
        result = tf.nest.map_structure(
            lambda old, new: tf.concat([old, tf.reshape(new, [-1])], 0), result, new_result
        )
        active_beams = _select_sentences(beams, active_indices, beam_size)
        return time, _gather_rows(batch, active_indices), active_beams, state, result

    batch = _ActiveBatch(
        sentence_indices=tf.range(tf.shape(request.source_ids)[0]),
        max_lengths=request.max_lengths,
        candidate_ids=tf.gather(request.shortlist, request.candidate_indices),
        candidate_mask=request.candidate_mask,
        random_values=request.random_values,
        constraints=Constraints.from_request(request),
        context=context,
    )
    beams = _initialize_beams(batch, request)
    result_dtypes = SearchResult(tf.int32, tf.int32, tf.float32, tf.float32)
    empty_result = SearchResult(*(tf.zeros([0], dtype) for dtype in result_dtypes))
    return _run_while_loop(
        lambda _, batch, *__: tf.size(batch.sentence_indices) > 0,
        decode_until_sentences_finish,
        (tf.constant(0), batch, beams, initial_state, empty_result),
    )[-1]


def _initialize_beams(batch: _ActiveBatch, request: SearchRequest) -> _BeamState:
    batch_size, beam_size = tf.shape(batch.sentence_indices)[0], request.beam_size
    constraints = batch.constraints
    slot_sentences = tf.range(batch_size * beam_size) // beam_size
    # All beam_size rows start with the same prefix. Mask all but one, or the first step
    # selects beam_size copies of the same token.
    log_probs = constraints.compute_initial_scores() + _mask_all_but_first(beam_size)
    return _BeamState(
        last_ids=tf.fill([batch_size, beam_size], GO),
        finished=log_probs < -MAX_BEAM_THRESHOLD,
        log_probs=log_probs,
        is_active=tf.ones([batch_size, 1]),
        step_counts=tf.zeros([batch_size, 1]),
        token_ids=tf.zeros([batch_size * beam_size, 0], tf.int32),
        attention_weights=tf.zeros([batch_size * beam_size, 0]),
        term_state=initialize_term_state(request, batch_size * beam_size),
        constraint_state=_gather_rows(constraints.initialize_state(), slot_sentences),
        state_rows=slot_sentences,
    )


def _pack_unfinished(finished: tf.Tensor, slot_sentences: tf.Tensor) -> BeamLayout:
    """Give a row to each slot that is not `finished` [B, K]. There must be at least one."""
    is_unfinished = tf.reshape(~finished, [-1])
    slot_indices = _find_true(is_unfinished)
    row_indices = tf.maximum(tf.cumsum(tf.cast(is_unfinished, tf.int32)) - 1, 0)
    return BeamLayout(slot_indices, tf.gather(slot_sentences, slot_indices), row_indices)


def _prune_hypotheses(
    token_ids: tf.Tensor, log_probs: tf.Tensor, thresholds: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the new `token_ids` and `log_probs` [B, K], with EOS and a mask where pruned."""
    min_log_probs = tf.reduce_max(log_probs, 1, keepdims=True) - thresholds
    is_pruned = (log_probs < min_log_probs) & (token_ids != EOS)
    return tf.where(is_pruned, EOS, token_ids), tf.where(is_pruned, MASKED_LOG_PROB, log_probs)


def _mask_all_but_first(size: tf.Tensor) -> tf.Tensor:
    """Return the additive mask [0, MASKED_LOG_PROB, MASKED_LOG_PROB, ...] of length `size`."""
    return tf.minimum(tf.cast(tf.range(size), tf.float32), 1.0) * MASKED_LOG_PROB


def _pad_time_steps(history: tf.Tensor, time: tf.Tensor, max_length: tf.Tensor) -> tf.Tensor:
    """Zero-pad `history` from [N, time * width] to [N, max_length * width]."""
    row_count, column_count = tf.unstack(tf.shape(history))
    padding = tf.zeros([row_count, column_count // time * (max_length - time)], history.dtype)
    return tf.concat([history, padding], 1)


def _select_sentences(beams: _BeamState, indices: tf.Tensor, beam_size: tf.Tensor) -> _BeamState:
    rows = tf.reshape(tf.expand_dims(indices * beam_size, 1) + tf.range(beam_size), [-1])
    per_sentence = beams[: _BeamState._fields.index("token_ids")]
    return _BeamState(
        *_gather_rows(per_sentence, indices), *_gather_rows(beams[len(per_sentence) :], rows)
    )


def _run_while_loop(
    condition: Callable[..., tf.Tensor], body: Callable[..., Any], initial_values: Any
) -> Any:
    """Run `tf.while_loop`, letting axis 0 and initially empty axes of each tensor change size."""

    def relax_shape(x: tf.Tensor) -> tf.TensorShape:
        sizes = [None if axis == 0 else size or None for axis, size in enumerate(x.shape)]
        return tf.TensorShape(sizes)

    def run_body(*values: Any) -> Any:
        results = body(*values)
        tf.nest.map_structure(lambda x, shape: x.set_shape(shape), results, shape_invariants)
        return results

    shape_invariants = tf.nest.map_structure(relax_shape, initial_values)
    return tf.while_loop(condition, run_body, initial_values, shape_invariants)


def _gather_rows(structure: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda x: tf.gather(x, rows), structure)


def _find_true(mask: tf.Tensor) -> tf.Tensor:
    """Return the int32 indices at which `mask` [N] is true."""
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)
