"""Source terms and their required translations."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nmt_core.text.agreement import list_inflections
from nmt_core.text.sentences import FILLER, UNSPACED_SCRIPTS

_WORD = rf"[{UNSPACED_SCRIPTS}]|(?:[^\W{UNSPACED_SCRIPTS}]|[\u0300-\u036f{FILLER}])+|\S"


def _normalize_word(word: str) -> str:
    return unicodedata.normalize("NFC", word).replace("’", "'")


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(_WORD, _normalize_word(text)))


def _pad_words(text: str) -> str:
    return "".join(f" {word} " for word in _split_words(text))


class Term(NamedTuple):
    """An occurrence of a glossary term in a source text."""

    start: int
    end: int
    translation: str  # `entry`, capitalized if the source capitalizes a lowercase term
    entry: str  # the translation as the glossary has it
    is_invariable: bool  # the entry equals its term, so `translation` is the source's spelling

    def list_inflections(self, language: str | None) -> list[str]:
        """Return the forms other than `entry` that satisfy the term in `language`."""
        return [] if self.is_invariable else list_inflections(self.entry, language)


class Glossary:
    """`entries` are (term, translation) pairs, of which the last one for a term applies.

    Only lowercase terms match case-insensitively.
    """

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self.entries = list(entries)
        self._terms = {
            _split_words(term): translation.strip() for term, translation in self.entries
        }
        # The word counts of the terms that start with each lowercase word, longest first.
        self._lengths: dict[str, dict[int, None]] = {}
        for term in sorted(filter(None, self._terms), key=len, reverse=True):
            self._lengths.setdefault(term[0].lower(), {})[len(term)] = None

    def find_terms(self, text: str) -> Iterator[Term]:
        """Yield the terms in `text`, leftmost longest first."""
        matches = list(re.finditer(_WORD, text))
        words = [_normalize_word(match[0]) for match in matches]
        lowercase_words = [word.lower() for word in words]
        next_index = 0
        for first, first_word in enumerate(lowercase_words):
            for length in self._lengths.get(first_word, ()):
                last = first + length
                if first < next_index or last > len(words):
                    continue
                key = tuple(words[first:last])
                is_capitalized = key not in self._terms and key[0][0].isupper()
                key = key if key in self._terms else tuple(lowercase_words[first:last])
                if entry := self._terms.get(key):
                    translation = entry[0].upper() + entry[1:] if is_capitalized else entry
                    start, end = matches[first].start(), matches[last - 1].end()
                    is_invariable = key == _split_words(entry)
                    translation = text[start:end] if is_invariable else translation
                    yield Term(start, end, translation, entry, is_invariable)
                    next_index = last

    def is_satisfied(self, source: str, target: str, language: str | None = None) -> bool:
        """Return whether `target` has a translation for each occurrence of a term in `source`.

        A lowercase translation matches in any case. With `language`, its inflections also match.
        """
        terms = list(self.find_terms(source))
        padded_target = _pad_words(target) if terms else ""
        for term in terms:
            text = padded_target.lower() if term.entry.islower() else padded_target
            forms = {term.entry, *term.list_inflections(language)}
            expected_count = sum(other.entry == term.entry for other in terms)
            if sum(text.count(_pad_words(form)) for form in forms) < expected_count:
                return False
        return True
