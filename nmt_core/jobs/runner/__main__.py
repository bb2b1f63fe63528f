"""The runner's subcommands. `start`, `status`, `address` and `stop` print the state as JSON."""

import fcntl
import platform
import select
import shutil
import subprocess
import sys
import time

from . import slurm
from .filesystem import DISK_FULL_MESSAGE, is_disk_full, try_lock
from .layout import LOCK_PATH, LOG_PATH, SPEC_PATH, STOP_REQUEST_PATH
from .ports import is_port_open
from .schema import (
    JobError,
    JobState,
    JobStatus,
    StopReason,
    decode_spec,
    encode_record,
    read_spec,
    read_state,
    write_spec,
    write_state,
)
from .supervisor import POLL_INTERVAL_SECONDS, Supervisor

SLURM_POLL_INTERVAL_SECONDS = 2.0  # Limits the load on the cluster's shared controller.


def is_job_locked() -> bool:
    with LOCK_PATH.open("a+") as lock_file:
        return not try_lock(lock_file, fcntl.LOCK_SH)


def get_state() -> JobState:
    """Return the stored state, corrected by whether the supervisor is still running."""
    if not SPEC_PATH.exists():
        return JobState(JobStatus.FAILED, "the job was never started")
    # Check liveness before reading the state: the supervisor writes its final state, then exits.
    slurm_state, slurm_reason = slurm.get_slurm_state(read_spec())
    is_alive = bool(slurm_state) or is_job_locked()
    state = read_state()
    if slurm_state == "PENDING":
        detail = f"Slurm's reason: {slurm_reason}"
        return JobState(JobStatus.QUEUED, detail, elapsed_seconds=state.elapsed_seconds)
    if is_alive:
        return state if state.is_active else JobState(JobStatus.RUNNING, "exiting")
    if not state.is_active:
        return state
    if STOP_REQUEST_PATH.exists():
        return JobState(JobStatus.STOPPED, StopReason.REQUESTED)
    if is_disk_full():
        return JobState(JobStatus.FAILED, DISK_FULL_MESSAGE)
    return JobState(
        JobStatus.LOST, "the runner was killed or its host went down; `nmt job restart` resumes it"
    )


def get_server_state() -> JobState:
    """Return the state. For a server on this host, the port is 0 until it accepts connections."""
    state = get_state()
    if state.server_node.partition("@")[2] != platform.node():
        return state
    port = state.server_port
    return state._replace(server_node="", server_port=port if port and is_port_open(port) else 0)


def start_job() -> JobState:
    """Read a `JobSpec` from stdin, and start its supervisor directly or through Slurm."""
    spec = decode_spec(sys.stdin.read())
    with LOCK_PATH.open("a") as lock_file, LOG_PATH.open("a") as log_file:
        if get_state().is_active or not try_lock(lock_file):
            raise JobError(f"job {spec.name} is still running. Run `nmt job stop` first")
        STOP_REQUEST_PATH.unlink(missing_ok=True)
        write_spec(spec)
        write_state(JobState(JobStatus.QUEUED))
        if spec.slurm_options is None:
            supervisor = subprocess.Popen(
                [sys.executable, "-m", "runner", "supervise"],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                pass_fds=[lock_file.fileno()],
                start_new_session=True,
            )
            while read_state().status is JobStatus.QUEUED and supervisor.poll() is None:
                time.sleep(POLL_INTERVAL_SECONDS)
            if read_state().status is JobStatus.FAILED:
                supervisor.wait()
        else:
            try:
                slurm.submit_job(spec)
            except (JobError, OSError) as error:
                write_state(JobState(JobStatus.FAILED, f"Slurm rejected the job: {error}"))
    return get_state()


def get_poll_interval() -> float:
    uses_slurm = read_spec().slurm_options is not None
    return SLURM_POLL_INTERVAL_SECONDS if uses_slurm else POLL_INTERVAL_SECONDS


def stop_job() -> JobState:
    """Request a stop, and wait until the job is no longer active."""
    while (state := get_state()).is_active:
        STOP_REQUEST_PATH.touch()
        if state.status is JobStatus.QUEUED and read_spec().slurm_options is not None:
            slurm.cancel_pending_job(read_spec())
        time.sleep(get_poll_interval())
    return state


def print_log(follow: bool) -> None:
    """Copy the log to stdout. With `follow`, continue until the job ends or stdout is closed."""
    poller = select.poll()
    poller.register(sys.stdout, 0)
    with LOG_PATH.open("rb") as log_file:
        while True:
            expects_output = follow and get_state().is_active
            shutil.copyfileobj(log_file, sys.stdout.buffer)
            sys.stdout.flush()
            is_closed = any(mask & (select.POLLERR | select.POLLHUP) for _, mask in poller.poll(0))
            if is_closed or not expects_output:
                return
            time.sleep(get_poll_interval())


def main(subcommand: str) -> None:
    if subcommand == "supervise":
        sys.exit(int(Supervisor().run_job() is JobStatus.FAILED))
    if subcommand in ("logs", "follow"):
        print_log(follow=subcommand == "follow")
        return
    handlers = {
        "start": start_job,
        "status": get_state,
        "address": get_server_state,
        "stop": stop_job,
    }
    print(encode_record(handlers[subcommand]()))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (BrokenPipeError, KeyboardInterrupt):
        pass
    except (JobError, OSError) as error:
        sys.exit(str(error))
