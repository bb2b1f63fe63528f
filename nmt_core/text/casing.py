"""Tests of letter case that also hold for caseless and single-case scripts."""

import re
import unicodedata

from nmt_core.text.tokenizers import Tokenizer

WORD = re.compile(r"[^\W\d_]+")
# The uppercase fraction of multi-letter tokens is about 0.01 for mixed-case text, and 0.5 if one
# side of a joint vocabulary is uppercase.
MIN_UPPERCASE_TOKEN_FRACTION = 0.2


def is_uppercase_text(text: str) -> bool:
    """Return whether all letters of `text` are uppercase, and some word has several."""
    return text.isupper() and is_cased(text) and any(word[1:] for word in WORD.findall(text))


def is_cased(text: str) -> bool:
    """Return whether `text` has no caseless letters, which `str.isupper` and `islower` ignore."""
    return text.isascii() or not any(
        unicodedata.category(letter) == "Lo" and not letter.islower() for letter in text
    )


def can_lowercase(text: str, tokenizer: Tokenizer) -> bool:
    """Return whether `text.lower()` has no more out-of-vocabulary characters than `text`."""
    unknown_count, lowercase_unknown_count = (
        sum(character not in tokenizer.alphabet for character in form)
        for form in (text, text.lower())
    )
    return lowercase_unknown_count <= unknown_count


def has_uppercase_vocabulary(tokenizer: Tokenizer) -> bool:
    """Return whether the vocabulary was learned from largely all-uppercase text."""
    words = [
        word for token in tokenizer.ordinary_tokens for word in WORD.findall(token) if word[1:]
    ]
    return sum(map(str.isupper, words)) > MIN_UPPERCASE_TOKEN_FRACTION * len(words)
