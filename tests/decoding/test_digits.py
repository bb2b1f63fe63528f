"""The tokens that `DigitFilter` bans, for each kind of tokenizer."""

import re
import sys
from functools import cache

import numpy as np
import pytest

from nmt_core.config.options import TextConfig
from nmt_core.decoding.digits import DigitFilter
from nmt_core.text.vocabulary import learn_tokenizers

LINES = ["room 12 has 3 beds", "1,000 or 1000 or 123 guests", "٣ or ٧ or 7 nights"] * 20


@cache
def build_tokenizers(kind):
    return learn_tokenizers(LINES, LINES, TextConfig(tokenizer=kind))


def find_allowed_ids(kind, text):
    tokenizers = build_tokenizers(kind)
    (source,) = tokenizers.source.encode([text])
    all_ids = np.arange(tokenizers.target.size)
    (is_banned,) = DigitFilter(tokenizers).compute_mask([source], all_ids[None])
    return set(all_ids[~is_banned].tolist())


def find_allowed_numbers(kind, text):
    decode = build_tokenizers(kind).target.decode
    return {piece for i in find_allowed_ids(kind, text) if re.search(r"\d", piece := decode([i]))}


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
def test_source_without_digits_bans_all_digit_tokens(kind):
    assert not find_allowed_numbers(kind, "room has beds")


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
@pytest.mark.parametrize(
    "text", ["room 12 has 3 beds", "٧ nights", "१२", "😀 龘 é", "1,000 guests"]
)
def test_source_can_be_copied(kind, text):
    assert find_allowed_ids(kind, text).issuperset(*build_tokenizers(kind).target.encode([text]))


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("word", "123 guests", {"123"}),
        ("word", "1,000 guests", {"1,000", "1000"}),
        ("word", "٧ nights", {"7", "٧"}),
        ("character", "room 23", {"2", "3", "٣"}),
        ("subword", "٣ nights", {"3", "٣"}),
    ],
)
def test_only_digits_of_source_are_allowed(kind, text, expected):
    assert find_allowed_numbers(kind, text) == expected


@pytest.mark.parametrize("text", ["room", "room 😀", "ก ٱ ！ ᾀ"])
def test_allowed_byte_tokens_spell_no_digit(text):
    tokens = build_tokenizers("subword").target.tokens
    allowed_tokens = {tokens[i] for i in find_allowed_ids("subword", text)}
    digits = filter(str.isdecimal, map(chr, range(sys.maxunicode + 1)))
    spellings = {digit: {f"<0x{byte:02X}>" for byte in digit.encode()} for digit in digits}
    assert not [digit for digit, spelling in spellings.items() if spelling <= allowed_tokens]
    assert "<0x41>" in allowed_tokens
