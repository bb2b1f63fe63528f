"""Runs one job from installation to its final state. Standard output is the job's log."""

import getpass
import math
import os
import platform
import secrets
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from . import environment, interpreters, slurm
from .filesystem import (
    DISK_FULL_MESSAGE,
    has_disk_full_error,
    is_disk_full,
    read_file_tail,
    try_lock,
)
from .interpreters import RUNNER_PYTHON_VERSION, Interpreter
from .layout import (
    CONSTRAINTS_PATH,
    LOG_PATH,
    RESERVED_SPACE_PATH,
    STOP_REQUEST_PATH,
    WORK_DIRECTORY,
)
from .ports import find_free_port
from .processes import ProcessGroup
from .schema import JobError, JobState, JobStatus, StopReason, read_spec, read_state, write_state

POLL_INTERVAL_SECONDS = 0.05
RESERVED_BYTE_COUNT = 2**15
TOKEN_VARIABLE_BY_MODE = {"jupyter": "JUPYTER_TOKEN", "serve": "NMT_SERVER_TOKEN"}


class JobInterruptedError(Exception):
    """The job must stop before its command has exited."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason = reason


def write_log_line(message: str) -> None:
    with suppress(OSError):  # A full disk must not prevent the shutdown.
        os.write(1, f"[job {time.strftime('%F %T')}] {message}\n".encode())


class Supervisor:
    """Supervises the job whose directory is the working directory."""

    def __init__(self) -> None:
        self._spec = read_spec()
        # After a requeue, the elapsed time still counts toward max_runtime.
        self._state = JobState(JobStatus.QUEUED, elapsed_seconds=read_state().elapsed_seconds)
        self._has_received_signal = False
        self._deadline = math.inf
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, self._handle_signal)

    def run_job(self) -> JobStatus:
        """Install the job's packages, run its command, and store and return the final status."""
        try:
            Path.cwd().chmod(0o700)  # SkyPilot creates the directory with a different mode.
            RESERVED_SPACE_PATH.write_bytes(os.urandom(RESERVED_BYTE_COUNT))
            if self._spec.requires_gpu:
                environment.require_gpu_driver()
            self._run_job_command(self._provision_environment())
            self._write_final_state(JobStatus.FINISHED, "")
        except JobInterruptedError as interruption:
            self._write_final_state(JobStatus.STOPPED, interruption.reason)
            if interruption.reason is StopReason.SIGNAL:
                self._requeue_job()
        except (JobError, OSError) as error:
            is_full = is_disk_full() or has_disk_full_error(str(error))
            self._write_final_state(JobStatus.FAILED, DISK_FULL_MESSAGE if is_full else str(error))
        return self._state.status

    def _handle_signal(self, *_: object) -> None:
        self._has_received_signal = True

    def _requeue_job(self) -> None:
        try:
            slurm.requeue_job(self._spec)
        except JobError as error:
            detail = f"interrupted by Slurm and not requeued: {error}"
            self._write_final_state(JobStatus.STOPPED, detail)

    def _provision_environment(self) -> Path:
        """Return the Python that has the job's packages, installing them on first use."""
        requirements = self._spec.requirements
        if requirements is None:
            return Path(sys.executable)
        self._update_state(status=JobStatus.INSTALLING)
        version = self._spec.python_version or RUNNER_PYTHON_VERSION
        interpreter = self._provision_interpreter(version)
        directory = environment.get_environment_directory(self._spec, interpreter)
        CONSTRAINTS_PATH.write_text("\n".join(self._spec.constraints or []))
        # pip runs in WORK_DIRECTORY.
        arguments = [f"--constraint=../{CONSTRAINTS_PATH}", *requirements]
        commands = environment.build_install_commands(interpreter.executable, directory, arguments)
        self._build_environment(directory, commands, "the installation failed")
        return directory / "bin" / "python"

    def _provision_interpreter(self, version: str) -> Interpreter:
        """Return a Python of `version`, installing it with uv if the target has none."""
        shared_directory = environment.get_shared_directory()
        directory = shared_directory / f"python-{version}-{platform.machine()}"
        candidates = [*interpreters.list_candidates(version), directory / "bin" / "python"]
        if interpreter := interpreters.find_interpreter(version, candidates):
            return interpreter
        error_message = (
            f"the job requires Python {version} with venv, the target has {RUNNER_PYTHON_VERSION}, "
            f"and uv could not install {version}. Install it, then put python{version} on PATH or "
            "set `python` in targets.yml"
        )
        if not (uv := shutil.which("uv")):
            uv_directory = shared_directory / f"uv-{platform.machine()}"
            commands = environment.build_install_commands(sys.executable, uv_directory, ["uv"])
            self._build_environment(uv_directory, commands, error_message)
            uv = str(uv_directory / "bin" / "uv")
        with self._lock_directory(directory):
            self._run_process(interpreters.build_uv_command(uv, version, directory), error_message)
        if interpreter := interpreters.find_interpreter(version, candidates[-1:]):
            return interpreter
        raise JobError(error_message)

    def _build_environment(
        self, directory: Path, commands: list[list[str]], error_message: str
    ) -> None:
        """Run `commands`, unless a job has already completed them for `directory`."""
        with self._lock_directory(directory):
            if not (directory / "ready").exists():
                write_log_line(f"building the environment {directory}")
                for command in commands:
                    self._run_process(command, error_message)
                (directory / "ready").touch()

    @contextmanager
    def _lock_directory(self, directory: Path) -> Iterator[None]:
        directory.parent.mkdir(exist_ok=True)
        with Path(f"{directory}.lock").open("a") as lock_file:
            while not try_lock(lock_file):
                self._sleep_interruptibly()
            yield

    def _check_tensorflow_gpu(self, python: Path, variables: dict[str, str]) -> None:
        self._update_state(status=JobStatus.INSTALLING, detail="checking the GPU")
        script_path = Path(__file__).with_name("gpu_probe.py")
        report_path = Path("gpu-probe").absolute()
        command = [str(python), "-P", str(script_path), str(report_path)]
        self._run_process(command, "TensorFlow crashed during initialization", variables)
        if gpu_error := report_path.read_text():
            raise JobError(f"{gpu_error}; see `nmt job logs`")

    def _run_job_command(self, python: Path) -> None:
        variables = environment.prepare_job_environment(self._spec, python)
        if self._spec.requires_gpu:
            self._check_tensorflow_gpu(python, variables)
        command_line = self._spec.command
        if self._spec.mode != "job":
            self._state = self._state._replace(
                server_node=f"{getpass.getuser()}@{platform.node()}",
                server_port=find_free_port(),
                server_token=secrets.token_hex(24),
            )
            # Other users of the target can read a command line, but not the environment.
            variables[TOKEN_VARIABLE_BY_MODE[self._spec.mode]] = self._state.server_token
            command_line += f" --port {self._state.server_port}"
        command = ["bash", "-c", command_line]
        if slurm.has_multiple_tasks(self._spec):
            command.insert(0, "srun")
        self._update_state(status=JobStatus.RUNNING, detail="")
        write_log_line(f"running on {platform.node()}: {command_line}")
        start_time = time.monotonic() - self._state.elapsed_seconds
        self._deadline = start_time + (self._spec.max_runtime_seconds or math.inf)
        try:
            self._run_process(command, "the command failed", variables)
        finally:
            self._state = self._state._replace(elapsed_seconds=time.monotonic() - start_time)

    def _run_process(
        self, command: list[str], error_message: str, variables: dict[str, str] | None = None
    ) -> None:
        """Run `command` until it exits or the job is interrupted, and terminate its descendants.

        A nonzero exit code raises `JobError` with `error_message`.
        """
        self._raise_if_interrupted()
        group = ProcessGroup(command, variables, WORK_DIRECTORY)
        try:
            while group.process.poll() is None:
                self._sleep_interruptibly()
        finally:
            if command[0] == "srun":
                slurm.terminate_tasks()
            else:
                group.send_signal(signal.SIGTERM)
            exit_code = group.wait_or_kill(self._spec.grace_seconds)
            if self._state.status is JobStatus.RUNNING:
                self._state = self._state._replace(exit_code=exit_code)
        if exit_code:
            self._raise_if_interrupted()  # A signal may have reached the command first.
            if has_disk_full_error(read_file_tail(LOG_PATH)):
                raise JobError(DISK_FULL_MESSAGE)
            raise JobError(f"{error_message}; see `nmt job logs`")

    def _sleep_interruptibly(self) -> None:
        self._raise_if_interrupted()
        time.sleep(POLL_INTERVAL_SECONDS)

    def _raise_if_interrupted(self) -> None:
        if STOP_REQUEST_PATH.exists():
            raise JobInterruptedError(StopReason.REQUESTED)
        if time.monotonic() > self._deadline:
            raise JobInterruptedError(StopReason.MAX_RUNTIME)
        if self._has_received_signal:
            raise JobInterruptedError(StopReason.SIGNAL)

    def _update_state(self, **changes: Any) -> None:
        self._state = self._state._replace(**changes)
        write_state(self._state)

    def _write_final_state(self, status: JobStatus, detail: str) -> None:
        RESERVED_SPACE_PATH.unlink(missing_ok=True)
        self._update_state(status=status, detail=detail, server_port=0, server_token="")
        write_log_line(f"{status}: {detail}" if detail else status)
