import subprocess
import sys
from decimal import Decimal
from random import Random

import pytest
from babel.numbers import format_decimal

from nmt_core.text.number_formatting import format_span
from nmt_core.text.scanner import scan_spans


def format_text(text, source_language, target_language):
    (span,) = scan_spans(text, source_language)
    assert span.text == text
    return format_span(span, source_language, target_language)


@pytest.mark.parametrize(
    ("text", "source_language", "target_language", "expected"),
    [
        ("1,250.50", "en", "fr", "1\u202f250,50"),
        ("1.250,5", "deu", "en-US", "1,250.5"),
        ("1 250,5", "fr", "de", "1.250,5"),
        ("-1.5–2.0 mg", "en", "fr", "-1,5–2,0 mg"),
        ("12500.25", "en", "de", "12500,25"),
        ("١٬٢٥٠٫٥", "ar", "en", "1,250.5"),
        ("1,234,567", "en", "de-CH", "1'234'567"),
        ("12,34,567.5", "hi", "en", "1,234,567.5"),
        ("１２", "zh", "en", "12"),
        ("7:30pm", "en", "fr", "19:30"),
        ("12:05am", "en", "de", "00:05"),
        ("12pm", "en", "de", "12 Uhr"),
        ("9pm", "en", "fr", "21 h"),
        ("9pm", "en", "ru", "21:00"),
    ],
)
def test_span_is_formatted_for_the_target_locale(text, source_language, target_language, expected):
    assert format_text(text, source_language, target_language).split() == expected.split()


@pytest.mark.parametrize(
    "text", ["1987", "007", "1,5", "0,125", "1,2,3", "5 300", "1.2.3", "2:30", "9-11am", "10²"]
)
def test_ambiguous_or_ungrouped_text_is_copied(text):
    assert format_text(text, "en", "fr") == text


@pytest.mark.parametrize("languages", [(None, "fr"), ("en", None), ("en", "xx"), ("s r c", "fr")])
def test_unknown_locale_copies_the_text(languages):
    assert format_text("1,250.5", *languages) == "1,250.5"


def test_value_and_trailing_zeros_are_preserved():
    rng = Random(0)
    for _ in range(500):
        languages = rng.sample(["en", "fr", "de", "es", "zh", "ru"], 2)
        value = Decimal(rng.randrange(10 ** rng.randint(1, 14))) / 1000
        pattern = "#,##0" + rng.choice(["", ".0", ".000"])
        text, expected = (format_decimal(value, pattern, locale=each) for each in languages)
        assert format_text(text, *languages) == expected, languages


def test_plain_integer_does_not_import_babel():
    program = (
        "import sys; from nmt_core.text.number_formatting import format_span;"
        "from nmt_core.text.scanner import scan_spans;"
        "print(format_span(scan_spans('in 1987')[0], 'en', 'fr'), 'babel' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1987 False\n"
