"""The only module that imports TensorFlow: `from nmt_core.runtime.tensorflow import tf`.

TensorFlow starts in three stages, whose order this module enforces:

1. It reads environment variables on import, so importing this module sets them first.
2. Visible devices and thread pools can be set until the first op runs. Entry points call
   `configure_tensorflow` or `use_tensorflow`. Importing nmt_core modules runs no op.
3. The first op initializes the runtime. A program that gets there first keeps its own settings.
"""

import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from nmt_core.errors import UserError
from nmt_core.runtime.compilation_cache import enable_compilation_cache
from nmt_core.runtime.machine import get_cpu_count, get_cpu_shard_count, release_freed_memory
from nmt_core.runtime.process import (
    defer_garbage_collection,
    retain_freed_memory,
    set_tensorflow_environment,
    suppress_native_stderr,
)

__all__ = ["configure_tensorflow", "should_record_backprop", "tf", "use_tensorflow"]

CONSTRAINTS_PATH = Path(__file__).parent.parent / "constraints.txt"

type Device = Literal["auto", "cpu", "gpu"]


def _format_import_error(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    summary = " ".join(f"{type(error).__name__}: {error}".split())
    return (
        f"Cannot import TensorFlow on Python {platform.python_version()}: {summary}. Install "
        f"the tested versions: pip install tensorflow --constraint {CONSTRAINTS_PATH}"
    )


set_tensorflow_environment()
enable_compilation_cache()
try:
    with suppress_native_stderr(), defer_garbage_collection():
        import tensorflow as tf
        from tensorflow.python.eager.record import should_record_backprop
except Exception as error:  # An incompatible dependency can raise any type.
    raise UserError(_format_import_error(error)) from error


def configure_tensorflow(device: Device = "auto") -> None:
    """Configure devices, thread pools, graph optimization and logging. Repeated calls are safe.

    Args:
        device: With "cpu", GPUs are hidden. Other values leave them visible.
    """
    retain_freed_memory()
    tf.get_logger().setLevel("ERROR")
    # A matmul fused with its bias caches a packed copy of the weights for each input shape.
    tf.config.optimizer.set_experimental_options({"remapping": False})
    _discover_devices()
    gpus = tf.config.get_visible_devices("GPU")
    with suppress(RuntimeError):  # Raised once the runtime is initialized.
        if gpus and device == "cpu":
            tf.config.set_visible_devices(gpus := [], "GPU")
        if not gpus:
            _configure_cpu_threads()
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)


@contextmanager
def use_tensorflow(device: Device = "auto") -> Iterator[None]:
    """Apply `configure_tensorflow(device)` and defer garbage collection, for the block.

    The log level, graph optimization and collection thresholds are restored on exit. TensorFlow
    cannot reset devices or thread pools, and glibc cannot reset its adaptive thresholds.
    """
    log_level = tf.get_logger().level
    remapping = tf.config.optimizer.get_experimental_options().get("remapping")
    try:
        configure_tensorflow(device)
        with defer_garbage_collection():
            yield
    finally:
        tf.get_logger().setLevel(log_level)
        tf.config.optimizer.set_experimental_options({"remapping": remapping})
        release_freed_memory()


@functools.cache
def _discover_devices() -> None:
    with suppress_native_stderr():  # CUDA logs errors on a host without a driver.
        tf.config.list_physical_devices("GPU")


def _configure_cpu_threads() -> None:
    """Run one batch shard per core. Ops are multithreaded only if cores outnumber shards."""
    cpu_count, shard_count = get_cpu_count(), get_cpu_shard_count()
    tf.config.threading.set_inter_op_parallelism_threads(shard_count)
    tf.config.threading.set_intra_op_parallelism_threads(
        cpu_count if cpu_count > shard_count else 1
    )
