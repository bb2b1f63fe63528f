"""Splits HTML into tokens that have source offsets."""

import html
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import NamedTuple, override

from nmt_core.formats.text_blocks import Role, Token

_BOUNDARY_ELEMENTS = frozenset(
    """address article aside audio base blockquote body br button canvas caption center col
    colgroup datalist dd details dialog dir div dl dt fieldset figcaption figure footer form frame
    frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe label legend li link listing main
    map menu meta nav noembed noframes noscript object ol optgroup option p plaintext pre script
    search section select style summary table tbody td template textarea tfoot th thead title tr ul
    video xmp""".split()  # noqa: SIM905
)
_VOID_ROLES = {
    **dict.fromkeys(("area", "embed", "img", "input", "param", "source", "track"), Role.OBJECT),
    "wbr": Role.HIDDEN,
}
_RAW_TEXT_ELEMENTS = frozenset(HTMLParser.CDATA_CONTENT_ELEMENTS)
WORDS_OR_WHITESPACE = re.compile(r"[ \t\n\r\f]+|.*[^ \t\n\r\f]", re.DOTALL)
_TAG_NAME = re.compile(r"<[^ \t\n\r\f/>]+")
_ATTRIBUTE = re.compile(
    r"""([^\s/>][^\s/>=]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""", flags=re.ASCII
)


class Attribute(NamedTuple):
    """The decoded value of an attribute, and its range including the quotation marks."""

    start: int
    end: int
    value: str


class HtmlToken(NamedTuple):
    token: Token
    attributes: dict[str, str] | None = None  # only for a start tag
    is_self_closing: bool = False

    def locate_attributes(self) -> dict[str, Attribute]:
        """Return each attribute of this start tag that has a value."""
        start, markup = self.token.start, self.token.text
        name = _TAG_NAME.match(markup)
        assert name
        return {
            match[1].lower(): Attribute(start + match.start(2), start + match.end(2), value)
            for match in reversed(list(_ATTRIBUTE.finditer(markup, name.end())))
            if match[2] and (value := (self.attributes or {}).get(match[1].lower()))
        }


def tokenize_html(text: str, offset: int = 0, *, is_xml: bool = False) -> Iterator[HtmlToken]:
    """Yield the tokens of `text`, which starts at `offset` of its document."""
    parser = _Tokenizer(text, is_xml)
    parser.feed(text)
    parser.close()
    ends = [each.token.start for each in parser.tokens[1:]] + [len(text)]
    for each, next_start in zip(parser.tokens, ends, strict=False):
        start, end, role, _, name = each.token
        end = min(end, next_start)
        if role is not Role.TEXT:
            token = Token(offset + start, offset + end, role, text[start:end], name)
            yield each._replace(token=token)
            continue
        for match in WORDS_OR_WHITESPACE.finditer(text, start, end):
            decoded = html.unescape(match[0])
            yield HtmlToken(Token(offset + match.start(), offset + match.end(), role, decoded))


class _Tokenizer(HTMLParser):
    """Records the start of each token. Its end is an upper bound."""

    def __init__(self, text: str, is_xml: bool) -> None:
        super().__init__()
        self._text, self._is_xml = text, is_xml
        self._line_offsets = [0, *(match.end() for match in re.finditer("\n", text))]
        self.tokens: list[HtmlToken] = []

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_tag(tag, _VOID_ROLES.get(tag, Role.OPENING), attrs, is_self_closing=False)

    @override
    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        # Outside XML, the text after <script/> is still a script.
        is_closed = self._is_xml or tag not in _RAW_TEXT_ELEMENTS
        self._add_tag(tag, _VOID_ROLES.get(tag, Role.OBJECT), attrs, is_self_closing=is_closed)

    @override
    def handle_endtag(self, tag: str) -> None:
        self.tokens.append(HtmlToken(self._create_token(Role.CLOSING, tag)))

    @override
    def handle_data(self, data: str) -> None:
        token = self._create_token(Role.TEXT)
        # The parser reports no token for a tag that the end of the file truncates.
        if not self.cdata_elem and (end := self._text.find("<", token.start + 1)) >= 0:
            token = token._replace(end=end)
        self.tokens.append(HtmlToken(token))

    @override
    def handle_comment(self, data: str) -> None:
        self.tokens.append(HtmlToken(self._create_token(Role.OBJECT)))

    @override
    def handle_decl(self, decl: str) -> None:
        self.tokens.append(HtmlToken(self._create_token(Role.BOUNDARY)))

    handle_pi = unknown_decl = handle_comment

    def _add_tag(
        self, name: str, role: Role, attrs: list[tuple[str, str | None]], *, is_self_closing: bool
    ) -> None:
        attributes = {key: value or "" for key, value in reversed(attrs)}  # The first one counts.
        self.tokens.append(HtmlToken(self._create_token(role, name), attributes, is_self_closing))

    def _create_token(self, role: Role, name: str = "") -> Token:
        line_number, column = self.getpos()
        if name in _BOUNDARY_ELEMENTS or "-" in name:  # Most custom elements are blocks.
            role = Role.BOUNDARY
        return Token(self._line_offsets[line_number - 1] + column, len(self._text), role, "", name)
