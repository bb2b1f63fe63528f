"""Resolves the Python version and the packages that a snapshot's copy of nmt-core requires."""

import importlib.metadata
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from nmt_core.errors import UserError
from nmt_core.jobs.job_file import Task
from nmt_core.jobs.runner.layout import WORK_DIRECTORY

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
CONSTRAINTS_FILE_NAME = "constraints.txt"
TENSORFLOW_PIN_PREFIX = "tensorflow=="


class Metadata(NamedTuple):
    version: str
    requires_python: str
    requirements: list[str]


class Dependencies(NamedTuple):
    """The fields of the runner's `JobSpec` that describe the environment."""

    requirements: list[str] | None
    constraints: list[str] | None
    python_version: str | None


def is_clone(package_directory: Path) -> bool:
    """Return whether `package_directory` is in a source checkout of nmt-core."""
    return _read_project_table(package_directory).get("name") == "nmt-core"


def write_metadata(package_directory: Path, directory: Path) -> None:
    """Write the dist-info directory of `package_directory` into `directory`."""
    version, requires_python, requirements = _read_metadata(package_directory)
    dist_info = directory / f"nmt_core-{version}.dist-info"
    dist_info.mkdir(exist_ok=True)
    lines = ["Metadata-Version: 2.1", "Name: nmt-core", f"Version: {version}"]
    lines += [f"Requires-Python: {requires_python}"] if requires_python else []
    lines += [f"Requires-Dist: {requirement}" for requirement in requirements]
    (dist_info / "METADATA").write_text("\n".join(lines) + "\n", encoding="utf-8")


def resolve_dependencies(task: Task, staging_directory: Path, install: bool) -> Dependencies:
    """Return the dependencies of a job. They exclude nmt-core, which is part of the snapshot.

    Args:
        task: Selects the TensorFlow version, CUDA support and JupyterLab.
        staging_directory: Contains the snapshot, whose metadata lists the requirements.
        install: If false, return no requirements or constraints.
    """
    work_directory = staging_directory / "job" / WORK_DIRECTORY
    distribution, *_ = importlib.metadata.distributions(name="nmt-core", path=[str(work_directory)])
    metadata = _convert_distribution(distribution)
    requirements = _select_requirements(metadata)
    # A snapshot of format version 1 has no Python bound or constraints. Use the launcher's.
    requires_python = metadata.requires_python or _read_metadata(PACKAGE_DIRECTORY).requires_python
    constraints_path = work_directory / PACKAGE_DIRECTORY.name / CONSTRAINTS_FILE_NAME
    if not constraints_path.exists():
        constraints_path = PACKAGE_DIRECTORY / CONSTRAINTS_FILE_NAME
    constraints = constraints_path.read_text("utf-8").splitlines()
    python_version: str | None = _find_oldest_python(requires_python)

    version_specifier = f"=={task.tensorflow_version}.*" if task.tensorflow_version else ""
    pinned_version = next(
        pin.removeprefix(TENSORFLOW_PIN_PREFIX)
        for pin in constraints
        if pin.startswith(TENSORFLOW_PIN_PREFIX)
    )
    if task.tensorflow_version and pinned_version not in SpecifierSet(version_specifier):
        _check_tensorflow_version(task.tensorflow_version, requirements, pinned_version)
        constraints = [pin for pin in constraints if not pin.startswith(TENSORFLOW_PIN_PREFIX)]
        if not metadata.requires_python:
            # This TensorFlow may not support the tested Python and pins, nor NumPy 2.6.
            python_version, constraints = None, ["numpy<2.6"]
    if not install:
        return Dependencies(None, None, python_version if metadata.requires_python else None)
    requirements.append(
        ("tensorflow[and-cuda]" if task.requires_gpu else "tensorflow") + version_specifier
    )
    if task.mode == "jupyter":
        requirements.append("jupyterlab")
    return Dependencies(requirements, constraints, python_version)


def _check_tensorflow_version(version: str, requirements: list[str], pinned_version: str) -> None:
    for requirement in map(Requirement, requirements):
        if requirement.name == "tensorflow" and version not in requirement.specifier:
            raise UserError(
                f"env: tensorflow-{version} cannot run nmt-core, which requires {requirement}. "
                f"Write `env: tensorflow-{pinned_version.rpartition('.')[0]}`, or remove `env`."
            )


def _find_oldest_python(requires_python: str) -> str:
    """Return the oldest series, such as "3.14", that `requires_python` admits."""
    specifier = SpecifierSet(requires_python)
    return next(f"3.{minor}" for minor in range(100) if f"3.{minor}.99" in specifier)


def _select_requirements(metadata: Metadata) -> list[str]:
    split_requirements = (re.split(r"; *extra *== *", line) for line in metadata.requirements)
    # Always include the small `serve` extra, so that serving and training share an environment.
    return [
        line for line, *extra in split_requirements if not extra or extra[0].strip("'\"") == "serve"
    ]


def _read_project_table(package_directory: Path) -> dict[str, Any]:
    path = package_directory.parent / "pyproject.toml"
    return tomllib.loads(path.read_text("utf-8")).get("project", {}) if path.exists() else {}


def _read_metadata(package_directory: Path) -> Metadata:
    """Return the metadata of `package_directory`. For a clone, pyproject.toml is the source."""
    if not is_clone(package_directory):
        return _convert_distribution(importlib.metadata.distribution("nmt-core"))
    table = _read_project_table(package_directory)
    serve_requirements = [
        f"{line}; extra == 'serve'" for line in table["optional-dependencies"]["serve"]
    ]
    requires_python = table.get("requires-python", "")
    return Metadata(table["version"], requires_python, table["dependencies"] + serve_requirements)


def _convert_distribution(distribution: importlib.metadata.Distribution) -> Metadata:
    requires_python = distribution.metadata.get("Requires-Python", "")
    return Metadata(distribution.version, requires_python, distribution.requires or [])
