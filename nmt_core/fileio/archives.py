"""Opens zip archives within limits on their directory size and their expansion."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from nmt_core.errors import UserError

# Text has a compression ratio of about 4, and repetitive XML of about 50.
MAX_EXPANSION_RATIO = 200
EXPANSION_EXEMPT_BYTES = 50_000_000  # Content up to this size is accepted at any ratio.
MAX_DIRECTORY_BYTES = 2_000_000  # about 25,000 members


def check_expansion(path: Path, compressed_size: int, decompressed_size: int) -> None:
    """Raise `UserError` if the two sizes, in bytes, suggest a decompression bomb."""
    if decompressed_size > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION_RATIO * compressed_size):
        raise UserError(
            f"{path} expands to more than {MAX_EXPANSION_RATIO} times its size of "
            f"{compressed_size:,} bytes. If you trust the file, decompress it and give the result."
        )


@contextmanager
def open_zip(path: Path, content: bytes | None = None) -> Iterator[ZipFile]:
    """Open the archive `path`, or `content` if given. Raise `UserError` if it exceeds a limit.

    The expansion limit applies to the sum of the declared member sizes. Read members in blocks:
    `zipfile` then stops at the declared size, whereas `ZipFile.read` decompresses everything first.
    """
    with _LimitedReader(io.FileIO(path) if content is None else io.BytesIO(content), path) as file:
        compressed_size = file.seek(0, io.SEEK_END)
        with ZipFile(file) as archive:
            file.max_read_bytes = None
            check_expansion(path, compressed_size, sum(m.file_size for m in archive.infolist()))
            yield archive


class _LimitedReader(io.BufferedReader):
    """Rejects a large central directory, which `ZipFile` reads in one call and parses whole."""

    def __init__(self, raw: Any, path: Path) -> None:
        super().__init__(raw)
        self._path = path
        self.max_read_bytes: int | None = MAX_DIRECTORY_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        if self.max_read_bytes and size and size > self.max_read_bytes:
            raise UserError(
                f"{self._path} has a zip directory of {size:,} bytes, but the limit is "
                f"{self.max_read_bytes:,}. Remove the members that are not needed."
            )
        return super().read(size)
