"""Keeps the kernels that XLA compiles for the CPU on disk, for later processes."""

import hashlib
import importlib.metadata
import os
import platform
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from nmt_core.runtime.directories import get_xdg_directory
from nmt_core.runtime.machine import read_cpu_flags

DIRECTORY_FLAG = "--tf_xla_persistent_cache_directory"
DEVICE_FLAG = "--tf_xla_persistent_cache_device_types=CPU"
MAX_CACHE_BYTES = 256 << 20
MIN_FREE_BYTES = 1 << 30


def enable_compilation_cache() -> None:
    """Add the cache to TF_XLA_FLAGS, unless that names a directory. TensorFlow reads it once.

    TensorFlow raises an error if it cannot write or parse an entry, so the cache stays disabled
    on a file system that is read-only or nearly full.
    """
    # A parent process, perhaps on another host, may have added its own directory.
    flags = os.environ.get("TF_XLA_FLAGS", "").partition(f" {DEVICE_FLAG} {DIRECTORY_FLAG}")[0]
    os.environ["TF_XLA_FLAGS"] = flags
    if DIRECTORY_FLAG in flags or not read_cpu_flags():
        return
    with suppress(OSError, RuntimeError, importlib.metadata.PackageNotFoundError):
        directory = _get_cache_directory()
        directory.mkdir(0o700, parents=True, exist_ok=True)
        if os.access(directory, os.W_OK) and shutil.disk_usage(directory).free >= MIN_FREE_BYTES:
            _prune_entries(directory)
            directory_flag = f"{DIRECTORY_FLAG}={shlex.quote(str(directory))}"
            os.environ["TF_XLA_FLAGS"] = f"{flags} {DEVICE_FLAG} {directory_flag}"


def _get_cache_directory() -> Path:
    """The path identifies the compiler and its target, which an entry's key does not."""
    version = importlib.metadata.version("tensorflow")
    key = repr((version, platform.machine(), sorted(read_cpu_flags()), os.environ.get("XLA_FLAGS")))
    digest = hashlib.sha256(key.encode()).hexdigest()[:16]
    return get_xdg_directory("XDG_CACHE_HOME", ".cache") / "xla" / digest


def _prune_entries(directory: Path) -> None:
    """Delete the oldest entries beyond `MAX_CACHE_BYTES`, and those that a power cut left empty."""
    statuses, total_bytes = {path: path.stat() for path in directory.glob("*.pb")}, 0
    for path, status in sorted(statuses.items(), key=lambda item: -item[1].st_mtime):
        total_bytes += status.st_size
        if total_bytes > MAX_CACHE_BYTES or not status.st_size:
            path.unlink(missing_ok=True)
