"""Finds an interpreter of the Python version that a job requires, or installs one with uv."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MIN_RUNNER_PYTHON_VERSION = "3.11"
RUNNER_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
PROBE_TIMEOUT_SECONDS = 60
# TensorFlow has no free-threaded build, and Debian ships ensurepip in a separate package.
PROBE_SCRIPT = """
import ensurepip, os, sys, sysconfig
assert sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
print(os.path.realpath(sys.executable), sys.version, sep="\\n")
"""


class Interpreter(NamedTuple):
    executable: str
    version: str  # sys.version


def find_interpreter(version: str, candidates: list[Path]) -> Interpreter | None:
    """Return the first of `candidates` that runs, has `version` and can create an environment."""
    # A pyenv shim exists for every installed version, and fails unless that one is selected.
    variables = os.environ | {"PYENV_VERSION": version}
    for candidate in candidates:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            output = subprocess.check_output(
                [candidate, "-I", "-c", PROBE_SCRIPT],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=variables,
                text=True,
                timeout=PROBE_TIMEOUT_SECONDS,
            )
            executable, full_version = output.splitlines()
            if full_version.startswith(f"{version}."):
                return Interpreter(executable, full_version)
    return None


def list_candidates(version: str) -> list[Path]:
    """Return the runner's interpreter, then `python{version}` in each directory on PATH."""
    path_candidates = [Path(directory, f"python{version}") for directory in os.get_exec_path()]
    return [Path(sys.executable), *path_candidates]


def build_uv_command(uv: str, version: str, directory: Path) -> list[str]:
    """Return the `uv` command that links `directory/bin/python` to a managed Python `version`."""
    options = ["--no-project", "--allow-existing", "--python-preference=only-managed"]
    return [uv, "venv", *options, f"--python={version}", str(directory)]
