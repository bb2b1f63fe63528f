"""Builds a prepared corpus in a staging directory and commits it, without links or locks."""

import filecmp
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from nmt_core.corpus.prepared import (
    CORPUS_MANIFEST_FILE,
    STAGING_PREFIX,
    CorpusManifest,
    get_text_paths,
)
from nmt_core.corpus.selection import STORED_SPLITS
from nmt_core.errors import UserError
from nmt_core.fileio.atomic import commit_directory, list_files, report_write_errors
from nmt_core.fileio.overwrite import check_overwrite, protect_inputs
from nmt_core.formats.reading import migrate_reading

log = logging.getLogger(__name__)


@contextmanager
def stage_corpus(output_directory: Path, inputs: Sequence[Path], overwrite: bool) -> Iterator[Path]:
    """Yield a staging directory, which is committed to `output_directory` on success.

    Without `overwrite`, an existing corpus is never replaced, and must equal the new one.
    """
    stale_directories = list(output_directory.glob(f"{STAGING_PREFIX}*"))
    is_new, existing = not output_directory.exists(), read_manifest(output_directory)
    if not (is_new or stale_directories or existing) and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise UserError(
            f"--out {output_directory} holds something other than a prepared corpus. "
            "Give a new --out."
        )
    protect_inputs(output_directory, "--out", inputs)
    with report_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        for directory in stale_directories:
            # The empty directory identifies partially committed files as ours until the commit.
            shutil.rmtree(directory)
            directory.mkdir()
        staging_directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=output_directory))
        try:
            yield staging_directory
            if existing and not overwrite:
                is_same = _is_same_corpus(output_directory, staging_directory, existing)
                check_replacement(output_directory, overwrite, is_same)
        except BaseException:
            shutil.rmtree(staging_directory, ignore_errors=True)
            if is_new:
                with suppress(OSError):
                    output_directory.rmdir()
            raise
        if not existing:
            commit_directory(staging_directory, output_directory, CORPUS_MANIFEST_FILE)
        elif overwrite:
            log.info("Replacing the prepared corpus in %s.", output_directory)
            obsolete_names = [
                CORPUS_MANIFEST_FILE,
                *(name for name in list_files(output_directory) if name in existing.file_sizes),
            ]
            commit_directory(
                staging_directory, output_directory, CORPUS_MANIFEST_FILE, obsolete_names
            )
        else:
            log.info("%s already contains this corpus, and is unchanged.", output_directory)
        for directory in (staging_directory, *stale_directories):
            shutil.rmtree(directory)


def check_replacement(output_directory: Path, overwrite: bool, is_same: bool) -> None:
    """Raise `UserError` if `output_directory` is not empty, unless `overwrite` or `is_same`."""
    check_overwrite(
        output_directory, "--out", inputs=(), overwrite=overwrite, is_lossless=lambda _: is_same
    )


def get_file_sizes(directory: Path) -> dict[str, int]:
    """Return the size in bytes of each file under `directory`, by relative path."""
    return {name: (directory / name).stat().st_size for name in list_files(directory)}


def read_manifest(directory: Path) -> CorpusManifest | None:
    """Return the manifest in `directory`, or None if it has no valid one."""
    try:
        return msgspec.json.decode(
            (directory / CORPUS_MANIFEST_FILE).read_bytes(), type=CorpusManifest
        )
    except OSError, msgspec.DecodeError:
        return None


def _is_same_corpus(directory: Path, staging_directory: Path, existing: CorpusManifest) -> bool:
    """Compare the options and the text, which determine the vocabulary and the token IDs."""
    new = read_manifest(staging_directory)
    assert new
    accept_misaligned = {"accept_misaligned": new.selection.accept_misaligned}
    text_names = [
        path.name for split in STORED_SPLITS for path in get_text_paths(directory, split.file_stem)
    ]
    return (
        new.reading == migrate_reading(existing.reading, existing.rules_version)
        and new.selection == existing.selection.with_options(accept_misaligned)
        and new.text == existing.text
        and existing.file_sizes.items() <= get_file_sizes(directory).items()
        and filecmp.cmpfiles(directory, staging_directory, text_names, False)[0] == text_names
    )
