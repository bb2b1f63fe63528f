"""The parts of a prepared corpus, which are its ranges of pairs of one origin and direction."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from nmt_core.corpus.selection import Split
from nmt_core.text.directions import Direction
from nmt_core.text.tokens import BACK_TRANSLATION_TAG


class CorpusPart(msgspec.Struct, frozen=True, kw_only=True):
    """One input corpus, read in one direction. Each split stores the parts in the same order."""

    direction: Direction
    pair_counts: tuple[int, int, int]  # by `Split`
    corpus_index: int = 0  # of its number in --weights
    direction_tag: str | None = None
    is_back_translated: bool = False

    @property
    def tags(self) -> list[str]:
        """The tokens that start each encoded source. The text files do not have them."""
        tags = self.direction_tag, BACK_TRANSLATION_TAG if self.is_back_translated else None
        return [tag for tag in tags if tag]


def compute_part_weights(
    parts: Sequence[CorpusPart], corpus_weights: Sequence[float], temperature: float
) -> list[float]:
    """Return the passes per epoch over each of `parts`, all of which have training pairs.

    A direction's share of an epoch is proportional to its weighted size to the power of
    1 / `temperature`. The temperature does not change the size of an epoch.
    """
    weights_by_index = dict(enumerate(corpus_weights))
    weights = [weights_by_index.get(part.corpus_index, 1.0) for part in parts]
    sizes: dict[Direction, float] = defaultdict(float)
    for part, weight in zip(parts, weights, strict=True):
        sizes[part.direction] += weight * part.pair_counts[Split.TRAIN]
    if len(set(sizes.values())) == 1:
        return weights  # A rounding error could add a pair to the epoch.
    scale = sum(sizes.values()) / sum(size ** (1 / temperature) for size in sizes.values())
    return [
        weight * scale * sizes[part.direction] ** (1 / temperature - 1)
        for part, weight in zip(parts, weights, strict=True)
    ]
