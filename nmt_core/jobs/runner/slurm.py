"""Slurm commands. A job is selected by its unique name, because Slurm reuses job IDs."""

import getpass
import os
import shlex
import subprocess
import sys
from pathlib import Path

from .layout import LOG_PATH
from .schema import JobError, JobSpec

# With a time limit shorter than `grace`, the job would otherwise be requeued indefinitely.
MAX_REQUEUE_COUNT = 100


def submit_job(spec: JobSpec) -> None:
    """Submit the supervisor as a batch job, with the `sbatch` options of `spec`."""
    # `exec` is required because the signal before the time limit reaches only the batch process.
    script = f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m runner supervise\n"
    default_options = ["--requeue", f"--signal=B:TERM@{spec.grace_seconds}"]
    fixed_options = [f"--job-name={spec.name}", f"--chdir={Path.cwd()}", f"--output={LOG_PATH}"]
    options = [*default_options, *(spec.slurm_options or ()), *fixed_options, "--open-mode=append"]
    _run_command("sbatch", *options, stdin_text=script)


def get_slurm_state(spec: JobSpec) -> tuple[str, str]:
    """Return Slurm's state and reason for `spec`, or empty strings if it is not in the queue."""
    if spec.slurm_options is None:
        return "", ""
    # Without --all, squeue omits hidden partitions. scancel always includes them.
    row = _run_command("squeue", "--all", "--noheader", "--format=%T %r", *_build_job_filter(spec))
    state, _, reason = row.partition(" ")
    return state, reason


def cancel_pending_job(spec: JobSpec) -> None:
    """Cancel the Slurm job of `spec` if it is pending. A running job is not affected."""
    _run_command("scancel", "--state=PENDING", *_build_job_filter(spec))


def has_multiple_tasks(spec: JobSpec) -> bool:
    """Return whether `spec` runs in a Slurm allocation with more than one task or node."""
    task_count = os.environ.get("SLURM_NTASKS") or os.environ.get("SLURM_JOB_NUM_NODES", "1")
    return spec.slurm_options is not None and int(task_count) > 1


def terminate_tasks() -> None:
    """Send SIGTERM to every task. `srun` would forward its own SIGTERM as SIGKILL."""
    command = ["scancel", "--signal=TERM", os.environ["SLURM_JOB_ID"]]
    subprocess.run(command, env=_get_unfiltered_environment())


def requeue_job(spec: JobSpec) -> None:
    """Requeue the Slurm job of `spec` if it is running. Raise `JobError` if that fails."""
    # In any other state, the job has already been requeued or canceled.
    if get_slurm_state(spec)[0] == "RUNNING":
        if int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= MAX_REQUEUE_COUNT:
            raise JobError(f"the limit is {MAX_REQUEUE_COUNT} requeues; increase Slurm's --time")
        _run_command("scontrol", "requeue", os.environ["SLURM_JOB_ID"])


def _get_unfiltered_environment() -> dict[str, str]:
    """Return the environment without filters such as SQUEUE_PARTITION, which can hide the job."""
    prefixes = "SQUEUE_", "SCANCEL_"
    return {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}


def _run_command(*command: str, stdin_text: str = "") -> str:
    result = subprocess.run(
        command, input=stdin_text, capture_output=True, text=True, env=_get_unfiltered_environment()
    )
    if result.returncode:
        raise JobError(" ".join(result.stderr.split()))
    return result.stdout.strip()


def _build_job_filter(spec: JobSpec) -> tuple[str, str]:
    return f"--user={getpass.getuser()}", f"--name={spec.name}"
