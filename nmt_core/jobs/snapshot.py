"""Builds a job's snapshot: the project's files, the user's copy of nmt-core, and the inputs."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.jobs.credential_patterns import is_credential
from nmt_core.jobs.dependencies import PACKAGE_DIRECTORY, is_clone, write_metadata
from nmt_core.jobs.file_selection import select_linked_paths, select_project_files
from nmt_core.jobs.job_file import Input, Task
from nmt_core.jobs.runner.layout import OUTPUT_LINK_NAMES, WORK_DIRECTORY
from nmt_core.jobs.targets import get_state_directory

MAX_SNAPSHOT_BYTES = 2**30
MAX_SNAPSHOT_FILE_COUNT = 50_000


def create_snapshot(project_directory: Path, task: Task, staging_directory: Path) -> None:
    """Write the content of a job directory to `staging_directory`.

    Args:
        project_directory: The directory whose files are copied.
        task: Its inputs can be large, so they are staged as symlinks, which the upload follows.
        staging_directory: Receives `job`, the snapshot, and `output`, the job's initial output.
    """
    work_directory = staging_directory / "job" / WORK_DIRECTORY
    project_files = _list_project_files(project_directory, task)
    for name in ("job", "output"):
        (staging_directory / name).mkdir(mode=0o700)
    _copy_files(project_files, project_directory, work_directory)
    _copy_package(project_directory, work_directory)
    copy_runner(staging_directory)
    for entry in task.inputs:
        _link_input(entry, project_directory, staging_directory)


def copy_runner(staging_directory: Path) -> Path:
    """Replace the runner in `staging_directory` with this launcher's, and return its directory."""
    source = PACKAGE_DIRECTORY / "jobs" / "runner"
    destination = staging_directory / "job" / "runner"
    shutil.rmtree(destination, ignore_errors=True)
    _copy_files(source.glob("*.py"), source, destination)
    return destination


def get_staged_path(job_path: str, staging_directory: Path) -> Path:
    """Map `job_path`, relative to the command's working directory, into `staging_directory`."""
    parts = Path(job_path).parts
    if parts and parts[0] in OUTPUT_LINK_NAMES:
        return staging_directory.joinpath("output", *parts[1:])
    return staging_directory / "job" / WORK_DIRECTORY / job_path


def _list_project_files(project_directory: Path, task: Task) -> list[Path]:
    destinations = (entry.destination for entry in task.inputs)
    reserved_names = [PACKAGE_DIRECTORY.name, *OUTPUT_LINK_NAMES, *destinations]
    skipped_paths = {get_state_directory(), *(project_directory / name for name in reserved_names)}
    paths, byte_count = [], 0
    for path in select_project_files(project_directory, skipped_paths):
        paths.append(path)
        byte_count += path.stat().st_size
        if byte_count > MAX_SNAPSHOT_BYTES or len(paths) > MAX_SNAPSHOT_FILE_COUNT:
            raise UserError(
                f"The snapshot of {project_directory} exceeds {MAX_SNAPSHOT_BYTES >> 30} GiB or "
                f"{MAX_SNAPSHOT_FILE_COUNT} files. List unneeded paths in .floydignore, and pass "
                "data with --input."
            )
    return paths


def _link_input(entry: Input, project_directory: Path, staging_directory: Path) -> None:
    source = (project_directory / Path(entry.source).expanduser()).resolve()
    link = get_staged_path(entry.destination, staging_directory)
    if link == staging_directory / "output":
        link.rmdir()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(source)
    if is_credential(link):
        raise UserError(
            f"The input {entry.source} is a credential or a private key, which is never sent. "
            "Provide it on the target, for example through `setup` in targets.yml."
        )
    if staging_directory.is_relative_to(source):
        raise UserError(
            f"The input {entry.source} contains the job's staging directory, {staging_directory}. "
            "Pass only the subdirectories that the job needs."
        )


def _copy_files(paths: Iterable[Path], source: Path, destination: Path) -> None:
    for path in filter(Path.is_file, paths):
        destination_path = destination / path.relative_to(source)
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, destination_path)


def _find_package_directory(project_directory: Path) -> Path:
    """Return the project's own nmt_core directory if it has one, or else the running package."""
    directory = project_directory / PACKAGE_DIRECTORY.name
    return directory if (directory / "__main__.py").exists() else PACKAGE_DIRECTORY


def _copy_package(project_directory: Path, work_directory: Path) -> None:
    """Copy nmt-core and its metadata, so that it runs without installation."""
    package_directory = _find_package_directory(project_directory)
    # An installed package may consist of symlinks, and ignore rules do not apply to it.
    paths = (
        select_project_files(package_directory, set())
        if is_clone(package_directory)
        else select_linked_paths(package_directory, input_root=package_directory)
    )
    _copy_files(paths, package_directory, work_directory / PACKAGE_DIRECTORY.name)
    write_metadata(package_directory, work_directory)
