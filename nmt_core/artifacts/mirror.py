"""A copy of a run in another directory or a bucket, from which another machine can resume."""

import fnmatch
import logging
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from nmt_core.artifacts.checkpoints import CHECKPOINT_MANIFEST_FILE, CHECKPOINT_NAME_PATTERN
from nmt_core.artifacts.run_directory import (
    RUN_RECORD_FILE,
    RunDirectory,
    RunRecord,
    read_run_record,
)
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.atomic import TEMPORARY_SUFFIX, write_file_atomically

log = logging.getLogger(__name__)

MARKER_FILE = "nmt-core-mirror"  # an empty file that identifies a location as a mirror


class Mirror:
    """A copy of `run` at `location`, without the reproducible corpus, export and event files.

    The constructor only reads: `exists` and `record` describe the mirror at that time.
    """

    def __init__(self, location: str, run: RunDirectory) -> None:
        self.location = location  # absolute, if it is a local path
        self._run = run
        with self._report_errors():
            self._filesystem, self._root = fsspec.url_to_fs(location)
            if isinstance(self._filesystem, LocalFileSystem):
                self.location = self._root = str(Path(self._root).resolve())
                raise_user_error_if(
                    Path(self._root).is_relative_to(run.path.resolve()),
                    f"--mirror {location} is inside the run {run.path}. Give another location.",
                )
            self._check_bucket()
            self._initial_names = self._list_file_names()
            self.exists = MARKER_FILE in self._initial_names
            raise_user_error_if(
                self._initial_names and not self.exists,
                f"--mirror {location} contains other files. Give a new or empty location.",
            )
            self.record = self._read_record() if RUN_RECORD_FILE in self._initial_names else None
        self._executor = ThreadPoolExecutor(1)
        self._pending_copy: Future[None] | None = None
        self.uploading_paths: list[Path] = []  # checkpoints that must not be pruned yet

    def has_file(self, path: Path) -> bool:
        """Return whether the mirror had a copy of the run's file `path` at construction."""
        return self._get_name(path) in self._initial_names

    def restore_run(self) -> None:
        """Fetch the checkpoint files that are missing or corrupt in the run directory."""
        with self._report_errors():
            if not self.exists:  # This also detects an unwritable location before training.
                self._filesystem.makedirs(self._root, exist_ok=True)
                self._filesystem.pipe_file(self._get_remote_path(MARKER_FILE), b"")
            if not self.record:
                return
            checkpoints, names = self._run.checkpoints, self._initial_names
            local_names = [item.directory.name for item in checkpoints.list_newest_first()]
            remote_names = sorted(
                _get_checkpoint_name(name)
                for name in names
                if name.endswith(CHECKPOINT_MANIFEST_FILE)
            )
            if not self._run.exists() or remote_names[-1:] > local_names[:1]:
                log.info("Fetching the run from %s.", self.location)
                self._fetch_files(
                    {name for name in names - {MARKER_FILE} if not _get_checkpoint_name(name)}
                )
            for checkpoint_name in filter(None, remote_names):
                self._restore_checkpoint(checkpoint_name)

    def start_upload(self) -> None:
        """Start a background copy, unless one is already queued."""
        if self._pending_copy is None or self._pending_copy.running() or self._pending_copy.done():
            self._pending_copy = self._executor.submit(self._copy_or_warn)

    def wait_until_idle(self) -> None:
        if self._pending_copy:
            self._pending_copy.result()

    def upload_run(self) -> None:
        """Update the mirror synchronously, or raise `UserError`."""
        self.wait_until_idle()
        try:
            self._copy_run()
        except Exception as error:  # Each fsspec backend has its own exception types.
            raise UserError(
                f"The last copy to --mirror {self.location} failed: {error}. The run in "
                f"{self._run.path} is complete up to its last save. Repeat the command once the "
                "mirror is writable, or give another --mirror."
            ) from None

    def close(self) -> None:
        self._executor.shutdown()

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Each fsspec backend has its own exception types.
            raise UserError(f"Cannot use --mirror {self.location}: {error}.") from None

    def _check_bucket(self) -> None:
        """Call this before `makedirs`, with which s3fs creates a missing bucket.

        Paths in object stores start with the bucket, and those in file systems with a slash.
        """
        bucket = self._root.partition("/")[0]
        if bucket and not self._filesystem.exists(bucket):
            raise FileNotFoundError(f"the bucket {bucket} does not exist or is not accessible")

    def _read_record(self) -> RunRecord:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, RUN_RECORD_FILE)
            path.write_bytes(self._filesystem.cat_file(self._get_remote_path(RUN_RECORD_FILE)))
            try:
                return read_run_record(path)
            except UserError as error:
                raise UserError(str(error).replace(directory, self.location)) from None

    def _restore_checkpoint(self, checkpoint_name: str) -> None:
        """Fetch only the files that fail verification, since the mirror may be corrupt too."""
        checkpoints, prefix = self._run.checkpoints, f"checkpoints/{checkpoint_name}/"
        if corrupt_names := checkpoints.find_corrupt_files(checkpoint_name):
            log.info("Restoring checkpoint %s from %s.", checkpoint_name, self.location)
            self._fetch_files({prefix + name for name in corrupt_names} & self._initial_names)
            if checkpoints.find_corrupt_files(checkpoint_name):
                self._fetch_files({prefix + CHECKPOINT_MANIFEST_FILE})
                checkpoints.find_corrupt_files(checkpoint_name)

    def _fetch_files(self, names: set[str]) -> None:
        for name in _sort_for_transfer(names):
            (self._run.path / name).parent.mkdir(parents=True, exist_ok=True)
            write_file_atomically(
                self._run.path / name, self._filesystem.cat_file(self._get_remote_path(name))
            )

    def _copy_or_warn(self) -> None:
        try:
            self._copy_run()
        except Exception as error:  # A backend error must not stop training.
            log.warning("Could not copy to %s: %s. It will be retried.", self.location, error)
        self.uploading_paths = []

    def _copy_run(self) -> None:
        self._check_bucket()
        run, remote_names = self._run, self._list_file_names()
        if MARKER_FILE not in remote_names:  # The directory was deleted, or its disk was unmounted.
            raise FileNotFoundError(f"{self._get_remote_path(MARKER_FILE)} no longer exists")
        files = [run.path / RUN_RECORD_FILE, run.metrics, *run.path.glob("tokenizers/*")]
        self.uploading_paths = [item.directory for item in run.checkpoints.list_retained()]
        for directory in self.uploading_paths:
            files += directory.iterdir()
        local_names = {self._get_name(file) for file in files if file.exists()}
        immutable_names = remote_names - {RUN_RECORD_FILE, run.metrics.name}
        for name in _sort_for_transfer(local_names - immutable_names):
            self._upload_file(name)
        retained_checkpoints = {"", *map(_get_checkpoint_name, local_names)}
        for name in set(map(_get_checkpoint_name, remote_names)) - retained_checkpoints:
            self._filesystem.rm(self._get_remote_path(f"checkpoints/{name}"), recursive=True)

    def _upload_file(self, name: str) -> None:
        remote_path = self._get_remote_path(name)
        self._filesystem.makedirs(remote_path.rpartition("/")[0], exist_ok=True)
        self._filesystem.put_file(str(self._run.path / name), remote_path + TEMPORARY_SUFFIX)
        self._filesystem.mv(remote_path + TEMPORARY_SUFFIX, remote_path)

    def _list_file_names(self) -> set[str]:
        """Return the relative paths of the files, without an object store's directory markers."""
        self._filesystem.invalidate_cache()
        paths = [
            path
            for path in self._filesystem.find(self._root)
            if not path.endswith((TEMPORARY_SUFFIX, "/"))
        ]
        names = {path.removeprefix(self._root).lstrip("/") for path in paths}
        return {name for name in names if name and ".." not in name.split("/")}

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self._run.path).as_posix()

    def _get_remote_path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"


def _get_checkpoint_name(name: str) -> str:
    is_in_checkpoint = fnmatch.fnmatch(name, f"checkpoints/{CHECKPOINT_NAME_PATTERN}/*")
    return name.split("/")[1] if is_in_checkpoint else ""


def _sort_for_transfer(names: set[str]) -> list[str]:
    """Sort the record and the manifests last, since they commit the other files."""
    return sorted(
        names,
        key=lambda name: (name.endswith(CHECKPOINT_MANIFEST_FILE), name == RUN_RECORD_FILE, name),
    )
