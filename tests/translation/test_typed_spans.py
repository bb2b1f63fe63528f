"""Each kind of span passes through the whole pipeline, whatever the engine returns."""

import re
from random import Random

import pytest

from nmt_core.config.options import TextConfig
from nmt_core.text.inline_codes import InlineCode, Segment
from nmt_core.text.orthography import Orthography
from nmt_core.text.scanner import SpanKind, scan_spans
from nmt_core.text.tokens import PLACEHOLDERS
from nmt_core.text.vocabulary import learn_tokenizers
from tests.translation.doubles import make_scripted_translator
from tests.translation.test_masking import ORTHOGRAPHY
from tests.translation.test_translator import (
    ANY_PLACEHOLDER,
    PLACEHOLDER_0,
    QUANTITY_0,
    reverse_words,
    translate_line,
)

# A template, or a template and that of its French form. N is a number and W a word.
TEMPLATES = {
    SpanKind.NUMBER: [
        *["N", "-N", "N½", "N²", "N–N", "N mg", "N km/h"],
        *[("N.25", "N,25"), ("N,400,556", "N\u202f400\u202f556")],
    ],
    SpanKind.TIME: [("7:Npm", "19:N"), "23:N"],
    SpanKind.IDENTIFIER: ["AN-00931-XK", "W_N", "+1 (415) 555-01N", "1.N.3", "/usr/W/bin"],
    SpanKind.OPTION: ["--W", "--W=N"],
    SpanKind.CODE: ["`W N`", "<code>W. The N</code>", '<span translate="no">W</span>'],
    SpanKind.FIELD: ["{W: >5}", "%(W)s", "@(W)", "[XNX]", "{{ W }}"],
    SpanKind.NUMERIC_FIELD: ["%Nd", "%(W)d"],
    SpanKind.URL: ["https://W.org/N?q=1.5", "W.txt"],
    SpanKind.EMAIL: ["W@a.org"],
    SpanKind.TAG: ['<img alt="W > N"/>', "</W>"],
    SpanKind.LINK: ["![](W.png)"],
    SpanKind.CHARACTER_REFERENCE: ["&lt;", "&W;"],
    SpanKind.MARKUP: ["________", "<!-- W -->"],
    SpanKind.BLOCK_TAG: ['<p id="W">'],
    SpanKind.ICU_SYNTAX: ["{W, plural, one {#} other {#}}"],
    SpanKind.LINE_BREAK: ["\\n"],
    SpanKind.ELLIPSIS: ["...\\n"],
}
HOSTILE_SCRIPTS = [
    reverse_words,
    lambda _: "",
    lambda _: "Non.",
    lambda text: f"{text} {text}",
    lambda text: f"Non.{''.join(ANY_PLACEHOLDER.findall(text))}",
    lambda text: text.replace(" ", ""),
    lambda _: " et ".join(PLACEHOLDERS * 2),
]


def generate_span(kind, rng):
    template = rng.choice(TEMPLATES[kind])
    values = {"N": str(rng.randint(10, 59)), "W": "".join(rng.choices("bdfgk", k=6))}
    forms = (template, template) if isinstance(template, str) else template
    return [form.translate(str.maketrans(values)) for form in forms]


@pytest.mark.parametrize("orthography", [Orthography(), ORTHOGRAPHY], ids=["plain", "rules"])
@pytest.mark.parametrize("kind", SpanKind)
def test_each_span_is_restored_once_for_any_model_output(kind, orthography):
    rng = Random(kind)
    for script in HOSTILE_SCRIPTS:
        translator = make_scripted_translator(script, orthography=orthography)
        for span_count in 1, 2, 5, 20:
            spans = [generate_span(kind, rng) for _ in range(span_count)]
            line = "Tom sees " + " and the ".join(source for source, _ in spans) + " here."
            assert kind in {span.kind for span in scan_spans(line, "en")}
            text = translate_line(translator, line)
            assert not ANY_PLACEHOLDER.search(text)
            for expected in sorted((target for _, target in spans), key=len, reverse=True):
                assert expected in text, line
                text = text.replace(expected, " ", 1)
            assert not re.search(r"[\d<>{}@_`]", text), line


def test_numbers_are_masked_in_a_single_search():
    translator = make_scripted_translator(reverse_words)
    assert translate_line(translator, "see 1,250.5 or %s or 3") == "3 or %s or 1\u202f250,5 see"
    engine = translator.model.engine
    assert engine.source_texts == [f"see {QUANTITY_0} or {PLACEHOLDER_0} or {PLACEHOLDERS[-2]}"]


@pytest.mark.parametrize("template", ["<b>{}</b>", "${}", "({})", "{}%"])
def test_number_within_a_larger_span_is_formatted(template):
    translator = make_scripted_translator(orthography=ORTHOGRAPHY)
    text = translate_line(translator, f"Tom sees {template.format('2.5')} cats")
    assert text == f"Tom sees {template.format('2,5')} cats"
    assert translator.model.engine.source_texts == [f"Tom sees {QUANTITY_0} cats"]


def test_sentence_can_end_after_a_single_digit():
    translator = make_scripted_translator()
    translate_line(translator, "Tom sees 3. The dog sees.")
    assert set(translator.model.engine.source_texts) == {f"Tom sees {QUANTITY_0}.", "The dog sees."}


@pytest.mark.parametrize("separator", ["", " "])
def test_placeholder_after_final_punctuation_is_placed_by_attention(separator):
    translator = make_scripted_translator(lambda _: f"Tom sees cats.{separator}{QUANTITY_0}")
    assert translate_line(translator, "Tom sees 3 cats.") == "Tom sees 3 cats."


@pytest.mark.parametrize(
    ("line", "model_output", "expected"),
    [
        ("see a.org now", f"voir{PLACEHOLDER_0}ici", "voir a.org ici"),
        ("see 3 or 5", f"voir {QUANTITY_0},{PLACEHOLDERS[-2]}", "voir 3, 5"),
        ("day 3 ends", f"le {QUANTITY_0}e jour", "le 3e jour"),
        ("see file%s now", f"voir fichier{PLACEHOLDER_0}", "voir fichier%s"),
        ("see 3 cats", f"有{QUANTITY_0}只猫", "有3只猫"),
    ],
)
def test_span_is_not_fused_with_adjacent_text(line, model_output, expected):
    assert translate_line(make_scripted_translator(lambda _: model_output), line) == expected


def test_ellipsis_replaces_final_period():
    translator = make_scripted_translator(lambda _: "Attendez.")
    assert translate_line(translator, "Please wait...") == "Attendez..."


def test_repetition_is_kept_if_the_engine_enforces_constraints():
    translator = make_scripted_translator(lambda _: "non non non non")
    translator.model.engine.enforces_constraints = True
    assert translate_line(translator, "never") == "non non non non"


def test_source_is_normalized_and_alignment_refers_to_its_original_words():
    translator = make_scripted_translator()
    [[best]] = translator.translate_in_detail("\u200e Tom&nbsp;can&apos;t ﬁnd &lt;b&gt;")
    assert best.text == " Tom\u00a0can't find &lt;b&gt;"
    assert best.alignment == [(1, 0), (1, 1), (2, 2), (3, 3)]


def test_model_of_a_tokenized_corpus_reads_quote_references():
    line = "a &quot; cat &quot; isn &apos;t"
    tokenizers = learn_tokenizers([line], [line], TextConfig())
    translator = make_scripted_translator(orthography=ORTHOGRAPHY, tokenizers=tokenizers)
    assert translator.translate(line) == translator.model.engine.source_texts == [line]


def test_inline_codes_survive_normalization():
    code = InlineCode("<x/>")
    source = Segment.from_parts(["caf&eacute; ", code, " ﬁsh 1", code, "000"])
    expected = Segment.from_parts(["café ", code, " fish 1", code, "000"])
    assert make_scripted_translator().translate_segments([source]) == [expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("see COVID-19 or 19", "see la covid or 19"),
        ("see Formula 1 or Formula 7", "see F1 or Formula 7"),
        ("see 2.5 mg", "see 2,5 milligrammes"),
    ],
)
def test_glossary_term_takes_precedence_over_a_span(line, expected):
    glossary = {"COVID-19": "la covid", "Formula 1": "F1", "mg": "milligrammes"}
    assert translate_line(make_scripted_translator(glossary=glossary), line) == expected


@pytest.mark.parametrize(
    ("kind", "line", "model_output", "expected"),
    [
        ("word", "I have 1987 dogs.", "I have unheard dogs.", "I have 1987 dogs."),
        ("word", "I have 1987 dogs.", "I have dogs.", "I have 1987 dogs."),
        ("character", "I have 3 dogs.", "J'ai trois chiens.", "J'ai trois chiens."),
        ("character", "At 2:30 here", "A 2 h 30 ici", "A 2 h 30 ici"),
        ("character", "From 1987 to 12", "De 1978 a 12", "De 1987 a 12"),
    ],
)
def test_model_without_placeholders_reads_and_keeps_numbers(kind, line, model_output, expected):
    translator = make_scripted_translator(
        lambda _: model_output, kind, tokenizers=learn_digit_tokenizers(kind)
    )
    assert translate_line(translator, line) == expected
    assert len(translator.model.engine.source_texts[0].split()) == len(line.split())


def learn_digit_tokenizers(kind):
    lines = ["I have dogs.", "J'ai trois chiens, At here: From to De ici 0 1 2 3 7 8 9"]
    return learn_tokenizers(lines, lines, TextConfig(tokenizer=kind))
