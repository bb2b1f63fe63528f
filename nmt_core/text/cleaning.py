"""Text normalization and the optional cleaning steps, shared by training and translation."""

import re
import unicodedata

from nmt_core.config.options import TextConfig
from nmt_core.text.tokens import PLACEHOLDERS

# Typographic spaces, such as the no-break spaces of French, are preserved.
_WHITESPACE_PATTERN = re.compile("[ \t\n\v\f\r\x1c-\x1f\x85\u2028\u2029]+")
# Only the Combining Diacritical Marks block: Hindi and Thai vowels are also marks, and must stay.
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")


def normalize_text(text: str) -> str:
    """Return `text` in NFC, on one line, with single spaces."""
    if "  " in text or not text.isprintable():
        text = _WHITESPACE_PATTERN.sub(" ", text.replace("\ufeff", "").replace("\0", ""))
    return unicodedata.normalize("NFC", text).strip()


def clean_text(text: str, config: TextConfig) -> str:
    """Normalize `text`, and apply the cleaning steps that `config` enables."""
    text = normalized_text = normalize_text(text)
    if config.lowercase:
        text = text.lower()
    if config.fold_accents:
        text = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", text))
    if config.printable_only and not text.isprintable():
        text = "".join(filter(_is_printable, " ".join(text.split())))
    if config.strip_punctuation:
        text = " ".join(text.translate(_PUNCTUATION_TABLE).split())
    if config.alphabetic_only:
        text = " ".join(word for word in text.split() if word.isalpha() or _is_alphabetic(word))
    return text if text is normalized_text else normalize_text(text)


def _is_printable(character: str) -> bool:
    return character.isprintable() or character in PLACEHOLDERS


def _is_alphabetic(word: str) -> bool:
    """Return whether `word` has only letters, combining marks and punctuation."""
    categories = {unicodedata.category(character)[0] for character in word}
    return categories <= {"L", "M", "P"}


class _PunctuationTable(dict[int, int | None]):
    """A lazily filled `str.translate` table that deletes punctuation."""

    def __missing__(self, code_point: int) -> int | None:
        self[code_point] = (
            None if unicodedata.category(chr(code_point)).startswith("P") else code_point
        )
        return self[code_point]


_PUNCTUATION_TABLE = _PunctuationTable()
