"""The SGML of WMT and NIST test sets: one language per file, one `<seg>` per sentence."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import unescape

from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_text

SGML_SUFFIXES = (".sgm", ".sgml")
# These files are not well-formed XML: segments contain bare ampersands and angle brackets.
_START_TAG = re.compile(r"<seg(?:\s[^<>]*)?>", re.IGNORECASE)
_END_TAG = re.compile(r"</seg\s*>", re.IGNORECASE)
_ENTITIES = {"&quot;": '"', "&apos;": "'"}


def read_segments(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the text of each `<seg>` element."""
    _, *elements = _START_TAG.split(read_text(path, encoding))
    if not elements:
        raise UserError(f"{path} has no <seg> element. If it is plain text, rename it to .txt.")
    for number, element in enumerate(elements, 1):
        if not (end_tag := _END_TAG.search(element)):
            raise UserError(f"{path}, segment {number}, has no </seg>. Add the end tag.")
        yield unescape(element[: end_tag.start()].replace("\n", " "), _ENTITIES)
