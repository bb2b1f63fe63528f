"""Process-wide settings of the allocator, the garbage collector and the environment."""

import atexit
import ctypes
import gc
import os
import platform
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nmt_core.runtime.machine import has_only_avx2

# TensorFlow creates so many objects that a full collection takes as long as a training step.
GC_THRESHOLD = 50_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from malloc.h


def configure_command_process() -> None:
    """Configure a process that runs one command and exits."""
    # A notebook kernel exports a backend that this environment may lack. Matplotlib then fails to
    # import, and so does TensorFlow. Commands only draw to files.
    os.environ["MPLBACKEND"] = "agg"
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # The collection at exit would add a sixth to a short command.


def limit_blas_threads() -> None:
    """Keep OpenBLAS single-threaded. This takes effect only before NumPy is imported.

    Its idle threads would spin for 0.1 seconds, on cores that the search needs.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def exit_on_sigterm() -> None:
    """Turn SIGTERM into `SystemExit`. The default action skips `finally` blocks."""
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))


def set_tensorflow_environment() -> None:
    """Set the environment variables that TensorFlow reads on import, unless already set."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if has_only_avx2():  # By default, TensorFlow enables oneDNN only on CPUs with VNNI.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # TensorFlow's pool allocator never shrinks, so an export would add to training's peak memory.
    os.environ.setdefault("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1")


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Raise the collection threshold to `GC_THRESHOLD` allocations for the block."""
    thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard Python warnings and whatever native code writes to file descriptor 2."""
    sys.stderr.flush()
    stderr_descriptor = os.dup(2)
    with Path(os.devnull).open("wb") as null_device, warnings.catch_warnings(action="ignore"):
        os.dup2(null_device.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr_descriptor, 2)
            os.close(stderr_descriptor)


def retain_freed_memory() -> None:
    """Stop glibc from unmapping large freed buffers, which the next allocation would fault in."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)
