"""Formats numbers and times of day for the target locale. Babel is imported on first use."""

import datetime
import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING

from nmt_core.text.scanner import SpanKind, TypedSpan
from nmt_core.text.span_patterns import NUMBER_SPACES, NUMERAL

if TYPE_CHECKING:
    from babel import Locale

# Babel rounds to the 28 digits of the default decimal context.
MAX_GROUPED_DIGITS = 27
_SEPARATOR_VARIANTS = str.maketrans(dict.fromkeys(NUMBER_SPACES, " ") | {"’": "'"})
_TIME = r"(?i)(\d+)(?:\s?[:.h]\s?(\d\d))?\s?(?:([ap])\.?\s?m\.?)?"


def format_span(span: TypedSpan, source_language: str | None, target_language: str | None) -> str:
    """Return the text that replaces the placeholder of `span` in a translation.

    This is `span.text` for other kinds than NUMBER and TIME, for an unknown locale, and for text
    that is ambiguous or invalid in the source locale.
    """
    if span.kind is SpanKind.TIME:
        return _format_time(span.text, target_language)
    if span.kind is SpanKind.NUMBER and re.search(r"\d[.,'’\s]\d|(?![0-9])\d", span.text):
        return _format_number(span.text, source_language, target_language)
    return span.text


@lru_cache(maxsize=64)
def load_locale(language: str | None) -> Locale | None:
    """Return the locale of a code such as "fr", "fra" or "pt-BR", or None if CLDR lacks it."""
    if not language:
        return None
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(language.replace("-", "_"))
    except ValueError, UnknownLocaleError:
        return None


def convert_digits_to_ascii(text: str) -> str:
    if text.isascii():
        return text
    return re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)


def parse_time(text: str) -> datetime.time | None:
    """Return the value of a TIME span, or None if it is a range or has seconds."""
    match = re.fullmatch(_TIME, text)
    if match is None:
        return None
    hour = int(match[1])
    if match[3]:
        hour = hour % 12 + 12 * (match[3].lower() == "p")
    return datetime.time(hour, int(match[2] or 0))


def _format_time(text: str, target_language: str | None) -> str:
    """Only a time with a.m. or p.m. is unambiguous: "2:30" can be a duration or a score."""
    if "m" not in text.lower():
        return text
    time, locale = parse_time(text), load_locale(target_language)
    if time is None or locale is None:
        return text
    from babel.dates import format_time
    from babel.units import format_unit

    pattern = locale.time_formats["short"].pattern
    if not re.search(r"\d[:.]\d", text):
        hour_pattern = locale.datetime_skeletons["H" if "H" in pattern else "h"].pattern
        if hour_pattern.strip("H"):
            pattern = hour_pattern.replace("HH", "H")
        else:
            # A bare hour would not read as a time. Locales that abbreviate it as "h" write "21 h".
            hours = format_unit(time.hour, "duration-hour", "short", locale=locale)
            if hours.split()[-1] == "h":
                return hours
    return format_time(time, pattern, locale=locale)


def _format_number(text: str, source_language: str | None, target_language: str | None) -> str:
    source, target = load_locale(source_language), load_locale(target_language)
    if source is None or target is None or source == target:
        return text
    parts = re.split(f"(?x)({NUMERAL})", convert_digits_to_ascii(text))
    for index in range(1, len(parts), 2):
        numeral = _format_numeral(parts[index], source, target)
        if numeral is None:
            return text
        parts[index] = numeral
    return "".join(parts)


def _format_numeral(numeral: str, source: Locale, target: Locale) -> str | None:
    """Return None if the separators of `numeral` are invalid in the `source` locale."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    decimal_symbol = get_decimal_symbol(source)
    numeral = numeral.replace("٫", decimal_symbol).replace("٬", get_group_symbol(source))
    integer, has_fraction, fraction = numeral.partition(decimal_symbol)
    if has_fraction and not fraction.isdecimal():
        return None
    if not integer.isdecimal():
        digits = re.sub(r"\D", "", integer)
        if len(digits) > MAX_GROUPED_DIGITS:
            return None
        expected = _group_digits(digits, source).translate(_SEPARATOR_VARIANTS)
        if integer.translate(_SEPARATOR_VARIANTS) != expected:
            return None
        integer = _group_digits(digits, target)
    return integer + get_decimal_symbol(target) + fraction if has_fraction else integer


def _group_digits(digits: str, locale: Locale) -> str:
    from babel.numbers import format_decimal, get_group_symbol

    # Babel strips pairs of apostrophes from its result, and Swiss locales group with those.
    grouped = format_decimal(int(digits), locale.decimal_formats[None], locale="en")
    return grouped.replace(",", get_group_symbol(locale))
