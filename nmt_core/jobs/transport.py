"""Executes scripts and copies files on a target, either locally or through ssh and rsync."""

import os
import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import override

from nmt_core.errors import UserError
from nmt_core.jobs.runner.filesystem import has_disk_full_error
from nmt_core.jobs.runner.interpreters import MIN_RUNNER_PYTHON_VERSION
from nmt_core.jobs.targets import Target, get_state_directory

MISSING_DIRECTORY_EXIT_CODE = 66  # EX_NOINPUT
SSH_ERROR_EXIT_CODE = 255
RSYNC_VANISHED_FILES_EXIT_CODE = 24
LOCAL_HOST_LABEL = "this machine"
# Implementations of rsync quote a remote path differently, and openrsync also strips the quotes in
# --rsync-path. So rsync receives neither the host nor the directory: its remote shell reads the
# ssh command from a variable, and receives the placeholder host as $0.
RSYNC_SHELL = """bash -c 'eval "$NMT_RSYNC_SHELL"'"""
RSYNC_REMOTE_PATH = "target:./"
SSH_ERROR_HINTS = {
    "IDENTIFICATION HAS CHANGED": "its host key has changed. Verify the new key before trusting it",
    "Host key verification failed": "its host key is unknown. Verify it, and log in once with ssh",
    "Permission denied (": "it refused your ssh key. Check the user name and the key",
}
PYTHON_VERSION_CHECK = (
    f"import sys; sys.version_info >= ({MIN_RUNNER_PYTHON_VERSION.replace('.', ', ')}) or "
    f"sys.exit('%s is Python %d.%d, but the runner requires {MIN_RUNNER_PYTHON_VERSION} or later. "
    "Set `python` in targets.yml' % ((sys.executable,) + sys.version_info[:2]))"
)


class HostUnreachableError(UserError):
    """The SSH connection failed, so the job's state is unknown."""


class MissingJobDirectoryError(UserError):
    """The target responded, but the job directory does not exist."""


class Transport(ABC):
    """Access to the shell and the file system of `target`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.host_label = target.host or LOCAL_HOST_LABEL

    @abstractmethod
    def get_root_directory(self) -> PurePosixPath:
        """Return the directory on the target that contains `jobs` and `environments`."""

    @abstractmethod
    def check_python_version(self) -> None:
        """Raise `UserError` if the target's Python is too old for the runner."""

    @abstractmethod
    def upload_directory(
        self, source: Path, destination: PurePosixPath, basis_name: str | None = None
    ) -> None:
        """Copy the content and the mode of `source` to `destination`, following symlinks.

        Args:
            source: A local directory.
            destination: An existing directory on the target.
            basis_name: A sibling of `destination` whose identical files need no network transfer.
        """

    @abstractmethod
    def download_directory(self, source: PurePosixPath, destination: Path) -> None:
        """Copy `source` on the target into the local `destination`, preserving symlinks."""

    @abstractmethod
    def _build_shell_command(self, script: str) -> list[str]:
        """Return the local command that executes `script` with the target's bash."""

    def run_script(
        self,
        script: str,
        job_directory: PurePosixPath | None = None,
        *,
        stdin_text: str = "",
        capture_stdout: bool = True,
    ) -> str:
        """Execute a bash script on the target, and return its stdout.

        Args:
            script: The script. A nonzero exit code raises `UserError`.
            job_directory: The working directory. If it does not exist, raise
                `MissingJobDirectoryError`.
            stdin_text: The script's standard input.
            capture_stdout: If false, stream stdout to this process's and return "".
        """
        if job_directory:
            on_failure = f"exit {MISSING_DIRECTORY_EXIT_CODE}"
            script = f"cd {quote_directory(job_directory)} 2>/dev/null || {on_failure}; {script}"
        command = self._build_shell_command(script)
        result = run_program(command, stdin_text=stdin_text, capture_stdout=capture_stdout)
        if job_directory and result.returncode == MISSING_DIRECTORY_EXIT_CODE:
            raise MissingJobDirectoryError(
                f"The job directory {job_directory} does not exist on {self.host_label}."
            )
        if result.returncode:
            raise self.create_error(result.returncode, result.stderr)
        return result.stdout or ""

    def build_python_script(self, *arguments: str) -> str:
        """Return a script that runs the target's `setup`, then its Python with `arguments`."""
        default_python = "python3" if self.target.host else sys.executable
        python = quote_program(self.target.python or default_python)
        setup = f"{{ {self.target.setup_script or ':'}\n}} >&2 </dev/null"
        return f"{setup} && {python} {shlex.join(arguments)}"

    def create_error(self, exit_code: int, stderr_text: str) -> UserError:
        """Return the error for a command that exited with `exit_code` and wrote `stderr_text`."""
        if has_disk_full_error(stderr_text):
            return _create_disk_full_error(self.host_label)
        cause = "; ".join(_split_error_lines(stderr_text)[-3:]) or f"exit code {exit_code}"
        return UserError(f"On {self.host_label}: {cause}.")


class LocalTransport(Transport):
    @override
    def get_root_directory(self) -> PurePosixPath:
        root_directory = Path(self.target.root_directory or get_state_directory())
        return PurePosixPath(Path.home() / root_directory.expanduser())

    @override
    def check_python_version(self) -> None:
        """Do nothing: the default interpreter is the launcher's own."""

    @override
    def upload_directory(
        self, source: Path, destination: PurePosixPath, basis_name: str | None = None
    ) -> None:
        shutil.copytree(source, destination, dirs_exist_ok=True)

    @override
    def download_directory(self, source: PurePosixPath, destination: Path) -> None:
        shutil.copytree(
            source, destination, symlinks=True, copy_function=_copy_if_exists, dirs_exist_ok=True
        )

    @override
    def _build_shell_command(self, script: str) -> list[str]:
        return ["bash", "-c", script]


class SshTransport(Transport):
    @override
    def get_root_directory(self) -> PurePosixPath:
        return PurePosixPath((self.target.root_directory or "~/.nmt-core").removeprefix("~/"))

    @override
    def check_python_version(self) -> None:
        self.run_script(self.build_python_script("-c", PYTHON_VERSION_CHECK))

    @override
    def upload_directory(
        self, source: Path, destination: PurePosixPath, basis_name: str | None = None
    ) -> None:
        options = ["--copy-links", *([f"--copy-dest=../{basis_name}"] if basis_name else [])]
        self._run_rsync(destination, [*options, f"{source}/", RSYNC_REMOTE_PATH], self.host_label)

    @override
    def download_directory(self, source: PurePosixPath, destination: Path) -> None:
        arguments = ["--links", "--safe-links", RSYNC_REMOTE_PATH, f"{destination}/"]
        self._run_rsync(source, arguments, LOCAL_HOST_LABEL)

    @override
    def create_error(self, exit_code: int, stderr_text: str) -> UserError:
        if exit_code != SSH_ERROR_EXIT_CODE or has_disk_full_error(stderr_text):
            return super().create_error(exit_code, stderr_text)
        lines = _split_error_lines(stderr_text)
        hints = (hint for pattern, hint in SSH_ERROR_HINTS.items() if pattern in stderr_text)
        cause = next(hints, lines[-1] if lines else "the connection was lost")
        return HostUnreachableError(f"Cannot reach {self.host_label}: {cause}.")

    @override
    def _build_shell_command(self, script: str) -> list[str]:
        remote_command = shlex.join(["bash", "-c", script])
        return [*build_ssh_command(self.target), "-T", self.host_label, remote_command]

    def _run_rsync(
        self, remote_directory: PurePosixPath, arguments: list[str], receiver_label: str
    ) -> None:
        cd_command = f"cd {quote_directory(remote_directory)} &&"
        ssh = shlex.join([*build_ssh_command(self.target), "-T", self.host_label, cd_command])
        command = ["rsync", "-rptz", f"--rsh={RSYNC_SHELL}", *arguments]
        result = run_program(command, variables={"NMT_RSYNC_SHELL": f'exec {ssh} "$@"'})
        if result.returncode in (0, RSYNC_VANISHED_FILES_EXIT_CODE):
            return
        if has_disk_full_error(result.stderr):
            raise _create_disk_full_error(receiver_label)
        raise self.create_error(result.returncode, result.stderr)


def create_transport(target: Target) -> Transport:
    """Return an SSH transport if `target` has a `host`, and a local one otherwise."""
    return SshTransport(target) if target.host else LocalTransport(target)


def build_ssh_command(target: Target) -> list[str]:
    """Return `ssh` and its options for `target`, without the destination."""
    options = ["ConnectTimeout=20", "ServerAliveInterval=15"]
    if not sys.stdin.isatty():
        options.append("BatchMode=yes")  # Without a terminal, a prompt would block.
    # ssh uses the first value of each option, so the user's arguments come first.
    return ["ssh", *map(str, target.ssh_arguments), *(f"-o{option}" for option in options)]


def quote_program(path: str) -> str:
    """Quote `path` for bash, leaving a leading `~/` to be expanded."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)


def quote_directory(path: PurePosixPath) -> str:
    """Quote `path` for bash. A relative path gets `./`, so that it is not parsed as an option."""
    return shlex.quote(str(path) if path.is_absolute() else f"./{path}")


def run_program(
    command: list[str],
    *,
    stdin_text: str = "",
    capture_stdout: bool = True,
    variables: dict[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a local program and capture its stderr. Raise `UserError` if it is not installed.

    Args:
        command: The program and its arguments.
        stdin_text: Its standard input.
        capture_stdout: If false, it inherits this process's stdout.
        variables: Additional environment variables.
    """
    if not shutil.which(command[0]):
        raise UserError(f"This job requires {command[0]}, which is not on PATH. Install it.")
    return subprocess.run(
        command,
        input=stdin_text,
        env=os.environ | (variables or {}),
        stdout=subprocess.PIPE if capture_stdout else None,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )


def _create_disk_full_error(host_label: str) -> UserError:
    return UserError(f"The disk is full on {host_label}. Free some space, and try again.")


def _split_error_lines(stderr_text: str) -> list[str]:
    return [line.rstrip(". ") for line in stderr_text.splitlines() if line.strip()]


def _copy_if_exists(source: str, destination: str) -> None:
    with suppress(FileNotFoundError):  # A running trainer deletes its old checkpoints.
        shutil.copy2(source, destination)
