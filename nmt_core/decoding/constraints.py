"""Constraints that depend on a hypothesis's prefix: required placeholders and repetition limits.

Each constraint is a counter that allows a token while it is not negative. Counters are floats in
units of `_UNIT`, so `min(counter, 0)` is already an additive mask. This keeps the op count low,
which determines the time that one sentence takes.

N is the number of hypotheses, C the number of candidates per sentence, P the longest period, and H
the number of leading candidate columns: the special tokens and the placeholders.
"""

from typing import NamedTuple, Self

import numpy as np

from nmt_core.decoding.request import SearchRequest
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER, PAD, UNK

# Added to the log-probability of a pending placeholder, so that the beam keeps the hypotheses that
# generate it. Initial scores subtract it in advance, so final scores do not include it.
PLACEHOLDER_BONUS = 2.0
# A pending placeholder is at least as probable as EOS, less this penalty. A model that omits one
# then appends it at once, instead of generating filler. Greedy search needs at most the bonus here.
OMISSION_PENALTY = 2.0
ORDER_PENALTY = 0.01  # per rank in the source, so that ties favor the earlier placeholder

_UNIT = 2.0**67  # exceeds -MASKED_LOG_PROB; a power of two, so that sums are exact


class ConstraintState(NamedTuple):
    """One row per hypothesis."""

    # [N, H]. A placeholder's column counts its remaining uses, the EOS column the pending
    # placeholders (negated), and the UNK column the remaining steps for all other tokens.
    token_counters: tf.Tensor
    recent_columns: tf.Tensor  # [N, P]: the last P candidate columns, newest first
    run_counters: tf.Tensor  # [N, P]: how many more tokens may equal the one p + 1 steps earlier


class Constraints(NamedTuple):
    """The constant inputs of the constraints, one row per sentence or per hypothesis."""

    initial_token_counters: tf.Tensor  # [N, H]
    initial_run_counters: tf.Tensor  # [N, P]
    bonuses: tf.Tensor  # [N, H]
    eos_offsets: tf.Tensor  # [N, H]: the minimum log-probability, relative to that of EOS

    @classmethod
    def from_request(cls, request: SearchRequest) -> Self:
        """Return one row per sentence of `request`."""
        ranks = tf.cast(request.placeholder_ranks, tf.float32)
        is_required = tf.minimum(ranks, 1.0)
        required_count = tf.reduce_sum(is_required, 1, keepdims=True)
        max_lengths = tf.cast(tf.expand_dims(request.max_lengths, 1), tf.float32)
        zeros, last_step = tf.zeros_like(max_lengths), max_lengths - required_count - 1
        # Columns PAD, UNK, GO and EOS.
        special_counters = [zeros, last_step, zeros, -required_count]
        # Each use subtracts 2, so a required placeholder goes from its bonus to its mask.
        placeholder_counters = 1 + (1 - is_required) * 2 * max_lengths
        padding = [[0, 0], [FIRST_PLACEHOLDER, 0]]
        is_required, ranks = tf.pad(is_required, padding), tf.pad(ranks, padding)
        return cls(
            initial_token_counters=tf.concat([*special_counters, placeholder_counters], 1) * _UNIT,
            initial_run_counters=tf.cast(request.max_run_lengths - 1, tf.float32) * _UNIT,
            bonuses=is_required * PLACEHOLDER_BONUS,
            eos_offsets=(is_required - 1) * _UNIT - OMISSION_PENALTY - ORDER_PENALTY * (ranks - 1),
        )

    def initialize_state(self) -> ConstraintState:
        recent_columns = tf.fill(tf.shape(self.initial_run_counters), PAD)
        return ConstraintState(
            self.initial_token_counters, recent_columns, self.initial_run_counters
        )

    def compute_initial_scores(self) -> tf.Tensor:
        """Return [N, 1]: minus the bonuses that each complete hypothesis collects."""
        return -tf.reduce_sum(self.bonuses, 1, keepdims=True)

    def adjust_log_probs(
        self, log_probs: tf.Tensor, state: ConstraintState, rows: tf.Tensor
    ) -> tf.Tensor:
        """Return `log_probs` with banned tokens masked and pending placeholders favored.

        `log_probs` [len(rows), C] are those of the hypotheses at the indices `rows`.
        """
        head_width = tf.shape(self.bonuses)[1]
        biases = tf.gather(tf.minimum(state.token_counters, self.bonuses), rows)
        floors = tf.gather(log_probs, [EOS], axis=1) + tf.gather(self.eos_offsets, rows)
        head = tf.maximum(log_probs[:, :head_width], floors) + biases
        tail = log_probs[:, head_width:] + tf.gather(biases, [UNK], axis=1)
        run_mask = tf.minimum(tf.gather(state.run_counters, rows), 0.0)
        recent_columns = tf.gather(state.recent_columns, rows)
        return add_at_columns(tf.concat([head, tail], 1), recent_columns, run_mask)

    def advance_state(
        self, state: ConstraintState, columns: tf.Tensor, counter_increments: tf.Tensor
    ) -> ConstraintState:
        """Return `state` after each hypothesis generates its candidate in `columns` [N, 1].

        `counter_increments` is the result of `build_counter_increments`.
        """
        increments = tf.gather(counter_increments, tf.reshape(columns, [-1]))
        is_repeat = tf.equal(state.recent_columns, columns)
        return ConstraintState(
            token_counters=state.token_counters + increments,
            recent_columns=tf.concat([columns, state.recent_columns[:, :-1]], 1),
            run_counters=tf.where(is_repeat, state.run_counters - _UNIT, self.initial_run_counters),
        )


def add_at_columns(x: tf.Tensor, columns: tf.Tensor, updates: tf.Tensor) -> tf.Tensor:
    """Add each `updates[n, p]` to `x[n, columns[n, p]]`."""
    row_count, column_count = tf.unstack(tf.shape(columns))
    rows = tf.tile(tf.expand_dims(tf.range(row_count), 1), [1, column_count])
    return tf.tensor_scatter_nd_add(x, tf.stack([rows, columns], 2), updates)


def build_counter_increments(request: SearchRequest) -> tf.Tensor:
    """Return [C, H]: what generating each candidate column adds to `token_counters`."""
    increments = np.zeros((FIRST_ORDINARY + 1, FIRST_ORDINARY), np.float32)
    increments[:, UNK] = -1
    for placeholder in range(FIRST_PLACEHOLDER, FIRST_ORDINARY):
        increments[placeholder, [UNK, EOS, placeholder]] = 0, 1, -2
    head_width = FIRST_PLACEHOLDER + tf.shape(request.placeholder_ranks)[1]
    columns = tf.range(tf.shape(request.candidate_indices)[1])
    # The last row is that of every ordinary token.
    rows = tf.where(columns < head_width, columns, FIRST_ORDINARY)
    return tf.gather(tf.constant(increments * _UNIT)[:, :head_width], rows)
