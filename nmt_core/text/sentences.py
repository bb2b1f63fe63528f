"""Finds sentence boundaries, and the best offset at which to split a long sentence."""

import re
from collections.abc import Iterator
from itertools import pairwise

from nmt_core.text.language_codes import LanguageCode

Range = tuple[int, int]

# Scripts that put no space between words or sentences, and their punctuation.
UNSPACED_SCRIPTS = r"\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
# Pads a masked span to its original length. Like the placeholders, it is a noncharacter.
FILLER = "\ufded"

_POSSIBLE_BOUNDARY = re.compile(r"[.!?…]\W{0,5}?\s\s*+\S|[。！？؟۔।॥։።။។]\s*+\S")
# An initial, or a period in tokenized lowercase text, which may follow any abbreviation.
_FALSE_BOUNDARY = re.compile(r"(?<=\b[A-HJ-Z]\.)|(?<=\s\.)(?=\s+[a-z])")
_CONJUNCTIONS = (
    "and|but|because|which|who|when|while|although|if|that|or|"
    "et|mais|parce|qui|lorsque|que|und|aber|weil|dass|pero|porque"
)
# In order of preference.
_SPLIT_PATTERNS = [
    r"[.!?;:]\s+|\s[-–—]\s+|[；：—]",
    r"[,،]\s+|[，、]",
    rf"\s(?=(?:{_CONJUNCTIONS})\b|\()",
    r"\s(?=\S)",
    rf"(?=[^{FILLER}\u0300-\u036f])",
]


def trim_range(text: str, start: int, end: int) -> Range:
    """Return the range of `text[start:end]` without leading and trailing whitespace."""
    part = text[start:end].lstrip()
    return end - len(part), end - len(part) + len(part.rstrip())


def split_sentences(text: str, language: str | None) -> list[Range]:
    """Return the sentence ranges of `text`, which cover all but whitespace. None means English."""
    boundaries = [0]
    for line in text.split("\n"):
        start = boundaries[-1]
        if _POSSIBLE_BOUNDARY.search(line):
            boundaries += [start + end for end in _find_sentence_ends(line, language)]
        boundaries.append(start + len(line) + 1)
    boundaries[-1] = len(text)
    ranges = [trim_range(text, start, end) for start, end in pairwise(boundaries)]
    return [(start, end) for start, end in ranges if start < end]


def _find_sentence_ends(line: str, language: str | None) -> Iterator[int]:
    import sentencex  # Imported lazily: most lines have a single sentence.

    end = 0
    for sentence in sentencex.segment(LanguageCode.parse(language or "en").language, line):
        words = sentence.strip()
        if words and (start := line.find(words, end)) >= 0:
            end = start + len(words)
            if not _FALSE_BOUNDARY.match(line, end):
                yield end


def find_split_offset(sentence: str) -> int | None:
    """Return the offset of the strongest boundary near the middle of `sentence`, or None."""
    length = len(sentence)
    for margin in (length // 5, 0):
        for pattern in _SPLIT_PATTERNS:
            ends = [match.end() for match in re.finditer(pattern, sentence)]
            if ends := [end for end in ends if margin < end < length - margin]:
                return min(ends, key=lambda end: abs(2 * end - length))
    return None
