"""Selects the files to send to a target. The rules apply to the project, package and inputs.

1. A credential or a private key is never sent.
2. A dotfile, or a file with a name such as secrets.txt, is sent only if git tracks it or it is
   itself an input.
3. A path that git or a .floydignore file ignores is sent only as part of an input.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec

from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_lines
from nmt_core.jobs import git
from nmt_core.jobs.credential_patterns import is_credential, is_possibly_private

log = logging.getLogger(__name__)

IGNORE_FILE_NAMES = (".gitignore", ".floydignore")
METADATA_NAMES = (".git", "__pycache__", ".DS_Store")
# A directory that contains one of these is a Python environment or a training run.
EXCLUDED_DIRECTORY_MARKERS = ("pyvenv.cfg", "conda-meta", "metrics.jsonl")


@dataclass(frozen=True)
class IgnoreRules:
    """The ignore rules of one directory. As in git, the nearest matching pattern applies."""

    uses_git: bool
    patterns: tuple[tuple[Path, str, GitIgnoreSpec], ...] = ()  # (directory, file name, patterns)

    def enter_directory(self, directory: Path) -> Self:
        """Return these rules extended by the ignore files in `directory`."""
        patterns = self.patterns
        for name in IGNORE_FILE_NAMES:
            if (path := directory / name).is_file():
                try:
                    spec = GitIgnoreSpec.from_lines(read_lines(path))
                except ValueError as error:
                    raise UserError(f"{path} has an invalid pattern. {error}.") from None
                patterns = ((directory, name, spec), *patterns)
        return type(self)(self.uses_git or git.is_repository_root(directory), patterns)

    def remove_ignored(self, directory: Path, paths: list[Path]) -> list[Path]:
        """Return those of `paths`, the entries of `directory`, that are not ignored."""
        names = [path.name for path in paths]
        ignored_names = git.list_ignored_names(directory, names) if self.uses_git else set()
        return [path for path in paths if not self._is_ignored(path, path.name in ignored_names)]

    def _is_ignored(self, path: Path, is_ignored_by_git: bool) -> bool:
        slash = "/" if path.is_dir() else ""
        for directory, name, spec in self.patterns:
            is_excluded = spec.check_file(f"{path.relative_to(directory)}{slash}").include
            if is_excluded is not None:
                # Only a negation in .floydignore overrides git.
                return is_excluded or (is_ignored_by_git and name == ".gitignore")
        return is_ignored_by_git


def select_project_files(root: Path, skipped_paths: set[Path]) -> Iterator[Path]:
    """Yield the regular files to send from `root`, other than those in `skipped_paths`."""

    def walk_directory(directory: Path, inherited_rules: IgnoreRules) -> Iterator[Path]:
        rules = inherited_rules.enter_directory(directory)
        paths = [
            path
            for path in rules.remove_ignored(directory, _list_directory(directory))
            if path not in skipped_paths and not _is_environment_or_run(path)
        ]
        for path in _remove_untracked_private(
            root, directory, _remove_credentials(directory, paths)
        ):
            if path.is_symlink():
                log.warning("%s is a symlink and is not sent. Pass it with --input.", path)
            elif path.is_dir():
                yield from walk_directory(path, rules)
            elif path.is_file():
                yield path

    # A repository that ignores the whole directory would exclude every file in it.
    return walk_directory(root, IgnoreRules(uses_git=not git.is_ignored_by_parent(root)))


def select_linked_paths(
    directory: Path, input_root: Path | None, ancestors: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Yield the files and directories to send from `directory`, following symlinks.

    Args:
        directory: The directory to traverse.
        input_root: The input that contains `directory`. None for a staging directory or a job's
            output, in which each symlink is an input.
        ancestors: The resolved directories above `directory`, for cycle detection.
    """
    ancestors = (*ancestors, directory.resolve())
    paths = _remove_credentials(directory, _list_directory(directory))
    if input_root:
        paths = _remove_untracked_private(input_root, directory, paths)
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in ancestors:
            yield path
            root = input_root or (path if path.is_symlink() else None)
            yield from select_linked_paths(path, root, ancestors)
        elif input_root:
            log.warning(
                "%s is a special file, or a broken or circular symlink, and is not sent.", path
            )
        elif not path.exists():
            raise UserError(f"Cannot send {path.name}: {path.readlink()} no longer exists.")


@contextmanager
def link_sendable_files(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, mode 700, with a symlink to each file to send from `directory`.

    A restart reads the inputs again, so the rules are applied to every transfer.
    """
    paths = list(select_linked_paths(directory, directory if directory.is_symlink() else None))
    with tempfile.TemporaryDirectory(prefix="nmt-send-") as root:
        for path in paths:
            link = root / path.relative_to(directory)
            if path.is_dir():
                link.mkdir()
            else:
                link.symlink_to(path.absolute())
        yield Path(root)


def _list_directory(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.name not in METADATA_NAMES)


def _is_environment_or_run(path: Path) -> bool:
    return path.is_dir() and any((path / marker).exists() for marker in EXCLUDED_DIRECTORY_MARKERS)


def _remove_credentials(directory: Path, paths: list[Path]) -> list[Path]:
    excluded_paths = set(filter(is_credential, paths))
    _report_excluded(directory, excluded_paths, "Credentials and private keys are never sent.")
    return [path for path in paths if path not in excluded_paths]


def _remove_untracked_private(root: Path, directory: Path, paths: list[Path]) -> list[Path]:
    """Return `paths` without the untracked ones that have a possibly private name below `root`."""
    excluded_paths = {
        path for path in paths if any(map(is_possibly_private, path.relative_to(root).parts))
    }
    if excluded_paths:
        with suppress(UserError):  # An input may be in another user's repository.
            excluded_paths -= {directory / name for name in git.list_tracked_names(directory)}
    remedy = "Such a path may be private. To send it, track it in git or pass it with --input."
    _report_excluded(
        directory, {path for path in excluded_paths if path.name not in IGNORE_FILE_NAMES}, remedy
    )
    return [path for path in paths if path not in excluded_paths]


def _report_excluded(directory: Path, paths: set[Path], reason: str) -> None:
    if paths:
        names = ", ".join(sorted(path.name for path in paths))
        log.warning("Not sent from %s: %s. %s", directory.resolve(), names, reason)
