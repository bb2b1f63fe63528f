"""Atomic writes, file locks and disk-full detection, using only the standard library."""

import fcntl
import os
import shutil
from pathlib import Path
from typing import IO, Any

DISK_FULL_MESSAGE = "the disk is full"
MIN_FREE_BYTES = 2**16


def write_text_atomically(path: Path, text: str) -> None:
    """Replace the content of `path` with `text`. A path must have one writer at a time."""
    temporary_path = path.with_suffix(".tmp")
    with temporary_path.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def read_file_tail(path: Path, byte_count: int = 1000) -> str:
    """Return the last `byte_count` bytes of `path` as text."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - byte_count))
        return file.read().decode(errors="replace")


def try_lock(file: IO[Any], operation: int = fcntl.LOCK_EX) -> bool:
    """Apply the flock `operation` to `file`. Return False if another process holds the lock."""
    try:
        fcntl.flock(file, operation | fcntl.LOCK_NB)
    except OSError as error:
        # Some cluster file systems do not support locks. That counts as success.
        return not isinstance(error, BlockingIOError)
    return True


def has_disk_full_error(text: str) -> bool:
    """Return whether `text` contains the message of ENOSPC or EDQUOT."""
    return "No space left on device" in text or "Disk quota exceeded" in text


def is_disk_full() -> bool:
    """Return whether the job directory's file system has less than `MIN_FREE_BYTES` free."""
    return shutil.disk_usage(".").free < MIN_FREE_BYTES
