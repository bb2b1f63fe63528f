"""Computes the constraint fields of a `SearchRequest` from source token IDs, without TensorFlow."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmt_core.text.tokens import FIRST_ORDINARY, FIRST_PLACEHOLDER, PLACEHOLDERS


def rank_placeholders(sources: Sequence[Sequence[int]]) -> NDArray[np.int32]:
    """Return `SearchRequest.placeholder_ranks` that require each placeholder of `sources`."""
    ranks = np.zeros((len(sources), len(PLACEHOLDERS)), np.int32)
    for row, source in enumerate(sources):
        placeholder_ids = [id_ for id_ in source if FIRST_PLACEHOLDER <= id_ < FIRST_ORDINARY]
        for rank, placeholder_id in enumerate(placeholder_ids, 1):
            ranks[row, placeholder_id - FIRST_PLACEHOLDER] = rank
    return ranks


def compute_max_run_lengths(
    sources: Sequence[Sequence[int]], max_length: int, allow_partial_copy: bool
) -> NDArray[np.int32]:
    """Return `SearchRequest.max_run_lengths` for every period that can repeat in `max_length`.

    A hypothesis may have twice as many consecutive copies of a phrase as its source has of any
    phrase: 2, unless the source repeats one. A single token may have one more copy.

    Args:
        sources: Source token IDs, without padding.
        max_length: The largest of the request's `max_lengths`.
        allow_partial_copy: Whether to ban the last token of the next copy rather than its first.
            Character models need it for words such as "banana".
    """
    periods = np.arange(1, max_length // 2 + 1, dtype=np.int32)
    repeat_counts = np.array([[2 * count_copies(source) - 1] for source in sources], np.int32)
    run_lengths = repeat_counts * periods
    run_lengths[:, 0] += 1
    return run_lengths + (periods - 1) if allow_partial_copy else run_lengths


def count_copies(token_ids: Sequence[int]) -> int:
    """Return the most consecutive copies of any phrase, counting one fewer for a single token."""
    text, count = "".join(map(chr, token_ids)), 1
    while re.search(rf"(?s)(..+)\1{{{count}}}|(.)\2{{{count + 1}}}", text):
        count += 1
    return count
