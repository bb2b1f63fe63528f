"""Rejects the file formats that translating line by line would corrupt."""

import re
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.fileio.reading import COMPRESSED_SUFFIXES, get_content_suffix, read_blocks

# Suffixes that are also language codes (.ts, .mo, .db) are left to the signatures below.
_STRUCTURED_SUFFIXES = (
    *(".json", ".json5", ".jsonl", ".ndjson", ".ipynb", ".yaml", ".yml", ".toml", ".ini"),
    *(".properties", ".strings", ".stringsdict", ".xcstrings", ".resx", ".resw", ".ftl"),
    *(".csv", ".tsv", ".xml", ".sgm", ".sgml", ".tmx", ".tbx", ".mqxliff", ".mxliff", ".rtf"),
)
_BINARY_SUFFIXES = (
    *(".doc", ".docx", ".xls", ".xlsx", ".xlsm", ".ppt", ".pptx", ".odt", ".ods", ".odp"),
    *(".pdf", ".epub", ".parquet", ".mqxlz", ".tar", ".tgz", ".tbz2", ".txz", ".7z", ".rar"),
)
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_BINARY_SIGNATURES = (
    *(b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf"),  # zip, OLE, PDF, RTF
    *(b"\x1f\x8b\x08", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"),  # gzip, xz, zstd
    *(b"\xde\x12\x04\x95", b"\x95\x04\x12\xde"),  # gettext MO
    *(b"\x89PNG", b"\xff\xd8\xff"),
)
_NUL_RUN = bytes(7)  # UTF-32 text has at most 6 NUL bytes in a row.
# Matched without NUL bytes, so that they also apply to UTF-16 and UTF-32.
_BYTE_ORDER_MARK = rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*"
_XML_START = re.compile(_BYTE_ORDER_MARK + rb"<(?:\?xml\s|(?:!DOCTYPE\s+)?(?:TS|tmx|xliff)[\s>])")
_JSON_START = re.compile(_BYTE_ORDER_MARK + rb'(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


def has_xml_signature(path: Path) -> bool:
    """Return whether `path` is a regular file that starts like XML."""
    return bool(_XML_START.match(_read_first_block(path).replace(b"\0", b"")))


def _read_first_block(path: Path) -> bytes:
    return next(read_blocks(path), b"") if path.is_file() else b""  # A FIFO can be read once.


def check_line_input(path: Path) -> None:
    """Raise `UserError` if `path` is in a structured or binary format, by suffix or signature."""
    suffix = get_content_suffix(path)
    first_block = _read_first_block(path)
    text = first_block.replace(b"\0", b"")
    if suffix in (*_STRUCTURED_SUFFIXES, *_BINARY_SUFFIXES):
        format_name = suffix
    elif first_block.startswith(_BINARY_SIGNATURES) or _NUL_RUN in first_block:
        format_name = "binary"
    elif _XML_START.match(text) and suffix not in _HTML_SUFFIXES:
        format_name = "XML"
    elif _JSON_START.match(text):
        format_name = "JSON"
    else:
        return
    raise UserError(
        f"--input {path} is in an unsupported format ({format_name}). "
        "Convert it to lines of text or to a document format, or name its format with --format."
    )


def check_text_output(path: Path) -> None:
    """Raise `UserError` if the name of `path`, or of its link target, implies a binary format."""
    for suffix in (path.suffix.lower(), path.resolve().suffix.lower()):
        if suffix in (".zip", *COMPRESSED_SUFFIXES, *_BINARY_SUFFIXES):
            raise UserError(
                f"--output {path} names a {suffix} file, but the output is uncompressed text. "
                "Give another --output, and compress or convert that."
            )
