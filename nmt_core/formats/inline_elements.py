"""The inline elements of TMX and XLIFF: how they pair, and their text in a corpus."""

import re
from collections import Counter
from collections.abc import Iterator

from nmt_core.formats.markup import (
    PAIRED_CODE_NAMES,
    STANDALONE_CODE_NAMES,
    Element,
    extract_text,
    get_local_name,
    is_deleted,
)
from nmt_core.text.inline_codes import CodeKind, InlineCode, compute_nesting
from nmt_core.text.scanner import MARKUP_KINDS, create_inline_code, scan_spans

PAIRED_CODES_RULES_VERSION = 3  # The first `RULES_VERSION` that follows this module.
_OPENING_NAMES = {"ept": "bpt", "ex": "bx", "ec": "sc", "em": "sm"}  # by closing name
# Angular writes an HTML element as two <x/>, such as START_LINK_1 and CLOSE_LINK.
_ANGULAR_ID = re.compile(r"(START|CLOSE)_(.+?)(?:_\d+)?")


def create_marker_code(element: Element, markup: str) -> InlineCode:
    """Return the code for `element`, one of `STANDALONE_CODE_NAMES`, which may open or close."""
    name, get = get_local_name(element), element.get
    if name == "x" and (angular := _ANGULAR_ID.fullmatch(get("id", ""))):
        kind = CodeKind.OPENING if angular[1] == "START" else CodeKind.CLOSING
        return InlineCode(markup, kind, f"x:{angular[2]}")
    reference = get("rid") or get("startRef") or get("i") or get("id")
    if name in _OPENING_NAMES:
        return InlineCode(markup, CodeKind.CLOSING, f"{_OPENING_NAMES[name]}:{reference}")
    if name in _OPENING_NAMES.values():
        return InlineCode(markup, CodeKind.OPENING, f"{name}:{reference}")
    return InlineCode(markup)


def extract_corpus_text(
    element: Element, code_numbers: dict[object, int], rules_version: int
) -> str:
    """Return the text of `element`, with each inline code as its native markup or a numbered tag.

    The sides of a pair share `code_numbers`, so that a code has the same number in both.
    """
    if not len(element):
        return element.text or ""
    if rules_version < PAIRED_CODES_RULES_VERSION:
        return extract_text(element, code_numbers)
    parts = list(_iterate_parts(element))
    entries = [part for part in parts if not isinstance(part, str)]
    partners = compute_nesting([code for code, _ in entries]).partners
    anonymous_counts: Counter[str] = Counter()
    tags: list[str] = []
    numbers: list[int] = []
    for index, (code, child) in enumerate(entries):
        name = get_local_name(child)
        if partners.get(index, index) < index:
            numbers.append(numbers[partners[index]])
        else:
            # In TMX, `x` identifies a code across languages, and `i` only within one.
            identifier = (
                child.get("id") or child.get("x") or child.get("i") or child.get("startRef")
            )
            anonymous_counts[name] += not identifier
            key = (name, identifier or anonymous_counts[name])
            numbers.append(code_numbers.setdefault(key, len(code_numbers) + 1))
        if index not in partners:
            tags.append(code.markup if _parse_markup(code.markup) else f"<x{numbers[-1]}/>")
            continue
        first, second = (entries[each][0].markup for each in sorted([index, partners[index]]))
        if compute_nesting(_parse_markup(first) + _parse_markup(second)).partners:
            tags.append(code.markup)
        else:
            tags.append(f"<{'/' * (code.kind is CodeKind.CLOSING)}g{numbers[-1]}>")
    remaining_tags = iter(tags)
    return "".join(part if isinstance(part, str) else next(remaining_tags) for part in parts)


def _iterate_parts(element: Element) -> Iterator[str | tuple[InlineCode, Element]]:
    """Yield the text of `element`, and its codes with their native markup. Skip annotations."""
    yield element.text or ""
    for child in element:
        name = get_local_name(child)
        if name in PAIRED_CODE_NAMES:
            yield InlineCode("", CodeKind.OPENING, name), child
            yield from _iterate_parts(child)
            yield InlineCode("", CodeKind.CLOSING, name), child
        elif name not in STANDALONE_CODE_NAMES:
            yield from () if is_deleted(child) else _iterate_parts(child)
        elif name not in ("sm", "em"):
            yield create_marker_code(child, "".join(child.itertext())), child
        yield child.tail or ""


def _parse_markup(text: str) -> list[InlineCode]:
    """Return `text` as a code if it is one tag or placeholder, and otherwise no code."""
    spans = scan_spans(text)
    return [create_inline_code(s) for s in spans if s.kind in MARKUP_KINDS and s.text == text]
