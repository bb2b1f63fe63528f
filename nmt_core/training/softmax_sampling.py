"""Samples the tokens of a batch's softmax, as a function of the seed and the step."""

import numpy as np
from numpy.typing import NDArray

from nmt_core.corpus.buckets import round_up_to_bucket
from nmt_core.corpus.store import IntArray
from nmt_core.text.tokens import PAD

# Tokens are sampled in proportion to this power of their frequency.
FREQUENCY_EXPONENT = 0.75
# The sample grows if the batch's own tokens would be more than this fraction of it.
MAX_TARGET_FRACTION = 0.5


def sample_softmax_tokens(
    target_ids: IntArray,
    token_counts: IntArray,
    output_mask: NDArray[np.bool_],
    sample_size: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.int32], NDArray[np.float32]] | None:
    """Return sorted token IDs [K] and their weights [K], or None if they would be all tokens.

    The sample holds PAD and each of `target_ids` with weight 1. The others are drawn by priority
    sampling and weighted by the inverse of their inclusion probability, so a weighted sum over
    the sample is an unbiased estimate of the sum over `output_mask`.

    Args:
        target_ids: The target side of the batch.
        token_counts: [V], the frequency of each token in the corpus's targets.
        output_mask: [V], true for the tokens in the full softmax.
        sample_size: K, unless the batch has too many distinct tokens for it.
        rng: The source of randomness.
    """
    frequencies = np.where(output_mask, (token_counts + 1) ** FREQUENCY_EXPONENT, 0)
    frequencies[target_ids] = frequencies[PAD] = np.inf
    min_size = int(np.isinf(frequencies).sum() / MAX_TARGET_FRACTION)
    size = sample_size if min_size <= sample_size else round_up_to_bucket(min_size)
    if size >= output_mask.sum():
        return None
    priorities = frequencies / (1 - rng.random(len(frequencies)))
    order = np.argpartition(-priorities, size)
    ids, threshold = np.sort(order[:size]), priorities[order[size]]
    return ids.astype(np.int32), np.maximum(1, threshold / frequencies[ids]).astype(np.float32)
