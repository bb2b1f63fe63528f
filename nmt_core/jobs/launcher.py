"""Starts, restarts and queries jobs."""

import importlib.metadata
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nmt_core.errors import UserError
from nmt_core.jobs import records
from nmt_core.jobs.command import append_arguments, has_mirror, split_words
from nmt_core.jobs.dependencies import resolve_dependencies
from nmt_core.jobs.job_file import JOB_FILE_NAME, Task, find_task_errors, raise_task_errors
from nmt_core.jobs.output import compute_metadata_digest
from nmt_core.jobs.records import Job
from nmt_core.jobs.runner.layout import OUTPUT_LINK_NAMES, WORK_DIRECTORY
from nmt_core.jobs.runner.schema import JobSpec, JobState, JobStatus
from nmt_core.jobs.snapshot import copy_runner, create_snapshot
from nmt_core.jobs.targets import resolve_target
from nmt_core.jobs.transport import HostUnreachableError, MissingJobDirectoryError

log = logging.getLogger(__name__)

# --allow-root is required on cloud instances whose only user is root.
JUPYTER_COMMAND = (
    "python -m jupyterlab --no-browser --allow-root --ip 127.0.0.1 --ServerApp.port_retries=0 "
    "--LabApp.news_url= --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
)
PACKAGES_BY_MODE = {
    "job": ["tensorflow"],
    "serve": ["tensorflow", "fastapi", "uvicorn", "python-multipart"],
    "jupyter": ["tensorflow", "jupyterlab"],
}


def launch_job(project_directory: Path, task: Task, target_name: str) -> tuple[Job, JobState]:
    """Upload a snapshot and start a new job. Return its record and its initial state.

    Args:
        project_directory: The directory to snapshot, and the base of relative input paths.
        task: The command, inputs and limits.
        target_name: "local", an entry of targets.yml, or an SSH host.
    """
    target = resolve_target(target_name, task.machine)
    job_id = records.allocate_job_id()
    job = Job(
        id=job_id,
        name=records.generate_job_name(job_id),
        creation_time=time.strftime("%Y-%m-%d %H:%M"),
        project_directory=str(project_directory),
        task=task,
        target_name=target_name,
        target=target,
    )
    output_directory = job.staging_directory / "output"
    try:
        create_snapshot(project_directory, task, job.staging_directory)
        spec = _build_spec(job)
        _warn_about_excluded_arguments(job)
        for path in map(Path.resolve, output_directory.iterdir()):
            job.replaceable_digests[str(path)] = compute_metadata_digest(path)
        _upload_job(job, output_directory)
    except BaseException:
        shutil.rmtree(job.staging_directory)
        raise
    return job, _start_job(job, spec)


def restart_job(
    previous_job: Job,
    target_name: str | None,
    overrides: Mapping[str, Any],
    extra_arguments: list[str],
) -> tuple[Job, JobState]:
    """Run a job's snapshot again on its current output. Return the new record and state.

    Args:
        previous_job: A job that has ended.
        target_name: The new target, or None to keep the previous one.
        overrides: New values for fields of the job's `Task`.
        extra_arguments: Arguments to append to the command.
    """
    task = replace(previous_job.task, **overrides)
    if extra_arguments:
        task = replace(task, command=append_arguments(task, extra_arguments))
    project_directory = Path(previous_job.project_directory)
    errors = find_task_errors(replace(task, inputs=()), project_directory)
    raise_task_errors(list(errors), project_directory / JOB_FILE_NAME)
    target_name = target_name or previous_job.target_name
    target = resolve_target(target_name, task.machine)
    job = replace(previous_job, task=task, target_name=target_name, target=target)
    spec = _build_spec(job)
    # An older runner may reject a spec that has keys unknown to it.
    runner_directory = copy_runner(job.staging_directory)
    with suppress(MissingJobDirectoryError):
        # Reuse the job directory if the new target has it.
        if target.bucket_url == previous_job.target.bucket_url:
            _require_inactive(job)
            job.directory.replace_runner(runner_directory)
            return job, _start_job(job, spec)
    with tempfile.TemporaryDirectory(dir=job.staging_directory) as temporary_directory:
        output_directory = Path(temporary_directory, "output")
        try:
            _require_inactive(previous_job)
            previous_job.scheduler.download_output(output_directory)
        except (MissingJobDirectoryError, HostUnreachableError) as error:
            is_mirrored = has_mirror(task.command, job.staging_directory)
            if isinstance(error, HostUnreachableError) and not is_mirrored:
                raise UserError(
                    f"{error} The checkpoints of job {job.id} are on that host, and the job has "
                    "no --mirror. Try again later, or start a new job with `nmt job run`."
                ) from None
            origin = "its mirror" if is_mirrored else "its original inputs"
            log.warning("%s Job %d restarts from %s.", error, job.id, origin)
            output_directory = job.staging_directory / "output"
        # With a new name, a later restart cannot select the stale directory on the old target.
        job.name = records.generate_job_name(job.id)
        _upload_job(job, output_directory)
    return job, _start_job(job, spec._replace(name=job.name))


def query_job_state(job: Job) -> JobState:
    """Return the state of `job`. A failed query is reported as a status, not an exception."""
    try:
        return job.scheduler.get_state()
    except HostUnreachableError as error:
        return JobState(JobStatus.UNREACHABLE, str(error))
    except MissingJobDirectoryError as error:
        return JobState(JobStatus.LOST, str(error))
    except UserError as error:
        return JobState(JobStatus.UNKNOWN, str(error))


def _require_inactive(job: Job) -> None:
    if (state := job.scheduler.get_state()).is_active:
        raise UserError(f"Job {job.id} is still {state.status}. Run `nmt job stop {job.id}` first.")


def _upload_job(job: Job, output_directory: Path) -> None:
    previous_names = [
        other.name
        for other in records.list_jobs()
        if (other.target_name, other.project_directory) == (job.target_name, job.project_directory)
    ]
    previous_name = previous_names[-1] if previous_names else None
    job.directory.upload_snapshot(job.staging_directory / "job", output_directory, previous_name)


def _build_spec(job: Job) -> JobSpec:
    task, target = job.task, job.target
    command_by_mode = {
        "job": task.command,
        "serve": task.command or "nmt serve",
        "jupyter": JUPYTER_COMMAND,
    }
    install = not _can_use_launcher_environment(job) if target.install is None else target.install
    return JobSpec(
        name=job.name,
        command=command_by_mode[task.mode].strip(),
        mode=task.mode,
        requires_gpu=task.requires_gpu,
        max_runtime_seconds=task.max_runtime,
        slurm_options=None if target.slurm_options is None else list(target.slurm_options),
        grace_seconds=target.grace_seconds,
        **resolve_dependencies(task, job.staging_directory, install)._asdict(),
    )


def _start_job(job: Job, spec: JobSpec) -> JobState:
    # Save first: the job may start even if the connection drops before the response.
    job.save()
    return job.scheduler.start_job(spec)


def _can_use_launcher_environment(job: Job) -> bool:
    """Return whether `job` runs locally and this interpreter has the packages that it needs."""
    if job.target.host or job.target.python or job.target.sky_resources is not None:
        return False
    try:
        installed_version, *_ = map(importlib.metadata.version, PACKAGES_BY_MODE[job.task.mode])
    except importlib.metadata.PackageNotFoundError:
        return False
    required_version = job.task.tensorflow_version
    return required_version is None or f"{installed_version}.".startswith(f"{required_version}.")


def _warn_about_excluded_arguments(job: Job) -> None:
    """Warn about files that the command names and the snapshot lacks, such as ignored corpora."""
    work_directory = job.staging_directory / "job" / WORK_DIRECTORY
    for word in split_words(job.task.command):
        # os.path.isfile returns False for an argument that is too long to be a file name.
        is_file = os.path.isfile(Path(job.project_directory, word))  # noqa: PTH113
        is_input = is_file and Path(word).parts[0] not in OUTPUT_LINK_NAMES
        if is_input and not (work_directory / word).exists():
            log.warning("%s is not sent. If the job reads it, add --input %s.", word, word)
