from itertools import pairwise
from random import Random

import pytest

from nmt_core.text.placeholders import assign_placeholders
from nmt_core.text.scanner import SpanKind, is_count_field, pair_tags, scan_spans
from nmt_core.text.tokens import PLACEHOLDERS

# Each # is replaced by a random digit from 1 to 9.
TEMPLATES = {
    SpanKind.NUMBER: [
        *["#", "-##", "−#.#", "+#", "±#", "#,###.##", "#.###,#", "# ### ###", "#½", "¾", "# 1/2"],
        *["#/#", "##²", "#.#e-#", "# × 10⁻³", "#^#", "#–#", "####-####", "#x#", "-$#", "٣٫٥"],
        *["# mg", "##kg", "#.# km/h", "## m²", "-#°C", "#-## ml", "##GB", "１２"],
    ],
    SpanKind.TIME: ["#:30pm", "#PM", "#.15 pm", "1#:45", "#-#pm", "1# h 30", "#:05:5#"],
    SpanKind.IDENTIFIER: [
        *["A#-00###-XK", "COVID-##", "B###", "v#.#.#", "#.#.##", "192.168.10#.200", "#f#a#c"],
        *["+# (###) ###-####", "+## # ## ## ## ##", "(###) ###-####", "0## ### ###", "#D"],
        *["20##-0#-1#", "read_me.cfg", "/usr/bin/env", r"C:\new\table", "@ann", "INV-20##-##"],
    ],
    SpanKind.OPTION: ["--help", "--dry-run", "--size=##", "-f", "-X", "-rf"],
    SpanKind.CODE: [
        *["`x = #`", "``a b``", "<code>a <b>c</b></code>", '<script>if (a < #) f("b");</script>'],
        '<span translate="no">a <span>b</span> c</span>',
    ],
    SpanKind.FIELD: [
        *["%s", "%#$s", "%(name)s", "%#", "%name%", "{#}", "{}", "{name: >#}", "{day, date}"],
        *["{{ user.name }}", "${HOME}", "$HOME", "@(user)", "[X#X]", "[NAME]", "{% if a %}"],
    ],
    SpanKind.NUMERIC_FIELD: [
        "%d",
        "%.#f",
        "%(count)d",
        "%lu",
        "{count}",
        "{{ fileCount }}",
        "%{n}",
        "{size, number}",
        "{0:,d}",
    ],
    SpanKind.URL: ["https://a.example/b_(c)?d=#&e=#", "www.a.example", "example.com/b", "a.json"],
    SpanKind.EMAIL: ["first.last+#@mail.example.org"],
    SpanKind.TAG: ["<b>", "</i>", "<a title=\"a > b\" id='#<'>", '<img src="a.png"/>', "<#>"],
    SpanKind.BLOCK_TAG: ["<br>", "</p>", '<div class="a">'],
    SpanKind.CHARACTER_REFERENCE: ["&amp;", "&lt;"],
    SpanKind.MARKUP: ["______", "<!-- a > b -->", PLACEHOLDERS[0]],
    SpanKind.LINE_BREAK: [r"\n", r"\r\n"],
}
CONTEXTS = [
    ("en", "We saw ", " there."),
    ("en", "See (", "), or not."),
    ("en", "It is ", "."),
    ("de", "Wir sahen ", ", oder?"),
    ("es", "¿Es ", "?"),
    ("ar", "رأينا ", " هناك."),
    ("zh", "我们看到", "。"),
]


def scan_texts(text, language="en"):
    return [span.text for span in scan_spans(text, language)]


@pytest.mark.parametrize("kind", TEMPLATES)
def test_span_is_found_whole_in_every_context(kind):
    rng = Random(0)
    for template in TEMPLATES[kind] * 5:
        for language, prefix, suffix in CONTEXTS:
            text = "".join(rng.choice("123456789") if each == "#" else each for each in template)
            spans = scan_spans(prefix + text + suffix, language)
            assert [(span.text, span.kind) for span in spans] == [(text, kind)], prefix


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("the 21st of the mid-1990s", "en", ["21", "1990"]),
        ("THE 21ST CENTURY", "en", ["21"]),
        ("a 10-year-old paid $5 million, or £4m", "en", ["10", "5", "4"]),
        ("10%-20%, a 5%drop", "en", ["10", "20", "5"]),
        ("3 t-shirts and 5 gallons", "en", ["3", "5"]),
        ("We open at 9 a.m.", "en", ["9 a.m"]),
        ("at 9 am today", "en", ["9 am"]),
        ("am 3. Mai um 9 am Abend", "de", ["3", "9"]),
        ("en 2005 l'Union", "fr", ["2005"]),
        ("Ven -dijo él- en 2005 ha", "es", ["2005"]),
        ("Run ls -la now", "en", ["-la"]),
        ("温度是-5度，重3kg的", "zh", ["-5", "3kg"]),
        ("Wait... what? Save As…", "en", ["…"]),
        ("Wait... Done", "en", ["..."]),
        ("![A cat](a.png) and [b](c)", "en", ["![", "](a.png)", "[", "](c)"]),
        ("the <code> element", "en", ["<code>"]),
        (
            "{n, plural, =0 {no {a}} other {# files}} #",
            "en",
            ["{n, plural, =0 {", "{a}", "} other {", "#", "}}"],
        ),
    ],
)
def test_affixes_and_wordings_remain_translatable(text, language, expected):
    assert scan_texts(text, language) == expected


@pytest.mark.parametrize(
    "text",
    ["a < b and c > d", "e.g. and/or", "man &apos;s", "R&D; so", "-Yes, well-known - ok", "[sic]"],
)
def test_prose_has_no_span(text):
    assert scan_texts(text) == []


@pytest.mark.parametrize(
    "text",
    [
        *("Use Python 3.12 now", "Ubuntu 20.04", "Ubuntu 20.04 is old.", "It needs TLS 1.3."),
        *("HTTP/1.1", "Apache-2.0", "(iOS 17.2)", "Python >= 3.12", "Spring 5.3", "2.1 Setup"),
        *("see section 4.2", "glibc 2.35 or later", "Python 3.9, 3.10 and 3.11", "Java 1.6–1.8"),
    ],
)
def test_version_or_section_number_is_an_identifier(text):
    assert {span.kind for span in scan_spans(text, "en")} == {SpanKind.IDENTIFIER}


@pytest.mark.parametrize(
    "text",
    [
        *(
            "3.12",
            "for 3.12 seconds",
            "About 2.5 people",
            "Nearly 2.5",
            "Pour 1.5 cups",
            "USD 3.50",
        ),
        *(
            "In France 2.5 million",
            "It fell. 2.5 was low",
            "Growth 2.5%",
            "Weight: 2.5",
            "Tom 2.5 kg",
        ),
    ],
)
def test_other_decimal_is_a_number(text):
    assert {span.kind for span in scan_spans(text, "en")} == {SpanKind.NUMBER}


def test_count_fields_of_catalogs_are_recognized():
    counts = [
        "%n",
        "%Ln",
        "%<size>d",
        "%<PRIu64>",
        "%'d",
        ":count",
        '<xliff:g id="a">%1$d</xliff:g>',
    ]
    others = ["%s", "%1", "{name}", "{account}", "{number}", ":name", "<xliff:g>%s</xliff:g>"]
    assert list(filter(is_count_field, counts + others)) == counts


def test_spans_are_ordered_disjoint_and_cover_every_digit():
    rng = Random(1)
    fragments = [*"01٣ aAmh.,:-/<>{}[]()%$@&#_`\\\"'中…", "pm", "<code>", "</code>", "{n,select,a{"]
    for _ in range(5000):
        text = "".join(rng.choices(fragments, k=rng.randint(1, 20)))
        spans = scan_spans(text, rng.choice(["en", None]))
        assert all(span.text and text[span.start : span.end] == span.text for span in spans)
        assert all(first.end <= second.start for first, second in pairwise(spans))
        covered = "".join(span.text for span in spans)
        assert sum(map(str.isdecimal, covered)) == sum(map(str.isdecimal, text)), text


def test_only_nested_tags_and_links_are_paired():
    spans = scan_spans("<b>a<i>b</b></i> [c](d) <u>")
    texts = {span.start: span.text for span in spans}
    pairs = [(texts[start], texts[end]) for start, end in pair_tags(spans).items() if start < end]
    assert pairs == [("<b>", "</b>"), ("[", "](d)")]


def test_quantities_count_down_and_other_spans_count_up():
    expected = [PLACEHOLDERS[index] for index in (7, 0, 6, 1)]
    assert assign_placeholders([True, False, True, False]) == expected
