"""CPU capabilities, and returning memory to the operating system."""

import ctypes
import gc
import platform
import re
from functools import cache
from pathlib import Path

# Each shard of a batch runs on one core. More shards would be too small to be efficient.
MAX_CPU_SHARDS = 4


@cache
def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, given affinity and cgroup limits."""
    from loky import cpu_count  # Slow to import, and not needed to translate one batch.

    return cpu_count()


def get_cpu_shard_count() -> int:
    """Return the number of shards that a training batch is split into on the CPU."""
    return min(get_cpu_count(), MAX_CPU_SHARDS)


def has_bfloat16() -> bool:
    return "avx512_bf16" in read_cpu_flags()


def has_only_avx2() -> bool:
    return "avx2" in read_cpu_flags() and "avx512f" not in read_cpu_flags()


@cache
def read_cpu_flags() -> frozenset[str]:
    """Return the instruction set extensions that Linux reports, or none on another system."""
    cpuinfo_path = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_path.read_text() if cpuinfo_path.exists() else ""
    return frozenset(" ".join(re.findall(r"(?m)^(?:flags|Features)\s*:(.*)", cpuinfo)).split())


def collect_graphs() -> None:
    """Free unreachable TensorFlow graphs, which hold weight copies in reference cycles."""
    gc.collect()
    release_freed_memory()


def release_freed_memory() -> None:
    """Return glibc's free heap memory to the operating system, to lower peak memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
