"""The batch shapes of a corpus: few enough to compile each one, and with little padding."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from nmt_core.config.options import TrainingConfig
from nmt_core.corpus.store import IntArray

# CPU kernels are compiled once per row count, so row counts are rounded to these sizes.
BUCKET_SIZES = np.unique([base << shift for base in (1, 3) for shift in range(24)])
MIN_BUCKET_LENGTH, MAX_BUCKET_LENGTH = 8, 1 << 20
# Bounds the ratio of adjacent lengths, since the pairs of a bucket share one row count.
MAX_LENGTH_RATIO = 1.5
# A shape must save this fraction of an epoch's tokens, and a whole batch, to repay compiling it.
MIN_SAVED_FRACTION = 0.006


class Bucket(NamedTuple):
    """The shape of a batch in a compiled step."""

    row_count: int
    source_length: int
    target_length: int


def round_up_to_bucket(size: int) -> int:
    """Return the smallest of `BUCKET_SIZES` that is at least `size`."""
    return int(BUCKET_SIZES[np.searchsorted(BUCKET_SIZES, size)])


def fit_buckets(
    source_lengths: IntArray, target_lengths: IntArray, epoch_pairs: int, config: TrainingConfig
) -> list[Bucket]:
    """Return buckets of increasing lengths that minimize padding plus a cost per bucket.

    Args:
        source_lengths: [N], of a sample of an epoch.
        target_lengths: [N], of the same pairs, including <EOS>.
        epoch_pairs: The number of pairs in an epoch.
        config: Provides the batch size.
    """
    side_means = np.array([source_lengths.mean(), target_lengths.mean()])
    lengths = np.unique(np.geomspace(MIN_BUCKET_LENGTH, MAX_BUCKET_LENGTH, 600).round())
    # Each candidate has the ratio of source to target length that the corpus has.
    candidates = np.ceil(lengths[:, None] * side_means / side_means.max()).astype(np.int64)
    indices = find_bucket_indices(candidates, source_lengths, target_lengths)
    fitting_fractions = np.bincount(indices, minlength=len(lengths)).cumsum() / len(indices)
    fitting_pairs = fitting_fractions * epoch_pairs

    pair_tokens = side_means.sum()
    batch_tokens = (config.batch_sentences or 0) * pair_tokens or 2 * config.batch_tokens
    bucket_cost = max(MIN_SAVED_FRACTION * epoch_pairs * pair_tokens, batch_tokens)
    # costs[i] is the least cost of the pairs that fit candidate i, if that is the longest bucket.
    costs, predecessors = fitting_pairs * candidates.sum(1), np.zeros(len(lengths), int)
    for index in range(1, len(lengths)):
        start = np.searchsorted(lengths, lengths[index] / MAX_LENGTH_RATIO)
        pair_counts = fitting_pairs[index] - fitting_pairs[start:index]
        totals = costs[start:index] + pair_counts * candidates[index].sum() + bucket_cost
        costs[index], predecessors[index] = totals.min(), start + totals.argmin()
    selected = [len(lengths) - 1]
    while selected[0]:
        selected.insert(0, predecessors[selected[0]])

    # The row count suits the longer side of a typical pair, which is shorter than its candidate.
    scale = np.maximum(source_lengths, target_lengths).mean() / lengths[indices].mean()
    bounds = itertools.pairwise(
        scale * np.array([MIN_BUCKET_LENGTH / MAX_LENGTH_RATIO, *lengths[selected]])
    )
    return [
        Bucket(_compute_row_count(math.sqrt(lower * upper), config), *candidate)
        for (lower, upper), candidate in zip(bounds, candidates[selected].tolist(), strict=True)
    ]


def find_bucket_indices(
    bucket_lengths: IntArray, source_lengths: IntArray, target_lengths: IntArray
) -> IntArray:
    """Return the first row of `bucket_lengths` [K, 2] that holds both sides of each pair."""
    return np.maximum(
        np.searchsorted(bucket_lengths[:, 0], source_lengths),
        np.searchsorted(bucket_lengths[:, 1], target_lengths),
    )


def _compute_row_count(typical_length: float, config: TrainingConfig) -> int:
    distances = np.abs(np.log(BUCKET_SIZES * typical_length / config.batch_tokens))
    return config.batch_sentences or int(BUCKET_SIZES[distances.argmin()])
