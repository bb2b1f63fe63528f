"""The mirror of a staged run, which has the same layout as its run directory."""

import logging

import msgspec

from nmt_core.artifacts.mirror import Mirror
from nmt_core.config.options import Config
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.training.mirroring import is_copy
from nmt_core.training.stages.layout import STAGE_DIRECTORY, StageDirectory, StageRecord
from nmt_core.training.stages.request import StageRequest, apply_stage_resume

log = logging.getLogger(__name__)


class StageMirror(Mirror):
    """Copies the record and the text files of `stages`. Each run inside has its own `Mirror`."""

    def __init__(self, location: str, stages: StageDirectory) -> None:
        super().__init__(location, stages.run)
        self._stages = stages
        self._record_name = self._get_name(stages.record_path)
        self._uploaded_names = set(self._initial_names)
        self.stage_record: StageRecord | None = None
        if self.has_file(stages.record_path):
            with self._report_errors():
                content = self._filesystem.cat_file(self._get_remote_path(self._record_name))
                self.stage_record = msgspec.json.decode(content, type=StageRecord)
        if not self.stage_record or self.stage_record.synthetic_pair_count is None:
            # Until the record commits them, these files may be written again.
            self._uploaded_names -= set(map(self._get_name, stages.synthetic_paths))

    @property
    def reverse_location(self) -> str:
        return f"{self.location.rstrip('/')}/{self._get_name(self._stages.reverse.path)}"

    def restore_stages(self) -> None:
        """Restore the run, and fetch the stage files that are missing or outdated."""
        stages, remote = self._stages, self.stage_record
        self.restore_run()
        if remote is None:
            return
        reverse_prefix = f"{self._get_name(stages.reverse.path)}/"
        names = {
            name
            for name in self._initial_names - {self._record_name}
            if name.startswith(f"{STAGE_DIRECTORY}/") and not name.startswith(reverse_prefix)
        }
        with self._report_errors():
            self._fetch_files({name for name in names if not (stages.run.path / name).exists()})
            if not stages.exists() or stages.read_record().seconds < remote.seconds:
                self._fetch_files({self._record_name})

    def upload_stages(self, is_required: bool) -> None:
        """Upload the new text files, then the record. Failure is an error only if `is_required`."""
        record = self._stages.read_record()
        paths = self._stages.list_text_files()
        if record.synthetic_pair_count is None:
            paths = [path for path in paths if path not in self._stages.synthetic_paths]
        names = [name for name in map(self._get_name, paths) if name not in self._uploaded_names]
        try:
            with self._report_errors():
                for name in (*names, self._record_name):
                    self._upload_file(name)
                    self._uploaded_names.add(name)
        except UserError as error:
            if is_required:
                raise
            log.warning("%s It will be retried.", error)


def open_stage_mirror(stages: StageDirectory, request: StageRequest) -> StageMirror | None:
    """Return the mirror to use, after restoring `stages` from it. All checks precede any write."""
    run, options = stages.run, request.training.options
    record = stages.read_record() if stages.exists() else None
    location, is_stored = options.get("mirror"), "mirror" not in options
    if is_stored and record and record.mirror:
        if is_copy(run, record.mirror_owner):
            log.warning("%s is a copy of %s, so it is not mirrored.", run.path, record.mirror_owner)
            return None
        location = record.mirror
    if not location:
        return None
    mirror = StageMirror(location, stages)
    remote = mirror.stage_record
    if is_stored and record:
        raise_user_error_if(
            not remote or remote.mirror_owner not in (record.mirror_owner, str(run.path.resolve())),
            f"The mirror {location} is missing, or is now written by a copy of this run. "
            "Give --mirror to use it anyway, or --no-mirror to resume without it.",
        )
    raise_user_error_if(
        (mirror.record and not remote)
        or (record and remote and record.identity != remote.identity),
        f"--mirror {location} holds another run than {run.path}. Give a new mirror.",
    )
    if remote and not record:
        config = mirror.record.config if mirror.record else Config()
        apply_stage_resume(f"The run in --mirror {location}", remote, config, request)
    mirror.restore_stages()
    return mirror
