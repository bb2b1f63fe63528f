"""Maps each format name and file suffix to its corpus reader and its document class."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, cast

if TYPE_CHECKING:
    from nmt_core.formats.documents import DocumentFormat, DocumentSource
    from nmt_core.formats.reading import CorpusReader

type DocumentParser = Callable[[DocumentSource], DocumentFormat]


class FileFormat(NamedTuple):
    """`reader` and `document` are `module:attribute`, imported on use to keep startup fast."""

    suffixes: tuple[str, ...]
    reader: str | None = None  # a `CorpusReader`
    document: str | None = None  # a `DocumentParser`
    has_messages: bool = False  # Its segments may have printf fields and ICU syntax.
    is_bilingual: bool = False  # Its document is a `BilingualDocument`.


FORMATS = {
    "csv": FileFormat((".csv",), "tables:read_csv"),
    "xlsx": FileFormat((".xlsx", ".xlsm"), "tables:read_workbook"),
    "jsonl": FileFormat((".jsonl", ".ndjson"), "records:read_json_lines"),
    "parquet": FileFormat((".parquet",), "parquet:read_parquet"),
    "moses": FileFormat((".zip",), "moses:read_moses_zip"),
    "tmx": FileFormat((".tmx",), "tmx:read_tmx"),
    "xliff": FileFormat(
        (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff", ".txlf"),
        "xliff:read_xliff",
        "xliff_document:XliffDocument",
        has_messages=True,
        is_bilingual=True,
    ),
    "po": FileFormat(
        (".po", ".pot"), "po:read_po", "po:PoDocument", has_messages=True, is_bilingual=True
    ),
    "qt": FileFormat((".ts",), "qt:read_qt", "qt:QtDocument", has_messages=True, is_bilingual=True),
    "json": FileFormat(
        (".json",), "records:read_json_lines", "json_document:JsonDocument", has_messages=True
    ),
    "yaml": FileFormat((".yml", ".yaml"), document="yaml_document:YamlDocument", has_messages=True),
    # As a corpus, an .xml file is a WMT test set.
    "android": FileFormat((".xml",), "wmt:read_wmt", "android:AndroidDocument", has_messages=True),
    "srt": FileFormat((".srt",), document="subtitles:SubtitleDocument"),
    "vtt": FileFormat((".vtt",), document="subtitles:SubtitleDocument"),
    "html": FileFormat((".html", ".htm", ".xhtml"), document="html_document:HtmlDocument"),
    "markdown": FileFormat((".md", ".markdown"), document="markdown_document:MarkdownDocument"),
    "docx": FileFormat((".docx",), document="word_document:WordDocument"),
}
FORMAT_NAMES = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}
DOCUMENT_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.document)
CORPUS_SUFFIXES = frozenset(suffix for suffix, name in FORMAT_NAMES.items() if FORMATS[name].reader)
DOCUMENT_SUFFIXES = frozenset(
    suffix for name in DOCUMENT_FORMATS for suffix in FORMATS[name].suffixes
)


def load_reader(suffix: str) -> CorpusReader:
    """Return the corpus reader for `suffix`. The default reads tab-separated text."""
    name = FORMATS[FORMAT_NAMES[suffix]].reader if suffix in CORPUS_SUFFIXES else "tables:read_tsv"
    return cast("CorpusReader", resolve_name(f"{__package__}.{name}"))


def load_document_parser(format_name: str) -> DocumentParser:
    """Return the document class for `format_name`, which must be in `DOCUMENT_FORMATS`."""
    return cast("DocumentParser", resolve_name(f"{__package__}.{FORMATS[format_name].document}"))
