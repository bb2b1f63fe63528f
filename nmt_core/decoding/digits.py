"""Finds the target tokens that would write digits that a source lacks. It needs no TensorFlow."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from nmt_core.text.tokenizers import Tokenizer, Tokenizers

_DIGIT_RUN = re.compile(r"\d+")  # decimal digits of any script
_MAX_DIGIT_CODE_POINT = 0x1FFFF  # Higher planes have only ideographs, tags and private use.


class DigitFilter:
    """Compares digits by value, so a source's "٣" allows "3".

    A subword or a character is allowed if its digits are part of a number in the source. A word is
    allowed if they are a whole number in the source.
    """

    def __init__(self, tokenizers: Tokenizers) -> None:
        self._source_tokenizer = tokenizers.source
        self._is_word_level = tokenizers.config.tokenizer == "word"
        self._source_bytes = {id_: byte for byte, id_ in _get_byte_ids(tokenizers.source).items()}
        self._target_byte_ids = _get_byte_ids(tokenizers.target)
        self._target_runs = _index_digit_runs(tokenizers.target)
        is_joint = tokenizers.source is tokenizers.target
        source_runs = self._target_runs if is_joint else _index_digit_runs(tokenizers.source)
        self._relevant_source_ids = frozenset([*source_runs, *self._source_bytes])
        self._default_mask = np.zeros(tokenizers.target.size, bool)
        self._default_mask[self._find_banned_ids([])] = True

    def compute_mask(
        self, sources: Sequence[Sequence[int]], candidate_ids: NDArray[np.int32]
    ) -> NDArray[np.bool]:
        """Return [B, C]: whether each of `candidate_ids` [B, C] is banned for its row's source."""
        mask = self._default_mask[candidate_ids]
        for row, source in enumerate(sources):
            if not self._relevant_source_ids.isdisjoint(source):
                vocabulary_mask = np.zeros_like(self._default_mask)
                vocabulary_mask[self._find_banned_ids(source)] = True
                mask[row] = vocabulary_mask[candidate_ids[row]]
        return mask

    def _find_banned_ids(self, source: Sequence[int]) -> list[int]:
        text = self._source_tokenizer.decode(source)
        source_runs = _find_digit_runs(text)
        if self._is_word_level:
            # Digit grouping differs between languages: "1,000" and "1000" are one number.
            numbers = {"".join(_find_digit_runs(word)) for word in text.split()}
            return [
                id_
                for id_, runs in self._target_runs.items()
                if "".join(runs) not in numbers and not set(runs).issubset(source_runs)
            ]
        digits = " ".join(source_runs)
        banned_ids = [
            id_ for id_, runs in self._target_runs.items() if not all(r in digits for r in runs)
        ]
        if not self._target_byte_ids:
            return banned_ids
        source_bytes = frozenset(self._source_bytes[i] for i in source if i in self._source_bytes)
        banned_bytes = _find_banned_bytes(source_bytes, frozenset(digits))
        return banned_ids + [self._target_byte_ids[byte] for byte in banned_bytes]


@lru_cache(maxsize=1024)
def _find_banned_bytes(source_bytes: frozenset[int], source_digits: frozenset[str]) -> set[int]:
    """Return one byte of each multibyte digit that the source does not spell in byte tokens.

    A byte outside `source_bytes` is preferred, so that the source's characters can be copied.
    """
    return {
        next((byte for byte in encoding if byte not in source_bytes), encoding[-1])
        for encoding, value in _list_multibyte_digits()
        if value not in source_digits or not source_bytes.issuperset(encoding)
    }


def _find_digit_runs(text: str) -> list[str]:
    """Return each run of digits in `text`, in ASCII."""
    return ["".join(str(int(digit)) for digit in run) for run in _DIGIT_RUN.findall(text)]


def _get_byte_ids(tokenizer: Tokenizer) -> dict[int, int]:
    """Return the token ID of each byte value, or nothing if `tokenizer` has no byte tokens."""
    if tokenizer.config.tokenizer != "subword":
        return {}
    return dict(enumerate(range(first_id := tokenizer.tokens.index("<0x00>"), first_id + 256)))


def _index_digit_runs(tokenizer: Tokenizer) -> dict[int, list[str]]:
    """Return the digit runs of each token that has any, by token ID."""
    # The label of a byte token, such as <0x41>, has digits that it does not write.
    ids = (id_ for id_, token in enumerate(tokenizer.tokens) if _DIGIT_RUN.search(token))
    return {id_: runs for id_ in ids if (runs := _find_digit_runs(tokenizer.decode([id_])))}


@cache
def _list_multibyte_digits() -> list[tuple[bytes, str]]:
    """Return the UTF-8 encoding and the ASCII equivalent of each non-ASCII decimal digit."""
    # Unicode encodes digits in contiguous ranges from 0 to 9, so a stride of 10 hits each range.
    samples = filter(str.isdecimal, map(chr, range(0x80, _MAX_DIGIT_CODE_POINT + 1, 10)))
    zeros = [ord(digit) - unicodedata.decimal(digit) for digit in samples]
    return [(chr(zero + value).encode(), str(value)) for zero in zeros for value in range(10)]
