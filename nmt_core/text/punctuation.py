"""Finds the punctuation that was rare in training, and selects how to mask each occurrence.

An unknown bracket or bullet degrades the translation of the whole sentence.
"""

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from nmt_core.text.sentences import FILLER, UNSPACED_SCRIPTS, Range

# Masks a paired tag, which neither joins nor separates the adjacent words. It is a noncharacter.
TAG_MASK = "\ufdec"

# Punctuation, currencies, arrows and shapes. Emoji are treated as words.
_PUNCTUATION = (
    r"!-/:-@\[-`{-~¡-©«¬®-±´¶-¸»¿×÷\u2010-\u2027\u2030-\u205e\u20a0-\u20bf\u2190-\u22ff"
    r"\u2500-\u25ff\u3001-\u3003\u3008-\u3011\uff01-\uff0f\uff1a-\uff20"
)
_PAIRS = """() [] {} «» “” „“ ‘’ （） 「」 『』 【】 《》 "" '' ** __ ~~"""
_OPENERS = {pair[1]: pair[0] for pair in _PAIRS.split()}
_INTRA_WORD_PUNCTUATION = "'’-‐‑–·"  # Next to a letter, these are part of the word.
TRAILING_PUNCTUATION = tuple(".,;:!?")  # After a word, these are not part of it.
_WORD_SEPARATORS = '…—"“”„«»'  # These are never part of a word.
_LIST_MARKER = rf"(?m)^[^\w\n]{{0,20}}[(\[]?(?:\d{FILLER}{{0,2}}|[A-Za-z])[)\]](?=[\s{TAG_MASK}])"


class PunctuationMark(NamedTuple):
    offset: int
    character: str
    follows_word: bool
    precedes_word: bool

    def get_pattern(self, replacements: Mapping[str, str]) -> str:
        """Return the character with its context, in which "a" is a word: "a.a", ".a" or "."."""
        character = replacements.get(self.character, self.character)[:1]
        is_joined = self.precedes_word and self.character not in _WORD_SEPARATORS
        return f"{'a' * self.follows_word}{character}a" if is_joined else character


class PunctuationSpans(NamedTuple):
    pairs: list[Range]  # offsets of brackets, quotes or emphasis, which are restored like tags
    breaks: list[Range]  # the text on either side is translated separately
    words: list[Range]  # copied unchanged, such as #topic or read_me.txt


def count_punctuation_patterns(lines: Sequence[str]) -> Counter[str]:
    """Return the number of `lines` in which each punctuation pattern occurs."""
    return Counter(
        pattern
        for line in lines
        for pattern in {mark.get_pattern({}) for mark in _find_marks(line)}
    )


def find_unknown_punctuation(
    text: str, known_patterns: Container[str], replacements: Mapping[str, str]
) -> PunctuationSpans | None:
    """Return the punctuation of `text` that is not in `known_patterns` after `replacements`."""
    marks = list(_find_marks(text))
    unknown_offsets = {
        mark.offset for mark in marks if mark.get_pattern(replacements) not in known_patterns
    }
    if not unknown_offsets:
        return None
    list_markers = [
        match.span()
        for match in re.finditer(_LIST_MARKER, text)
        if match.end() - 1 in unknown_offsets
    ]
    marker_offsets = {offset for marker in list_markers for offset in range(*marker)}
    marks = [mark for mark in marks if mark.offset not in marker_offsets]
    pairs = [pair for pair in _find_pairs(text, marks) if unknown_offsets.intersection(pair)]
    unknown_offsets -= {offset for pair in pairs for offset in pair}

    breaks, attached_offsets = [], set()
    for offset, character, follows_word, precedes_word in marks:
        if offset not in unknown_offsets or (
            character in _INTRA_WORD_PUNCTUATION and (follows_word or precedes_word)
        ):
            continue
        touches_word = precedes_word or (follows_word and character not in TRAILING_PUNCTUATION)
        if touches_word and character not in _WORD_SEPARATORS:
            attached_offsets.add(offset)
        else:
            breaks.append(offset)
    excluded_offsets = {*marker_offsets, *breaks, *(offset for pair in pairs for offset in pair)}
    words = list(
        _find_attached_words(
            attached_offsets, text, {mark.offset for mark in marks}, excluded_offsets
        )
    )
    return PunctuationSpans(
        pairs, list_markers + [(offset, offset + 1) for offset in breaks], words
    )


@cache
def _compile_run_pattern() -> re.Pattern[str]:
    """Match a run of punctuation. It does not attach to characters of unspaced scripts."""
    letter = rf"[^\s{_PUNCTUATION}{UNSPACED_SCRIPTS}{TAG_MASK}]"
    run = rf"[{_PUNCTUATION}{TAG_MASK}]"
    return re.compile(rf"{run}(?P<follows>(?<={letter}.))?{run}*+(?P<precedes>(?={letter}))?")


def _find_marks(text: str) -> Iterator[PunctuationMark]:
    # Tokenized corpora escape quotes this way, and the model treats the escapes as words.
    for run in _compile_run_pattern().finditer(
        text.replace("&apos;", "x" * 6).replace("&quot;", "x" * 6)
    ):
        context = run["follows"] is not None, run["precedes"] is not None
        for offset, character in enumerate(run[0], run.start()):
            if character != TAG_MASK:
                yield PunctuationMark(offset, character, *context)


def _find_pairs(text: str, marks: list[PunctuationMark]) -> Iterator[Range]:
    """An opener precedes text and follows no word; a closer follows text and precedes no word."""
    stacks: dict[str, list[int]] = {opener: [] for opener in _OPENERS.values()}
    for offset, character, follows_word, precedes_word in marks:
        stack = stacks.get(_OPENERS.get(character, ""))
        if stack and not precedes_word and not text[offset - 1].isspace():
            yield stack.pop(), offset
        elif character in stacks and not follows_word and text[offset + 1 : offset + 2].strip():
            stacks[character].append(offset)


def _find_attached_words(
    attached_offsets: set[int], text: str, mark_offsets: set[int], excluded_offsets: set[int]
) -> Iterator[Range]:
    """Yield each word with a mark at `attached_offsets`, without other marks at its ends."""
    if not attached_offsets:
        return
    separated_text = "".join(
        " " if offset in excluded_offsets else character for offset, character in enumerate(text)
    )
    for word in re.finditer(rf"[^\s{UNSPACED_SCRIPTS}{TAG_MASK}]+", separated_text):
        offsets = [
            offset
            for offset in range(*word.span())
            if offset in attached_offsets or offset not in mark_offsets
        ]
        if attached_offsets.intersection(offsets):
            yield offsets[0], offsets[-1] + 1
