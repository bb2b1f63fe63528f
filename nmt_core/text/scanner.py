"""Finds the typed spans of a line: text that is copied or reformatted, and never translated."""

import re
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from nmt_core.text.inline_codes import CodeKind, InlineCode, compute_nesting
from nmt_core.text.span_patterns import COUNT_FIELD, TAG_ATTRIBUTES, TRIGGER, compile_span_pattern


class SpanKind(StrEnum):
    NUMBER = auto()  # with its sign, fraction, exponent, range and unit symbol
    TIME = auto()
    IDENTIFIER = auto()  # also versions, numeric dates, phone numbers, paths and @names
    OPTION = auto()
    CODE = auto()  # with its backticks or its tags
    FIELD = auto()  # of a format string or a template
    NUMERIC_FIELD = auto()  # %d, {count}, and # in an ICU plural
    URL = auto()  # also domain names and file names
    EMAIL = auto()
    TAG = auto()  # inline HTML or XML
    LINK = auto()  # the syntax on either side of the text of a Markdown link or image
    CHARACTER_REFERENCE = auto()
    MARKUP = auto()  # comments, declarations, form blanks and reserved noncharacters
    BLOCK_TAG = auto()
    ICU_SYNTAX = auto()
    LINE_BREAK = auto()  # the escape sequences \n, \r and \t
    ELLIPSIS = auto()  # at the end of a sentence


# These end a segment and are copied between segments, so they take no placeholder.
SEPARATOR_KINDS = frozenset(
    {SpanKind.BLOCK_TAG, SpanKind.ICU_SYNTAX, SpanKind.LINE_BREAK, SpanKind.ELLIPSIS}
)
# These are tokens of the sentence that a reader sees. The other kinds mean something to a program.
WORD_KINDS = frozenset({SpanKind.NUMBER, SpanKind.TIME, SpanKind.IDENTIFIER, SpanKind.OPTION})
MARKUP_KINDS = frozenset(SpanKind) - WORD_KINDS - {SpanKind.ELLIPSIS}


class TypedSpan(NamedTuple):
    start: int
    end: int
    text: str
    kind: SpanKind
    unit_length: int = 0  # characters of the unit symbol that ends a NUMBER, with its space


_GROUP_KINDS = {kind.value: kind for kind in SpanKind} | {
    "variable": SpanKind.FIELD,
    "suffixed_number": SpanKind.IDENTIFIER,
    "icu_number": SpanKind.NUMERIC_FIELD,
    **dict.fromkeys(("icu_start", "icu_next", "icu_end"), SpanKind.ICU_SYNTAX),
}
_CODE_ELEMENTS = frozenset({"code", "kbd", "samp", "var", "tt", "script", "style"})
_BLOCK_ELEMENTS = frozenset(
    {"p", "br", "hr", "div", "ul", "ol", "dl", "li", "dt", "dd", "table", "tr", "td", "th", "thead"}
    | {"tbody", "blockquote", "pre", "html", "head", "title", "body", "section", "article", "nav"}
    | {"header", "footer", "option", "h1", "h2", "h3", "h4", "h5", "h6"}
)
# These are compiled on first use, which keeps the import fast.
_NO_TRANSLATE = r"""(?i)\stranslate\s*=\s*["']?no\b|\bnotranslate\b"""
_DOTTED_IDENTIFIER = (
    r"(?!\d{1,3}(?:\.\d{3})+$)\d+(?:\.\d+){2,}"  # not digit grouping
    r"|(?:(?:25[0-5]|2[0-4]\d|1\d\d)\.){2}\d{3}\.\d{3}"  # an IPv4 address that resembles it
    r"|\d+(?:[-/]\d+){2,}"
)
# A decimal after one of these, or after a name, is a version or a reference.
_REFERENCE_WORD = (
    r"(?i)versi[oó]ne?s?|v\.|(?:release|section|chapter|figure|table|clause|step|rule)s?|fig\.|§"
)
_CURRENCY_CODES = frozenset({"USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "CNY", "INR"})
# At the start of a sentence, a capital does not show that a word is a name.
_QUANTITY_INTRODUCER = """(?x) Approximately | Nearly | Only | Roughly | Exactly
    | A | An | The | Another | About | Around
    | Almost | Over | Under | Some | Just | At | In | On | Of | With | Within | For | From | To | By
    | After | And | But | Or | Add | Use | Take | Wait | Average | Total | Price"""
_MEASURE_WORD = r"""(?x) [ ]? (?: % | (?: per[ ]?cent | [mb]illion | thousand | time | point
    | second | minute | hour | day | week | month | year | mile | inche | cup | degree | star
    | (?:kilo|centi|milli)?(?:met(?:er|re)|gram|lit(?:er|re)) | dollar | euro | pound ) s?\b )"""
_VERSION_SUFFIX = r" (?:LTS|(?:or|and) (?:later|newer|earlier|older))\b"
_PRECEDING_WORD = r"([^\W\d_][\w.+#]*|§)(?: *(?:[<>=~]=|[≥≤]) *| +|[-/])\Z"
_VERSION_SEPARATOR = r",? (?:(?:and|or|to|through) )?"


def scan_spans(text: str, language: str | None = None) -> list[TypedSpan]:
    """Return the spans of `text` in order. They do not overlap, and contain every decimal digit."""
    trigger = TRIGGER.search(text)
    if trigger is None:
        return []
    scanner = _LineScanner(text, language)
    spans, position = [], 0
    while trigger:
        word_start = max(position, text.rfind(" ", position, trigger.start()) + 1)
        position = trigger.start() + 1
        for start in range(word_start, position):
            if span := scanner.match_span(start):
                spans.append(span)
                position = span.end
                break
        trigger = TRIGGER.search(text, position)
    return spans


class _LineScanner:
    """The state that a regular expression cannot hold: ICU nesting and element nesting."""

    def __init__(self, text: str, language: str | None) -> None:
        self._text = text
        is_english = (language or "").lower().replace("_", "-").partition("-")[0] in {"en", "eng"}
        self._match = compile_span_pattern(is_english).match
        self._is_uppercase = text.isupper() and sum(map(str.isupper, text)) > 3
        self._icu_depth = 0
        self._version_end: int | None = None
        self._unclosed_elements: set[str] = set()

    def match_span(self, start: int) -> TypedSpan | None:
        match = self._match(self._text, start)
        if match is None:
            return None
        group = match.lastgroup or ""
        kind, end, unit_length = _GROUP_KINDS[group], match.end(), len(match["unit"] or "")
        if group == "number":
            if self._is_identifier(match):
                kind, self._version_end = SpanKind.IDENTIFIER, end
            elif unit_length and self._text[start - 1 : start] in {"$", "€", "£", "¥"}:
                end, unit_length = end - unit_length, 0  # The "m" of "£5m" means million.
        elif group == "suffixed_number" and self._is_uppercase:
            # In uppercase text, "21ST" is an ordinal number.
            kind, end = SpanKind.NUMBER, start + sum(map(str.isdigit, match[0]))
        elif group == "field" and is_count_field(match[0]):
            kind = SpanKind.NUMERIC_FIELD
        elif group == "tag":
            kind, end = self._classify_tag(match)
        elif group == "icu_start":
            self._icu_depth += 1
        elif group.startswith("icu_"):
            if not self._icu_depth:
                return None
            self._icu_depth -= group == "icu_end"
        return TypedSpan(start, end, self._text[start:end], kind, unit_length)

    def _is_identifier(self, number: re.Match[str]) -> bool:
        """Detect "1.2.3", "2024-01-31", and a version or a section number such as "3.12"."""
        if number[0].isdecimal():
            return False
        if re.fullmatch(_DOTTED_IDENTIFIER, number[0]):
            return True
        if not re.fullmatch(r"\d+\.\d\d?(?:[-–]\d+\.\d\d?)?", number[0]):
            return False
        start, end = number.span()
        before, after = self._text[max(0, start - 40) : start], self._text[end : end + 20]
        if re.match(_MEASURE_WORD, after):
            return False
        if not before.strip() and re.match(r"\.? +[A-Z][a-z]{2}", after):  # a numbered heading
            return True
        return bool(
            re.match(_VERSION_SUFFIX, after)
            or _ends_with_name(before)
            or (
                self._version_end is not None
                and re.compile(_VERSION_SEPARATOR).fullmatch(self._text, self._version_end, start)
            )
        )

    def _classify_tag(self, tag: re.Match[str]) -> tuple[SpanKind, int]:
        """Return the kind and the end offset. An untranslatable element is one span."""
        name = (tag["tag_name"] or "").lower()
        is_start_tag = tag[0][1] != "/" and not tag[0].endswith("/>")
        is_code = is_start_tag and (name in _CODE_ELEMENTS or re.search(_NO_TRANSLATE, tag[0]))
        if is_code and (end := self._find_element_end(name, tag.end())):
            return SpanKind.CODE, end
        return SpanKind.BLOCK_TAG if name in _BLOCK_ELEMENTS else SpanKind.TAG, tag.end()

    def _find_element_end(self, name: str, position: int) -> int | None:
        if name not in self._unclosed_elements:
            pattern = re.compile(rf"(?ix) <(/?) {re.escape(name)} {TAG_ATTRIBUTES} (?<!/)>")
            depth = 1
            for tag in pattern.finditer(self._text, position):
                depth += -1 if tag[1] else 1
                if not depth:
                    return tag.end()
            self._unclosed_elements.add(name)  # Searching again would take quadratic time.
        return None


def _ends_with_name(text: str) -> bool:
    """If in doubt, return True: copying a quantity is less harmful than localizing a version."""
    match = re.search(_PRECEDING_WORD, text)
    if match is None:
        return False
    word = match[1]
    if re.fullmatch(_REFERENCE_WORD, word):
        return True
    if word.endswith(".") or word in _CURRENCY_CODES or word.lower() == word:
        return False
    return not re.fullmatch(_QUANTITY_INTRODUCER, word)


def is_count_field(markup: str) -> bool:
    """Return whether `markup` is a field whose type or name shows that its value is a number."""
    return bool(re.fullmatch(COUNT_FIELD, markup))


def create_inline_code(span: TypedSpan) -> InlineCode:
    """Return `span` as a code. Only tags and Markdown link syntax open or close a pair."""
    if span.kind is SpanKind.LINK:
        pair_id, is_closing = "[", span.text[0] == "]"
    elif span.kind in {SpanKind.TAG, SpanKind.BLOCK_TAG} and not span.text.endswith("/>"):
        pair_id, is_closing = re.findall(r"[\w:.-]+", span.text)[0].lower(), span.text[1] == "/"
    else:
        return InlineCode(span.text)
    return InlineCode(span.text, CodeKind.CLOSING if is_closing else CodeKind.OPENING, pair_id)


def pair_tags(spans: Sequence[TypedSpan]) -> dict[int, int]:
    """Map the start offset of each paired TAG or LINK to its partner's. Pairs never cross."""
    tags = [span for span in spans if span.kind in {SpanKind.TAG, SpanKind.LINK}]
    partners = compute_nesting(list(map(create_inline_code, tags))).partners
    return {tags[index].start: tags[partner].start for index, partner in partners.items()}
