"""Runs a command in a process group, so that it terminates together with its descendants."""

import os
import select
import signal
import subprocess
from contextlib import suppress
from pathlib import Path


class ProcessGroup:
    """A started command and its descendants.

    Args:
        command: The program and its arguments.
        variables: The environment variables, or None to inherit the runner's.
        working_directory: The command's working directory.
    """

    def __init__(
        self, command: list[str], variables: dict[str, str] | None, working_directory: Path
    ) -> None:
        # The group leader blocks on a pipe from the runner, and terminates the group if the runner
        # is killed. The kernel cannot reuse the group ID until the leader is reaped.
        self._leader = subprocess.Popen(
            ["sh", "-c", "read _; kill -TERM 0"], stdin=subprocess.PIPE, process_group=0
        )
        # A shell exits on SIGTERM while its child is still saving a checkpoint. Both inherit the
        # write end of this pipe, so the read end reaches EOF only after both have exited.
        self._exit_pipe, write_descriptor = os.pipe()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            env=variables,
            cwd=working_directory,
            process_group=self._leader.pid,
            pass_fds=[write_descriptor],
        )
        os.close(write_descriptor)

    def send_signal(self, signal_number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._leader.pid, signal_number)

    def wait_or_kill(self, timeout_seconds: float) -> int:
        """Wait `timeout_seconds` for the processes to exit, then kill those that remain.

        Return the command's exit code, or 128 + N if signal N terminated it.
        """
        if select.select([self._exit_pipe], [], [], timeout_seconds)[0]:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout_seconds)
        self.send_signal(signal.SIGKILL)
        os.close(self._exit_pipe)
        self._leader.communicate()
        return_code = self.process.wait()
        return return_code if return_code >= 0 else 128 - return_code
