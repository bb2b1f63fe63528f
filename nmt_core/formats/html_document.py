"""HTML documents and fragments."""

import re
from collections.abc import Iterator, Sequence

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.html_content import (
    LANGUAGE_ATTRIBUTES,
    HtmlContent,
    escape_text,
    insert_attribute,
    quote_attribute,
)
from nmt_core.formats.html_tokens import HtmlToken, tokenize_html
from nmt_core.formats.languages import LanguagePair, find_changed_direction, format_language_tag
from nmt_core.formats.replacements import Replacement, create_edits
from nmt_core.text.edits import apply_edits
from nmt_core.text.inline_codes import Segment

MAX_HTML_BYTES = 20_000_000
MAX_HTML_TAGS = 500_000
MAX_HTML_WORDS = 3_000_000  # This bounds the number of attributes, with or without a value.

_SEPARATOR = re.compile(rb"""[\s/="']+""")
_DECLARATION = re.compile(
    rb"""<(?:meta\s[^<>]{0,200}?charset|\?xml\s[^<>]{0,200}?encoding)\s*=\s*["']?([\w.-]+)""",
    re.IGNORECASE,
)
_DECLARATION_BYTES = 4096
# The WHATWG Encoding standard defines these labels as Windows-1252.
_WINDOWS_1252_LABELS = frozenset({b"iso-8859-1", b"latin1", b"us-ascii", b"ascii"})


class HtmlDocument:
    """A `DocumentFormat` that edits the source text, so that all other bytes are preserved."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_limit(len(source.content), MAX_HTML_BYTES, "bytes")
        source.check_limit(source.content.count(b"<"), MAX_HTML_TAGS, "tags")
        word_count = sum(1 for _ in _SEPARATOR.finditer(source.content))
        source.check_limit(word_count, MAX_HTML_WORDS, "words, attribute names and values")
        declaration = _DECLARATION.search(source.content, endpos=_DECLARATION_BYTES)
        if declaration and declaration[1].lower() in _WINDOWS_1252_LABELS:
            source = source._replace(encoding=source.encoding or "cp1252")
        self._decoded = source.decode_content(declaration)
        text = self._decoded.text
        is_xml = source.path.suffix.lower() == ".xhtml" or text.startswith("<?xml")
        source_lang, target_lang = source.model_languages
        self._target_lang = format_language_tag(target_lang)
        self._direction = find_changed_direction(source.model_languages)
        self._content = HtmlContent(text, list(tokenize_html(text, is_xml=is_xml)), source_lang)
        self._text_blocks = self._content.create_text_blocks()
        self._blocks = self._text_blocks + self._content.create_attribute_blocks()

    def get_languages(self) -> list[LanguagePair]:
        return []

    def extract_segments(self) -> list[Segment]:
        return [block.segment for block in self._blocks]

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        text = self._decoded.text
        replacements = [
            escape_text(block, parts)
            if index < len(self._text_blocks)
            else quote_attribute(text, block, "".join(map(str, parts)))
            for index, (block, result) in enumerate(zip(self._blocks, translations, strict=True))
            if (parts := block.resolve_parts(result))
        ]
        if replacements:
            replacements += self._content.preserve_option_values()
            for tag in self._content.iterate_translatable_tags():
                replacements += self._declare_language(tag)
        edits = create_edits(text, replacements)
        return self._decoded.encode_text(apply_edits(text, edits), "xmlcharrefreplace")

    def _declare_language(self, tag: HtmlToken) -> Iterator[Replacement]:
        """Yield the replacements that give `tag` the language and the direction of the target."""
        attributes = tag.attributes or {}
        values = dict.fromkeys(attributes.keys() & LANGUAGE_ATTRIBUTES, self._target_lang)
        if self._direction and "dir" not in attributes and tag.token.name == "html":
            yield insert_attribute(tag, "dir", self._direction)
        elif self._direction and attributes.get("dir", "").lower() in {"ltr", "rtl"}:
            values["dir"] = self._direction
        for name, attribute in tag.locate_attributes().items() if values else ():
            if value := values.get(name):
                yield quote_attribute(self._decoded.text, attribute, value)
