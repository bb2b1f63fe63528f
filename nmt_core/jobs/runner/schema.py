"""The records that the launcher and the runner exchange, and their JSON encoding.

A stored job keeps the runner that it was started with, so JSON keys and status values never change.
"""

import json
from enum import StrEnum
from typing import Any, NamedTuple

from .filesystem import write_text_atomically
from .layout import SPEC_PATH, STATE_PATH


class JobError(Exception):
    """A failure that ends the job. The message is shown to the user."""


class JobStatus(StrEnum):
    QUEUED = "queued"
    INSTALLING = "installing"
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"
    LOST = "lost"
    # Only the launcher reports these two, when the status query fails.
    UNREACHABLE = "unreachable"
    UNKNOWN = "unknown"


class StopReason(StrEnum):
    """The cause of `JobStatus.STOPPED`. Each value is displayed as the state's `detail`."""

    REQUESTED = "on request"
    MAX_RUNTIME = "max_runtime was reached"
    SIGNAL = "by a signal"


class JobSpec(NamedTuple):
    """The command to run, with its environment and limits."""

    name: str
    command: str
    mode: str
    requires_gpu: bool
    max_runtime_seconds: int | None
    requirements: list[str] | None  # None: use the target's Python without installing packages.
    slurm_options: list[str] | None  # None: run without Slurm.
    grace_seconds: int  # Between SIGTERM and SIGKILL.
    constraints: list[str] | None = None  # The lines of a pip constraints file.
    python_version: str | None = None  # Such as "3.14". None: any version.


class JobState(NamedTuple):
    status: JobStatus
    detail: str = ""
    exit_code: int | None = None
    elapsed_seconds: float = 0.0  # The command's run time, summed over Slurm requeues.
    server_node: str = ""  # USER@HOST, or empty if the server runs on the queried host.
    server_port: int = 0
    server_token: str = ""

    @property
    def is_active(self) -> bool:
        return self.status in (JobStatus.QUEUED, JobStatus.INSTALLING, JobStatus.RUNNING)


# The JSON key of each field.
SPEC_KEYS = {
    "name": "name",
    "command": "command",
    "mode": "mode",
    "requires_gpu": "gpu",
    "max_runtime_seconds": "max_runtime",
    "requirements": "requirements",
    "slurm_options": "slurm",
    "grace_seconds": "grace",
    "constraints": "constraints",
    "python_version": "python_version",
}
STATE_KEYS = {
    "status": "status",
    "detail": "detail",
    "exit_code": "exit_code",
    "elapsed_seconds": "seconds",
    "server_node": "node",
    "server_port": "port",
    "server_token": "token",
}


def encode_record(record: JobSpec | JobState) -> str:
    """Return `record` as one line of JSON."""
    keys = SPEC_KEYS if isinstance(record, JobSpec) else STATE_KEYS
    return json.dumps({keys[field]: value for field, value in record._asdict().items()})


def decode_spec(text: str) -> JobSpec:
    """Parse the JSON `text`. A missing key takes its field's default."""
    return JobSpec(**_decode_fields(text, SPEC_KEYS))


def decode_state(text: str) -> JobState:
    """Parse the JSON `text`. A missing key takes its field's default."""
    state = JobState(**_decode_fields(text, STATE_KEYS))
    return state._replace(status=JobStatus(state.status))


def read_spec() -> JobSpec:
    return decode_spec(SPEC_PATH.read_text())


def read_state() -> JobState:
    if not STATE_PATH.exists():
        return JobState(JobStatus.QUEUED)
    return decode_state(STATE_PATH.read_text())


def write_spec(spec: JobSpec) -> None:
    write_text_atomically(SPEC_PATH, encode_record(spec))


def write_state(state: JobState) -> None:
    write_text_atomically(STATE_PATH, encode_record(state))


def _decode_fields(text: str, keys: dict[str, str]) -> dict[str, Any]:
    values = json.loads(text)
    return {field: values[key] for field, key in keys.items() if key in values}
