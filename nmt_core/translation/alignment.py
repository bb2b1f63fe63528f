"""Converts attention between tokens into character offsets in the source and the translation."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nmt_core.text.punctuation import TRAILING_PUNCTUATION
from nmt_core.text.sentences import UNSPACED_SCRIPTS, Range

Weights = NDArray[np.float32]

# The smallest unit that markup may enclose: "l'eau." has the units "l'", "eau" and ".".
_UNIT = rf"[{UNSPACED_SCRIPTS}]|[^\s{UNSPACED_SCRIPTS}'’.,;:!?\"()«»“”]+['’]?|\S"
_WORD = re.compile(r"\S+")


def find_word_offsets(text: str) -> list[int]:
    """Return the start offset of each whitespace-separated word of `text`."""
    return [word.start() for word in _WORD.finditer(text)]


class Alignment:
    """Maps offsets in `source` to offsets in `target`.

    `source_offsets` [S] and `target_offsets` [T] are the start offsets of the tokens.
    If `attention` [T, S] is None, the alignment is monotonic.
    """

    def __init__(
        self,
        source: str,
        source_offsets: Sequence[int],
        target: str,
        target_offsets: Sequence[int],
        attention: Weights | None,
    ) -> None:
        self._source, self._target = source, target
        self._source_offsets = np.array(source_offsets, np.intp)
        self._target_offsets = np.array(target_offsets, np.intp)
        if attention is None:
            diagonal = np.linspace(0, len(source_offsets) - 1, len(target_offsets)).round()
            attention = np.eye(len(source_offsets), dtype=np.float32)[diagonal.astype(int)]
        self._attention = attention
        self._units = [unit.span() for unit in re.finditer(_UNIT, target)]

    def project_offset(self, source_offset: int) -> int:
        """Return the end of the target unit that best matches `source_offset`, or 0."""
        scores = self._compute_prefix_scores(0, source_offset)
        texts = self._source, self._target
        if all(text.endswith(TRAILING_PUNCTUATION) for text in texts):
            scores = scores[:-1]
        unit_count = int(np.argmax(scores))
        return self._units[unit_count - 1][1] if unit_count else 0

    def project_range(self, start: int, end: int) -> Range:
        """Return the range of target units that best matches `source[start:end]`."""
        if not self._units:
            return 0, 0
        scores = self._compute_prefix_scores(start, end)
        last = int(np.argmax(scores[1:] - np.minimum.accumulate(scores[:-1])))
        first = last - int(np.argmin(scores[last::-1]))
        if first < last and self._target.startswith(TRAILING_PUNCTUATION, self._units[first][0]):
            first += 1  # The punctuation belongs to the preceding words.
        return self._units[first][0], self._units[last][1]

    def compute_word_links(self) -> list[tuple[int, int]]:
        """Return (source offset, target offset) for each target word and its most attended word."""
        source_words, target_words = map(find_word_offsets, (self._source, self._target))
        by_source_word = self._attention @ _build_membership(self._source_offsets, source_words).T
        by_word = _build_membership(self._target_offsets, target_words) @ by_source_word
        rows = zip(by_word.argmax(axis=1), target_words, strict=True)
        return [(source_words[index], target_offset) for index, target_offset in rows]

    def _compute_prefix_scores(self, start: int, end: int) -> Weights:
        """Return [units + 1]: the cumulative sum of each unit's attention to the range, - 0.5."""
        in_range = (start <= self._source_offsets) & (self._source_offsets < end)
        membership = _build_membership(self._target_offsets, [unit[0] for unit in self._units])
        token_counts = membership.sum(axis=1).clip(1)
        mean_attention = membership @ self._attention[:, in_range].sum(axis=1) / token_counts
        return np.concatenate([[0], np.cumsum(mean_attention - 0.5)]).astype(np.float32)


def _build_membership(token_offsets: NDArray[np.intp], word_offsets: list[int]) -> Weights:
    """Return [words, tokens], with 1 where the token is part of the word."""
    word_indices = np.searchsorted(word_offsets, token_offsets, side="right") - 1
    return (np.arange(len(word_offsets))[:, None] == word_indices).astype(np.float32)
