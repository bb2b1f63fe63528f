"""Lines of text as a document, for directory trees and uploads."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nmt_core.text.inline_codes import Segment

if TYPE_CHECKING:
    from nmt_core.formats.documents import DocumentSource
    from nmt_core.formats.languages import LanguagePair

TEXT_FORMAT = "text"
TEXT_SUFFIX = ".txt"


class TextDocument:
    """A `DocumentFormat` with one segment per line. It keeps line endings, and writes UTF-8."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size()
        self._parts = re.split(r"(\r\n|\r|\n)", source.decode_content().text)

    def get_languages(self) -> list[LanguagePair]:
        return []

    def extract_segments(self) -> list[Segment]:
        return [Segment.from_parts([line]) for line in self._parts[::2] if line.strip()]

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        remaining = iter(translations)
        return "".join(
            translation.text if part.strip() and (translation := next(remaining)) else part
            for part in self._parts
        ).encode()
