"""Augmentation of a corpus whose sources start with tags."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from nmt_core.corpus.augmentation import Augmenter
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.text.tokens import PAD


class TaggedAugmenter:
    """Augments each row with the conventions and the pairs of its direction, and keeps its tags.

    The arguments are those of `Augmenter`, except for `corpus`.
    """

    def __init__(
        self, corpus: PreparedCorpus, rate: float, output_mask: NDArray[np.bool_] | None = None
    ) -> None:
        tokenizers = corpus.tokenizers
        augmenters = {
            direction: Augmenter(tokenizers, corpus.select_train(direction), rate, output_mask)
            for direction in corpus.directions
        }
        self._tag_ids = list(tokenizers.source.tag_ids.values())
        self._augmenters_by_tags = {
            tuple(corpus.get_tag_ids(part)): augmenters[part.direction] for part in corpus.parts
        }

    def augment_batch(self, batch: Batch, seed: int, position: int, max_width: int) -> Batch:
        """See `Augmenter.augment_batch`. `max_width` does not count tags."""
        if not any(self._augmenters_by_tags):
            return self._augmenters_by_tags[()].augment_batch(batch, seed, position, max_width)
        tag_counts = np.isin(batch.source[: batch.pair_count], self._tag_ids).sum(1)
        rows_by_tags = defaultdict(list)
        for row, tag_count in enumerate(tag_counts):
            rows_by_tags[tuple(batch.source[row, :tag_count].tolist())].append(row)
        source, target = batch
        for tags, rows in rows_by_tags.items():
            untagged = Batch(batch.source[rows, len(tags) :], batch.target[rows])
            result = self._augmenters_by_tags[tags].augment_batch(
                untagged, seed, position, max_width
            )
            tagged_source = np.hstack([batch.source[rows, : len(tags)], result.source])
            source = _assign_rows(source, rows, tagged_source)
            target = _assign_rows(target, rows, result.target)
        return Batch(source, target)


def _assign_rows(
    ids: NDArray[np.int32], rows: list[int], values: NDArray[np.int32]
) -> NDArray[np.int32]:
    """Return a copy of `ids` [N, W] with `values` in `rows`, widened if they are wider."""
    result = np.full((len(ids), max(ids.shape[1], values.shape[1])), PAD, np.int32)
    result[:, : ids.shape[1]] = ids
    result[rows] = PAD
    result[rows, : values.shape[1]] = values
    return result
