"""Lexical shortlists: the few hundred target tokens that a translation is likely to contain."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmt_core.inference.engine import TokenIds
from nmt_core.text.tokens import FIRST_ORDINARY

# A shortlist has breadth * (BASE_SIZE + SIZE_PER_SOURCE_TOKEN * source length) tokens.
BASE_SIZE, SIZE_PER_SOURCE_TOKEN = 128, 8
# The NPZ key of each field of Lexicon. The keys are part of the export format.
LEXICON_KEYS = {"target_ids": "targets", "probabilities": "chances", "frequencies": "frequencies"}


class Lexicon(NamedTuple):
    """The most probable translations of each source token."""

    target_ids: NDArray[Any]  # [source vocabulary, entries]
    probabilities: NDArray[np.float16]  # [source vocabulary, entries]: P(target | source)
    frequencies: NDArray[np.float32]  # [target vocabulary]: unigram probabilities

    @classmethod
    def from_npz(cls, content: bytes) -> Self:
        arrays = np.load(io.BytesIO(content))
        return cls(**{field: arrays[key] for field, key in LEXICON_KEYS.items()})

    @classmethod
    def from_mean(cls, lexicons: Sequence[Self]) -> Self:
        """Return the mean of `lexicons`. A source token lists a target once per lexicon."""
        return cls(
            np.hstack([lexicon.target_ids for lexicon in lexicons]),
            np.hstack([lexicon.probabilities for lexicon in lexicons]) / np.float16(len(lexicons)),
            np.mean([lexicon.frequencies for lexicon in lexicons], 0),
        )

    def to_npz(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **{key: getattr(self, field) for field, key in LEXICON_KEYS.items()})
        return buffer.getvalue()


class Shortlist:
    """Selects each sentence's candidate tokens, independently of the rest of its batch.

    Args:
        lexicon: Translation probabilities and target frequencies.
        breadth: Multiplies the number of candidates.
        joint_vocabulary: Whether source token IDs are valid target token IDs.
    """

    def __init__(self, lexicon: Lexicon, breadth: int, joint_vocabulary: bool) -> None:
        self._lexicon = lexicon
        self._breadth = breadth
        self._joint_vocabulary = joint_vocabulary
        tie_breakers = np.linspace(1e-7, 0, len(lexicon.frequencies), dtype=np.float32)
        self._prior = lexicon.frequencies + tie_breakers
        # Special tokens are always selected, so their candidate columns equal their IDs.
        self._prior[:FIRST_ORDINARY] = np.inf

    def __call__(self, source_ids: TokenIds) -> tuple[TokenIds, TokenIds]:
        """Select candidates for `source_ids` [B, S].

        Returns:
            The sorted union of all candidate IDs [U], and each sentence's indices into it [B, C].
        """
        (batch_size, source_length), vocabulary_size = source_ids.shape, len(self._prior)
        size = self._breadth * (BASE_SIZE + SIZE_PER_SOURCE_TOKEN * source_length)
        excluded_count = max(0, vocabulary_size - size)
        scores = np.tile(self._prior, batch_size)  # [B * V]
        row_offsets = np.arange(batch_size)[:, None] * vocabulary_size
        translation_indices = row_offsets[:, :, None] + self._lexicon.target_ids[source_ids]
        probabilities = self._lexicon.probabilities[source_ids].astype(np.float32)
        np.add.at(scores, translation_indices.ravel(), probabilities.ravel())
        if self._joint_vocabulary:
            scores[row_offsets + source_ids] += 1  # Names are often copied from the source.
        partitioned_ids = np.argpartition(scores.reshape(-1, vocabulary_size), excluded_count)
        candidate_ids = np.sort(partitioned_ids[:, excluded_count:].astype(np.int32))
        is_selected = np.zeros(vocabulary_size, bool)
        is_selected[candidate_ids] = True
        shortlist_indices = np.cumsum(is_selected, dtype=np.int32) - 1
        return np.flatnonzero(is_selected).astype(np.int32), shortlist_indices[candidate_ids]
