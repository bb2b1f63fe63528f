"""Git queries. Each runs in the queried directory, so a nested repository uses its own rules."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from nmt_core.errors import UserError

# Set inside git hooks, where they would override the repository of the queried directory.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def list_tracked_names(directory: Path) -> set[str]:
    """Return the entries of `directory` that are, or contain, tracked files."""
    return {path.partition("/")[0] for path in _run_git(directory, ["ls-files", "-z"])}


def list_ignored_names(directory: Path, names: Iterable[str]) -> set[str]:
    """Return the untracked `names` in `directory` that any of git's ignore rules excludes."""
    # Without "./", a leading colon would be pathspec syntax.
    stdin_text = "".join(f"./{name}\0" for name in names)
    paths = _run_git(directory, ["check-ignore", "--no-index", "-z", "--stdin"], stdin_text)
    ignored_names = {path.removeprefix("./") for path in paths}
    return ignored_names - list_tracked_names(directory) if ignored_names else ignored_names


def is_repository_root(directory: Path) -> bool:
    return (directory / ".git").exists()


def is_ignored_by_parent(directory: Path) -> bool:
    """Return whether an enclosing repository excludes `directory` and tracks nothing in it."""
    return (
        not is_repository_root(directory)
        and bool(list_ignored_names(directory, ["."]))
        and not list_tracked_names(directory)
    )


def _run_git(directory: Path, arguments: list[str], stdin_text: str = "") -> list[str]:
    """Return the NUL-terminated records that git prints, or [] outside a repository."""
    directory = directory.resolve()
    if not any(map(is_repository_root, (directory, *directory.parents))):
        return []
    variables = {
        name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES
    }
    try:
        result = subprocess.run(
            ["git", "-C", directory, *arguments],
            input=os.fsencode(stdin_text),
            capture_output=True,
            env=variables | {"LC_ALL": "C"},
        )
    except FileNotFoundError:
        raise UserError(
            f"{directory} is in a git repository, whose ignore rules select the files to send, "
            "but git is not on PATH. Install it."
        ) from None
    # check-ignore exits with 1 when no path is ignored.
    if result.returncode not in (0, 1) and b"not a git repository" not in result.stderr:
        cause = " ".join(os.fsdecode(result.stderr).split())
        raise UserError(f"git cannot read the repository of {directory}: {cause}")
    return os.fsdecode(result.stdout).split("\0")[:-1]
