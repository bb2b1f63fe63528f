"""Splits Markdown into tokens that have source offsets."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import pyromark

from nmt_core.formats.html_tokens import WORDS_OR_WHITESPACE, HtmlToken, tokenize_html
from nmt_core.formats.replacements import Replacement
from nmt_core.formats.text_blocks import Role, Token

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_GFM
)
# The parser's own option also accepts a block between two thematic breaks in mid-document.
_FRONT_MATTER = re.compile(
    r"---[ \t]*\r?\n(?!\s*\n).*?^(?:---|\.\.\.)[ \t\r]*$|\+\+\+[ \t]*\r?\n.*?^\+\+\+[ \t\r]*$",
    re.DOTALL | re.MULTILINE,
)
_DELIMITER = re.compile(r"[\n*_~`$<>[{&\\@:]|[-+.)][ \t]")
EMPHASIS_NAMES = frozenset({"Emphasis", "Strong", "Strikethrough"})
_ROLES = {
    **dict.fromkeys(("Code", "InlineMath"), Role.WORD),
    **dict.fromkeys(("HardBreak", "DisplayMath"), Role.BOUNDARY),
    "FootnoteReference": Role.OBJECT,
}
_ELEMENT_ROLES = {"Start": Role.OPENING, "End": Role.CLOSING}
_INLINE_NAMES = {*_ROLES, *EMPHASIS_NAMES, "Link", "Image", "Text", "SoftBreak", "InlineHtml"}
# Syntax of GFM and of site generators that the parser reports as text. Groups name a `Role`.
_EXTENSION_SYNTAX = re.compile(
    r"""(?P<BOUNDARY> (?:^|(?<=\n)) [ \t>]*+ (?: (?::{3,}|!!!|\?\?\?\+?[ ])[^\r\n]* | :[ ] )
        | \{%.{0,500}?%\} | \{\{<.{0,500}?>\}\} | \[TOC\] )
    | (?P<OBJECT> \{[\#.:][^{}\n]*\} | \[\^[^][\s]+\] | (?<![\w:]):[a-z_][\w+-]*:(?![\w:]) )
    | (?P<WORD> \b(?:https?://|www\.)[^\s<]*[^\s<?!.,:;*_~'")\]]
        | (?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+
        | \{\{.{0,500}?\}\} | \[\[[^][\n]+\]\] | \[[^][\n]+\]\[[^][\n]*\] )""",
    re.VERBOSE,
)


class Event(NamedTuple):
    """A parser event. The start and the end of an element both have its whole range."""

    start: int
    end: int
    name: str
    role: Role | None  # `OPENING` or `CLOSING` for an element
    value: Any


@dataclass(slots=True)
class Leaf:
    """The inline content of a paragraph, a heading or a table cell, or an HTML block."""

    start: int
    is_html: bool = False
    # These rewrite `[label]` as `[label][label]`, so that the link text can change.
    label_replacements: list[Replacement] = field(default_factory=list)


def estimate_node_count(text: str) -> int:
    """Count lines, delimiters and table cells, which include those that pad a short row."""
    text = re.sub(r"\r\n?", "\n", text)
    blocks = (block.split("\n") for block in re.split(r"\n[ \t]*\n", text) if "|" in block)
    cell_count = sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)
    return cell_count + sum(1 for _ in _DELIMITER.finditer(text))


def parse_events(text: str) -> list[Event]:
    """Return the events of `text` after its front matter, with offsets in characters."""
    text = re.sub(r"\r(?!\n)", "\n", text)  # The parser needs line feeds.
    body_start = match.end() if (match := _FRONT_MATTER.match(text)) else 0
    body = text[body_start:]
    events = [
        (*_unpack_event(event), span["start"], span["end"])
        for event, span in pyromark.events_with_range(body, options=_OPTIONS)
    ]
    content = body.encode()
    byte_offsets = sorted({0, *(offset for event in events for offset in event[-2:])})
    lengths = (len(content[start:end].decode()) for start, end in pairwise(byte_offsets))
    offsets = dict(zip(byte_offsets, accumulate(lengths, initial=body_start), strict=True))
    return [
        Event(offsets[start], offsets[end], name, role, value)
        for name, role, value, start, end in events
    ]


def _unpack_event(event: Any) -> tuple[str, Role | None, Any]:
    name, value = _split_variant(event)
    if role := _ELEMENT_ROLES.get(name):
        name, value = _split_variant(value)
    return name, role, value


def _split_variant(variant: Any) -> tuple[str, Any]:
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


class MarkdownTokens:
    """The tokens of `text`, including those of its HTML, in document order."""

    def __init__(self, text: str, events: list[Event]) -> None:
        self._text = text
        self.tokens: list[HtmlToken] = []
        self.leaves: list[Leaf] = []
        self.descriptions: dict[int, list[Token]] = {}  # by the index of the image's token
        block = None
        for kind, group in groupby(events, lambda e: e.name in _INLINE_NAMES or e.name == "Html"):
            sequence = list(group)
            if not kind:
                block = sequence[-1]
            elif block and block.name == "HtmlBlock" and block.role is Role.OPENING:
                self._add_html_block(block, sequence)
            elif not (block and block.name == "CodeBlock" and block.role is Role.OPENING):
                self._add_inline_content(sequence)

    def _add_html_block(self, block: Event, lines: list[Event]) -> None:
        self.leaves.append(Leaf(block.start, is_html=True))
        # Spaces replace the prefixes of block quotes, which are between the lines.
        ends = [block.start, *(line.end for line in lines)]
        markup = "".join(
            self._text[max(line.start, end) : line.end].rjust(line.end - end)
            for end, line in zip(ends, lines, strict=False)
        )
        tokens = list(tokenize_html(markup, block.start))
        # The first tag, and the line break after it, make this an HTML block.
        for index, first in enumerate(tokens):
            if not first.token.is_whitespace:
                tokens[index] = first._replace(token=first.token._replace(role=Role.BOUNDARY))
                break
        self.tokens += [*tokens, HtmlToken(Token(block.end, block.end, Role.BOUNDARY))]

    def _add_inline_content(self, events: list[Event]) -> None:
        self.leaves.append(Leaf(self._find_text_start(events[0], 0)))
        start, end = self.leaves[-1].start, events[-1].end
        self.tokens.append(HtmlToken(Token(start, start, Role.BOUNDARY, "<p>", "p"), {}))
        open_counts: Counter[str] = Counter()
        tokens = self._convert_events(events)
        for token in tokens:
            if token.name == "Image":
                description = list(_take_until_closing(tokens, token))
                end_offset = description.pop().end
                self.descriptions[len(self.tokens)] = description
                markup = self._text[token.start : end_offset]
                self.tokens.append(HtmlToken(Token(token.start, end_offset, Role.OBJECT, markup)))
            elif token.name == "InlineHtml":
                for tag in tokenize_html(_remove_quote_prefixes(token.text), token.start):
                    self.tokens.append(tag)
                    if not tag.is_self_closing:
                        open_counts[tag.token.name] += -1 if tag.attributes is None else 1
            else:
                self.tokens.append(HtmlToken(token))
        # An unclosed tag, such as the <code> of "the <code> element", ends with its paragraph.
        self.tokens += (
            HtmlToken(Token(end, end, Role.BOUNDARY, f"</{name}>", name))
            for name in (*open_counts.elements(), "p")
        )

    def _convert_events(self, events: list[Event]) -> Iterator[Token]:
        text = self._text
        openings: list[Event] = []
        pending_text: list[Token] = []
        offset = self.leaves[-1].start  # the end of the previous token
        for event in events:
            if _is_autolink(openings):
                if event.role is Role.CLOSING:
                    openings.pop()
                continue
            start, end, name, role, value = event
            if name in {"Text", "SoftBreak"}:
                start = self._find_text_start(event, offset)
                pending_text.append(Token(start, end, Role.TEXT, value or " "))
                offset = end
                continue
            yield from self._split_extension_syntax(pending_text)
            pending_text = []
            if role is Role.OPENING:
                openings.append(event)
                if _is_autolink(openings):
                    role, name = Role.WORD, ""
                else:
                    end = start + _get_delimiter_length(text, event)
            elif role is Role.CLOSING:
                opening = openings.pop()
                if name in EMPHASIS_NAMES:
                    start = end - _get_delimiter_length(text, opening)
                else:
                    start = text.index("]", offset)
                    end = self._add_label(opening, start, end)
            offset = end
            role = role or _ROLES.get(name, Role.OBJECT)
            yield Token(start, end, role, text[start:end], "[" if name == "Link" else name)
        yield from self._split_extension_syntax(pending_text)

    def _find_text_start(self, event: Event, previous_end: int) -> int:
        """Return the start of `event` including its escape character, which no event covers."""
        is_escaped = event.start > previous_end and self._text[event.start - 1] == "\\"
        return event.start - is_escaped

    def _add_label(self, link: Event, start: int, end: int) -> int:
        """Record the label of a link that has an implicit one, and return the end of `link`."""
        link_type = link.value["link_type"]
        if link_type in {"Shortcut", "Collapsed"}:
            end = start + len("]" if link_type == "Shortcut" else "][]")
            replacement = Replacement(start, end, [f"][{link.value['id']}]"])
            self.leaves[-1].label_replacements.append(replacement)
        return end

    def _split_extension_syntax(self, tokens: list[Token]) -> Iterator[Token]:
        """Yield the consecutive text `tokens`, with extension syntax as tokens of its own."""
        if not tokens:
            return
        text, offset, end = self._text, tokens[0].start, tokens[-1].end
        for match in _EXTENSION_SYNTAX.finditer(text, offset, end):
            if text[match.start() - 1 : match.start()] != "\\":
                yield from self._slice_tokens(tokens, offset, match.start())
                yield Token(*match.span(), Role[match.lastgroup or ""], match[0])
                offset = match.end()
        yield from self._slice_tokens(tokens, offset, end)

    def _slice_tokens(self, tokens: list[Token], start: int, end: int) -> Iterator[Token]:
        """Yield the text from `start` to `end`, with outer whitespace as tokens of its own."""
        first = bisect_left(tokens, start + 1, key=lambda token: token.end)
        for token in tokens[first : bisect_left(tokens, end, key=lambda token: token.start)]:
            lower, upper = max(start, token.start), min(end, token.end)
            if not self._text[token.start : token.end].endswith(token.text):
                if lower == token.start:  # a character reference or a line break
                    yield token._replace(end=upper)
                continue
            text_start = max(lower, token.end - len(token.text))  # after an escape character
            for match in WORDS_OR_WHITESPACE.finditer(self._text, text_start, upper):
                yield Token(lower, match.end(), Role.TEXT, match[0])
                lower = match.end()


def _is_autolink(openings: list[Event]) -> bool:
    link_type = openings and openings[-1].name == "Link" and openings[-1].value["link_type"]
    return link_type in ("Autolink", "Email")


def _get_delimiter_length(text: str, event: Event) -> int:
    is_double = event.name == "Strikethrough" and text.startswith("~~", event.start)
    return 2 if is_double or event.name in {"Strong", "Image"} else 1


def _take_until_closing(tokens: Iterator[Token], opening: Token) -> Iterator[Token]:
    """Yield `tokens` up to and including the one that closes `opening`."""
    depth = 1
    for token in tokens:
        yield token
        if token.name == opening.name:
            depth += 1 if token.role is Role.OPENING else -1
            if not depth:
                return


def _remove_quote_prefixes(markup: str) -> str:
    """Replace with spaces the block quote markers within a tag that spans lines."""
    prefix = r"(?<=[\r\n])[ \t>]+(?!\Z)"
    return re.sub(prefix, lambda match: " " * len(match[0]), markup)
