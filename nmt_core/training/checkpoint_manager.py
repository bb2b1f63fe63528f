"""Saves and restores the training state. Of several workers, only the chief writes."""

import logging
import time
from collections.abc import Mapping

import msgspec

from nmt_core.artifacts.checkpoints import TRAINING_ARCHIVE, Checkpoint
from nmt_core.artifacts.metrics import MetricsLog, MetricsRow
from nmt_core.artifacts.mirror import Mirror
from nmt_core.artifacts.progress import Progress
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.errors import UserError
from nmt_core.nn.parameters import assign_variables
from nmt_core.runtime.machine import release_freed_memory
from nmt_core.runtime.tensorflow import tf
from nmt_core.training.initialization import migrate_training_state
from nmt_core.training.schedule import Schedule

log = logging.getLogger(__name__)

# An epoch of a tiny corpus can be shorter than a save, so end-of-epoch saves have a time budget.
MAX_SAVE_TIME_FRACTION = 0.01


class CheckpointManager:
    """Writes the checkpoints and the metrics of `run`.

    Args:
        run: The run directory.
        archives: The variables to save and restore, by archive name and key.
        mirror: Receives a copy after each save.
        is_chief: Whether this worker writes.
        save_minutes: The time since the last save after which a save is overdue.
    """

    def __init__(
        self,
        run: RunDirectory,
        archives: Mapping[str, Mapping[str, tf.Variable]],
        mirror: Mirror | None,
        is_chief: bool,
        save_minutes: float,
    ) -> None:
        self._run = run
        self._archives = archives
        self._mirror = mirror
        self._is_chief = is_chief
        self._save_interval_seconds = 60 * save_minutes
        self._metrics_log: MetricsLog | None = None
        self._last_save_time, self._last_save_duration = time.monotonic(), 0.0

    def restore_latest(self, schedule: Schedule) -> Progress:
        """Restore the newest intact checkpoint, if there is one, and return its progress.

        If `schedule` extends a finished run, restore the checkpoint before its cooldown instead.
        """
        checkpoints = self._run.checkpoints
        progress = checkpoints.load_first(checkpoints.list_newest_first, self._restore_variables)
        if progress is None and checkpoints.has_corrupt_checkpoint():
            raise UserError(
                f"Every checkpoint in {checkpoints.directory} is corrupt. Restore one from a "
                "copy, or give --out a new directory."
            )
        if progress is None:
            return Progress()
        is_extended = progress.finished and not schedule.find_met_criterion(progress)
        if is_extended and progress.is_in_cooldown:
            progress = (
                checkpoints.load_first(checkpoints.list_before_cooldown, self._restore_variables)
                or progress
            )
            log.info("Restoring the checkpoint before the cooldown, to extend the run.")
        log.info("Resuming from step %d.", progress.step)
        return msgspec.structs.replace(progress, precedes_cooldown=False, finished=False)

    def start_writing(self, progress: Progress) -> None:
        """Make `progress` the run's newest state, and open the metrics log."""
        if self._is_chief:
            newest = self._run.checkpoints.list_newest_first()[:1]
            if newest and newest[0].progress.step > progress.step:
                self.save_checkpoint(progress)  # The next resume must not find the later step.
            self._metrics_log = MetricsLog(self._run, progress)

    def append_metrics(self, row: MetricsRow) -> None:
        if self._metrics_log:
            self._metrics_log.append_row(row)

    def save_checkpoint(self, progress: Progress) -> None:
        # After a non-finite gradient the weights may have diverged, so keep the last checkpoint.
        if not self._is_chief or progress.loss_scaler.consecutive_skip_count:
            return
        start_time = time.monotonic()
        release_freed_memory()
        self._run.checkpoints.save(progress, self._archives)
        self._run.checkpoints.prune_unretained(self._mirror.uploading_paths if self._mirror else ())
        if self._mirror:
            self._mirror.start_upload()
        self._last_save_time = time.monotonic()
        self._last_save_duration = self._last_save_time - start_time

    def is_save_overdue(self) -> bool:
        return time.monotonic() - self._last_save_time >= self._save_interval_seconds

    def is_save_within_budget(self) -> bool:
        seconds_since_save = time.monotonic() - self._last_save_time
        return self._last_save_duration <= MAX_SAVE_TIME_FRACTION * seconds_since_save

    def close(self) -> None:
        if self._metrics_log:
            self._metrics_log.close()
        if self._mirror:
            self._mirror.wait_until_idle()

    def _restore_variables(self, checkpoint: Checkpoint) -> Progress:
        for archive_name, variables in self._archives.items():
            arrays = checkpoint.load_arrays(archive_name)
            if archive_name == TRAINING_ARCHIVE:
                arrays = migrate_training_state(arrays)
            assign_variables(variables, arrays)
        return checkpoint.progress
