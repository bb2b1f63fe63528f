"""Edits XML by byte offset, because serializing a parsed tree would reformat the whole file."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

from nmt_core.errors import UserError
from nmt_core.formats.markup import Element
from nmt_core.text.edits import Edit

_START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")


class ElementOffsets(NamedTuple):
    """UTF-8 byte offsets of an element and of its content."""

    start: int
    content_start: int
    content_end: int
    end: int


class XmlEditor:
    """Creates and applies `Edit`s, in UTF-8 byte offsets, to the source text of an XML tree."""

    def __init__(self, text: str, root: Element, path: Path) -> None:
        """`root` is the tree parsed from `text`. `path` is used in error messages."""
        self._content = text.encode()
        elements, offsets = list(root.iter()), self._locate_elements()
        if len(elements) != len(offsets):
            raise UserError(f"{path} defines elements in entities. Export it without them.")
        self.offsets = dict(zip(elements, offsets, strict=True))

    def apply_edits(self, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
        """Return the text from `start` to `end` with the disjoint `edits` applied."""
        parts = []
        for edit in sorted(edits):
            parts += [self.get_text(start, edit.start), edit.text]
            start = edit.end
        return "".join([*parts, self.get_text(start, end)])

    def replace_attributes(self, element: Element, attributes: Mapping[str, str]) -> Edit:
        """Return the edit that sets `attributes` in the start tag of `element`."""
        start, end, _, _ = self.offsets[element]
        return Edit(start, end, set_attributes(self.get_text(start, end), attributes))

    def replace_content(
        self, element: Element, content: str, attributes: Mapping[str, str] | None = None
    ) -> Edit:
        """Return the edit that gives `element` the escaped `content`, and sets `attributes`."""
        start_tag = self.replace_attributes(element, attributes or {}).text
        tag_content = start_tag[1:-1].removesuffix("/").rstrip()
        start, _, _, end = self.offsets[element]
        return Edit(start, end, f"<{tag_content}>{content}</{tag_content.split()[0]}>")

    def get_text(self, start: int, end: int | None) -> str:
        return self._content[start:end].decode()

    def get_whitespace_before(self, offset: int) -> str:
        prefix = self._content[max(0, offset - 200) : offset]
        return prefix[len(prefix.rstrip()) :].decode()

    def _locate_elements(self) -> list[ElementOffsets]:
        """Return the offsets in document order. This needs expat: lxml reports only lines."""
        offsets: list[ElementOffsets] = []
        open_indices: list[int] = []

        def handle_start(*_: object) -> None:
            start = parser.CurrentByteIndex
            tag = _START_TAG.match(self._content, start)
            assert tag
            open_indices.append(len(offsets))
            offsets.append(ElementOffsets(start, *[tag.end()] * 3))

        def handle_end(_: object) -> None:
            index, content_end = open_indices.pop(), parser.CurrentByteIndex
            if not self._content.endswith(b"/>", 0, offsets[index].content_start):
                end = self._content.index(b">", content_end) + 1
                offsets[index] = offsets[index]._replace(content_end=content_end, end=end)

        parser = expat.ParserCreate("utf-8")
        parser.StartElementHandler, parser.EndElementHandler = handle_start, handle_end
        parser.DefaultHandler = lambda _: None  # Setting this handler disables entity expansion.
        parser.Parse(self._content, True)
        return offsets


def set_attributes(start_tag: str, attributes: Mapping[str, str]) -> str:
    """Return `start_tag` with `attributes` replaced or added. The values are not escaped."""
    for name, value in attributes.items():
        start_tag, count = re.subn(
            rf"""(?<=\s){name}\s*=\s*("[^"]*"|'[^']*')""", f'{name}="{value}"', start_tag
        )
        if not count:
            start_tag = re.sub(r"(?<!\s)\s*(?=/?>\Z)", f' {name}="{value}"', start_tag, count=1)
    return start_tag
