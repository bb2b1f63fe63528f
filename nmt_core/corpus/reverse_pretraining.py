"""Bidirectional pre-training: a model of one direction first also trains on reversed pairs."""

from collections.abc import Collection

import numpy as np

from nmt_core.corpus.batches import Batch
from nmt_core.text.tokens import EOS, PAD


def reverse_alternate_rows(batch: Batch, tag_ids: Collection[int] = ()) -> Batch:
    """Return `batch` with the sides of every second pair exchanged.

    The source language identifies the direction, so a reversed pair has no tag. A pair whose
    source starts with one of `tag_ids` is not reversed, because a tag must not be a target.
    """
    rows = np.arange(0, batch.pair_count, 2)
    rows = rows[np.isin(batch.source[rows, 0], list(tag_ids), invert=True)]
    width = max(batch.source.shape[1] + 1, batch.target.shape[1])
    source, target = batch.pad_to_shape(len(batch.source), width)
    source[rows], target[rows] = np.where(target[rows] == EOS, PAD, target[rows]), source[rows]
    target[rows, (target[rows] != PAD).sum(1)] = EOS
    return Batch(*(ids[:, : (ids != PAD).sum(1).max()] for ids in (source, target)))
