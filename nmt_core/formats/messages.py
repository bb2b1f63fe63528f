"""Translates software messages so that their placeholders and inline codes stay valid."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from nmt_core.formats.accelerators import insert_accelerator, remove_accelerator
from nmt_core.formats.message_syntax import (
    find_placeholders,
    is_copied,
    mask_syntax,
    split_at_placeholders,
    unmask_syntax,
)
from nmt_core.formats.prose import TranslateSegments, translate_distinct
from nmt_core.text.inline_codes import InlineCode, Segment, has_same_nesting
from nmt_core.text.scanner import SpanKind, scan_spans

# Translatable text at the even indices, alternating with text to preserve at the odd indices.
type Parts = list[Segment]

# These fields take their arguments by position, so they must not be reordered.
_POSITIONAL_FIELD = re.compile(r"%(?![%({<]|\d+\$|L?(?:\d+|n)\Z|\w+%\Z).*|\{(?:[:!].*)?\}")
# Vue I18n, Laravel and Symfony separate plural forms with a vertical bar.
_SEPARATOR = re.compile(r"[\r\n\t]+|\|(?![^{}<>`]{0,100}[}>`])")
_SYNTAX_CHARACTERS = "%{}|@\n"


def translate_messages(
    messages: Iterable[Segment], translate: TranslateSegments, has_accelerators: bool = True
) -> list[Segment]:
    """Return the translation of each message, translating one line at a time.

    If `has_accelerators`, a label such as "&Open" or "_Open" keeps exactly one accelerator.
    """
    split_messages = [_split_into_lines(message) for message in messages]
    labels = {
        line: remove_accelerator(line) if has_accelerators else (line, None)
        for line in _list_distinct_parts(split_messages)
        if not is_copied(line.text.strip())
    }
    translations = _translate_lines([label for label, _ in labels.values()], translate)
    lines = {
        line: insert_accelerator(translation, accelerator) if accelerator else translation
        for line, (label, accelerator) in labels.items()
        if (translation := translations.get(label, label)) != label
    }
    return [_join_parts(parts, lines) for parts in split_messages]


def _translate_lines(lines: list[Segment], translate: TranslateSegments) -> dict[Segment, Segment]:
    """Return a valid translation of each line for which there is one.

    If the translation of a line loses a placeholder, or breaks their order or nesting, the text
    between the placeholders is translated in fragments instead.
    """
    translations = _translate_with_masks(lines, translate)
    invalid_lines = {
        source: split_at_placeholders(source)
        for source, translation in translations.items()
        if not is_valid_translation(source, translation)
    }
    results = _translate_with_masks(_list_distinct_parts(invalid_lines.values()), translate)
    # A placeholder that the model inserts into a fragment would invalidate the line again.
    fragments = {
        source: result for source, result in results.items() if is_valid_translation(source, result)
    }
    for source, parts in invalid_lines.items():
        joined = unmask_syntax(source, _join_parts(parts, fragments))
        translations[source] = joined if is_valid_translation(source, joined) else source
    return translations


def _list_distinct_parts(part_lists: Iterable[Parts]) -> list[Segment]:
    return list(dict.fromkeys(part for parts in part_lists for part in parts[::2]))


def _translate_with_masks(
    segments: Iterable[Segment], translate: TranslateSegments
) -> dict[Segment, Segment]:
    """Like `translate_distinct`, with the syntax of each message masked."""

    def translate_masked(sources: list[Segment]) -> list[Segment]:
        inputs = list(map(mask_syntax, sources))
        return [
            source if result == masked else unmask_syntax(source, result)
            for source, masked, result in zip(sources, inputs, translate(inputs), strict=True)
        ]

    return translate_distinct(filter(_has_letters, segments), translate_masked)


def _has_letters(segment: Segment) -> bool:
    return any(any(map(str.isalpha, part.text)) for part in split_at_placeholders(segment)[::2])


def _split_into_lines(message: Segment) -> Parts:
    """Split at each `_SEPARATOR`, except in an ICU message, whose syntax can span lines."""
    ranges = [match.span() for match in _SEPARATOR.finditer(message.text)]
    if ranges and any(span.kind is SpanKind.ICU_SYNTAX for span in scan_spans(message.text)):
        return [message]
    return message.split_at_ranges(ranges)


def _join_parts(parts: Parts, translations: Mapping[Segment, Segment]) -> Segment:
    return Segment.from_parts(
        part if index % 2 else translations.get(part, part) for index, part in enumerate(parts)
    )


def is_valid_translation(source: Segment, translation: Segment) -> bool:
    """Return whether `translation` has the placeholders of `source`, and no other syntax."""
    expected, actual = (
        list(find_placeholders(segment).values()) for segment in (source, translation)
    )
    return (
        Counter(code.markup for code in expected) == Counter(code.markup for code in actual)
        and Counter(source.inline_codes) == Counter(translation.inline_codes)
        and all(source.text.count(c) == translation.text.count(c) for c in _SYNTAX_CHARACTERS)
        and _list_positional_fields(expected) == _list_positional_fields(actual)
        and has_same_nesting(expected, actual)
    )


def _list_positional_fields(placeholders: Iterable[InlineCode]) -> list[str]:
    return [
        code.markup
        for code in placeholders
        if code.is_ordered or _POSITIONAL_FIELD.fullmatch(code.markup)
    ]
