import os
import sys

import pytest

from nmt_core.runtime import compilation_cache
from nmt_core.runtime.compilation_cache import DIRECTORY_FLAG, enable_compilation_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc/cpuinfo.")


@pytest.fixture
def get_flags(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(compilation_cache, "MIN_FREE_BYTES", 0)

    def enable_with_flags(flags=""):
        monkeypatch.setenv("TF_XLA_FLAGS", flags)
        enable_compilation_cache()
        return os.environ["TF_XLA_FLAGS"]

    return enable_with_flags


def test_each_instruction_set_has_a_private_directory(get_flags, tmp_path, monkeypatch):
    flags = get_flags("--other")
    assert flags.startswith("--other ") and get_flags("--other") == flags
    monkeypatch.setattr(compilation_cache, "read_cpu_flags", lambda: {"sse2"})
    assert get_flags(flags) == get_flags("--other") != flags
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("cache/*/xla/*")] == [0o700] * 2


def test_cache_is_disabled_by_the_user_or_an_unusable_directory(get_flags, tmp_path):
    assert get_flags(f"{DIRECTORY_FLAG}=") == f"{DIRECTORY_FLAG}="
    (tmp_path / "cache").write_text("not a directory")
    assert get_flags() == ""


def test_empty_and_oldest_entries_are_deleted(get_flags, tmp_path, monkeypatch):
    get_flags()
    (directory,) = tmp_path.glob("cache/*/xla/*")
    for time, (name, size) in enumerate([("old", 6), ("new", 6), ("empty", 0)]):
        (directory / f"{name}.pb").write_bytes(bytes(size))
        os.utime(directory / f"{name}.pb", (time, time))
    monkeypatch.setattr(compilation_cache, "MAX_CACHE_BYTES", 10)
    get_flags()
    assert [path.stem for path in directory.iterdir()] == ["new"]
