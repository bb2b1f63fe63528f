"""Translates running text so that its inline codes stay valid."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from nmt_core.text.inline_codes import (
    CODE_MARKER,
    InlineCode,
    Segment,
    compute_nesting,
    has_same_nesting,
)

type TranslateSegments = Callable[[list[Segment]], Sequence[Segment]]


def translate_prose(segments: Iterable[Segment], translate: TranslateSegments) -> list[Segment]:
    """Return the translation of each of `segments`.

    If a translation loses an inline code or changes their nesting, the text between the codes is
    translated in fragments instead.
    """
    segments = list(segments)
    translations = translate_distinct(segments, translate)
    invalid_segments = {
        source: source.split_at_ranges(m.span() for m in re.finditer(CODE_MARKER, source.text))
        for source, translation in translations.items()
        if not _has_same_codes(source, translation)
    }
    fragments = translate_distinct(
        (part for parts in invalid_segments.values() for part in parts), translate
    )
    fragments = {source: result for source, result in fragments.items() if not result.inline_codes}
    for source, parts in invalid_segments.items():
        translations[source] = Segment.from_parts(fragments.get(part, part) for part in parts)
    return [translations.get(segment, segment) for segment in segments]


def translate_distinct(
    segments: Iterable[Segment], translate: TranslateSegments
) -> dict[Segment, Segment]:
    """Translate each distinct segment that has letters, and preserve its surrounding whitespace."""
    sources = [each for each in dict.fromkeys(segments) if any(map(str.isalpha, each.text))]
    inputs = [Segment(source.text.strip(), source.inline_codes) for source in sources]
    return {
        source: Segment(source.text.replace(source.text.strip(), text, 1), result.inline_codes)
        for source, result in zip(sources, translate(inputs) if inputs else [], strict=True)
        if (text := result.text.strip())
    }


def _has_same_codes(source: Segment, translation: Segment) -> bool:
    expected, actual = source.inline_codes, translation.inline_codes
    return _count_edges(expected) == _count_edges(actual) and has_same_nesting(expected, actual)


def _count_edges(codes: Sequence[InlineCode]) -> Counter[tuple[InlineCode | None, InlineCode]]:
    """Count each code with its parent: an image that moves out of a link changes the document."""
    partners = compute_nesting(codes).partners
    edges: Counter[tuple[InlineCode | None, InlineCode]] = Counter()
    parents: list[InlineCode | None] = [None]
    for index, code in enumerate(codes):
        edges[parents[-1], code] += 1
        if partners.get(index, index) > index:
            parents.append(code)
        elif index in partners:
            parents.pop()
    return edges
