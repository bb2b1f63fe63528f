"""Provisioning of Python and packages. pip installs stub wheels from a local directory."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PRINT_VERSIONS_COMMAND = (
    "python -c 'import sys, numpy; print(\"uses\", sys.version[:4], numpy.VERSION)'"
)
BASE_PYTHON = Path(sys.executable).resolve()
STORED_JOB_ARCHIVE = Path(__file__).parents[1] / "formats" / "version-1-complete.tar.xz"


def write_wheel(directory, name, version, script=None):
    stem = f"{name}-{version}"
    with zipfile.ZipFile(directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"VERSION = {version!r}")
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
        if script:
            entry = zipfile.ZipInfo(f"{stem}.data/scripts/{name}")
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, f"#!/bin/sh\n{script}\n")


@pytest.fixture
def add_target(client):
    """Return a function that adds a target with only a shell and the given directories on PATH."""
    wheel_directory, tool_directory = client.home / "wheels", client.home / "tools"
    wheel_directory.mkdir()
    tool_directory.mkdir()
    for name in ("sh", "bash"):
        (tool_directory / name).symlink_to(shutil.which(name))
    for name, version in [("numpy", "2.5.5"), ("numpy", "2.6.0"), ("tensorflow", "2.22.1")]:
        write_wheel(wheel_directory, name, version)
    client.write_clone(["numpy", "tensorflow>=2.22.1,<2.23"])
    client.write_file("nmt_core/constraints.txt", "numpy==2.5.5\ntensorflow==2.22.1\n")

    def add_target(python, *directories, **variables):
        variables |= {
            "PATH": os.pathsep.join(map(str, [*directories, tool_directory])),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": wheel_directory,
        }
        setup = shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])
        return client.add_target("bare", python=python, install=True, setup=setup)

    return add_target


def test_installed_python_is_found_after_failing_shim(client, add_target, other_python):
    shim_directory = client.write_program("python3.14", "exit 127")
    target_name = add_target(other_python, shim_directory, BASE_PYTHON.parent)
    assert "\nuses 3.14 2.5.5\n" in client.run_command(
        "run", "-f", "--on", target_name, PRINT_VERSIONS_COMMAND
    )


@pytest.mark.slow
def test_pip_installs_uv_and_uv_provides_python(client, add_target, other_python):
    if not (uv := shutil.which("uv")) or sys.platform != "linux":
        pytest.skip("This needs uv on PATH, on Linux")
    write_wheel(client.home / "wheels", "uv", "1.0", f'exec {shlex.quote(uv)} "$@"')
    # uv treats this directory as a managed Python installation.
    name = f"cpython-{platform.python_version()}-linux-{platform.machine()}-gnu"
    program = client.home / "pythons" / name / "bin" / "python3.14"
    program.parent.mkdir(parents=True)
    program.symlink_to(BASE_PYTHON)
    variables = {"UV_PYTHON_INSTALL_DIR": client.home / "pythons", "UV_PYTHON_DOWNLOADS": "never"}
    target_name = add_target(other_python, **variables)
    assert "\nuses 3.14 2.5.5\n" in client.run_command(
        "run", "-f", "--on", target_name, PRINT_VERSIONS_COMMAND
    )


def test_unavailable_python_version_is_reported(client, add_target):
    client.write_clone(requires_python=">=3.98,<3.99")
    target_name = add_target(sys.executable, client.write_program("uv", "exit 2"))
    client.start_process("run", "--on", target_name, "true").communicate()
    state = client.wait_for_final_state()
    assert state["status"] == "failed"
    assert "requires Python 3.98" in state["detail"] and "target has 3.14" in state["detail"]


def test_python_version_mismatch_is_reported_without_install(client, other_python):
    target_name = client.add_target("fixed", python=other_python)
    log = client.run_command("run", "-f", "--on", target_name, "echo started; nmt --help")
    assert "\nstarted\n" in log and "requires Python 3.14" in log


@pytest.mark.parametrize("release", ["2.15", "2.22.0", "2.23"])
def test_unsupported_tensorflow_is_rejected_before_upload(client, release):
    target_name = client.add_target("any")
    message = client.expect_error("run", "--on", target_name, f"--env=tensorflow-{release}", "true")
    assert f"tensorflow-{release}" in message and "`env: tensorflow-2.22`" in message
    assert not list(client.home.rglob("jobs"))


@pytest.mark.parametrize(
    ("module_source", "expected_detail"),
    [
        ("import numpy.absent", "cannot import TensorFlow: ModuleNotFoundError: No module named"),
        ("import os; os._exit(132)", "TensorFlow crashed"),
        ("class config: list_physical_devices = lambda _: []", "no GPU that TensorFlow can use"),
    ],
)
def test_gpu_job_reports_tensorflow_failure_cause(client, module_source, expected_detail):
    if not shutil.which("cc") or sys.platform != "linux":
        pytest.skip("The stub of NVIDIA's driver needs a C compiler on Linux")
    compile_stub = ["cc", "-shared", "-xc", "-", "-o", client.home / "libcuda.so.1"]
    subprocess.run(compile_stub, input=b"int cuInit(int flags) { return 0; }", check=True)
    client.write_file("tensorflow.py", module_source)
    target_name = client.add_target("gpu", setup=f"export LD_LIBRARY_PATH={client.home}")
    client.start_process("run", "--gpu", "--on", target_name, "true").communicate()
    assert client.wait_for_final_state()["detail"].startswith(expected_detail)


@pytest.mark.parametrize(
    "release", [None, pytest.param("2.15", marks=pytest.mark.slow)], ids=["latest", "2.15"]
)
def test_stored_job_restarts_with_compatible_numpy(client, add_target, release):
    shutil.unpack_archive(STORED_JOB_ARCHIVE, client.home)
    staging_directory = client.home / "state/nmt-core/records/1"
    (metadata,) = staging_directory.glob("job/work/*.dist-info/METADATA")
    lines = metadata.read_text().splitlines()
    kept_prefixes = ("Requires-Dist: numpy", "Requires-Dist: tensorflow")  # These have stub wheels.
    lines = [
        line for line in lines if not line.startswith("Requires") or line.startswith(kept_prefixes)
    ]
    metadata.write_text("\n".join(lines))
    record = json.loads((staging_directory / "record.json").read_text())
    record["task"]["env"] = release and f"tensorflow-{release}"
    (staging_directory / "record.json").write_text(json.dumps(record))
    write_wheel(client.home / "wheels", "tensorflow", "2.15.1")

    assert "finished" in client.run_command("status") + client.run_command(
        "stop"
    ) and "copied" in client.run_command("logs")
    add_target(sys.executable)
    client.add_target(
        "bare", **client.targets["bare"] | {"folder": None}
    )  # Keeps the stored directory.
    assert "\nuses 3.14 2.5." in client.run_command(
        "restart", "-f", "--on", "bare", "--command", PRINT_VERSIONS_COMMAND
    )
    assert client.get_job_directory().name == record["name"]
    assert client.get_job_directory().stat().st_mode & 0o777 == 0o700
