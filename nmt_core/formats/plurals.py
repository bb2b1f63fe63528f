"""Adapts the plural forms of a message to the CLDR categories of the target language."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from nmt_core.formats.message_syntax import find_placeholders
from nmt_core.text.inline_codes import Segment
from nmt_core.text.number_formatting import load_locale

MAX_COUNT = 1000  # Categories of larger numbers only, such as French `many`, are not required.

_ICU_PLURAL_START = re.compile(r"\{\s*\w+\s*,\s*plural\s*,(?!\s*offset:)")
_ICU_SELECTOR = re.compile(r"\s*+([^\s{}]++)\s*+(?=\{)")
_BRACE = re.compile("[{}]")


def list_missing_categories(categories: Collection[str], language: str | None) -> list[str]:
    """Return the categories that integers have in `language`, and that are not in `categories`."""
    return [each for each in dict.fromkeys(_list_categories(language)) if each not in categories]


def select_singular_source(singular: Segment, plural: Segment, language: str | None) -> Segment:
    """Return the source of the category `one`, which also serves 21 in Russian and 0 in French.

    In those languages it needs the count: "%d car" for "One car" and "%d cars".
    """
    if _list_categories(language).count("one") <= 1:
        return singular
    expected = _list_placeholders(plural)
    if len(_list_placeholders(singular)) >= len(expected):
        return singular
    fields = [plural.text[start:end] for start, end in find_placeholders(plural)]
    counted = create_counted_singular(singular, plural, fields)
    return counted if _list_placeholders(counted) == expected else plural


def create_counted_singular(singular: Segment, plural: Segment, fields: Collection[str]) -> Segment:
    """Return `singular` with each word of `plural` that contains one of `fields`.

    If their words do not correspond, return `plural`.
    """
    words, plural_words = (
        each.split_at_ranges(match.span() for match in re.finditer(r"\s+", each.text))
        for each in (singular, plural)
    )
    if len(words) != len(plural_words):
        return plural
    return Segment.from_parts(
        plural_word if any(field in plural_word.text for field in fields) else word
        for word, plural_word in zip(words, plural_words, strict=True)
    )


def restrict_icu_singulars(message: Segment, language: str | None) -> Segment:
    """Replace the selector `one` with `=1` where its branch omits a count that may not be 1."""
    if "plural" not in message.text or _list_categories(language).count("one") <= 1:
        return message
    text = message.text
    for start in reversed(list(_ICU_PLURAL_START.finditer(text))):
        branches = {each[1]: (each, body) for each, body in _iterate_branches(text, start.end())}
        if branches.keys() & {"=1", "one", "other"} == {"one", "other"}:
            (selector, singular), (_, plural) = branches["one"], branches["other"]
            if _count_arguments(singular) < _count_arguments(plural):
                text = f"{text[: selector.start(1)]}=1{text[selector.end(1) :]}"
    return Segment(text, message.inline_codes)


@cache
def _list_categories(language: str | None) -> list[str]:
    """Return the category of each count up to `MAX_COUNT`, or none for an unknown language."""
    locale = load_locale(language)
    return list(map(locale.plural_form, range(MAX_COUNT + 1))) if locale else []


def _list_placeholders(segment: Segment) -> list[str]:
    return [code.markup for code in find_placeholders(segment).values()]


def _count_arguments(branch: str) -> int:
    return branch.count("#") + len(find_placeholders(Segment.from_parts([branch])))


def _iterate_branches(text: str, offset: int) -> Iterator[tuple[re.Match[str], str]]:
    """Yield the selector and the text of each branch that follows `offset`."""
    while selector := _ICU_SELECTOR.match(text, offset):
        depth = 0
        for brace in _BRACE.finditer(text, selector.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                break
        offset = brace.end()
        yield selector, text[selector.end() + 1 : brace.start()]
