"""Atomic writes: after a kill or a power failure, a path holds its old or its new content."""

import io
import os
import secrets
import stat
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nmt_core.errors import UserError

TEMPORARY_SUFFIX = ".part"


@contextmanager
def report_write_errors(name: Path | str) -> Iterator[None]:
    """Convert an `OSError` into a `UserError` that names `name`. `BrokenPipeError` propagates."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {name}: {error.strerror or error}.") from None


class _NamedFile(io.FileIO):
    """A file whose write errors name `display_path`, since ENOSPC carries no file name."""

    def __init__(self, path: Path, mode: str, display_path: Path) -> None:
        super().__init__(path, mode)
        self._display_path = display_path

    def write(self, content: Buffer, /) -> int:
        with report_write_errors(self._display_path):
            return super().write(content)


def make_temporary_path(path: Path) -> Path:
    """Return a unique hidden sibling of `path`, whose name is within the 255-byte limit."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}")


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file that replaces `path` if the block raises no exception.

    Symbolic links are followed and permission bits are preserved. A device or a FIFO cannot be
    replaced, so it is written directly.
    """
    if path.exists() and not path.is_file():
        with report_write_errors(path):
            device = _NamedFile(path, "wb", path)
        with io.BufferedWriter(device) as file:
            yield file
        return
    destination = path.resolve()
    temporary_path = make_temporary_path(destination)
    with report_write_errors(path):
        file = io.BufferedWriter(_NamedFile(temporary_path, "xb", path))
    try:
        with suppress(OSError):  # `path` is new, or its file system has no permission bits.
            temporary_path.chmod(stat.S_IMODE(destination.stat().st_mode))
        yield file
        with report_write_errors(path):
            file.flush()
            os.fsync(file.fileno())
            file.close()
            temporary_path.replace(destination)
        _sync_directory(destination.parent)
    finally:
        with suppress(OSError, UserError):  # A second flush must not mask the first error.
            file.close()
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: bytes | memoryview) -> None:
    with open_atomic(path) as file:
        file.write(content)


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative POSIX paths of all files under `directory`."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in files)


def commit_directory(
    staging_directory: Path,
    output_directory: Path,
    manifest_name: str,
    obsolete_names: Iterable[str] = (),
) -> None:
    """Move the files of `staging_directory` into `output_directory`, `manifest_name` last.

    The files `obsolete_names` are deleted first, and other files stay. Include `manifest_name`
    if readers cannot detect a mix of old and new files. Both directories must be on one file
    system.
    """
    with report_write_errors(output_directory):
        names = list_files(staging_directory)
        for name in names:
            with (staging_directory / name).open("rb") as file:
                os.fsync(file.fileno())
        for name in obsolete_names:
            (output_directory / name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # It is not empty.
                    (output_directory / parent).rmdir()
        data_names = [name for name in names if name != manifest_name]
        for group in (data_names, [manifest_name]):
            directories = {(output_directory / name).parent for name in group}
            for directory in directories:
                directory.mkdir(parents=True, exist_ok=True)
            for name in group:
                (staging_directory / name).replace(output_directory / name)
            for directory in directories:
                _sync_directory(directory)


def _sync_directory(directory: Path) -> None:
    """Make renames in `directory` durable. Some network and FUSE file systems refuse this."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
