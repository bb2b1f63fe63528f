"""The conventions of an encoded corpus that augmentation follows, estimated from a sample."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmt_core.corpus.store import IntArray, PairStore, SequenceStore
from nmt_core.text.casing import WORD
from nmt_core.text.tokenizers import SPACE_MARK, Tokenizer, Tokenizers

SAMPLE_SIZE = 4000
MIN_OCCURRENCES = 3  # of a convention in the sample
MAX_TERM_TOKENS = 6
MAX_TERM_CANDIDATES = 200_000
COMMA = re.compile(r" ?[,،] |[，、]")
_QUOTATION = re.compile(r"""(?<!\w)([«“„"「]\s?)\w[^«»“”„"「」]*?(\s?[»”“"」])""")


class TextPair(NamedTuple):
    source: str
    target: str


class SideProfile(NamedTuple):
    is_cased: bool
    lowercase_words: frozenset[str]
    comma: str | None  # with its spacing
    quotes: tuple[str, str] | None  # opening and closing, with their spacing


class CorpusProfile:
    """A deterministic function of the store. The sample size does not depend on the corpus size."""

    def __init__(self, tokenizers: Tokenizers, store: PairStore) -> None:
        self._tokenizers, self._store = tokenizers, store
        indices = range(0, len(store), -(-len(store) // SAMPLE_SIZE))
        sources, targets = zip(*map(self.decode_pair, indices), strict=True)
        self.source, self.target = _profile_side(sources), _profile_side(targets)
        self.pair_count = len(store)

        # Material for synthetic names: the source's words, and separately its proper nouns.
        words = sorted({word for word in WORD.findall(" ".join(sources)) if len(word) > 3})
        self.cased_words = [word.lower() for word in words if word.lower() != word.upper()]
        self.names = [word.lower() for word in words if self.is_name(word)]
        self.words_by_initial: dict[str, list[str]] = {}
        for word in self.cased_words:
            self.words_by_initial.setdefault(word[0], []).append(word)

        self.term_indices = self._find_terms()

    def decode_pair(self, index: int) -> TextPair:
        return TextPair(
            self._tokenizers.source.decode(self._store.source[index].tolist()),
            self._tokenizers.target.decode(self._store.target[index].tolist()),
        )

    def is_name(self, word: str) -> bool:
        is_capitalized = len(word) > 2 and word[0].isupper()
        return is_capitalized and word.lower() not in self.source.lowercase_words

    def _find_terms(self) -> IntArray:
        """Return the indices of pairs that are words or short phrases, with no final period."""
        source, target = self._store.source, self._store.target
        indices = np.flatnonzero(
            (source.lengths <= MAX_TERM_TOKENS) & (target.lengths <= MAX_TERM_TOKENS)
        )
        indices = indices[:: len(indices) // MAX_TERM_CANDIDATES + 1]
        return indices[
            _is_alphabetic(source, indices, self._tokenizers.source)
            & _is_alphabetic(target, indices, self._tokenizers.target)
        ]


def _is_alphabetic(
    side: SequenceStore, indices: IntArray, tokenizer: Tokenizer
) -> NDArray[np.bool_]:
    """Return a mask of the rows that contain only letters, hyphens and apostrophes."""
    is_allowed = np.array(
        [
            token == "<PAD>" or all(each.isalpha() or each in f"{SPACE_MARK}-'’" for each in token)
            for token in tokenizer.tokens
        ]
    )
    return is_allowed[side.gather_padded(indices, MAX_TERM_TOKENS)].all(axis=1)


def _profile_side(lines: Sequence[str]) -> SideProfile:
    text = "\n".join(lines)
    return SideProfile(
        is_cased=2 * sum(line != line.lower() for line in lines) > len(lines),
        lowercase_words=frozenset(filter(str.islower, set(WORD.findall(text)))),
        comma=_find_most_common(COMMA.findall(text)),
        quotes=_find_most_common([each for line in lines for each in _QUOTATION.findall(line)]),
    )


def _find_most_common[T](values: list[T]) -> T | None:
    counts = Counter(values).most_common(1)
    return counts[0][0] if counts and counts[0][1] >= MIN_OCCURRENCES else None
