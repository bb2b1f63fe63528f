"""Holds out one dev and test split for all corpora and directions."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nmt_core.corpus.chunk_store import ChunkStore, PredefinedSplits
from nmt_core.corpus.selection import STORED_SPLITS, Split
from nmt_core.text.directions import Direction


def assign_splits(
    stores: Sequence[ChunkStore], synthetic: Sequence[ChunkStore], predefined: PredefinedSplits
) -> None:
    """Assign each pair of `stores` and of the back-translated `synthetic` to a split, or drop it.

    With one direction, no held-out source is a training source. With several, and for `synthetic`,
    no held-out sentence of either side is on either side of a training pair.
    """
    selection, directions = predefined.selection, [store.direction for store in stores]
    side_count = 2 if selection.both_directions or len(set(directions)) > 1 else 1
    is_version_1 = predefined.options.rules_version == 1

    def is_same_direction(first: Direction, second: Direction) -> bool:
        return first == second or (selection.both_directions and first == second.reverse())

    for index, store in enumerate(stores):
        # The first corpus of each direction provides its held-out pairs.
        is_first = not any(is_same_direction(store.direction, each) for each in directions[:index])
        is_predefined = is_same_direction(store.direction, predefined.direction)
        dev_size = 0 if is_predefined and predefined.pair_counts[Split.DEV] else selection.dev_size
        keeps_split = is_predefined and index == 0 and store.paths[0].is_dir()
        # Overlap depends on the direction, so sampling must precede its removal.
        if is_first and not is_version_1 and not keeps_split:
            # Multi-parallel corpora then hold out the same sentences of their shared language.
            store.hold_out_pairs(dev_size, _find_pivot_side(store.direction, directions))
        store.drop_overlap(predefined.hash_held_out(side_count), STORED_SPLITS, side_count)
        store.check_drop_rate()
        if is_first and is_version_1:
            store.hold_out_pairs(dev_size, side=0)

    for group, count in (stores, side_count), (synthetic, 2):
        held_out = np.concatenate(
            [predefined.hash_held_out(count), *(store.hash_held_out(count) for store in stores)]
        )
        for store in group:
            store.drop_overlap(held_out, [Split.TRAIN], count)
    for store in (*stores, *synthetic):
        store.finish_splits()


def _find_pivot_side(direction: Direction, directions: Sequence[Direction]) -> int | None:
    """Return the side of `direction` whose language is in more language pairs, if one is."""
    counts = Counter(code for pair in set(map(frozenset, directions)) for code in pair)
    source_count, target_count = (counts[code] for code in direction)
    return None if source_count == target_count else int(target_count > source_count)
