"""The interface that controls a job's execution, and its implementation by the runner."""

from pathlib import Path
from typing import Protocol

from nmt_core.jobs.job_directory import JobDirectory
from nmt_core.jobs.runner.schema import JobSpec, JobState, decode_state, encode_record


class Scheduler(Protocol):
    """Controls one job whose directory has been uploaded."""

    def start_job(self, spec: JobSpec) -> JobState:
        """Start the job that `spec` describes, and return without waiting for it to end."""

    def get_state(self) -> JobState:
        """Return the job's current state."""

    def stop_job(self) -> JobState:
        """Stop the job, wait until it has ended, and return its final state."""

    def print_log(self, follow: bool) -> None:
        """Write the job's log to stdout. With `follow`, continue until the job ends."""

    def download_output(self, destination: Path) -> None:
        """Copy the job's output into the local directory `destination`."""


class RunnerScheduler:
    """A `Scheduler` that calls the runner in `directory`, which uses Slurm if the spec says so."""

    def __init__(self, directory: JobDirectory) -> None:
        self._directory = directory

    def start_job(self, spec: JobSpec) -> JobState:
        return self._request_state("start", encode_record(spec))

    def get_state(self) -> JobState:
        return self._request_state("status")

    def get_server_state(self) -> JobState:
        """Return the state with the server's address. The port is 0 until the server is ready."""
        return self._request_state("address")

    def stop_job(self) -> JobState:
        return self._request_state("stop")

    def print_log(self, follow: bool) -> None:
        self._call_runner("follow" if follow else "logs", capture_stdout=False)

    def download_output(self, destination: Path) -> None:
        self._directory.download_output(destination)

    def _request_state(self, subcommand: str, stdin_text: str = "") -> JobState:
        # The target's shell startup files may write to stdout before the runner does.
        return decode_state(self._call_runner(subcommand, stdin_text).splitlines()[-1])

    def _call_runner(
        self, subcommand: str, stdin_text: str = "", capture_stdout: bool = True
    ) -> str:
        transport = self._directory.transport
        script = transport.build_python_script("-m", "runner", subcommand)
        return transport.run_script(
            script, self._directory.path, stdin_text=stdin_text, capture_stdout=capture_stdout
        )
