"""Assigns each pair to a split, or drops it, from hashes alone, so the text can stay on disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from nmt_core.errors import UserError
from nmt_core.formats.reading import DropReason

type Hashes = NDArray[np.uint64]
type SplitAssignments = NDArray[np.uint8]  # one `Split` per pair


class Split(IntEnum):
    TRAIN = 0
    DEV = 1
    TEST = 2
    DROPPED = 3

    @property
    def file_stem(self) -> str:
        return self.name.lower()


STORED_SPLITS = (Split.TRAIN, Split.DEV, Split.TEST)

DROP_DESCRIPTIONS = {
    DropReason.EMPTY: "a side is empty",
    DropReason.UNTRANSLATED: "not translated",
    DropReason.FUZZY: "marked as needing review",
    DropReason.OBSOLETE: "marked as obsolete",
    DropReason.OTHER_LANGUAGE: "not in both languages",
    DropReason.EXTRA_CELLS: "more cells than the other rows",
    DropReason.TOO_LONG: "longer than --max-length",
    DropReason.LENGTH_RATIO: "lengths differ by more than --max-length-ratio",
    DropReason.DUPLICATE: "duplicates of an earlier pair",
    DropReason.DEV_OVERLAP: "a sentence is in the dev or test set",
}
# Dropping these loses no usable pair, so they do not count toward the drop rate.
LOSSLESS_DROP_REASONS = (
    DropReason.DUPLICATE,
    DropReason.UNTRANSLATED,
    DropReason.FUZZY,
    DropReason.OBSOLETE,
    DropReason.OTHER_LANGUAGE,
)
# A few more pairs must not change the side, and so the whole test set, of a one-to-one corpus.
DISTINCT_COUNT_TOLERANCE = 1.02
_BLOCK_SIZE = 1 << 20


def drop_duplicates(pair_hashes: Hashes, assignments: SplitAssignments) -> int:
    """Mark all but the first occurrence of each pair as dropped. Return the number marked."""
    order, drop_count = np.argsort(pair_hashes, kind="stable"), 0
    for start in range(0, len(order), _BLOCK_SIZE):
        indices = order[start : start + _BLOCK_SIZE + 1]
        duplicates = indices[1:][np.diff(pair_hashes[indices]) == 0]
        assignments[duplicates] = Split.DROPPED
        drop_count += len(duplicates)
    return drop_count


def drop_overlap(
    source_hashes: Hashes,
    held_out_hashes: Hashes,
    assignments: SplitAssignments,
    splits: Sequence[Split],
) -> int:
    """Drop the pairs of `splits` whose source is in `held_out_hashes`. Return their number."""
    overlap_mask = _test_membership(source_hashes, held_out_hashes)
    overlap_mask[overlap_mask] = np.isin(assignments[overlap_mask], splits)
    assignments[overlap_mask] = Split.DROPPED
    return int(overlap_mask.sum())


def choose_split_side(side_hashes: Sequence[Hashes], character_counts: Sequence[int]) -> Hashes:
    """Return the side to hold out by, which is the same whichever of the two is the source.

    It is the side with clearly fewer distinct sentences, so that a sentence with several
    translations is held out with all of them. Otherwise it is the side with fewer characters.
    """
    counts = [len(_sort_distinct(hashes.copy())) for hashes in side_hashes]
    keys = [
        (count > DISTINCT_COUNT_TOLERANCE * min(counts), character_count, int(hashes.sum()))
        for count, character_count, hashes in zip(
            counts, character_counts, side_hashes, strict=True
        )
    ]
    return side_hashes[keys.index(min(keys))]


def assign_held_out_splits(
    hashes: Hashes, assignments: SplitAssignments, dev_size: int, test_size: int
) -> None:
    """Assign all pairs of `dev_size` sentences to dev, and of `test_size` sentences to test.

    `hashes` are those of one side. The sentences with the lowest hashes are a pseudorandom sample
    that is independent of the seed and the file order. Each size is capped at 10%.
    """
    distinct_hashes = _sort_distinct(hashes[assignments == Split.TRAIN])
    max_size = max(len(distinct_hashes) // 10, 1)
    dev_size, test_size = min(dev_size, max_size), min(test_size, max_size)
    sample = distinct_hashes[: dev_size + test_size]
    for split, members in ((Split.DEV, sample[:dev_size]), (Split.TEST, sample[dev_size:])):
        assignments[_test_membership(hashes, members) & (assignments == Split.TRAIN)] = split


def check_drop_rate(corpus_name: str, kept_count: int, dropped: Mapping[DropReason, int]) -> None:
    """Raise `UserError` if no pair was kept, or most usable pairs were dropped."""
    lost_count = sum(
        count for reason, count in dropped.items() if reason not in LOSSLESS_DROP_REASONS
    )
    if kept_count and lost_count <= kept_count + dropped.get(DropReason.DUPLICATE, 0):
        return
    if not (drop_count := sum(dropped.values())):
        raise UserError(f"{corpus_name} has no sentence pairs. Check that it is the right file.")
    raise UserError(
        f"{drop_count:,} of the {drop_count + kept_count:,} pairs of {corpus_name} were dropped "
        f"({describe_dropped_pairs(dropped)}). Check that the sides are aligned and the columns "
        "are correct, or relax the option."
    )


def describe_dropped_pairs(dropped: Mapping[DropReason, int]) -> str:
    """Format the nonzero counts with their reasons, in descending order."""
    counts = Counter(dropped).most_common()
    return "; ".join(f"{count:,}: {DROP_DESCRIPTIONS[reason]}" for reason, count in counts if count)


def _sort_distinct(hashes: Hashes) -> Hashes:
    """Like `np.unique`, but sort `hashes` in place to save memory."""
    hashes.sort()
    return hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])[: len(hashes)]]


def _test_membership(hashes: Hashes, members: Hashes) -> NDArray[np.bool_]:
    """Like `np.isin`, but without sorting a copy of `hashes`."""
    mask = np.zeros(len(hashes), bool)
    members = np.sort(members)
    for start in range(0, len(hashes) if len(members) else 0, _BLOCK_SIZE):
        block = hashes[start : start + _BLOCK_SIZE]
        nearest_members = members.take(members.searchsorted(block), mode="clip")
        mask[start : start + _BLOCK_SIZE] = nearest_members == block
    return mask
