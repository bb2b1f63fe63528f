"""Shared by TMX and XLIFF: streaming XML parsing, and conversion of inline codes to text."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from lxml import etree

from nmt_core.errors import UserError
from nmt_core.fileio.reading import decode_blocks, read_blocks, resolve_encoding
from nmt_core.text.scanner import MARKUP_KINDS, scan_spans

Element = Any

# These elements are empty or contain native markup. All other inline elements contain text.
STANDALONE_CODE_NAMES = frozenset(
    ("bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec", "cp", "sm", "em")
)
PAIRED_CODE_NAMES = frozenset(("g", "pc", "hi"))

MAX_NODE_COUNT = 1_000_000  # elements and attributes that are held in memory at once
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def resolve_xml_encoding(first_block: bytes, option: str | None) -> str:
    """Return the codec given by the byte-order mark, `option` or the XML declaration."""
    return resolve_encoding(first_block, option, _DECLARATION.match(first_block))


def read_elements(path: Path, encoding: str | None, *names: str) -> Iterator[Element]:
    """Yield each element with one of `names`, and free it when the next one is requested."""
    blocks = read_blocks(path)
    first_block = next(blocks, b"")
    texts = decode_blocks(
        chain([first_block], blocks), str(path), resolve_xml_encoding(first_block, encoding)
    )
    for element in parse_elements(texts, path, *names):
        yield element
        element.clear()
        # Also delete preceding groups, or memory would grow with one group per unit.
        for node in (element, *element.iterancestors()):
            while node.getprevious() is not None and node.getparent() is not None:
                del node.getparent()[0]


def parse_elements(texts: Iterable[str], path: Path, *names: str) -> Iterator[Element]:
    """Yield each element with one of `names` as it ends. External entities are never loaded."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        encoding="utf-8",
        load_dtd=False,
        no_network=True,
        resolve_entities="internal",
        remove_comments=True,
        remove_pis=True,
    )
    node_count = 0  # an upper bound, since the last element that was yielded
    try:
        for index, text in enumerate(texts):
            node_count += count_nodes(text)
            if node_count > MAX_NODE_COUNT:
                raise UserError(
                    f"{path} has more than {MAX_NODE_COUNT:,} XML elements and attributes that "
                    "must be held in memory at once. Split it."
                )
            parser.feed((text if index else text.lstrip()).encode())
            for _, element in parser.read_events():
                node_count = 0
                yield element
        parser.close()
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{path} is not well-formed XML: {error.msg}. Correct it or export it again."
        ) from None


def count_nodes(text: str) -> int:
    """Return an upper bound on the number of elements and attributes in the XML `text`."""
    return text.count("<") - text.count("</") + text.count("=")


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def qualify_name(element: Element, name: str) -> str:
    """Return `name` in the namespace of `element`."""
    return f"{element.tag.rpartition('}')[0]}}}{name}"


def is_deleted(element: Element) -> bool:
    """Return whether `element` is a tracked deletion in a Trados file."""
    return element.get("mtype") == "x-sdl-deleted"


def extract_text(element: Element, code_numbers: dict[object, int]) -> str:
    """Return the text of `element` for training, with its inline codes as numbered tags.

    The sides of a pair share `code_numbers`, so that a code has the same number in both.
    """
    parts = [element.text or ""]
    for index, child in enumerate(element):
        name = get_local_name(child)
        if name in STANDALONE_CODE_NAMES or name in PAIRED_CODE_NAMES:
            key = (name, child.get("id") or child.get("x") or child.get("i") or index)
            number = code_numbers.setdefault(key, len(code_numbers) + 1)
        if name in STANDALONE_CODE_NAMES:
            native_code = "".join(child.itertext())
            markup = [span.text for span in scan_spans(native_code) if span.kind in MARKUP_KINDS]
            is_placeholder = markup == [native_code]
            parts.append(native_code if is_placeholder else f"<x{number}/>")
        elif name in PAIRED_CODE_NAMES:
            parts.append(f"<g{number}>{extract_text(child, code_numbers)}</g{number}>")
        elif not is_deleted(child):
            parts.append(extract_text(child, code_numbers))
        parts.append(child.tail or "")
    return "".join(parts)
