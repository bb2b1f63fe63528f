"""The command's environment: the GPU driver check, the virtual environment and `nmt` on PATH."""

import ctypes
import hashlib
import os
import platform
import shlex
from pathlib import Path

from .interpreters import RUNNER_PYTHON_VERSION, Interpreter
from .layout import OUTPUT_DIRECTORY, OUTPUT_LINK_NAMES, WORK_DIRECTORY
from .schema import JobError, JobSpec


def require_gpu_driver() -> None:
    """Raise `JobError` unless CUDA initializes. This fails before gigabytes are installed."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        cause = "the NVIDIA driver (libcuda.so.1) is not installed"
    else:
        error_code = driver.cuInit(0)
        if not error_code:
            return
        error_text = ctypes.c_char_p()
        driver.cuGetErrorString(error_code, ctypes.byref(error_text))
        cause = f"cuInit returned {error_code} ({(error_text.value or b'unknown error').decode()})"
    raise JobError(f"no GPU on {platform.node()}: {cause}. Choose another target, or pass --cpu")


def get_shared_directory() -> Path:
    """Return the directory for the environments and tools that the target's jobs share."""
    return Path.cwd().parents[1] / "environments"


def get_environment_directory(spec: JobSpec, interpreter: Interpreter) -> Path:
    """Return the virtual environment path, keyed by the packages of `spec` and `interpreter`."""
    key = repr((sorted(spec.requirements or []), spec.constraints, interpreter, platform.machine()))
    return get_shared_directory() / hashlib.sha256(key.encode()).hexdigest()[:16]


def build_install_commands(
    base_python: str, directory: Path, pip_arguments: list[str]
) -> list[list[str]]:
    """Return the commands that create a virtual environment and install packages into it.

    Args:
        base_python: The interpreter that creates the environment.
        directory: The environment's path. Existing content is deleted.
        pip_arguments: The arguments of `pip install`.
    """
    # pip, unlike uv, reads the site's package index from pip.conf.
    python = str(directory / "bin" / "python")
    pip = [python, "-m", "pip", "--disable-pip-version-check", "--no-input"]
    return [
        [base_python, "-m", "venv", "--clear", str(directory)],
        [*pip, "install", "--progress-bar=off", *pip_arguments],
    ]


def prepare_job_environment(spec: JobSpec, python: Path) -> dict[str, str]:
    """Create the output symlinks and wrapper scripts, and return the environment variables.

    Args:
        spec: The job.
        python: The interpreter that the wrappers `python`, `python3` and `nmt` execute.
    """
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name in OUTPUT_LINK_NAMES:
        if not (WORK_DIRECTORY / name).is_symlink():
            (WORK_DIRECTORY / name).symlink_to(".." / OUTPUT_DIRECTORY)
    bin_directory = Path("bin").absolute()
    bin_directory.mkdir(exist_ok=True)
    exec_python = f"exec {shlex.quote(str(python))}"
    scripts = dict.fromkeys(["python", "python3"], f'{exec_python} "$@"')
    scripts["nmt"] = f'{exec_python} -m nmt_core "$@"'
    if spec.requirements is None and spec.python_version not in (None, RUNNER_PYTHON_VERSION):
        message = (
            f"nmt: nmt-core requires Python {spec.python_version}, but {python} is "
            f"{RUNNER_PYTHON_VERSION}. In targets.yml, change `python` or remove `install: false`."
        )
        scripts["nmt"] = f"echo {shlex.quote(message)} >&2; exit 2"
    for name, script in scripts.items():
        (bin_directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (bin_directory / name).chmod(0o755)
    return os.environ | {
        "PATH": f"{bin_directory}:{python.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(WORK_DIRECTORY.absolute()),
        "PYTHONUNBUFFERED": "1",
        "NMT_DEVICE": "gpu" if spec.requires_gpu else "cpu",
    }
