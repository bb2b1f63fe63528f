"""Forwards a local port to a job's server, which listens on its target's loopback interface."""

import logging
import shlex
import subprocess
import time

from nmt_core.errors import UserError
from nmt_core.jobs.records import Job
from nmt_core.jobs.runner.ports import find_free_port, is_port_open
from nmt_core.jobs.runner.schema import JobState
from nmt_core.jobs.scheduler import RunnerScheduler
from nmt_core.jobs.targets import Target
from nmt_core.jobs.transport import build_ssh_command

log = logging.getLogger(__name__)


def open_tunnel(job: Job) -> None:
    """Print the local URL of the server of `job`. If it is remote, forward until interrupted."""
    if job.task.mode == "job":
        raise UserError(
            f"Job {job.id} has no server, because its mode is job. Start one with "
            "--mode jupyter or --mode serve."
        )
    state = _wait_for_server(job)
    if not (destination := state.server_node or job.target.host):
        _print_url(state.server_port, state.server_token)
        return
    local_port = find_free_port()
    options = [
        "-oControlPath=none",  # With multiplexing, ssh would delegate to its master and exit.
        "-oExitOnForwardFailure=yes",
        "-N",
        f"-L127.0.0.1:{local_port}:127.0.0.1:{state.server_port}",
    ]
    command = [*_build_node_ssh_command(job.target, state.server_node), *options, destination]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as ssh:
        try:
            while ssh.poll() is None and not is_port_open(local_port):
                time.sleep(0.1)
            if ssh.returncode is None:
                _print_url(local_port, state.server_token)
                log.info("Ctrl-C closes the tunnel, and `nmt job open %d` reopens it.", job.id)
            stderr_text = ssh.communicate()[1].decode(errors="replace")
        finally:
            ssh.terminate()
    raise job.directory.transport.create_error(ssh.returncode, stderr_text)


def _wait_for_server(job: Job) -> JobState:
    scheduler, delay_seconds = RunnerScheduler(job.directory), 0.2
    while not (state := scheduler.get_server_state()).server_port:
        if not state.is_active:
            raise UserError(
                f"Job {job.id} is not serving. Its status is {state.status}: {state.detail}."
            )
        time.sleep(delay_seconds := min(1.5 * delay_seconds, 10))
    return state


def _build_node_ssh_command(target: Target, node: str) -> list[str]:
    """Return `ssh` and its options. A compute `node` is reached through the login node."""
    command = build_ssh_command(target)
    if not (node and target.host):
        return command
    return ["ssh", f"-oProxyCommand={shlex.join([*command, '-W', '%h:%p', target.host])}"]


def _print_url(port: int, token: str) -> None:
    print(f"http://127.0.0.1:{port}/" + (f"?token={token}" if token else ""), flush=True)
