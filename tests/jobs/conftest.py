"""Fixtures: an `nmt job` client with its own project, a real OpenSSH server and a real Slurm."""

import getpass
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from nmt_core.jobs.runner.ports import find_free_port, is_port_open
from nmt_core.jobs.runner.schema import decode_state

SLURM_CONF = "/var/tmp/nmt-slurm/slurm.conf"
SKIP_MESSAGE = "{} is not available; run `sudo .ci/servers`"


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} seconds"
        time.sleep(0.05)
    return result


class JobClient:
    """Runs `nmt job` in a subprocess, with an isolated project, configuration and state."""

    wait_until = staticmethod(wait_until)

    def __init__(self, home):
        self.home = home
        self.project_directory = home / "my project"
        self.project_directory.mkdir()
        self.targets = {}
        self.variables = os.environ | {
            "XDG_CONFIG_HOME": str(home / "config"),
            "XDG_STATE_HOME": str(home / "state"),
            "SLURM_CONF": SLURM_CONF,
        }

    def add_target(self, name, **keys):
        # The shell metacharacters detect missing quoting in every test.
        root_directory = str(self.home / f"{name} 'a' \"b\" $(touch INJECTED) *")
        defaults = {"folder": root_directory, "python": sys.executable, "install": False}
        self.targets[name] = defaults | keys
        path = self.home / "config" / "nmt-core" / "targets.yml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(self.targets))
        return name

    def write_file(self, name, text="text"):
        path = self.project_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def list_sent_files(self):
        """Return the latest job's files under work/, other than its copy of nmt-core."""
        work_directory = self.get_job_directory() / "work"
        names = {
            str(path.relative_to(work_directory))
            for path in work_directory.rglob("*")
            if path.is_file()
        }
        return {name for name in names if not name.startswith("nmt_core")}

    def write_program(self, name, script):
        """Write a shell script into a directory for PATH, and return that directory."""
        path = self.home / "programs" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path.parent

    def write_clone(self, requirements=(), requires_python=">=3.14,<3.15"):
        """Make the project a minimal clone of nmt-core, and return its package directory."""
        self.write_file(
            "pyproject.toml",
            f"[project]\nname='nmt-core'\nversion='9'\nrequires-python='{requires_python}'\n"
            f"dependencies={list(requirements)}\noptional-dependencies={{serve=[]}}",
        )
        self.write_file("nmt_core/__init__.py", "")
        return self.write_file("nmt_core/__main__.py", "print('nmt ran')").parent

    def start_process(self, *arguments):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "nmt_core", "job", *map(str, arguments)],
            cwd=self.project_directory,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run_command(self, *arguments):
        process = self.start_process(*arguments)
        stdout_text, self.stderr_text = process.communicate()
        assert process.returncode == 0, self.stderr_text
        return stdout_text

    def expect_error(self, *arguments):
        process = self.start_process(*arguments)
        _, message = process.communicate()
        assert process.returncode == 2 and "Traceback" not in message, message
        return message

    @contextmanager
    def open_tunnel(self, *arguments):
        """Yield the URL that the command prints, and send SIGINT on exit."""
        with self.start_process(*arguments) as process:
            try:
                url = next((line for line in process.stdout if line.startswith("http")), None)
                assert url, process.stderr.read() + self.run_command("logs")
                yield url.strip()
            finally:
                process.send_signal(signal.SIGINT)

    def get_info(self, *job_id):
        return json.loads(self.run_command("info", "--json", *job_id))

    def read_records(self):
        """Return the job records, sorted by ID. This is much faster than running `info`."""
        paths = self.home.glob("state/nmt-core/records/*/record.json")
        return sorted((json.loads(path.read_text()) for path in paths), key=lambda job: job["id"])

    def get_job_directory(self, job_id=None):
        record = [job for job in self.read_records() if job_id in (None, job["id"])][-1]
        root_directory = record["target"]["folder"] or self.home / "state/nmt-core"
        return Path(root_directory, "jobs", record["name"])

    def stop_active_jobs(self):
        for record in self.read_records():
            state_path = self.get_job_directory(record["id"]) / "state.json"
            is_active = state_path.exists() and decode_state(state_path.read_text()).is_active
            # The state file of a requeued Slurm job says "stopped".
            if is_active or record["target"]["slurm"] is not None:
                self.start_process("stop", record["id"]).communicate()

    def wait_for_final_state(self):
        self.log = self.run_command("logs", "-f")
        return self.get_info()

    def run_slurm_command(self, *command):
        return subprocess.check_output(command, env=self.variables, text=True).strip()

    def release_requeued_job(self):
        """Wait for the requeue, and skip the two minutes for which Slurm then holds a job."""
        name_filter = f"--name={self.get_job_directory().name}"
        query = ["squeue", "-h", "--states=PENDING", "-o%i", name_filter]
        slurm_job_id = wait_until(lambda: self.run_slurm_command(*query))
        assert self.get_info()["status"] == "queued"
        self.run_slurm_command("scontrol", "update", f"JobId={slurm_job_id}", "StartTime=now")


@pytest.fixture
def client(tmp_path):
    client = JobClient(tmp_path)
    yield client
    client.stop_active_jobs()
    assert not list(tmp_path.rglob("INJECTED")) and not (Path.home() / "INJECTED").exists()


@pytest.fixture(scope="session")
def sshd_directory(tmp_path_factory):
    """Start sshd on loopback, and yield the directory with its keys and an ssh config file."""
    program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("rsync")):
        pytest.skip(SKIP_MESSAGE.format("OpenSSH's server or rsync"))
    home, port = tmp_path_factory.mktemp("sshd"), find_free_port()
    for key in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / key], check=True)
    (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {home}/known_hosts\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    (home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {home}/user.pub\nAuthenticationMethods publickey\n"
        f"SetEnv HOME={home}\n"  # Skips the current user's shell startup files.
    )
    with subprocess.Popen(
        [program, "-D", "-f", home / "sshd_config", "-E", home / "log"]
    ) as server:
        wait_until(lambda: server.poll() is not None or is_port_open(port))
        assert server.returncode is None, (home / "log").read_text()
        yield home
        server.terminate()


@pytest.fixture
def ssh_target(sshd_directory):
    """The targets.yml keys of an SSH target."""
    return {
        "host": "box",
        "ssh": ["-F", str(sshd_directory / "config"), "-i", str(sshd_directory / "user")],
    }


@pytest.fixture
def slurm_target(ssh_target):
    """The targets.yml keys of an SSH target with Slurm."""
    ping = ["env", f"SLURM_CONF={SLURM_CONF}", "scontrol", "ping"]
    if not Path(SLURM_CONF).exists() or subprocess.run(ping, capture_output=True).returncode:
        pytest.skip(SKIP_MESSAGE.format("The test Slurm cluster"))
    return ssh_target | {"slurm": ["--time=30"], "setup": f"export SLURM_CONF={SLURM_CONF}"}


@pytest.fixture
def target_name(request, client):
    """A target name. The parameter is "local", "ssh_target" or "slurm_target"."""
    kind = request.param
    return kind if kind == "local" else client.add_target(kind, **request.getfixturevalue(kind))


@pytest.fixture
def other_python():
    """The path of a Python that can run the runner, and is not the version that nmt-core needs."""
    version_check = "import ensurepip, sys; assert (3, 11) <= sys.version_info[:2] != (3, 14)"
    for directory in ("/usr/bin", *os.get_exec_path()):
        for name in ("python3.11", "python3.12", "python3.13", "python3.15", "python3"):
            path = shutil.which(name, path=directory)
            if (
                path
                and not subprocess.run([path, "-c", version_check], capture_output=True).returncode
            ):
                return path
    pytest.skip("No Python from 3.11 on, other than 3.14, is installed with venv")


@pytest.fixture
def resumable_command(client):
    """A command that imitates the trainer: it saves 0.3 s after SIGTERM, and resumes if rerun."""
    client.write_file(
        "resumable.py",
        """\
import pathlib, signal, sys, time
checkpoint = pathlib.Path("checkpoints/saved")
if checkpoint.exists():
    sys.exit(print("resumed"))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("working")
signal.sigwait([signal.SIGTERM])
time.sleep(0.3)
checkpoint.write_text("state")
sys.exit(75)
""",
    )
    return "python resumable.py"
