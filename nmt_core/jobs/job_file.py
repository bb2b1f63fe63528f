"""Parses and validates floyd.yml: FloydHub's job file format, with local paths as inputs."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, get_args

import msgspec

from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_yaml

JOB_FILE_NAME = "floyd.yml"
Machine = Literal["cpu", "cpu2", "gpu", "gpu2"]
Mode = Literal["job", "jupyter", "serve"]

ENV_PATTERN = re.compile(r"tensorflow-(2\.\d+(?:\.\d+)?)")
FLOYDHUB_DATASET_PATTERN = re.compile(r"[\w.-]+/(datasets|projects)/[\w.-]+(/.*)?")
FLOYDHUB_MOUNT_PATTERN = re.compile(
    r"""(?:^|[\s='"])((?:/floyd/home|(?:/floyd)?/(?:in|out)put))(?![\w.-])"""
)


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    destination: str = ""  # Relative to the command's working directory.


class Task(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A task of floyd.yml. Its keys are also stored in each job's record."""

    machine: Machine = "cpu"
    env: str | None = None
    description: str = ""
    command: str = ""
    max_runtime: Annotated[int, msgspec.Meta(ge=1)] | None = None  # In seconds.
    mode: Mode = "job"
    inputs: tuple[Input, ...] = msgspec.field(name="input", default=())

    @property
    def requires_gpu(self) -> bool:
        return self.machine.startswith("gpu")

    @property
    def tensorflow_version(self) -> str | None:
        """The TensorFlow 2 version in `env`, such as "2.22", or None."""
        match = ENV_PATTERN.fullmatch(self.env or "")
        return match[1] if match else None


def validate_mapping(value: Any, location: str) -> dict[str, Any]:
    """Return the YAML mapping `value` without its null entries. `location` prefixes an error."""
    if not isinstance(value, dict | None):
        raise UserError(f"{location} must be a mapping of `key: value` lines, not {value!r}.")
    return {str(key): item for key, item in (value or {}).items() if item is not None}


def convert_to_struct[T: msgspec.Struct](
    values: Mapping[str, Any], struct_type: type[T], location: str
) -> T:
    """Validate `values` and convert them to `struct_type`. `location` prefixes an error."""
    try:
        return msgspec.convert(values, struct_type, strict=False)
    except msgspec.ValidationError as error:
        choices_by_pattern = {
            "unknown field": [field.encode_name for field in msgspec.structs.fields(struct_type)],
            "$.machine": get_args(Machine),
            "$.mode": get_args(Mode),
        }
        hints = (
            f"Use one of {', '.join(choices)}"
            for pattern, choices in choices_by_pattern.items()
            if pattern in str(error)
        )
        hint = next(hints, "See docs/jobs.md")
        raise UserError(f"{location}: {str(error).replace('`$.', '`')}. {hint}.") from None


def read_task(path: Path, task_name: str | None, overrides: Mapping[str, Any]) -> Task:
    """Return a validated task.

    Args:
        path: The job file. It need not exist.
        task_name: An entry under `task`, which overrides the top-level keys, or None.
        overrides: Values from the command line, by job file key. They override both.
    """
    defaults = validate_mapping(read_yaml(path) if path.exists() else None, str(path))
    tasks = validate_mapping(defaults.pop("task", None), f"{path}: task")
    task_names = ", ".join(tasks)
    if task_name is not None and task_name not in tasks:
        raise UserError(f"{path} has no task {task_name!r}. Its tasks: {task_names or 'none'}.")
    values: dict[str, Any] = {}
    for layer in (defaults, tasks[task_name] if task_name else None, dict(overrides)):
        values |= _normalize_inputs(validate_mapping(layer, f"{path}: task {task_name}"), path)
    task = convert_to_struct(values, Task, str(path))
    errors = list(find_task_errors(task, path.parent))
    if task.mode == "job" and not task.command.strip():
        task_hint = f", or choose a --task: {task_names}" if tasks else ""
        errors.append(f"`command` is empty. Pass a command after `nmt job run`{task_hint}.")
    raise_task_errors(errors, path)
    return task


def raise_task_errors(errors: list[str], path: Path) -> None:
    """Raise one `UserError` that lists the `errors` of the job file `path`, if there are any."""
    if errors:
        raise UserError("\n  ".join([f"Invalid job configuration ({path} and flags):", *errors]))


def find_task_errors(task: Task, project_directory: Path) -> Iterator[str]:
    """Yield a message for each invalid value of `task`. Inputs are in `project_directory`."""
    if task.env is not None and task.tensorflow_version is None:
        yield (
            f"env: {task.env} is not a TensorFlow 2 release. Write `env: tensorflow-2.22`, or "
            "remove `env`."
        )
    for entry in task.inputs:
        yield from _find_input_errors(entry, task, project_directory)
    for mount_point in dict.fromkeys(FLOYDHUB_MOUNT_PATTERN.findall(task.command)):
        is_root = mount_point in ("/floyd/home", "/floyd/input")
        replacement = "." if is_root else Path(mount_point).name
        yield f"`command` uses FloydHub's mount point {mount_point}. Write `{replacement}` instead."
    if task.mode == "serve" and task.command.split()[:2] not in ([], ["nmt", "serve"]):
        yield (
            f"mode: serve requires an `nmt serve` command, not {task.command!r}. Pass a command "
            "such as `nmt serve --model MODEL`."
        )


def _find_input_errors(entry: Input, task: Task, project_directory: Path) -> Iterator[str]:
    if not entry.source or not (project_directory / Path(entry.source).expanduser()).exists():
        yield (
            f"{entry.source} is a dataset on FloydHub, which has shut down. Write the path of a "
            "local copy, as in `source: data/corpus`."
            if FLOYDHUB_DATASET_PATTERN.fullmatch(entry.source)
            else f"The input {entry.source!r} does not exist. Write a file or directory path."
        )
    destination = PurePosixPath(entry.destination)
    if not _is_subpath(entry.destination):
        yield (
            f"destination: {destination} is outside the job's working directory. Write a relative "
            f"path, such as `destination: {destination.name.strip('.') or 'corpus'}`."
        )
    for other in task.inputs:
        if other is not entry and destination.is_relative_to(other.destination):
            yield (
                f"destination: {destination} of {entry.source} overlaps {other.destination} of "
                f"{other.source}. Give each input a separate destination."
            )


def _normalize_inputs(values: dict[str, Any], path: Path) -> dict[str, Any]:
    """Convert `input` or its alias `data` to a list of `Input`, each with a destination."""
    if "data" in values and "input" in values:
        raise UserError(f"{path} has both `input` and its alias `data`. Remove one.")
    items = values.pop("data", values.get("input"))
    if items is None:
        return values
    inputs = []
    for item in items if isinstance(items, list) else [items]:
        if isinstance(item, str):
            source, _, destination = item.rpartition(":") if ":" in item else (item, "", "")
            item = {"source": source, "destination": destination}
        fields = validate_mapping(item, f"{path}: each input")
        entry = convert_to_struct(fields, Input, f"{path}: input")
        default_destination = entry.source if _is_subpath(entry.source) else Path(entry.source).name
        destination = str(PurePosixPath(entry.destination or default_destination))
        inputs.append(Input(entry.source, destination))
    return values | {"input": inputs}


def _is_subpath(path: str) -> bool:
    """Return whether `path` is relative and strictly below its base directory."""
    parts = PurePosixPath(path).parts
    return bool(parts) and not {"/", "//", "~", ".."} & set(parts)
