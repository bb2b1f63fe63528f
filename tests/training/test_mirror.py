import errno
import json
import os
import shutil
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from nmt_core import UserError, train
from nmt_core.artifacts.checkpoints import (
    CHECKPOINT_MANIFEST_FILE,
    MODEL_ARCHIVE,
    PROGRESS_FILE,
    TRAINING_ARCHIVE,
)
from nmt_core.artifacts.exports import has_current_export
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from tests.helpers import assert_same_training, read_file_contents


class BucketFileSystem(MemoryFileSystem):
    """Like s3fs: `makedirs` creates the bucket, and `find` lists directory markers."""

    protocol = "bucket"
    root_marker = ""
    cachable = False
    buckets: set[str]

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("bucket://").rstrip("/")

    def exists(self, path, **options):
        return super().exists(path, **options) if "/" in path else path in self.buckets

    def makedirs(self, path, exist_ok=False):
        self.buckets.add(path.partition("/")[0])

    def find(self, path, **options):
        return sorted(key for key in self.store if key.startswith(f"{path}/"))


@pytest.fixture
def bucket_store(monkeypatch):
    for name, value in {"store": {}, "pseudo_dirs": [""], "buckets": {"models"}}.items():
        monkeypatch.setattr(BucketFileSystem, name, value, raising=False)
    fsspec.register_implementation("bucket", BucketFileSystem, clobber=True)
    return BucketFileSystem()


@pytest.fixture(scope="module")
def other_mirror(train_quickly, uninterrupted_run, tmp_path_factory):
    """The mirror of a copy of `uninterrupted_run`, which is its sibling directory `run`."""
    directory = tmp_path_factory.mktemp("mirrored")
    train_quickly(
        shutil.copytree(uninterrupted_run, directory / "run"), mirror=directory / "mirror"
    )
    return directory / "mirror"


@pytest.fixture
def finished_run(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture
def mirror(finished_run, tmp_path):
    """The mirror of `finished_run`."""
    assert train(out=finished_run, mirror=tmp_path / "mirror").finished
    return tmp_path / "mirror"


def read_stored_mirror(run):
    return RunDirectory(run).read_record().config.routine.mirror


def assert_mirrored(run, mirror):
    assert (mirror / "run.json").read_bytes() == (run / "run.json").read_bytes()
    assert_same_training(run, mirror)


def test_resume_without_flags_continues_a_relative_mirror(
    train_quickly, uninterrupted_run, tmp_path, monkeypatch
):
    run = shutil.copytree(uninterrupted_run, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    train_quickly(run, mirror="mirror")
    monkeypatch.chdir(run)
    train_quickly(run, data=None, max_steps=31)
    assert RunDirectory(tmp_path / "mirror").checkpoints.list_newest_first()[0].progress.step == 31
    assert_mirrored(run, tmp_path / "mirror")


def test_finished_run_is_mirrored_without_new_checkpoints(tiny_run, finished_run, mirror):
    assert_mirrored(finished_run, mirror)
    assert {path.name for path in finished_run.glob("checkpoints/*")} == {
        path.name for path in tiny_run.glob("checkpoints/*")
    }


def test_corrupt_checkpoints_are_restored(train_quickly, uninterrupted_run, other_mirror, tmp_path):
    run = shutil.copytree(other_mirror.with_name("run"), tmp_path / "run")
    for path in run.glob(f"checkpoints/*/{TRAINING_ARCHIVE}"):
        os.truncate(path, 10)
    assert train_quickly(run, mirror=shutil.copytree(other_mirror, tmp_path / "mirror")).finished
    assert_same_training(run, uninterrupted_run)


@pytest.mark.parametrize(
    "name", [MODEL_ARCHIVE, TRAINING_ARCHIVE, PROGRESS_FILE, CHECKPOINT_MANIFEST_FILE]
)
def test_each_checkpoint_file_is_restored_from_the_stored_mirror(finished_run, mirror, name):
    expected = read_file_contents(finished_run / "checkpoints")
    for path in finished_run.glob(f"checkpoints/*/{name}"):
        os.truncate(path, 10)
    assert train(out=finished_run).finished
    assert read_file_contents(finished_run / "checkpoints") == expected


def test_corrupt_mirror_file_does_not_replace_an_intact_one(finished_run, mirror):
    expected = read_file_contents(finished_run / "checkpoints")
    for path in *finished_run.glob(f"*/*/{TRAINING_ARCHIVE}"), *mirror.glob(f"*/*/{MODEL_ARCHIVE}"):
        os.truncate(path, 10)
    assert train(out=finished_run).finished
    assert read_file_contents(finished_run / "checkpoints") == expected


@pytest.mark.parametrize("difference", ["corpus", "settings"])
def test_mirror_of_another_run_is_rejected_before_any_write(
    train_quickly, tiny_corpus, other_mirror, tmp_path, difference
):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text(Path(tiny_corpus).read_text() + "One.\tUn.\n" * (difference == "corpus"))
    original_contents = read_file_contents(other_mirror)
    with pytest.raises(UserError) as error_info:
        train_quickly(
            tmp_path / "run", corpus, mirror=other_mirror, seed=1 + (difference == "settings")
        )
    assert not (tmp_path / "run").exists() and read_file_contents(other_mirror) == original_contents
    assert error_info.match(f"holds another run.*{difference}")


def test_failed_last_copy_is_an_error_after_the_export(finished_run, tmp_path, monkeypatch, capsys):
    def fail_with_full_disk(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.rmtree(finished_run / "export")
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "put_file", fail_with_full_disk)
        assert main(["train", "--out", str(finished_run), "--mirror", f"{tmp_path}/mirror"]) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert f"{tmp_path}/mirror" in message and "No space left" in message
    assert has_current_export(RunDirectory(finished_run))
    assert main(["train", "--out", str(finished_run)]) == 0
    assert_mirrored(finished_run, tmp_path / "mirror")


def test_no_mirror_disables_mirroring_permanently(finished_run, mirror):
    original_contents = read_file_contents(mirror)
    assert main(["train", "--out", str(finished_run), "--no-mirror"]) == 0
    assert (
        read_stored_mirror(finished_run) is None and read_file_contents(mirror) == original_contents
    )


def test_missing_mirror_is_rejected_and_not_created(finished_run, mirror):
    shutil.rmtree(mirror)
    with pytest.raises(UserError, match=r"is missing.*--no-mirror"):
        train(out=finished_run)
    assert not mirror.exists()


def test_renamed_run_keeps_its_mirror(finished_run, mirror):
    renamed_run = finished_run.rename(finished_run.with_name("renamed"))
    train(out=renamed_run)
    assert_mirrored(renamed_run, mirror)
    assert RunDirectory(mirror).read_record().mirror_owner == str(renamed_run.resolve())


@pytest.mark.parametrize("owner", ["local", "remote", "unrecorded"])
def test_copied_run_does_not_write_to_the_mirror(
    train_quickly, other_mirror, tmp_path, caplog, owner
):
    run = shutil.copytree(other_mirror.with_name("run"), tmp_path / "copy")
    record = json.loads((run / "run.json").read_text())
    if owner == "remote":
        record["mirror_owner"] = str(tmp_path / "other-machine/run")
    elif owner == "unrecorded":
        record.pop("mirror_owner", None)
        record["config"]["routine"]["mirror"] = str(tmp_path / "other-machine/mirror")
    (run / "run.json").write_text(json.dumps(record))
    original_contents = read_file_contents(other_mirror)
    assert train_quickly(run, data=None).finished
    assert (
        read_file_contents(other_mirror) == original_contents
        and not (tmp_path / "other-machine").exists()
    )
    assert read_stored_mirror(run) is None and "--mirror" in caplog.text


def test_former_owner_is_rejected_once_a_copy_takes_the_mirror(finished_run, mirror, tmp_path):
    train(out=shutil.copytree(finished_run, tmp_path / "copy"), mirror=mirror)
    with pytest.raises(UserError, match=r"now written by .*copy"):
        train(out=finished_run)


def test_missing_bucket_is_rejected_and_not_created(
    train_quickly, uninterrupted_run, bucket_store, tmp_path
):
    with pytest.raises(UserError, match="bucket modles does not exist"):
        train_quickly(
            shutil.copytree(uninterrupted_run, tmp_path / "run"), mirror="bucket://modles/run"
        )
    assert bucket_store.buckets == {"models"}


def test_directory_marker_is_accepted(train_quickly, uninterrupted_run, bucket_store, tmp_path):
    bucket_store.store["models/run/"] = None
    run = train_quickly(
        shutil.copytree(uninterrupted_run, tmp_path / "run"), mirror="bucket://models/run"
    ).run
    assert bucket_store.cat_file("models/run/run.json") == (run / "run.json").read_bytes()
