import bz2
import gzip
import io
import lzma
import os
import zipfile
from compression import zstd

import pytest

from nmt_core.errors import UserError
from nmt_core.fileio import reading
from nmt_core.fileio.reading import decode_lines, read_lines, read_yaml

LINES = ["Où est la gare ?", "", "a\rb\u2028c\x85d\te", "end"]
TEXT = "\n".join(LINES) + "\n"


def compress_zip(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_about.txt", "terms")
        archive.writestr("fra.txt", content)
        archive.writestr("__MACOSX/._fra.txt", "metadata")
    return buffer.getvalue()


COMPRESSORS = {
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
    ".zip": compress_zip,
}
COMPRESSORS[".zst"] = zstd.compress


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.removesuffix("\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
    ],
)
def test_lines_split_only_at_line_feeds_in_every_encoding(content, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 3)
    assert list(decode_lines(io.BytesIO(content), "input")) == LINES


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_archive_is_decompressed_and_rejected_if_truncated(tmp_path, suffix):
    path, compressed = tmp_path / f"corpus{suffix}", COMPRESSORS[suffix](TEXT.encode())
    path.write_bytes(compressed)
    assert list(read_lines(path)) == LINES
    path.write_bytes(compressed[:-12])
    with pytest.raises(UserError, match="Cannot unpack"):
        list(read_lines(path))


def test_corrupt_archive_is_rejected(tmp_path):
    compressed = gzip.compress(TEXT.encode())
    (tmp_path / "a.gz").write_bytes(compressed[:10] + b"\xff" * 20 + compressed[30:])
    with pytest.raises(UserError, match="Cannot unpack"):
        list(read_lines(tmp_path / "a.gz"))


@pytest.mark.parametrize("line_number", [1, 3, 2049, 50_000])
@pytest.mark.parametrize(
    ("encoding", "invalid"), [("utf-8", b"\x9c"), ("utf-8", b"\0"), ("utf-16", b"\0\xdca\0")]
)
def test_decoding_error_names_its_line(line_number, encoding, invalid):
    content = ("été\n" * (line_number - 1) + "a").encode(encoding) + invalid + b"\n\0" * 9
    with pytest.raises(UserError, match=rf"input, line {line_number}, .*--encoding"):
        list(decode_lines(io.BytesIO(content), "input"))


def test_windows_1252_is_not_misread_as_latin_1():
    content = "été\ncœur\n".encode("cp1252")
    assert list(decode_lines(io.BytesIO(content), "input", "cp1252")) == ["été", "cœur"]
    with pytest.raises(UserError, match=r"line 2, .*--encoding cp1252"):
        list(decode_lines(io.BytesIO(content), "input", "latin-1"))


def test_byte_order_mark_overrides_the_option():
    assert list(decode_lines(io.BytesIO("été".encode("utf-16")), "input", "cp1252")) == ["été"]


def test_carriage_return_ends_lines_of_a_file_without_line_feeds():
    assert list(decode_lines(io.BytesIO(b"a\rb\rc\r"), "input")) == ["a", "b", "c"]


@pytest.mark.parametrize("label", ["klingon", "base64"])
def test_unknown_encoding_is_rejected(label):
    with pytest.raises(UserError, match="--encoding cannot be"):
        list(decode_lines(io.BytesIO(b"a"), "input", label))


def test_line_from_pipe_is_yielded_before_end_of_file():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream, os.fdopen(writer, "wb", buffering=0) as pipe:
        pipe.write(b"Hello\n")
        assert next(decode_lines(stream, "stdin")) == "Hello"


def test_overlong_line_is_rejected_without_reading_all_of_it():
    stream = io.BytesIO(b"short\n" + b"a" * 5 * reading.MAX_LINE_CHARACTERS)
    with pytest.raises(UserError, match="line 2, is longer"):
        list(decode_lines(stream, "input"))
    assert stream.tell() < 2 * reading.MAX_LINE_CHARACTERS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_decompression_bomb_is_rejected(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("nmt_core.fileio.archives.EXPANSION_EXEMPT_BYTES", 1000)
    path = tmp_path / f"bomb{suffix}"
    path.write_bytes(COMPRESSORS[suffix](b"a\tb\n" * 200_000))
    with pytest.raises(UserError, match="times its size"):
        list(read_lines(path))


def test_read_yaml_returns_mapping_and_rejects_invalid_content(tmp_path):
    path = tmp_path / "config.yml"
    path.write_bytes("name: été\r\nsize: 3\r\n".encode("utf-16"))
    assert read_yaml(path) == {"name": "été", "size": 3}
    for text, message in [
        ("a: 1\nb: c: d\n", "line 2"),
        ("- a\n", "key: value"),
    ]:
        path.write_text(text)
        with pytest.raises(UserError, match=message):
            read_yaml(path)
