from random import Random

import pytest

from nmt_core.config.options import TextConfig
from nmt_core.text.normalization import normalize_source, uses_quote_references
from nmt_core.text.vocabulary import learn_tokenizers

VARIANTS = {
    "can&rsquo;t": "can’t",
    "won&apos;t": "won't",
    "&quot;a&#34;": '"a"',
    "caf&eacute;": "café",
    "caf&#xE9;": "café",
    "cafe\u0301": "café",
    "ﬁsh": "fish",
    "\u200estop\u2069": "stop",
    "10&nbsp;kg": "10\u00a0kg",
    "ﻻ": "لا",
}
UNCHANGED = [
    *["&lt;b&gt;", "&amp;rsquo;", "&#123;a&#125;", "&#10;", "&#xFDD0;", "&notes;", "می\u200cروم"],
    *["10²", "½", "`ﬁ &eacute;`", "<code>e\u0301\u200e</code>", "https://a.example/ﬁ?a&copy;b"],
    '<a title="&quot;">',
]


def test_prose_is_normalized_and_copied_spans_are_unchanged():
    rng = Random(0)
    parts = [*VARIANTS.items(), *zip(UNCHANGED, UNCHANGED, strict=True)]
    for _ in range(300):
        line, expected = map(" ".join, zip(*rng.choices(parts, k=4), strict=True))
        assert normalize_source(line) == expected
        assert normalize_source(expected) == expected


@pytest.mark.parametrize("line", ["<\u200eb>", "<ﬁgure>", "&l\u200et;", "<&#98;>"])
def test_text_never_becomes_markup(line):
    assert normalize_source(line) == line


@pytest.mark.parametrize(("quote", "expected"), [("&apos;", "&apos;s é"), ("'", "'s é")])
def test_model_of_a_tokenized_corpus_keeps_quote_references(quote, expected):
    lines = [f"a man {quote}s dog &amp; a cat"] * 5
    tokenizer = learn_tokenizers(lines, lines, TextConfig()).source
    keep = uses_quote_references(tokenizer)
    assert normalize_source("&apos;s &eacute;", keep_quote_references=keep) == expected
