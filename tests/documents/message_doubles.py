"""Fake translators, and random text that contains the syntax characters of every format."""

import random
import re

from nmt_core.text.inline_codes import Segment
from tests.documents import markup_translators

WORDS = (
    "open",
    "the",
    "Door",
    "café",
    "now",
    "it's",
    "😀",
    "you,",
    "here.",
    "a&b",
    "1 < 2",
    '"so"',
)
SYNTAX_WORDS = (
    *("yes", "null", "12", "~", "- x", "a: b", "#c", "*d", "&e", "!f", "[g]", "?h", "'", '"', "\\"),
    *(
        "\\b",
        "<",
        ">",
        "]]>",
        "&",
        "-->",
        "---",
        "é",
        "😀",
        "\u00a0",
        "\u2028",
        "\x85",
        "a  b",
        ",",
    ),
)


def create_text(generator, words=WORDS):
    return " ".join(generator.choices(words, k=generator.randint(1, 6)))


def translate_content(content, format_name, translate, languages=(None, None), encoding=None):
    """Return the translation of the string or bytes `content`, with the type of `content`."""
    is_text = isinstance(content, str)
    data = content.encode() if is_text else content
    output = markup_translators.translate_content(data, format_name, translate, languages, encoding)
    return output.decode() if is_text else output


def uppercase_segments(segments):
    """Convert to uppercase all but the placeholders that the text pipeline would mask."""
    pattern = r"(<[^<>]*>|%[\d$]*[sd]|\{\w+(?:, \w+,|\})|\w+ \{(?=#))|[^\W\d]"
    return [
        Segment(re.sub(pattern, lambda m: m[1] or m[0].upper(), each.text), each.inline_codes)
        for each in segments
    ]


def reverse_words(segments):
    """Reverse the order of the words."""
    return [
        Segment.from_parts(
            each.split_at_ranges(m.span() for m in re.finditer(" ", each.text))[::-1]
        )
        for each in segments
    ]


def create_lookup_translator(translations):
    """Return a translator that fails on any text that is not a key of `translations`."""
    return lambda segments: [Segment(translations[s.text], s.inline_codes) for s in segments]


def create_syntax_text(source_text):
    """Return random `SYNTAX_WORDS` that depend only on `source_text`."""
    return create_text(random.Random(source_text), SYNTAX_WORDS).strip() or "x"


def translate_to_syntax(segments):
    return [Segment.from_parts([create_syntax_text(s.text), *s.inline_codes]) for s in segments]
