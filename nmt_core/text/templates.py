"""Adapts a stored translation to a source that differs only in numbers or placeholders."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nmt_core.text.inline_codes import CODE_MARKER, CodeKind, InlineCode, Segment, has_same_nesting
from nmt_core.text.number_formatting import convert_digits_to_ascii, format_span, load_locale
from nmt_core.text.scanner import (
    MARKUP_KINDS,
    SEPARATOR_KINDS,
    SpanKind,
    create_inline_code,
    scan_spans,
)
from nmt_core.text.span_patterns import NUMERAL

_NUMERAL = re.compile(rf"(?=\d){NUMERAL}", re.VERBOSE)
# Loading a memory scans only the entries that match this, since scanning is slow.
_PLACEHOLDER_TRIGGER = re.compile(rf"[%{{<$@\[`/{CODE_MARKER}]")
_DIGIT = re.compile(r"\d")
_PLACEHOLDER_KINDS = MARKUP_KINDS - SEPARATOR_KINDS - {SpanKind.CHARACTER_REFERENCE}
# Unicode noncharacters, which stand for the variables in a template.
_NUMBER_SYMBOL = "\ufdec"
_CODE_SYMBOLS = dict(zip(CodeKind, "\ufded\ufdee\ufdef", strict=True))


class Variable(NamedTuple):
    """A number, a placeholder or an inline code of a segment."""

    start: int
    end: int
    value: str | InlineCode  # the digits of a number
    content: str | InlineCode  # as a part of the segment


def compute_template(text: str, inline_codes: tuple[InlineCode, ...] = ()) -> str:
    """Return `text` with single spaces, and with a symbol for the kind of each variable."""
    if _PLACEHOLDER_TRIGGER.search(text):
        segment = Segment(text, inline_codes) if inline_codes else Segment.from_parts([text])
        parts, offset = [], 0
        for start, end, value, _ in _find_placeholders(segment):
            assert isinstance(value, InlineCode)
            parts += [text[offset:start], _CODE_SYMBOLS[value.kind]]
            offset = end
        text = "".join(parts) + text[offset:]
    if _DIGIT.search(text):  # This is several times faster than searching for a numeral.
        text = _NUMERAL.sub(_NUMBER_SYMBOL, text)
    return " ".join(text.split())


def substitute_variables(
    stored_source: Segment,
    stored_target: Segment,
    source: Segment,
    languages: tuple[str | None, str | None],
) -> Segment | None:
    """Return `stored_target` with the variables of `source`, or None if that is ambiguous.

    `stored_source` and `source` have the same template.
    """
    old_variables, new_variables = _find_variables(stored_source), _find_variables(source)
    target_variables = _find_variables(stored_target)
    if _list_kinds(old_variables) != _list_kinds(new_variables):
        return None
    replacements: dict[str | InlineCode, list[tuple[Variable, Variable]]] = defaultdict(list)
    for old, new in zip(old_variables, new_variables, strict=True):
        replacements[old.value].append((old, new))
    target_counts = Counter(variable.value for variable in target_variables)
    for value, pairs in list(replacements.items()):
        if all(old.content == new.content for old, new in pairs):
            del replacements[value]
        elif target_counts[value] != len(pairs):
            return None
        elif isinstance(value, str) and len({new.content for _, new in pairs}) > 1:
            return None  # "2 of 2" does not show which number is which.

    parts: list[Segment | str | InlineCode] = []
    parts += stored_target.split_at_ranges(variable[:2] for variable in target_variables)
    for index, variable in enumerate(target_variables):
        if variable.value not in replacements:
            continue
        old, new = replacements[variable.value].pop(0)
        if isinstance(new.value, InlineCode):
            parts[2 * index + 1] = new.content
        elif _has_same_agreement(stored_source, old, stored_target, variable, new, languages):
            parts[2 * index + 1] = _format_number(source, new, languages)
        else:
            return None
    target = Segment.from_parts(parts)
    # Equal tags are replaced in order, which can pair them differently from the source.
    if replacements and not has_same_nesting(_list_codes(source), _list_codes(target)):
        return None
    return target


def _find_placeholders(segment: Segment) -> list[Variable]:
    text = segment.text
    if not _PLACEHOLDER_TRIGGER.search(text):
        return []
    markers = zip(re.finditer(CODE_MARKER, text), segment.inline_codes, strict=True)
    variables = [Variable(*marker.span(), code, code) for marker, code in markers]
    variables += [
        Variable(span.start, span.end, create_inline_code(span), span.text)
        for span in scan_spans(text.replace(CODE_MARKER, " "))
        if span.kind in _PLACEHOLDER_KINDS and CODE_MARKER not in text[span.start : span.end]
    ]
    return sorted(variables, key=lambda variable: variable.start)


def _find_variables(segment: Segment) -> list[Variable]:
    variables, offset, text = [], 0, segment.text
    for placeholder in [*_find_placeholders(segment), None]:
        for numeral in _NUMERAL.finditer(
            text, offset, placeholder[0] if placeholder else len(text)
        ):
            # Locales differ in their separators and digits.
            digits = re.sub(r"\D", "", convert_digits_to_ascii(numeral[0]))
            variables.append(Variable(*numeral.span(), digits, numeral[0]))
        if placeholder:
            variables.append(placeholder)
            offset = placeholder.end
    return variables


def _list_kinds(variables: Sequence[Variable]) -> list[CodeKind | None]:
    return [each.value.kind if isinstance(each.value, InlineCode) else None for each in variables]


def _list_codes(segment: Segment) -> list[InlineCode]:
    values = (variable.value for variable in _find_placeholders(segment))
    return [value for value in values if isinstance(value, InlineCode)]


def _has_same_agreement(
    stored_source: Segment,
    old: Variable,
    stored_target: Segment,
    translated: Variable,
    new: Variable,
    languages: tuple[str | None, str | None],
) -> bool:
    """Return whether the text after `translated`, the translation of `old`, also suits `new`."""
    following_text = stored_target.text[translated.end : translated.end + 2]
    ending = following_text[:1]
    if (ending.islower() or ending == "ᵉ") and not stored_source.text[old.end :][:1].isalpha():
        return False  # "1er mai" does not give "2er mai".
    if not re.match(r"\s[^\W\d]", following_text):
        return True
    # "2 files" and "5 files" take different forms in Russian. If the source language would have
    # changed its form too, as from 1 to 2, the number governs no noun.
    changes_source, changes_target = (
        _get_plural_category(old, language) != _get_plural_category(new, language)
        for language in languages
    )
    return changes_source or not changes_target


def _get_plural_category(number: Variable, language: str | None) -> str:
    locale, text = load_locale(language), str(number.content)
    if locale is None or not text.isdecimal() or len(text) > 18:
        return "other"
    return str(locale.plural_form(int(text)))


def _format_number(
    source: Segment, number: Variable, languages: tuple[str | None, str | None]
) -> str:
    """Return `number` for the target locale, unless it is part of a version or another name."""
    text = str(number.content)
    for span in [] if text.isdecimal() else scan_spans(source.text, languages[0]):
        if span.kind is SpanKind.NUMBER and span.start <= number.start < span.end:
            return format_span(span._replace(text=text), *languages)
    return text
