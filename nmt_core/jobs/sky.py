"""Runs a job as a managed job of the user's SkyPilot installation."""

import re
import time
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec
import msgspec
import yaml

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.jobs.job_directory import JobDirectory
from nmt_core.jobs.runner.interpreters import MIN_RUNNER_PYTHON_VERSION
from nmt_core.jobs.runner.layout import SPEC_PATH
from nmt_core.jobs.runner.schema import JobSpec, JobState, JobStatus, encode_record
from nmt_core.jobs.transport import quote_program, run_program

BUCKET_MOUNT_POINT = "/nmt-bucket"
TASK_FILE_NAME = "sky.yml"
FINAL_ATTEMPT_FILE_NAME = "sky-final-attempt.json"
UV_PATH = "~/.local/bin/uv"  # SkyPilot installs uv on every instance.
STATUS_BY_SKY_STATUS = {
    **dict.fromkeys(["PENDING", "SUBMITTED", "STARTING", "RECOVERING"], JobStatus.QUEUED),
    **dict.fromkeys(["RUNNING", "WINDING_DOWN", "CANCELLING"], JobStatus.RUNNING),
    "SUCCEEDED": JobStatus.FINISHED,
    "CANCELLED": JobStatus.STOPPED,
}
# `sky jobs logs` exits with the job's outcome: succeeded, failed, not finished or canceled.
# 102 means that the job was not found.
LOG_EXIT_CODES = (0, 100, 101, 103)
MISSING_CONTROLLER_PATTERN = re.compile(r"Cluster 'sky-jobs-controller-\S+' does not exist")
POLL_INTERVAL_SECONDS = 2


class Attempt(msgspec.Struct):
    """A row of `sky jobs queue`. Each restart adds one with the same `job_name`."""

    job_id: int
    job_name: str | None
    status: str

    def get_state(self) -> JobState:
        status = STATUS_BY_SKY_STATUS.get(self.status, JobStatus.FAILED)
        return JobState(status, f"SkyPilot status {self.status}")


class SkyScheduler:
    """A `Scheduler` for the local `directory`, which SkyPilot uploads. Output goes to a bucket."""

    def __init__(self, directory: JobDirectory) -> None:
        self._directory = directory
        self._local_path = Path(directory.path)
        self._job_name = directory.name
        self._target = directory.transport.target

    def start_job(self, spec: JobSpec) -> JobState:
        if spec.mode != "job":
            raise UserError(
                f"mode: {spec.mode} is not supported with SkyPilot. Choose an SSH target with --on."
            )
        self._open_bucket()
        write_file_atomically(self._local_path / SPEC_PATH, encode_record(spec).encode())
        # Without a .skyignore, SkyPilot would apply .gitignore to the inputs.
        (self._local_path / ".skyignore").touch()
        (self._local_path / FINAL_ATTEMPT_FILE_NAME).unlink(missing_ok=True)
        task_path = self._local_path / TASK_FILE_NAME
        task_path.write_text(yaml.safe_dump(self._build_task(spec), sort_keys=False), "utf-8")
        self._run_sky_command("launch", "--yes", "--detach-run", str(task_path))
        return JobState(JobStatus.QUEUED, "submitted to SkyPilot")

    def get_state(self) -> JobState:
        if attempt := self._find_latest_attempt():
            return attempt.get_state()
        if self._was_launched():
            return JobState(JobStatus.LOST, "SkyPilot does not list the job")
        return JobState(JobStatus.FAILED, "the job was never started")

    def stop_job(self) -> JobState:
        if (state := self.get_state()).is_active:
            # --graceful waits for pending checkpoint uploads.
            options = ["--graceful", f"--graceful-timeout={self._target.grace_seconds}"]
            self._run_sky_command("cancel", "--yes", "--name", self._job_name, *options)
            while (state := self.get_state()).is_active:
                time.sleep(POLL_INTERVAL_SECONDS)
        return state

    def print_log(self, follow: bool) -> None:
        # Select by ID, because `--name` finds only active jobs.
        if not (attempt := self._find_latest_attempt()):
            raise UserError(f"SkyPilot lists no job named {self._job_name}, so there is no log.")
        options = ["--refresh", "--tail=0", "--follow" if follow else "--no-follow"]
        command = ["sky", "jobs", "logs", *options, str(attempt.job_id)]
        result = run_program(command, capture_stdout=False)
        if result.returncode not in LOG_EXIT_CODES:
            raise UserError(
                f"SkyPilot cannot show the log of its job {attempt.job_id} "
                f"(exit code {result.returncode}). {result.stderr}".strip()
            )

    def download_output(self, destination: Path) -> None:
        if self._was_launched():
            filesystem, bucket_path = self._open_bucket()
            output_path = f"{bucket_path}/{self._split_output_url()[1]}"
            if filesystem.exists(output_path):
                filesystem.get(f"{output_path}/", f"{destination}/", recursive=True)
                return
        # The job never ran, so the local directory still has its initial output.
        self._directory.download_output(destination)

    def _build_task(self, spec: JobSpec) -> dict[str, Any]:
        """Return the content of the SkyPilot task file for `spec`."""
        resources = {"use_spot": True} | ({"accelerators": "L4:1"} if spec.requires_gpu else {})
        bucket_url, output_key = self._split_output_url()
        output = f"{BUCKET_MOUNT_POINT}/{output_key}"
        remote_directory = f"~/.nmt-core/jobs/{self._job_name}"
        if self._target.python:
            setup_script, python = "true", quote_program(self._target.python)
        else:
            # Only a stored job has no version. Its TensorFlow may have no build for a newer Python.
            version = spec.python_version or MIN_RUNNER_PYTHON_VERSION
            setup_script = f"{UV_PATH} python install {version}"
            python = f'"$({UV_PATH} python find {version})"'
        script_lines = [
            # SkyPilot appends the commands that wait for uploads to the bucket. Outside a
            # subshell, `set -e` would skip them when the job fails, and lose its checkpoints.
            "(",
            "set -eo pipefail",
            self._target.setup_script,
            f"cd {remote_directory}",
            # After a recovery, the bucket has newer checkpoints than the initial output.
            f"if [ ! -d {output} ]; then mkdir -p {output} output; cp -R output/. {output}; fi",
            f"rm -rf output; ln -s {output} output",
            f"touch log; {python} -m runner supervise 2>&1 | tee -a log",
            ")",
        ]
        return {
            "name": self._job_name,
            "resources": resources | (self._target.sky_resources or {}),
            "file_mounts": {
                remote_directory: str(self._local_path),
                # Mode MOUNT cannot append to a file such as metrics.jsonl. SkyPilot mounts only
                # whole buckets, and creates a missing one for `name` but never for `source`.
                BUCKET_MOUNT_POINT: {"source": bucket_url, "mode": "MOUNT_CACHED"},
            },
            "setup": setup_script,
            "run": "\n".join(filter(None, script_lines)),
        }

    def _was_launched(self) -> bool:
        self._directory.check_exists()
        return (self._local_path / TASK_FILE_NAME).exists()

    def _split_output_url(self) -> tuple[str, str]:
        """Return the bucket's URL, and the key of the job's output directory in it."""
        url = urlsplit(self._target.bucket_url or "")
        output_key = PurePosixPath(url.path.strip("/"), self._job_name)
        return f"{url.scheme}://{url.netloc}", str(output_key)

    def _open_bucket(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """Return the bucket's file system and path. Raise `UserError` unless it is readable."""
        url = self._target.bucket_url
        try:
            filesystem, path = fsspec.url_to_fs(self._split_output_url()[0])
            filesystem.info(path)
        except FileNotFoundError:
            raise UserError(
                f"bucket: {url} does not exist. Correct its name, or create it."
            ) from None
        except Exception as error:  # Each store has its own exception types.
            raise UserError(f"Cannot read bucket: {url}: {error}.") from None
        return filesystem, path

    def _find_latest_attempt(self) -> Attempt | None:
        if not self._was_launched():
            return None
        # A query restarts SkyPilot's idle controller, a billed instance, so cache a final state.
        cache_path = self._local_path / FINAL_ATTEMPT_FILE_NAME
        if cache_path.exists():
            return msgspec.json.decode(cache_path.read_bytes(), type=Attempt)
        attempts = [each for each in self._list_attempts() if each.job_name == self._job_name]
        latest_attempt = max(attempts, key=lambda attempt: attempt.job_id, default=None)
        if latest_attempt and not latest_attempt.get_state().is_active:
            write_file_atomically(cache_path, msgspec.json.encode(latest_attempt))
        return latest_attempt

    def _list_attempts(self) -> list[Attempt]:
        result = run_program(["sky", "jobs", "queue", "--refresh", "--all", "--output", "json"])
        if result.returncode:
            if MISSING_CONTROLLER_PATTERN.search(result.stderr):
                return []
            error_text = result.stderr or result.stdout
            raise self._directory.transport.create_error(result.returncode, error_text)
        # Log messages, such as those of the controller's restart, precede the indented array.
        if not (array := re.search(r"^\[(\n.*^)?\]$", result.stdout, re.MULTILINE | re.DOTALL)):
            raise UserError("`sky jobs queue --output json` printed no JSON. Use SkyPilot 0.14.")
        return msgspec.json.decode(array[0], type=list[Attempt])

    def _run_sky_command(self, *arguments: str) -> None:
        result = run_program(["sky", "jobs", *arguments])
        if result.returncode:
            error_text = result.stderr or result.stdout
            raise self._directory.transport.create_error(result.returncode, error_text)
