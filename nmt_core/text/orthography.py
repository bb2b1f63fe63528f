"""Learns the orthographic conventions of a corpus's sources, and normalizes input to match them.

A model translates poorly on conventions that are absent from its training data, such as curly
quotes or a missing final period.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import msgspec

from nmt_core.text.casing import (
    WORD,
    can_lowercase,
    has_uppercase_vocabulary,
    is_cased,
    is_uppercase_text,
)
from nmt_core.text.language_codes import LanguageCode
from nmt_core.text.punctuation import count_punctuation_patterns
from nmt_core.text.tokenizers import Tokenizer

MIN_SENTENCE_FRACTION = 0.01  # A model does not learn a convention that is rarer than this.
SUFFICIENT_SENTENCE_COUNT = 500  # to learn a punctuation pattern, in a corpus of any size
MIN_TITLE_CAPITALS = 3  # the excess of capitalized common words over lowercase words
BREAK_HINTS = "\u00ad\u200b"  # soft hyphen and zero-width space
ASCII_REPLACEMENTS = {
    **dict.fromkeys("’‘´ʼ", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("\u00a0\u2002\u2003\u2009\u202f\u3000", " "),
    **dict.fromkeys("‐‑–—", "-"),
    **dict.fromkeys(BREAK_HINTS, ""),
    "…": "...",
}
FULL_STOPS = ".。।۔"
_CLAUSE_SEPARATORS = ",;:，；："
_FIRST_LETTER = re.compile(r"^[\"'“‘«„(¿¡ ]*\w(?!\w*[A-Z])")  # but not that of iPhone

# Each text rule, named by the serialized key of its `Orthography` field, and the value of that
# field that disables it.
RULES: dict[str, object] = {
    "signs": {},
    "capitals": False,
    "first_word": False,
    "full_stop": "",
    "familiar_signs": None,
    "known_words": None,
    "copy_unknown_scripts": False,
}
# The JSON key of each `Orthography` field. Stored runs depend on these keys.
_SERIALIZED_KEYS = {
    "character_replacements": "signs",
    "capitalizes_sentences": "capitals",
    "lowercases_first_word": "first_word",
    "sentence_terminator": "full_stop",
    "known_punctuation": "familiar_signs",
    "known_words": "known_words",
    "known_words_min_count": "known_words_min_count",
    "has_uppercase_sources": "has_uppercase_sources",
    "copy_unknown_scripts": "copy_unknown_scripts",
    "disabled_rules": "disabled_rules",
}


class Orthography(msgspec.Struct, frozen=True, rename=_SERIALIZED_KEYS.__getitem__):
    """The conventions of the training sources. The model card stores them."""

    character_replacements: dict[str, str] = {}  # from rare characters to common equivalents
    capitalizes_sentences: bool = False  # nearly all sources start with an uppercase letter
    lowercases_first_word: bool = False  # enough sources start with a lowercase letter
    sentence_terminator: str = ""  # the usual full stop, if nearly all sources end in punctuation
    known_punctuation: tuple[str, ...] | None = None  # patterns; None disables masking
    known_words: str | None = None  # separated by spaces; None disables the masking of names
    known_words_min_count: int = 1  # each known word occurs in at least this many sources
    # Whether all-uppercase sources are common. With None, it is inferred from the vocabulary.
    has_uppercase_sources: bool | None = None
    copy_unknown_scripts: bool = True
    # Names from RULES. The learned values stay, so that a later selection can enable them again.
    disabled_rules: tuple[str, ...] = ()

    @property
    def normalizes_case(self) -> bool:
        """Whether uppercase and title-case input is converted to sentence case."""
        if self.has_uppercase_sources is None:
            return self.capitalizes_sentences
        return not self.has_uppercase_sources and "capitals" not in self.disabled_rules

    def drop_disabled_rules(self) -> Self:
        """Return a copy in which the fields of `disabled_rules` have their disabling values."""
        changes = {
            field: RULES[key]
            for field, key in _SERIALIZED_KEYS.items()
            if key in RULES and key in self.disabled_rules
        }
        return msgspec.structs.replace(self, **changes)

    def merge_with_base(self, base: Self) -> Self:
        """Add the known punctuation and words of `base`, the model that is being fine-tuned."""
        punctuation = words = None
        if self.known_punctuation is not None and base.known_punctuation is not None:
            punctuation = tuple(sorted({*self.known_punctuation, *base.known_punctuation}))
        if self.known_words is not None and base.known_words is not None:
            words = " ".join(sorted({*self.known_words.split(), *base.known_words.split()}))
        min_count = min(self.known_words_min_count, base.known_words_min_count)
        return msgspec.structs.replace(
            self,
            known_punctuation=punctuation,
            known_words=words,
            known_words_min_count=min_count,
            disabled_rules=base.disabled_rules,
        )


def learn_orthography(sources: Sequence[str]) -> Orthography:
    """Return the character, case and sentence-ending conventions of the sentences `sources`."""
    threshold = MIN_SENTENCE_FRACTION * len(sources)
    sentence_counts = Counter(character for line in sources for character in set(line))
    replacements = {
        character: replacement
        for character, replacement in ASCII_REPLACEMENTS.items()
        if sentence_counts[character] < threshold
        and (not replacement or sentence_counts[character] <= sentence_counts[replacement[0]])
    }
    if sentence_counts["'"] < threshold <= sentence_counts["’"]:
        replacements |= dict.fromkeys("'´ʼ", "’")
    initials = Counter(unicodedata.category(line[0]) for line in sources if line)
    finals = Counter(line[-1] for line in sources if line)
    unterminated_count = sum(
        count for final, count in finals.items() if not is_final_punctuation(final)
    )
    full_stop = max(FULL_STOPS, key=finals.__getitem__)
    uppercase_count = sum(map(is_uppercase_text, sources))
    # A capital marks a sentence's start only in mixed-case text of a script that has case.
    is_mixed_case = initials["Lo"] < initials["Lu"] and 2 * uppercase_count < len(sources)
    return Orthography(
        character_replacements=replacements,
        capitalizes_sentences=is_mixed_case and initials["Ll"] < threshold < initials["Lu"],
        lowercases_first_word=initials["Ll"] >= threshold,
        has_uppercase_sources=uppercase_count >= threshold,
        sentence_terminator=full_stop if unterminated_count < threshold < finals[full_stop] else "",
    )


def learn_known_punctuation(sample: Sequence[str], stride: int) -> tuple[str, ...]:
    """Return the common punctuation patterns of `sample`, which has every `stride`-th source."""
    threshold = min(MIN_SENTENCE_FRACTION * len(sample), SUFFICIENT_SENTENCE_COUNT / stride)
    counts = count_punctuation_patterns(sample)
    return tuple(sorted(pattern for pattern, count in counts.items() if count >= threshold))


class SourceNormalizer:
    """Rewrites input in `language` to follow `orthography`."""

    def __init__(
        self, orthography: Orthography, tokenizer: Tokenizer, language: str | None
    ) -> None:
        self._orthography, self._tokenizer = orthography, tokenizer
        self._replacements = str.maketrans(orthography.character_replacements)
        self._language_code = LanguageCode.parse(language or "en")

    def __call__(self, text: str, is_continuation: bool) -> str:
        """Normalize a sentence, or a non-initial part of one if `is_continuation`."""
        text = text.translate(self._replacements).strip()
        text = self._normalize_case(text, is_continuation)
        if self._orthography.lowercases_first_word and not is_continuation:
            text = self._lowercase_first_word(text)
        terminator = self._orthography.sentence_terminator
        if terminator and text and not is_final_punctuation(text[-1]):
            text = text.rstrip(f"{_CLAUSE_SEPARATORS} ") + terminator
        return text

    def should_lowercase(self, text: str) -> bool:
        """Return whether `text` is all uppercase, and the corpus is not written that way."""
        orthography, tokenizer = self._orthography, self._tokenizer
        if not (orthography.normalizes_case and is_uppercase_text(text)):
            return False
        if orthography.has_uppercase_sources is None and self._has_uppercase_vocabulary:
            # In a joint vocabulary, the uppercase tokens may be those of the target side.
            ids, lowercase_ids = tokenizer.encode([text, text.lower()])
            return len(lowercase_ids) < len(ids) and can_lowercase(text, tokenizer)
        return can_lowercase(text, tokenizer)

    def _normalize_case(self, text: str, is_continuation: bool) -> str:
        needs_capital = self._orthography.capitalizes_sentences
        is_lowercase_sentence = text.islower() and is_cased(text) and not is_continuation
        if (needs_capital and is_lowercase_sentence) or self.should_lowercase(text):
            text = WORD.sub(lambda word: self._truecase_word(word[0]), text.lower())
        elif self._is_title_case(text):
            text = WORD.sub(lambda word: self._remove_title_capital(word[0]), text)
        elif not needs_capital:
            return text
        return capitalize_first_letter(text)

    def _lowercase_first_word(self, text: str) -> str:
        """A common word may be split when it is capitalized, like "We|ar", and then be misread."""
        word = WORD.match(text)
        if not (word and word[0].istitle()):
            return text
        ids, lowercase_ids = self._tokenizer.encode([word[0], word[0].lower()])
        return word[0].lower() + text[word.end() :] if len(lowercase_ids) < len(ids) else text

    def _is_title_case(self, text: str) -> bool:
        """Return whether `text` has too many capitalized common words for them to be names."""
        initials = [word[0] for word in text.split()[1:]]
        min_count = MIN_TITLE_CAPITALS + sum(map(str.islower, initials))
        if not self._orthography.normalizes_case or sum(map(str.isupper, initials)) < min_count:
            return False
        words = WORD.findall(text)[1:]
        return sum(word != self._remove_title_capital(word) for word in words) >= min_count

    def _remove_title_capital(self, word: str) -> str:
        is_convertible = word.istitle() and can_lowercase(word, self._tokenizer)
        return self._truecase_word(word.lower()) if is_convertible else word

    @cached_property
    def _has_uppercase_vocabulary(self) -> bool:
        return has_uppercase_vocabulary(self._tokenizer)

    @cached_property
    def _is_english(self) -> bool:
        code = self._language_code
        # The first test avoids loading locale data for the usual code.
        return code.language == "en" or code.resolve_language() == "en"

    def _truecase_word(self, word: str) -> str:
        """Return the first case variant of the lowercase `word` that is a single token."""
        forms = ["I"] if word == "i" and self._is_english else [word, word.title(), word.upper()]
        encoded_forms = zip(forms, self._tokenizer.encode(forms), strict=True)
        return next((form for form, ids in encoded_forms if len(ids) == 1), forms[0])


def capitalize_first_letter(text: str) -> str:
    # Georgian letters have an uppercase form, but are their own title case.
    return _FIRST_LETTER.sub(lambda start: start[0].title(), text)


def is_final_punctuation(character: str) -> bool:
    """Return whether `character` is punctuation that can end a sentence."""
    return unicodedata.category(character).startswith("P") and character not in _CLAUSE_SEPARATORS
