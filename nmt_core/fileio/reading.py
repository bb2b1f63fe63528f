"""Reads plain and compressed files as text, with bounded line length and expansion ratio."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from importlib import import_module
from itertools import batched, chain
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from nmt_core.errors import UserError
from nmt_core.fileio.archives import check_expansion, open_zip

MAX_LINE_CHARACTERS = 1_000_000
MAX_WHOLE_FILE_BYTES = 200_000_000
MAX_PREVALIDATED_BYTES = 20_000_000  # Smaller archives are validated before the first block.
BLOCK_BYTES = 1 << 16
SURROGATE = re.compile("[\ud800-\udfff]")  # A string with one cannot be encoded as UTF-8.

# The submodule of `compression` for each suffix.
COMPRESSED_SUFFIXES = {".gz": "gzip", ".xz": "lzma", ".bz2": "bz2", ".zst": "zstd"}
_METADATA_MEMBER_PATTERN = re.compile(r"_about\b|readme\b|licen[sc]e\b|\.", re.IGNORECASE)

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
BYTE_ORDER_MARKS = {
    "\ufeff".encode(name): name
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
}


def read_lines(path: Path | str, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines of a plain or compressed file, without their line terminators."""
    return _split_lines(read_blocks(Path(path)), str(path), encoding)


def decode_lines(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """Yield each line of `stream` as soon as it is complete. Errors refer to it as `name`."""
    return _split_lines(_iterate_blocks(stream), name, encoding)


def decode_blocks(blocks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """Decode `blocks`, and yield the text, with its line terminators, in bounded blocks."""
    lines = _decode_stream(blocks, name, encoding, max_characters=1024)
    return map("".join, batched(lines, 1024, strict=False))


def resolve_encoding(
    prefix: bytes, option: str | None, declaration: re.Match[bytes] | None = None
) -> str:
    """Return the codec name for a file whose first bytes are `prefix`.

    The precedence is: byte-order mark, `option`, group 1 of `declaration`, UTF-8.
    """
    try:
        "a".encode("utf-8" if option is None else option)  # also rejects codecs such as base64
    except LookupError, ValueError:
        raise UserError(
            f"--encoding cannot be {option!r}. Give a text codec such as utf-8, cp1252 or gb18030."
        ) from None
    for mark, name in BYTE_ORDER_MARKS.items():
        if prefix.startswith(mark):
            return name
    if declaration and not option:
        declared = declaration[1].decode()
        # A PO template declares "CHARSET", and a declaration in ASCII cannot be in UTF-16.
        with suppress(LookupError, ValueError):
            if declared.encode(declared) == declaration[1]:
                option = declared
    return codecs.lookup(option or "utf-8").name


def read_text(path: Path | str, encoding: str | None = None) -> str:
    """Return the decoded content of `path`, with a line feed after each line."""
    lines = _split_lines([read_bytes(Path(path))], str(path), encoding)
    return "".join(f"{line}\n" for line in lines)


def read_yaml(path: Path | str) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file `path`, with string keys."""
    import yaml

    try:
        content = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise create_yaml_error(path, error) from None
    if content is not None and not isinstance(content, dict):
        raise UserError(
            f"{path} must be a mapping, with lines of the form `key: value`, "
            f"but is of type {type(content).__name__}."
        )
    return {str(key): value for key, value in (content or {}).items()}


def create_yaml_error(path: Path | str, error: Exception) -> UserError:
    mark = getattr(error, "problem_mark", None)
    location = f"{path}, line {mark.line + 1}," if mark else path
    problem = " ".join(str(getattr(error, "problem", error)).split())
    return UserError(f"{location} is not valid YAML: {problem}.")


def read_bytes(path: Path) -> bytes:
    """Return the decompressed content of `path`, for formats that are parsed in memory."""
    content = bytearray()
    for block in read_blocks(path):
        content += block
        if len(content) > MAX_WHOLE_FILE_BYTES:
            raise UserError(
                f"{path} is larger than {MAX_WHOLE_FILE_BYTES:,} bytes, "
                "the limit for formats that are parsed in memory. Split it."
            )
    return bytes(content)


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield the decompressed content of `path` in blocks of at most `BLOCK_BYTES`."""
    with _report_read_errors(path):
        if path.suffix.lower() not in (".zip", *COMPRESSED_SUFFIXES):
            with path.open("rb") as file:
                yield from _iterate_blocks(file)
            return
        status = path.stat()
        if status.st_size < MAX_PREVALIDATED_BYTES:
            _validate_archive(path, status.st_size, status.st_mtime_ns)
        yield from _decompress_blocks(path, status.st_size)


@lru_cache(maxsize=16)
def _validate_archive(path: Path, size: int, _modification_time: int) -> None:
    """Decompress and discard, which detects a decompression bomb much sooner than parsing does.

    `_modification_time` is only part of the cache key.
    """
    for _ in _decompress_blocks(path, size):
        pass


def _decompress_blocks(path: Path, size: int) -> Iterator[bytes]:
    with ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(open_zip(path))
            stream = stack.enter_context(archive.open(_find_data_member(archive, path)))
        else:
            module = import_module(f"compression.{COMPRESSED_SUFFIXES[path.suffix.lower()]}")
            stream = stack.enter_context(module.open(path))
        decompressed_size = 0
        for block in _iterate_blocks(stream):
            decompressed_size += len(block)
            check_expansion(path, size, decompressed_size)
            yield block


def get_content_suffix(path: Path) -> str:
    """Return the suffix that identifies a file's format: `.tmx` for `memory.TMX.gz`.

    That of a zip archive is the suffix of its only data file, or else `.zip`.
    """
    if path.suffix.lower() == ".zip":
        names = list_member_names(path)
        return PurePosixPath(names[0]).suffix.lower() if len(names) == 1 else ".zip"
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED_SUFFIXES else path).suffix.lower()


def list_member_names(path: Path) -> list[str]:
    """Return the names of the data files in the zip archive `path`."""
    with _report_read_errors(path), open_zip(path) as archive:
        return [member.filename for member in _list_data_members(archive)]


def read_member_lines(path: Path, name: str, encoding: str | None) -> Iterator[str]:
    """Yield the lines of the member `name` of the zip archive `path`."""
    with _report_read_errors(path), open_zip(path) as archive, archive.open(name) as stream:
        yield from decode_lines(stream, f"{name} in {path}", encoding)


@contextmanager
def _report_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each decompressor has its own exception types
        if isinstance(error, OSError) and error.errno:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        raise UserError(f"Cannot unpack {path}: {error}. Download or compress it again.") from None


def _list_data_members(archive: ZipFile) -> list[ZipInfo]:
    return [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not _METADATA_MEMBER_PATTERN.match(PurePosixPath(member.filename).name)
    ]


def _find_data_member(archive: ZipFile, path: Path) -> ZipInfo:
    members = _list_data_members(archive)
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:10]) or "nothing"
        raise UserError(
            f"{path} must contain one data file but has {names}. Extract it and name the files."
        )
    return members[0]


def _iterate_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    # Unlike read, read1 returns the bytes available in a pipe without waiting for a full block.
    read = getattr(stream, "read1", stream.read)
    return iter(lambda: read(BLOCK_BYTES), b"")


class _BlockStream(io.RawIOBase):
    """A readable stream over an iterator of blocks."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if byte_count := self._block.readinto(buffer):
            return byte_count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


def _decode_stream(
    blocks: Iterable[bytes], name: str, option: str | None, max_characters: int
) -> Iterator[str]:
    """Yield lines with their line feeds. A line over `max_characters` is yielded in parts."""
    blocks, prefix = iter(blocks), b""
    for block in blocks:  # a pipe may deliver a byte-order mark in parts
        prefix += block
        if not any(mark.startswith(prefix) for mark in BYTE_ORDER_MARKS):
            break
    encoding = resolve_encoding(prefix, option)
    prefix = prefix.removeprefix("\ufeff".encode(encoding, "ignore"))
    buffer = io.BufferedReader(_BlockStream(chain([prefix], blocks)))
    # Latin-1 accepts any byte, but its control codes are letters and quotes of Windows-1252.
    control_codes = re.compile("[\x80-\x9f]") if encoding == "iso8859-1" else None
    line_number = 1
    # Universal newlines would also split at a lone CR, and shift one side of a corpus.
    with io.TextIOWrapper(buffer, encoding, newline="\n") as stream:
        try:
            for line in iter(partial(stream.readline, max_characters), ""):
                if "\0" in line or (control_codes and control_codes.search(line)):
                    break
                yield line
                line_number += line[-1] == "\n"
            else:
                return
        except UnicodeDecodeError as error:
            line_number += error.object[: error.start].decode(encoding, "replace").count("\n")
    raise UserError(
        f"{name}, line {line_number}, is not {encoding.upper()} text or contains a NUL "
        "byte. Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
    )


def _split_lines(blocks: Iterable[bytes], name: str, encoding: str | None) -> Iterator[str]:
    lines = _decode_stream(blocks, name, encoding, MAX_LINE_CHARACTERS + 1)
    for line_number, line in enumerate(lines, 1):
        if line[-1] != "\n":
            if len(line) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{name}, line {line_number}, is longer than {MAX_LINE_CHARACTERS:,} "
                    "characters. End each sentence or paragraph with a line feed."
                )
            if line_number == 1 and line.count("\r") > 1:
                # With no line feed anywhere, CR is the line terminator, as in classic Mac OS.
                yield from line.removesuffix("\r").split("\r")
                continue
        yield line.rstrip("\r\n")
