"""Parses an XML document, within limits, for editing by offset."""

from collections.abc import Iterable
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape

from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.markup import (
    MAX_NODE_COUNT,
    count_nodes,
    parse_elements,
    resolve_xml_encoding,
)
from nmt_core.formats.text_blocks import INVALID_XML_CHARACTER
from nmt_core.formats.xml_editor import XmlEditor
from nmt_core.text.edits import Edit

_BLOCK_CHARACTERS = 1 << 16


class XmlSource:
    """The tree of a document, and the editor of its text."""

    def __init__(self, source: DocumentSource, root_name: str, format_description: str) -> None:
        """Raise `UserError` unless the root element of `source` is `root_name`."""
        encoding = resolve_xml_encoding(source.content, source.encoding)
        self._decoded = source._replace(encoding=encoding).decode_content()
        text = self._decoded.text.lstrip()
        self._leading_whitespace = self._decoded.text.removesuffix(text)
        source.check_limit(count_nodes(text), MAX_NODE_COUNT, "XML elements and attributes")
        blocks = (text[i : i + _BLOCK_CHARACTERS] for i in range(0, len(text), _BLOCK_CHARACTERS))
        elements = list(parse_elements(blocks, source.path, root_name)) if text[:1] == "<" else []
        if not elements or elements[-1].getparent() is not None:
            raise UserError(
                f"{source.path} is not {format_description}: its root element is not "
                f"<{root_name}>. If it is in another format, name that with --format."
            )
        self.root = elements[-1]
        try:
            self.editor = XmlEditor(text, self.root, source.path)
        except ExpatError as error:
            raise UserError(f"{source.path} is not well-formed XML: {error}. Correct it.") from None

    def encode_with_edits(self, edits: Iterable[Edit]) -> bytes:
        """Return the content with `edits`, which come from `editor`, in its original encoding."""
        text = self._leading_whitespace + self.editor.apply_edits(edits)
        return self._decoded.encode_text(text, "xmlcharrefreplace")


def escape_text(text: str, entities: dict[str, str] | None = None) -> str:
    """Return `text` as XML character data, without the characters that XML cannot represent."""
    return escape(INVALID_XML_CHARACTER.sub("", text), {"\r": "&#13;", **(entities or {})})
