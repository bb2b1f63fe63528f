"""Groups the tokens of a document into blocks, each of which is translated as one segment."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import accumulate, groupby
from typing import NamedTuple

from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment, compute_nesting

LINK_NAMES = frozenset({"a", "["})  # the `Token.name` of a link in HTML and in Markdown

_WHITESPACE = re.compile(r"[ \t\n\r\f]+")
INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Block text is already decoded, so the translator must not decode what resembles a reference.
_CHARACTER_REFERENCE = re.compile(r"(&#?\w+;)")


class Role(Enum):
    TEXT = auto()
    OPENING = auto()
    CLOSING = auto()
    WORD = auto()  # untranslatable content that is part of the sentence, such as code
    OBJECT = auto()  # not part of the sentence, such as an image or a footnote reference
    HIDDEN = auto()  # not shown to the translator; it moves to the next paired token
    BOUNDARY = auto()  # ends a block


_CODE_KINDS = {Role.OPENING: CodeKind.OPENING, Role.CLOSING: CodeKind.CLOSING}


class Token(NamedTuple):
    """A range of a document. The format defines the unit of `start` and `end`."""

    start: int
    end: int
    role: Role
    text: str = ""  # decoded text for `Role.TEXT`, and otherwise the markup
    name: str = ""  # equal for the opening and the closing token of a pair

    @property
    def is_whitespace(self) -> bool:
        return self.role is Role.TEXT and not self.text.strip()


type Part = str | Token


class TextBlock(NamedTuple):
    """The range of a document that the translation of `segment` replaces."""

    start: int
    end: int
    segment: Segment
    tokens_by_code: dict[InlineCode, list[Token]]
    trailing_tokens: list[Token]

    def resolve_parts(self, translation: Segment | None) -> list[Part] | None:
        """Return `translation` as unescaped text and tokens, or `None` to keep the source."""
        if translation is None or translation == self.segment:
            return None
        parts: list[Part] = []
        for part in translation.iterate_parts():
            parts += (
                [part] if isinstance(part, str) else self.tokens_by_code.get(part, [part.markup])
            )
        resolved: list[Part] = []
        for is_text, group in groupby(parts, lambda part: isinstance(part, str)):
            if not is_text:
                resolved += group
            elif text := INVALID_XML_CHARACTER.sub("", "".join(map(str, group))):
                resolved.append(_WHITESPACE.sub(" ", text))
        return resolved + self.trailing_tokens


def create_blocks(tokens: Iterable[Token]) -> Iterator[TextBlock]:
    """Yield a block for each sequence of `tokens` that has letters and no boundary."""
    for is_boundary, group in groupby(tokens, lambda token: token.role is Role.BOUNDARY):
        if not is_boundary:
            for sequence in _split_link_list(list(group)):
                if any(map(_has_letters, sequence)):
                    yield _create_block(_trim_tokens(sequence))


def merge_tokens(tokens: Sequence[Token], role: Role, markup: str) -> Token:
    """Return one token for `tokens`. It is a boundary if moving it would break the nesting."""
    paired_count = sum(token.role in _CODE_KINDS for token in tokens)
    is_movable = paired_count == len(_find_partners(tokens)) and all(
        token.role is not Role.BOUNDARY for token in tokens
    )
    return Token(tokens[0].start, tokens[-1].end, role if is_movable else Role.BOUNDARY, markup)


def _has_letters(token: Token) -> bool:
    return token.role is Role.TEXT and any(map(str.isalpha, token.text))


def _find_partners(tokens: Sequence[Token]) -> dict[int, int]:
    kinds = (_CODE_KINDS.get(token.role, CodeKind.STANDALONE) for token in tokens)
    codes = [InlineCode("", kind, token.name) for kind, token in zip(kinds, tokens, strict=True)]
    return compute_nesting(codes).partners


def _split_link_list(tokens: list[Token]) -> list[list[Token]]:
    """Split at links if no letter is outside them: the items of a menu are not one sentence."""
    is_in_link = False
    for token in tokens:
        if token.name in LINK_NAMES:
            is_in_link = token.role is Role.OPENING
        elif not is_in_link and _has_letters(token):
            return [tokens]
    return [list(group) for _, group in groupby(tokens, lambda token: token.name in LINK_NAMES)]


def _trim_tokens(tokens: list[Token]) -> list[Token]:
    """Remove from both ends the whitespace and the markup whose position no translation changes."""
    partners = _find_partners(tokens)
    is_word = (
        token.role is Role.WORD or (token.role is Role.TEXT and any(map(str.isalnum, token.text)))
        for token in tokens
    )
    word_counts = list(accumulate(is_word, initial=0))

    def is_removable(index: int) -> bool:
        if tokens[index].role is Role.TEXT:
            return tokens[index].is_whitespace
        start, end = sorted((index, partners.get(index, index)))
        return word_counts[start] == word_counts[end + 1]

    first, last = 0, len(tokens) - 1
    while True:
        if is_removable(first):
            first = max(first, partners.get(first, first)) + 1
        elif is_removable(last):
            last = min(last, partners.get(last, last)) - 1
        elif partners.get(first) == last:
            first, last = first + 1, last - 1
        else:
            return tokens[first : last + 1]


def _create_block(tokens: list[Token]) -> TextBlock:
    partners = _find_partners(tokens)
    parts: list[str | InlineCode] = []
    tokens_by_code: dict[InlineCode, list[Token]] = {}
    hidden_tokens: list[Token] = []
    for index, token in enumerate(tokens):
        if token.role is Role.TEXT:
            texts = enumerate(_CHARACTER_REFERENCE.split(token.text))
            parts += (InlineCode(text) if position % 2 else text for position, text in texts)
        elif token.role is Role.HIDDEN:
            hidden_tokens.append(token)
        elif token.role in _CODE_KINDS:
            pair_id = min(index, partners.get(index, index))
            parts.append(code := InlineCode(token.text, _CODE_KINDS[token.role], pair_id))
            tokens_by_code[code], hidden_tokens = [*hidden_tokens, token], []
        else:
            parts.append(code := InlineCode(token.text))
            tokens_by_code[code] = [token]
    segment = Segment.from_parts(parts)
    segment = Segment(_WHITESPACE.sub(" ", segment.text), segment.inline_codes)
    return TextBlock(tokens[0].start, tokens[-1].end, segment, tokens_by_code, hidden_tokens)
