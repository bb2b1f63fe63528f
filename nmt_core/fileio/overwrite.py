"""The rule for when a command may replace a file or a directory.

1. An input of the command is never its output, even with `--overwrite`.
2. Any other non-empty output is replaced only with `--overwrite`, unless nothing would be lost.

`flag` is always the command-line flag that names the output, for error messages.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO, Writer
from pathlib import Path
from typing import IO

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import open_atomic

STANDARD_INPUT = Path("/dev/stdin")


def protect_inputs(output: Path, flag: str, inputs: Iterable[Path]) -> None:
    """Raise `UserError` if `output` is one of `inputs`, lies inside one, or contains one.

    Files are compared by device and inode, which covers links and case-insensitive names.
    """
    if output.exists() and not output.is_file() and not output.is_dir():
        return  # A device or a FIFO stores nothing.
    for input_path in inputs:
        if (
            _contains_path(input_path, output)
            or _contains_path(output, input_path)
            or (
                output.is_file()
                and any(_is_same_file(output, path) for path in input_path.rglob("*"))
            )
        ):
            name = "standard input" if input_path == STANDARD_INPUT else input_path
            raise UserError(
                f"{flag} {output} would modify an input of this command ({name}), "
                f"which would be lost. Give another {flag}."
            )


def check_overwrite(
    output: Path,
    flag: str,
    *,
    inputs: Iterable[Path],
    overwrite: bool,
    is_lossless: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Raise `UserError` unless the file or directory `output` may be written.

    `is_lossless(output)` is called only for a non-empty `output`, and returns whether replacing
    it loses nothing.
    """
    protect_inputs(output, flag, inputs)
    if not overwrite and _has_content(output) and not is_lossless(output):
        raise _make_overwrite_error(output, flag)


@contextmanager
def open_output(
    output: Path, flag: str, *, inputs: Iterable[Path], overwrite: bool
) -> Iterator[Writer[bytes]]:
    """Yield a writer that replaces the file `output` atomically, and flushes after each write.

    Without `overwrite`, the existing content must be a prefix of the new content. The first
    write that differs from it raises `UserError`.
    """
    protect_inputs(output, flag, inputs)
    is_compared = not overwrite and output.is_file()
    with open_atomic(output) as file, output.open("rb") if is_compared else BytesIO() as existing:
        yield _ComparingWriter(file, existing, _make_overwrite_error(output, flag))
        if existing.read(1):
            raise _make_overwrite_error(output, flag)


class _ComparingWriter:
    def __init__(self, file: IO[bytes], existing: IO[bytes], mismatch_error: UserError) -> None:
        self._file, self._existing, self._mismatch_error = file, existing, mismatch_error

    def write(self, content: bytes, /) -> int:
        if not content.startswith(self._existing.read(len(content))):
            raise self._mismatch_error
        byte_count = self._file.write(content)
        self._file.flush()
        return byte_count


def _make_overwrite_error(output: Path, flag: str) -> UserError:
    return UserError(
        f"{flag} {output} already exists, and its content would be lost. "
        f"Give another {flag}, or add --overwrite to replace it."
    )


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


def _contains_path(ancestor: Path, path: Path) -> bool:
    """Return whether `path`, which need not exist, is `ancestor` or lies under it."""
    return any(_is_same_file(ancestor, candidate) for candidate in (path, *path.resolve().parents))


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return os.path.samestat(_get_status(first), _get_status(second))
    except OSError:
        return False


def _get_status(path: Path) -> os.stat_result:
    # Only on Linux is /dev/stdin a link to the redirected file.
    return os.fstat(0) if path == STANDARD_INPUT else path.stat()
