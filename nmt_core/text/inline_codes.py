"""Text with inline markup, as document formats and the text pipeline exchange it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import islice
from typing import NamedTuple, Self

from nmt_core.text.edits import split_at_ranges

# The position of an inline code in `Segment.text`. It is a Unicode noncharacter.
CODE_MARKER = "\ufdeb"


class CodeKind(StrEnum):
    STANDALONE = auto()
    OPENING = auto()
    CLOSING = auto()


class InlineCode(NamedTuple):
    """Markup that translation may move, but neither reads nor changes."""

    markup: str
    kind: CodeKind = CodeKind.STANDALONE
    # Equal for the two codes of a pair. Formats number their pairs; the scanner uses tag names.
    pair_id: int | str | None = None
    is_ordered: bool = False  # It must keep its order among the codes that have this flag.


@dataclass(frozen=True, slots=True)
class Segment:
    """Translatable text. The nth `CODE_MARKER` in `text` is the position of `inline_codes[n]`."""

    text: str
    inline_codes: tuple[InlineCode, ...] = ()

    def __post_init__(self) -> None:
        if (marker_count := self.text.count(CODE_MARKER)) != len(self.inline_codes):
            raise ValueError(
                f"text has {marker_count} code markers, but inline_codes has "
                f"{len(self.inline_codes)} items. Create the segment with Segment.from_parts."
            )

    @classmethod
    def from_parts(cls, parts: Iterable[str | InlineCode | Segment]) -> Self:
        """Concatenate `parts`. A `CODE_MARKER` within a string becomes a standalone code."""
        texts: list[str] = []
        codes: list[InlineCode] = []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
                codes += [InlineCode(CODE_MARKER)] * part.count(CODE_MARKER)
            elif isinstance(part, InlineCode):
                texts.append(CODE_MARKER)
                codes.append(part)
            else:
                texts.append(part.text)
                codes += part.inline_codes
        return cls("".join(texts), tuple(codes))

    def iterate_parts(self) -> Iterator[str | InlineCode]:
        """Yield the runs of text, which may be empty, alternating with the inline codes."""
        first_text, *texts = self.text.split(CODE_MARKER)
        yield first_text
        for code, text in zip(self.inline_codes, texts, strict=True):
            yield code
            yield text

    def serialize_parts(self, escape_text: Callable[[str], str] = str) -> str:
        """Return the runs of text, each passed through `escape_text`, and the codes' markup."""
        return "".join(
            escape_text(part) if isinstance(part, str) else part.markup
            for part in self.iterate_parts()
        )

    def split_at_ranges(self, ranges: Iterable[tuple[int, int]]) -> list[Segment]:
        """Split at sorted, disjoint `ranges` of `text`, which get the odd indices of the result."""
        codes = iter(self.inline_codes)
        return [
            Segment(text, tuple(islice(codes, text.count(CODE_MARKER))))
            for text in split_at_ranges(self.text, ranges)
        ]


class Nesting(NamedTuple):
    """The tree structure of a sequence of codes, by index. Standalone codes have no entries."""

    partners: dict[int, int]  # in both directions; pairs never overlap
    parents: dict[int, int | None]  # the innermost code that is still open


def compute_nesting(codes: Sequence[InlineCode]) -> Nesting:
    """Pair each closing code with the innermost open code of the same `pair_id`.

    A code without a partner stays open until the pair that encloses it is closed.
    """
    nesting = Nesting({}, {})
    stack: list[int] = []
    opening_indices: dict[int | str | None, list[int]] = {}
    for index, code in enumerate(codes):
        if code.kind is CodeKind.STANDALONE:
            continue
        nesting.parents[index] = stack[-1] if stack else None
        candidates = opening_indices.setdefault(code.pair_id, [])
        if code.kind is CodeKind.CLOSING and candidates:
            partner = candidates[-1]
            nesting.partners.update({index: partner, partner: index})
            while stack and stack[-1] >= partner:
                closed_code = codes[stack.pop()]
                if closed_code.kind is CodeKind.OPENING:
                    opening_indices[closed_code.pair_id].pop()
        else:
            stack.append(index)
            if code.kind is CodeKind.OPENING:
                candidates.append(index)
    return nesting


def has_same_nesting(first: Sequence[InlineCode], second: Sequence[InlineCode]) -> bool:
    """Return whether both sequences nest alike. Siblings may move, unless they are ordered."""
    first_order, second_order = ([c for c in codes if c.is_ordered] for codes in (first, second))
    return first_order == second_order and _describe_nesting(first) == _describe_nesting(second)


def _describe_nesting(codes: Sequence[InlineCode]) -> tuple[Counter[object], list[object]]:
    """Return the parent-child edges, and the order of the codes that have no partner."""
    partners, parents = compute_nesting(codes)
    labels = {index: (codes[index].kind, codes[index].pair_id) for index in parents}
    edges: Counter[object] = Counter(
        (None if parent is None else labels[parent], labels[index])
        for index, parent in parents.items()
    )
    return edges, [labels[index] for index in parents if index not in partners]
