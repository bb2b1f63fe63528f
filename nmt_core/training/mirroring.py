"""Decides which mirror a run uses, and rejects one that belongs to another run.

`--mirror` makes the run directory the mirror's owner. Without the flag, the owner continues with
its stored mirror, also after a rename, and a copy of the owner has none.
"""

import logging
from pathlib import Path

from msgspec.structs import replace

from nmt_core.artifacts.mirror import Mirror
from nmt_core.artifacts.run_directory import RunDirectory, RunRecord
from nmt_core.config.merging import describe_resume_conflicts
from nmt_core.config.options import Options
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.training.stages.layout import StageDirectory
from nmt_core.training.training_request import TrainingRequest

log = logging.getLogger(__name__)


def needs_mirror_update(run: RunDirectory, record: RunRecord, options: Options) -> bool:
    """Return whether even a finished `run` has a mirror to update or to turn off."""
    stored_location = record.config.routine.mirror
    if "mirror" in options:
        return bool(options["mirror"] or stored_location)
    return bool(stored_location) and not is_copy(run, record.mirror_owner)


def open_mirror(
    run: RunDirectory, record: RunRecord | None, request: TrainingRequest
) -> Mirror | None:
    """Return the mirror to use, after restoring `run` from it. All checks precede any write."""
    mirror = None
    if location := request.options.get("mirror"):
        mirror = Mirror(location, run)
        _check_same_run(run, record, mirror, request)
    elif record and "mirror" not in request.options:
        mirror = _open_stored_mirror(run, record, request)
    if mirror:
        mirror.restore_run()
    return mirror


def attach_mirror(run: RunDirectory, record: RunRecord, mirror: Mirror | None) -> RunRecord:
    """Return `record` with `run` as the owner of `mirror`, or with no mirror."""
    config = record.config.with_options({"mirror": mirror.location if mirror else None})
    return replace(record, config=config, mirror_owner=str(run.path.resolve()) if mirror else None)


def _open_stored_mirror(
    run: RunDirectory, record: RunRecord, request: TrainingRequest
) -> Mirror | None:
    location = record.config.routine.mirror
    if not location:
        return None
    if is_copy(run, record.mirror_owner):
        log.warning(
            "%s is a copy of %s, so it is not mirrored to %s. Give --mirror to mirror it.",
            *(run.path, record.mirror_owner, location),
        )
        return None
    try:
        mirror = Mirror(location, run)
        raise_user_error_if(
            not mirror.exists,
            f"The mirror {location} is missing. Mount it, or give --mirror to create it again.",
        )
        _check_same_run(run, record, mirror, request)
        remote_owner = mirror.record.mirror_owner if mirror.record else None
        raise_user_error_if(
            remote_owner not in (None, record.mirror_owner, str(run.path.resolve())),
            f"The mirror {location} is now written by {remote_owner}, a copy of this run. "
            "Give --mirror to continue from that copy's checkpoints.",
        )
    except UserError as error:
        if record.mirror_owner:
            raise UserError(f"{error} To resume without a mirror, add --no-mirror.") from None
        # Without an owner, `location` may be relative to any directory, on any machine.
        log.warning("%s %s continues without a mirror.", error, run.path)
        return None
    return mirror


def is_copy(run: RunDirectory, mirror_owner: str | None) -> bool:
    """The owner was moved to `run` if only its parent directory remains on this machine."""
    if not mirror_owner:
        return False
    owner = Path(mirror_owner)
    was_moved = owner.parent.is_dir() and not owner.exists()
    return owner != run.path.resolve() and not was_moved


def _check_same_run(
    run: RunDirectory, record: RunRecord | None, mirror: Mirror, request: TrainingRequest
) -> None:
    message = f"--mirror {mirror.location} holds another run than {run.path}"
    stages = StageDirectory(run)
    raise_user_error_if(
        mirror.has_file(stages.record_path) and not (stages.exists() or mirror.record),
        f"{message}, with --monolingual or a teacher. Give a new mirror.",
    )
    if not mirror.record:
        return
    if record:
        raise_user_error_if(
            record.identity != mirror.record.identity, f"{message}. Give a new mirror."
        )
    elif request.fingerprint != mirror.record.fingerprint:
        raise UserError(f"{message}, with another corpus or dev set. Give a new mirror.")
    elif conflicts := describe_resume_conflicts(mirror.record.config, request.options):
        raise UserError(f"{message}, with other settings: {conflicts}. Give a new mirror.")
