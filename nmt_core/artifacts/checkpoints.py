"""Checkpoint storage. Each checkpoint is a directory, committed by writing its checksum manifest.

No file is overwritten, linked or moved between directories, so mounted buckets work too.
"""

import hashlib
import io
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmt_core.artifacts.progress import Progress, decode_progress, encode_progress
from nmt_core.artifacts.records import encode_json
from nmt_core.errors import UserError
from nmt_core.fileio.atomic import write_file_atomically

log = logging.getLogger(__name__)

CHECKPOINT_MANIFEST_FILE, PROGRESS_FILE = "manifest.json", "progress.json"
MODEL_ARCHIVE = "model.npz"  # the averaged weights
TRAINING_ARCHIVE = "training.npz"  # the raw weights and the optimizer state
CHECKPOINT_NAME_PATTERN = "[0-9]*-step-*"

Arrays = dict[str, NDArray[Any]]


class CorruptCheckpointError(Exception):
    """A checkpoint file is missing or fails its checksum. The argument is its path."""


class Checkpoint(NamedTuple):
    directory: Path
    progress: Progress

    def load_arrays(self, archive_name: str) -> Arrays:
        """Return the arrays in `archive_name` by key, or raise `CorruptCheckpointError`."""
        return dict(np.load(io.BytesIO(_read_verified_file(self.directory, archive_name))))

    def get_weights_checksum(self) -> str:
        return _read_manifest(self.directory)[MODEL_ARCHIVE]

    def is_intact(self, *file_names: str) -> bool:
        return all(_is_intact(self.directory, name) for name in file_names)


class Checkpoints:
    """The checkpoints in `directory`, which another process may write concurrently."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._corrupt_paths: set[Path] = set()

    def list_newest_first(self) -> list[Checkpoint]:
        """Return the committed checkpoints, except those known to be corrupt."""
        checkpoints = []
        for path in sorted(self.directory.glob(CHECKPOINT_NAME_PATTERN), reverse=True):
            if _is_committed(path) and path not in self._corrupt_paths:
                try:
                    progress = decode_progress(_read_verified_file(path, PROGRESS_FILE))
                    checkpoints.append(Checkpoint(path, progress))
                except CorruptCheckpointError as error:
                    self._mark_corrupt(path, error)
        return checkpoints

    def list_best_first(self) -> list[Checkpoint]:
        """Sort by descending dev chrF, then newest first. Unvalidated checkpoints come last."""
        return sorted(
            self.list_newest_first(),
            key=lambda item: -1 if item.progress.score is None else item.progress.score,
            reverse=True,
        )

    def list_before_cooldown(self) -> list[Checkpoint]:
        return [item for item in self.list_newest_first() if item.progress.precedes_cooldown]

    def load_first[Result](
        self, list_candidates: Callable[[], list[Checkpoint]], load: Callable[[Checkpoint], Result]
    ) -> Result | None:
        """Return `load` of the first intact candidate, or None if there is none.

        `list_candidates` is called again after each failure, since a trainer may be pruning.
        """
        while candidates := list_candidates():
            try:
                return load(candidates[0])
            except CorruptCheckpointError as error:
                self._mark_corrupt(candidates[0].directory, error)
        return None

    def find_corrupt_files(self, checkpoint_name: str) -> list[str]:
        """Verify `checkpoint_name` again, and return the names of its missing or corrupt files."""
        path = self.directory / checkpoint_name
        file_names = MODEL_ARCHIVE, TRAINING_ARCHIVE, PROGRESS_FILE
        corrupt_names = [name for name in file_names if not _is_intact(path, name)]
        if not corrupt_names:
            self._corrupt_paths.discard(path)
        return corrupt_names

    def has_corrupt_checkpoint(self) -> bool:
        return any(map(_is_committed, self._corrupt_paths))

    def save(self, progress: Progress, archives: Mapping[str, Mapping[str, ArrayLike]]) -> None:
        """Write a new checkpoint. `archives` maps each NPZ file name to its arrays by key."""
        existing_paths = self.directory.glob(CHECKPOINT_NAME_PATTERN)
        last_number = max((int(path.name.split("-")[0]) for path in existing_paths), default=0)
        path = self.directory / f"{last_number + 1:06}-step-{progress.step}"
        path.mkdir(parents=True)
        checksums = {}

        def write_file(name: str, content: bytes | memoryview) -> None:
            write_file_atomically(path / name, content)
            checksums[name] = _compute_checksum(content)

        try:
            for name, arrays in archives.items():
                write_file(name, _encode_archive(arrays))
            write_file(PROGRESS_FILE, encode_progress(progress))
            write_file_atomically(path / CHECKPOINT_MANIFEST_FILE, encode_json(checksums))
        except UserError as error:
            shutil.rmtree(path, ignore_errors=True)
            raise UserError(f"{error} Earlier checkpoints are intact.") from None

    def list_retained(self) -> list[Checkpoint]:
        """Return the two newest checkpoints, the best one, and the one before the cooldown."""
        newest = self.list_newest_first()[:2]
        return newest + self.list_best_first()[:1] + self.list_before_cooldown()[:1]

    def prune_unretained(self, protected_paths: Iterable[Path] = ()) -> None:
        """Delete all checkpoint directories except the retained ones and `protected_paths`."""
        retained_paths = {*protected_paths, *(item.directory for item in self.list_retained())}
        for path in set(self.directory.glob(CHECKPOINT_NAME_PATTERN)) - retained_paths:
            (path / CHECKPOINT_MANIFEST_FILE).unlink(missing_ok=True)
            shutil.rmtree(path)

    def _mark_corrupt(self, path: Path, error: CorruptCheckpointError) -> None:
        self._corrupt_paths.add(path)
        if _is_committed(path):  # Otherwise it was pruned during the read.
            log.warning("%s is missing or corrupt, so its checkpoint is skipped.", error)


def _encode_archive(arrays: Mapping[str, ArrayLike]) -> memoryview:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getbuffer()


def _compute_checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_committed(directory: Path) -> bool:
    return (directory / CHECKPOINT_MANIFEST_FILE).exists()


def _is_intact(directory: Path, file_name: str) -> bool:
    try:
        _read_verified_file(directory, file_name)
    except CorruptCheckpointError:
        return False
    return True


def _read_manifest(directory: Path) -> dict[str, str]:
    content = (directory / CHECKPOINT_MANIFEST_FILE).read_bytes()
    return msgspec.json.decode(content, type=dict[str, str])


def _read_verified_file(directory: Path, file_name: str) -> bytes:
    try:
        checksums, content = _read_manifest(directory), (directory / file_name).read_bytes()
    except FileNotFoundError as error:
        raise CorruptCheckpointError(error.filename) from None
    except msgspec.DecodeError, UnicodeDecodeError:
        raise CorruptCheckpointError(directory / CHECKPOINT_MANIFEST_FILE) from None
    if _compute_checksum(content) != checksums.get(file_name):
        raise CorruptCheckpointError(directory / file_name)
    return content
