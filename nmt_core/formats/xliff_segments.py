"""Converts between the content of an XLIFF source or target and a `Segment`."""

import re
from collections.abc import Iterator
from itertools import count, groupby
from typing import NamedTuple

from nmt_core.formats.inline_elements import create_marker_code
from nmt_core.formats.markup import STANDALONE_CODE_NAMES, Element, get_local_name, is_deleted
from nmt_core.formats.xliff import is_translatable
from nmt_core.formats.xliff_states import PHRASE_CONFIRMED
from nmt_core.formats.xml_editor import XmlEditor
from nmt_core.formats.xml_source import escape_text
from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment, compute_nesting

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_PHRASE_TAG = re.compile(r"(\{\w{1,8}>|<\w{1,8}\})")  # Phrase writes a pair as {1>text<1}.


class _Part(NamedTuple):
    content: str | InlineCode
    is_protected: bool


class SegmentExtractor:
    """Extracts the sources of one unit, in order: an annotation can span several segments."""

    def __init__(self, editor: XmlEditor, unit: Element) -> None:
        self._editor, self._is_translatable = editor, is_translatable(unit)
        self._has_phrase_tags = PHRASE_CONFIRMED in unit.attrib
        self._pair_ids = count()
        # The `translate` value of each open annotation that has one, innermost last.
        self._annotations: dict[object, bool] = {}

    def extract_segment(self, source: Element) -> Segment:
        """Return the translatable text of `source`, with everything else as verbatim codes."""
        segment = Segment.from_parts(_merge_protected(self._extract_parts(source)))
        partners = compute_nesting(segment.inline_codes).partners
        # A marker without a partner here must stay before or after the code that contains it.
        codes = tuple(
            code if index in partners or code.pair_id is None else code._replace(is_ordered=True)
            for index, code in enumerate(segment.inline_codes)
        )
        spaces = (node.get(_XML_SPACE) for node in (source, *source.iterancestors()))
        if next(filter(None, spaces), None) == "preserve":
            return Segment(segment.text, codes)
        text = re.sub("[ \t\r\n]+", _normalize_whitespace, segment.text)
        return Segment(text, codes)

    def _is_protected(self) -> bool:
        return not next(reversed(self._annotations.values()), self._is_translatable)

    def _extract_parts(self, element: Element) -> list[_Part]:
        parts = list(self._convert_text(element.text))
        for child in element:
            parts += self._convert_element(child)
            parts += self._convert_text(child.tail)
        return parts

    def _convert_text(self, text: str | None) -> Iterator[_Part]:
        if not text:
            return
        for index, part in enumerate(_PHRASE_TAG.split(text) if self._has_phrase_tags else [text]):
            content: str | InlineCode = part
            if index % 2:
                kind = CodeKind.OPENING if part[0] == "{" else CodeKind.CLOSING
                content = InlineCode(escape_text(part), kind, part[1:-1])
            yield _Part(content, self._is_protected())

    def _convert_element(self, element: Element) -> list[_Part]:
        start, content_start, content_end, end = self._editor.offsets[element]
        get_text, name = self._editor.get_text, get_local_name(element)
        is_ordered = element.get("canReorder") in ("no", "firstNo")
        translate = "no" if element.get("mtype") == "protected" else element.get("translate")
        key = element.get("id") if name == "sm" else element
        if translate:
            self._annotations[key] = translate != "no"
        is_protected = self._is_protected()
        is_marker = name in STANDALONE_CODE_NAMES or content_start == end or is_deleted(element)
        parts = [] if is_marker else self._extract_parts(element)
        if name != "sm":
            self._annotations.pop(element.get("startRef") if name == "em" else key, None)
        if is_marker:
            code = create_marker_code(element, get_text(start, end))
            return [_Part(code._replace(is_ordered=is_ordered), is_protected)]
        if is_protected and all(part.is_protected for part in parts):
            is_ordered = is_ordered or _needs_order(parts)
            return [_Part(InlineCode(get_text(start, end), is_ordered=is_ordered), True)]
        pair_id = next(self._pair_ids)
        opening = InlineCode(get_text(start, content_start), CodeKind.OPENING, pair_id, is_ordered)
        closing = InlineCode(get_text(content_end, end), CodeKind.CLOSING, pair_id, is_ordered)
        return [_Part(opening, False), *parts, _Part(closing, False)]


def _normalize_whitespace(run: re.Match[str]) -> str:
    """A line break before indentation is the layout of the XML. Another is part of the text."""
    return "\n" * run[0].count("\n") if run[0].endswith("\n") else " "


def _merge_protected(parts: list[_Part]) -> Iterator[str | InlineCode]:
    """Yield each run of protected `parts` as one code, between its surrounding whitespace."""
    for is_protected, group in groupby(parts, lambda part: part.is_protected):
        run = list(group)
        if not is_protected:
            yield from (part.content for part in run)
            continue
        markup = Segment.from_parts(part.content for part in run).serialize_parts(escape_text)
        before, content, after = markup.partition(markup.strip(" ") or markup)
        yield from (before, InlineCode(content, is_ordered=_needs_order(run)), after)


def _needs_order(parts: list[_Part]) -> bool:
    codes = [part.content for part in parts if isinstance(part.content, InlineCode)]
    partners, parents = compute_nesting(codes)
    return len(partners) < len(parents) or any(code.is_ordered for code in codes)
