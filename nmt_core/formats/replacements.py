"""Converts nested replacements in the source text of a document into disjoint edits."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nmt_core.formats.text_blocks import Part, Token
from nmt_core.text.edits import Edit, apply_edits


class Replacement(NamedTuple):
    """`parts` has escaped text, and tokens whose source text is copied."""

    start: int
    end: int
    parts: Sequence[Part]


def create_edits(text: str, replacements: Iterable[Replacement]) -> list[Edit]:
    """Return sorted edits of `text`. A replacement may be within a token of another one."""
    edits: list[Edit] = []  # in descending order
    for start, end, parts in sorted(replacements, key=lambda each: (-each.start, each.end)):
        nested_edits = []
        while edits and edits[-1].start < end:
            nested_edits.append(edits.pop())
        texts = (
            part if isinstance(part, str) else _copy_token(text, part, nested_edits)
            for part in parts
        )
        edits.append(Edit(start, end, "".join(texts)))
    return edits[::-1]


def _copy_token(text: str, token: Token, edits: list[Edit]) -> str:
    own_edits = edits[bisect_left(edits, (token.start,)) : bisect_left(edits, (token.end,))]
    return apply_edits(
        text[token.start : token.end],
        (Edit(edit.start - token.start, edit.end - token.start, edit.text) for edit in own_edits),
    )
