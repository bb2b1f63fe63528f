"""Markdown: CommonMark with the GitHub extensions, front matter and math."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.html_content import HtmlContent, escape_text, quote_attribute
from nmt_core.formats.languages import LanguagePair
from nmt_core.formats.markdown_anchors import add_heading_anchors, find_linked_fragments
from nmt_core.formats.markdown_escaping import escape_parts
from nmt_core.formats.markdown_tokens import (
    Event,
    MarkdownTokens,
    estimate_node_count,
    parse_events,
)
from nmt_core.formats.replacements import Replacement, create_edits
from nmt_core.formats.text_blocks import Part, Role, create_blocks
from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.inline_codes import Segment

log = logging.getLogger(__name__)

MAX_MARKDOWN_BYTES = 2_000_000
MAX_MARKDOWN_NODES = 400_000  # Each takes up to 2.5 kB of memory.
_MAX_VERIFICATION_PASSES = 6

type Changes = list[tuple[int, list[Part]]]  # block indices, each with its translation


class MarkdownDocument:
    """A `DocumentFormat` that edits the source text, and parses the result to verify it."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_limit(len(source.content), MAX_MARKDOWN_BYTES, "bytes")
        self._path, self._decoded = source.path, source.decode_content()
        self._text, self._other_fragments = self._decoded.text, source.linked_fragments
        source.check_limit(
            estimate_node_count(self._text), MAX_MARKDOWN_NODES, "lines, delimiters and cells"
        )
        events = parse_events(self._text)
        tokens = MarkdownTokens(self._text, events)
        self._leaves = tokens.leaves
        self._leaf_starts = [leaf.start for leaf in self._leaves]
        self._structure = _describe_structure(events, self._leaf_starts)
        content = HtmlContent(self._text, tokens.tokens, source.model_languages[0])
        self._blocks = content.create_text_blocks()
        for index, description in tokens.descriptions.items():
            if content.is_translatable(index):
                self._blocks += create_blocks(description)
        self._text_block_count = len(self._blocks)
        self._blocks += content.create_attribute_blocks()

    def get_languages(self) -> list[LanguagePair]:
        return []

    def extract_segments(self) -> list[Segment]:
        return [block.segment for block in self._blocks]

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        changes: defaultdict[int, Changes] = defaultdict(list)  # by leaf index
        for index, (block, result) in enumerate(zip(self._blocks, translations, strict=True)):
            if parts := block.resolve_parts(result):
                changes[bisect_right(self._leaf_starts, block.start) - 1].append((index, parts))
        # A leaf whose structure changes is escaped strictly. If that fails, it keeps its source.
        strict_indices: set[int] = set()
        for _ in range(_MAX_VERIFICATION_PASSES):
            replacements = (
                replacement
                for index, leaf_changes in changes.items()
                for replacement in self._replace_leaf(index, leaf_changes, index in strict_indices)
            )
            edits = create_edits(self._text, replacements)
            text = apply_edits(self._text, edits)
            invalid_indices = self._find_invalid_leaves(text, edits) & changes.keys()
            if not invalid_indices:
                fragments = self._other_fragments | find_linked_fragments(self._text)
                text = add_heading_anchors(self._text, text, fragments)
                return self._decoded.encode_text(text, "xmlcharrefreplace")
            for index in sorted(invalid_indices & strict_indices):
                del changes[index]
                log.warning(
                    "%s, line %d: not translated, because the translation would change the markup.",
                    self._path,
                    self._text.count("\n", 0, self._leaf_starts[index]) + 1,
                )
            strict_indices |= invalid_indices
        raise UserError(
            f"Cannot translate {self._path} without changing its markup. "
            "Convert it to HTML, and translate that."
        )

    def _replace_leaf(self, index: int, changes: Changes, is_strict: bool) -> Iterator[Replacement]:
        leaf = self._leaves[index]
        yield from leaf.label_replacements
        for block_index, parts in changes:
            block = self._blocks[block_index]
            if block_index >= self._text_block_count:
                start, end, (value,) = quote_attribute(self._text, block, "".join(map(str, parts)))
                yield Replacement(start, end, [str(value).replace("|", "&#124;")])  # for tables
            elif leaf.is_html:
                yield escape_text(block, parts)
            else:
                source = self._text[block.start : block.end]
                escaped = escape_parts(parts, source, is_strict=is_strict)
                yield Replacement(block.start, block.end, escaped)

    def _find_invalid_leaves(self, text: str, edits: list[Edit]) -> set[int]:
        """Return the indices of the leaves whose structure differs in `text`, the edited source."""
        shifts = list(accumulate((len(e.text) - (e.end - e.start) for e in edits), initial=0))
        edit_ends = [edit.end for edit in edits]
        starts = [start + shifts[bisect_right(edit_ends, start)] for start in self._leaf_starts]
        structure = _describe_structure(parse_events(text), starts)
        return {index for (index, _), _ in structure.items() ^ self._structure.items()}


def _describe_structure(events: list[Event], leaf_starts: list[int]) -> Counter[tuple[int, object]]:
    """Count the elements and other markup of each leaf, by name and by parent."""
    structure: Counter[tuple[int, object]] = Counter()
    parents: list[str] = []
    for start, _, name, role, value in events:
        if role is Role.CLOSING:
            parents.pop()
        elif name not in {"Text", "SoftBreak", "Html"}:
            destination = value["dest_url"] if name in {"Link", "Image"} else None
            leaf_index = bisect_right(leaf_starts, start) - 1
            structure[leaf_index, (name, destination, *parents[-1:])] += 1
            if role is Role.OPENING:
                parents.append(name)
    return structure
