"""Parses targets.yml. Targets are per-user settings, so the file is outside the project."""

import re
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec

from nmt_core.errors import UserError
from nmt_core.fileio.reading import read_yaml
from nmt_core.jobs.job_file import Machine, convert_to_struct, validate_mapping
from nmt_core.runtime.directories import get_xdg_directory

HOST_PATTERN = re.compile(r"\w[\w.@-]*")
# The object stores that SkyPilot mounts and fsspec reads with the same URL.
BUCKET_URL_PATTERN = re.compile(r"(s3|gs)://\w[\w.-]*(/(?!\.+(/|$))[\w.-]+)*/?")


class Target(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An entry of targets.yml. Its keys are also stored in each job's record."""

    host: str | None = None
    ssh_arguments: tuple[str | int, ...] = msgspec.field(name="ssh", default=())
    root_directory: str | None = msgspec.field(name="folder", default=None)
    setup_script: str = msgspec.field(name="setup", default="")
    python: str | None = None
    install: bool | None = None
    grace_seconds: Annotated[int, msgspec.Meta(ge=1, le=65535)] = msgspec.field(
        name="grace", default=60
    )
    slurm_options: tuple[str, ...] | None = msgspec.field(name="slurm", default=None)
    sky_resources: dict[str, Any] | None = msgspec.field(name="sky", default=None)
    bucket_url: str | None = msgspec.field(name="bucket", default=None)


def get_targets_path() -> Path:
    return get_xdg_directory("XDG_CONFIG_HOME", ".config") / "targets.yml"


def get_state_directory() -> Path:
    return get_xdg_directory("XDG_STATE_HOME", ".local/state")


def resolve_target(name: str, machine: Machine) -> Target:
    """Return a validated target.

    Args:
        name: An entry of targets.yml or "local". Any other name is an SSH host.
        machine: Selects the overrides under the entry's `machine` key.
    """
    path = get_targets_path()
    entries = validate_mapping(read_yaml(path) if path.exists() else None, str(path))
    location = f"{path}: {name}" if name in entries else "--on"
    values = validate_mapping(
        entries.get(name, {} if name == "local" else {"host": name}), location
    )
    machines = validate_mapping(values.pop("machine", None), f"{location}: machine")
    if unknown_machines := machines.keys() - get_args(Machine):
        raise UserError(
            f"{location}: unknown machine {min(unknown_machines)!r}. "
            f"Use one of {', '.join(get_args(Machine))}."
        )
    overrides = validate_mapping(machines.get(machine), f"{location}: {machine}")
    target = convert_to_struct(values | overrides, Target, location)
    if machines and machine not in machines and not values.keys() & {"host", "slurm", "sky"}:
        raise UserError(f"{location} has no machine {machine}. Use one of {', '.join(machines)}.")
    _validate_target(target, location)
    return target


def _validate_target(target: Target, location: str) -> None:
    if target.host is not None and not HOST_PATTERN.fullmatch(target.host):
        raise UserError(
            f"{location}: {target.host!r} is not a host. Write HOST or USER@HOST, and put a port "
            f"or other options in ~/.ssh/config, or under `ssh` in {get_targets_path()}."
        )
    if ":" in (target.root_directory or ""):
        raise UserError(
            f"{location}: `folder: {target.root_directory}` contains a colon, so it cannot be "
            "added to PATH. Choose another directory."
        )
    if target.sky_resources is None:
        return
    if not BUCKET_URL_PATTERN.fullmatch(target.bucket_url or ""):
        raise UserError(
            f"{location} requires `bucket: s3://NAME` or `bucket: gs://NAME` for checkpoints, "
            "optionally followed by a /PREFIX of letters, digits and `_.-`"
            + (f", but has {target.bucket_url!r}." if target.bucket_url else ".")
        )
    if target.host or target.slurm_options is not None:
        raise UserError(
            f"{location}: `sky` cannot be combined with `host` or `slurm`, because SkyPilot "
            "provisions the machine. Remove `host` and `slurm`."
        )
