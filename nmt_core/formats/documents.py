"""Translates the untranslated segments of a document, and preserves everything else."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol, Self

from nmt_core.errors import UserError
from nmt_core.fileio.reading import decode_blocks, get_content_suffix, read_bytes, resolve_encoding
from nmt_core.formats.file_types import has_xml_signature
from nmt_core.formats.languages import LanguagePair, check_languages
from nmt_core.formats.messages import translate_messages
from nmt_core.formats.plurals import restrict_icu_singulars
from nmt_core.formats.prose import TranslateSegments, translate_prose
from nmt_core.formats.registry import (
    DOCUMENT_FORMATS,
    DOCUMENT_SUFFIXES,
    FORMAT_NAMES,
    FORMATS,
    load_document_parser,
)
from nmt_core.text.inline_codes import Segment

# A parsed document takes many times the memory of its content.
MAX_DOCUMENT_BYTES = 20_000_000
MAX_DOCUMENT_LINES = 1_000_000


class DecodedText(NamedTuple):
    """The text of a file, with its line terminators, and what is needed to encode it again."""

    text: str
    encoding: str
    byte_order_mark: str  # empty if the file has none; not part of `text`

    def encode_text(self, text: str, errors: str = "strict") -> bytes:
        """Return `text` with the encoding and the byte-order mark of the file."""
        return (self.byte_order_mark + text).encode(self.encoding, errors)

    def encode_unicode(self, text: str) -> bytes:
        """Keep a Unicode encoding. Any other becomes UTF-8: it may lack the target's letters."""
        return self.encode_text(text) if self.encoding.startswith("utf-") else text.encode()


class DocumentSource(NamedTuple):
    """The input of a document class."""

    content: bytes
    path: Path  # names the document in error messages; it need not exist
    encoding: str | None = None  # overrides the encoding that `content` declares
    model_languages: LanguagePair = (None, None)
    limit_factor: float = 1.0  # scales each limit of `check_limit`
    linked_fragments: frozenset[str] = frozenset()  # of the URLs in other documents of its tree

    @classmethod
    def from_path(cls, path: Path, encoding: str | None = None) -> Self:
        """Read the plain or compressed file `path`."""
        return cls(read_bytes(path), path, encoding)

    def check_limit(self, value: int, limit: int, unit: str) -> None:
        """Raise `UserError` if `value`, a size of the document in `unit`, exceeds `limit`."""
        if value > (limit := round(limit * self.limit_factor)):
            raise UserError(
                f"{self.path} has {value:,} {unit}, but the limit for its format is {limit:,}. "
                "Split the document."
            )

    def check_size(
        self, max_bytes: int = MAX_DOCUMENT_BYTES, max_lines: int = MAX_DOCUMENT_LINES
    ) -> None:
        """Raise `UserError` if `content` exceeds `max_bytes` or `max_lines`."""
        self.check_limit(len(self.content), max_bytes, "bytes")
        self.check_limit(max(map(self.content.count, (b"\n", b"\r"))), max_lines, "lines")

    def decode_content(self, declaration: re.Match[bytes] | None = None) -> DecodedText:
        """Decode by byte-order mark, `encoding`, group 1 of `declaration`, or else as UTF-8."""
        encoding = resolve_encoding(self.content, self.encoding, declaration)
        text = "".join(decode_blocks([self.content], str(self.path), encoding))
        mark = "\ufeff".encode(encoding, "ignore")
        return DecodedText(text, encoding, "\ufeff" * bool(mark and self.content.startswith(mark)))


class DocumentFormat(Protocol):
    """A parsed document. Implementations take a `DocumentSource`, and are in `registry`."""

    def get_languages(self) -> Sequence[LanguagePair]:
        """Return each language pair that the document declares for its untranslated segments."""

    def extract_segments(self) -> list[Segment]:
        """Return the segments to translate, with the document's markup as inline codes."""

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        """Return the file content, given one translation per segment of `extract_segments`.

        Each translation has the inline codes of its source, possibly reordered but equally
        nested. For `None`, a bilingual document leaves the entry empty, and a monolingual one
        keeps the source. Call this at most once.
        """


class BilingualDocument(DocumentFormat, Protocol):
    """A catalog that stores each translation next to its source, so filling it loses no text."""

    def list_translations(self) -> Iterable[tuple[Segment, Segment]]:
        """Return the source and the target of each existing translation that may be reused."""


def is_document(path: Path) -> bool:
    """Return whether the suffix of `path` has a `DocumentFormat`."""
    suffix = get_content_suffix(path := Path(path))
    # A .ts file that is not a Qt catalog is Tsonga text or TypeScript.
    return suffix in DOCUMENT_SUFFIXES and (suffix != ".ts" or has_xml_signature(path))


def select_format(path: PurePath, format_name: str | None = None) -> str:
    """Return the member of `DOCUMENT_FORMATS` given by `format_name` or by the suffix of `path`.

    A `Path` may be compressed, in which case it may be opened. A `PurePath` is only a name.
    """
    choices = ", ".join(DOCUMENT_FORMATS)
    if format_name is not None:
        if format_name not in DOCUMENT_FORMATS:
            raise UserError(f"--format cannot be {format_name!r}. Give one of: {choices}.")
        return format_name
    suffix = get_content_suffix(path) if isinstance(path, Path) else path.suffix.lower()
    if suffix not in DOCUMENT_SUFFIXES:
        raise UserError(f"{path} does not have the suffix of a document format: {choices}.")
    return FORMAT_NAMES[suffix]


def parse_document(source: DocumentSource, format_name: str) -> DocumentFormat:
    """Parse `source`. Raise `UserError` if it declares languages other than the model's."""
    document = load_document_parser(format_name)(source)
    for declared_languages in document.get_languages():
        check_languages(source.path, declared_languages, source.model_languages)
    return document


def translate_by_format(
    segments: Iterable[Segment],
    format_name: str,
    translate_segments: TranslateSegments,
    target_lang: str | None = None,
) -> list[Segment]:
    """Return a translation of each of `segments` that is valid in the format `format_name`."""
    file_format = FORMATS[format_name]
    if not file_format.has_messages:
        return translate_prose(segments, translate_segments)
    # Desktop toolkits, which have keyboard accelerators, use the bilingual formats.
    messages = translate_messages(segments, translate_segments, file_format.is_bilingual)
    return [restrict_icu_singulars(message, target_lang) for message in messages]
