"""Splits and edits text by character offsets."""

from collections.abc import Iterable
from itertools import chain, pairwise
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply `edits`, which must be sorted by offset, to `text`."""
    parts, offset = [], 0
    for edit in edits:
        parts += [text[offset : edit.start], edit.text]
        offset = max(offset, edit.end)
    return "".join(parts) + text[offset:]


def split_at_ranges(text: str, ranges: Iterable[tuple[int, int]]) -> list[str]:
    """Split `text` like `re.split` with one group: `ranges` get the odd indices of the result."""
    boundaries = [0, *chain.from_iterable(ranges), len(text)]
    return [text[start:end] for start, end in pairwise(boundaries)]
