import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import commit_directory, list_files, open_atomic, write_file_atomically


@contextmanager
def limit_file_size(byte_count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_exception_keeps_old_content_and_propagates_unchanged(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(FileNotFoundError), open_atomic(path) as file:
        file.write(b"new")
        (tmp_path / "missing").read_bytes()
    assert (path.read_text(), list_files(tmp_path)) == ("old", ["out"])


def test_write_follows_symlink_and_preserves_mode(tmp_path):
    (target := tmp_path / ("n" * 255)).write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_file_atomically(link, b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("byte_count", [200, 1_000_000])
def test_failed_write_names_path_and_keeps_old_content(tmp_path, byte_count):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(UserError) as error, limit_file_size(100):
        write_file_atomically(path, bytes(byte_count))
    assert str(error.value) == f"Cannot write {path}: File too large."
    assert (path.read_text(), list_files(tmp_path)) == ("old", ["out"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_device_is_named():
    with pytest.raises(UserError, match="Cannot write /dev/full: No space left"):
        write_file_atomically(Path("/dev/full"), b"new")


def write_files(directory, names, content):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


def test_commit_directory_deletes_only_obsolete_files(tmp_path):
    write_files(tmp_path / "staging", ["manifest", "data/a"], "new")
    write_files(output := tmp_path / "out", ["manifest", "data/a", "stale/b", "notes"], "old")
    commit_directory(tmp_path / "staging", output, "manifest", ["stale/b"])
    contents = {name: (output / name).read_text() for name in list_files(output)}
    assert contents == {"manifest": "new", "data/a": "new", "notes": "old"}
    assert not (output / "stale").exists()


def test_commit_directory_omits_manifest_if_a_move_fails(tmp_path):
    write_files(tmp_path / "staging", ["a-manifest", "z"], "new")
    write_files(output := tmp_path / "out", ["z/blocker"], "old")
    with pytest.raises(UserError, match=f"Cannot write {output}"):
        commit_directory(tmp_path / "staging", output, "a-manifest")
    assert list_files(output) == ["z/blocker"]
