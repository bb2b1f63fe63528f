"""The training loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from threading import Event
from typing import NamedTuple

import msgspec

from nmt_core.artifacts.metrics import MetricsRow
from nmt_core.artifacts.progress import Progress, TokenStatistics
from nmt_core.config.options import RoutineConfig
from nmt_core.corpus.batches import AugmentFunction, Batch, BatchPlan
from nmt_core.errors import UserError
from nmt_core.training.checkpoint_manager import CheckpointManager
from nmt_core.training.devices import Devices
from nmt_core.training.display import ProgressDisplay
from nmt_core.training.schedule import Schedule
from nmt_core.training.train_step import TrainStep
from nmt_core.training.validation import Validator

MAX_CONSECUTIVE_SKIPPED_UPDATES = 25
# Under XLA, workers exchange the time and stop requests at this interval, besides at each row.
WORKER_SYNCHRONIZATION_STEPS = 50


class TrainingControl(NamedTuple):
    """How the caller observes and stops the training loop."""

    start_time: float  # `time.monotonic()` when the command started
    stop_event: Event
    on_metrics: Callable[[MetricsRow], bool]  # runs on the chief, and returns whether to stop
    show_progress: bool


class Trainer:
    """Runs steps, validations and saves, and updates `progress` as it does.

    Under XLA, the host does not wait for an update. The statistics and the loss scaler of
    `progress` are then current only after `_wait_for_updates`, which precedes each use of them.
    """

    def __init__(
        self,
        *,
        routine: RoutineConfig,
        devices: Devices,
        schedule: Schedule,
        plan: BatchPlan,
        augment_batch: AugmentFunction,
        train_step: TrainStep,
        validator: Validator,
        checkpoint_manager: CheckpointManager,
        progress: Progress,
        control: TrainingControl,
    ) -> None:
        self._routine = routine
        self._devices = devices
        self._schedule = schedule
        self._plan = plan
        self._augment_batch = augment_batch
        self._train_step = train_step
        self._validator = validator
        self._checkpoint_manager = checkpoint_manager
        self._progress = progress
        self._control = control
        self._initial_seconds = progress.seconds
        # The time of earlier stages is not this loop's progress, so the display starts after it.
        progress.seconds += time.monotonic() - control.start_time
        self._display = ProgressDisplay(self._get_completed_fraction() or 0, control.show_progress)
        self._interval_start = progress.target_tokens, progress.train_seconds
        self._should_stop = False  # equal on all workers
        self._has_pending_updates = False

    def run_loop(self) -> Progress:
        """Train until a stopping criterion is met or a stop is requested, then save."""
        progress, schedule = self._progress, self._schedule
        batches = self._plan.prefetch_batches(
            self._plan.iterate_batches(
                progress.epoch, progress.epoch_pairs, self._augment_batch, self._devices.uses_xla
            )
        )
        self._train_step.state.copy_from(progress)
        with closing(batches), closing(self._checkpoint_manager), self._display.open_bar():
            self._synchronize_workers()
            while not self._should_stop:
                if schedule.is_validation_due(progress):
                    self._run_validation()
                elif schedule.find_met_criterion(progress):
                    progress.finished = True
                    break
                else:
                    self._update_cooldown_state()
                    with self._measure_training_time():
                        self._train_on_batch(next(batches))
                if not self._devices.has_other_workers or self._needs_step_results():
                    self._synchronize_workers()
                if self._needs_step_results():  # The updated time may have reached its limit.
                    self._wait_for_updates()
                    self._log_training_metrics()
                if self._is_save_due() and not self._should_stop:
                    self._save_checkpoint()
            self._save_checkpoint()
        return progress

    def _train_on_batch(self, batch: Batch) -> None:
        progress = self._progress
        hyperparameters = self._schedule.compute_hyperparameters(progress)
        try:
            self._train_step(batch, progress.step, hyperparameters)
        except MemoryError as error:
            self._save_checkpoint()
            micro_batch_count = 2 * self._routine.accumulate
            raise UserError(
                f"Out of memory on a batch of {batch.target_token_count:,} tokens "
                f"at step {progress.step + 1}. "
                f"Resume with --accumulate {micro_batch_count}, which splits each batch into "
                f"{micro_batch_count} micro-batches."
            ) from error
        self._has_pending_updates = True
        progress.step += 1
        progress.target_tokens += batch.target_token_count
        progress.epoch_pairs += batch.pair_count
        if progress.epoch_pairs == self._plan.epoch_pairs:
            progress.epoch, progress.epoch_pairs = progress.epoch + 1, 0

    def _needs_step_results(self) -> bool:
        """Return whether to wait for the device after this step. It is equal on all workers."""
        progress, devices = self._progress, self._devices
        return (
            not devices.uses_xla
            or self._is_row_due()
            or self._schedule.is_validation_due(progress)
            or progress.validated_step == progress.step
            or (self._get_completed_fraction() or 0) >= 1
            or (devices.has_other_workers and progress.step % WORKER_SYNCHRONIZATION_STEPS == 0)
        )

    def _wait_for_updates(self) -> None:
        """Copy the device's state to `progress`, and raise `UserError` if training diverged."""
        if not self._has_pending_updates:
            return
        progress, self._has_pending_updates = self._progress, False
        with self._measure_training_time():
            self._train_step.state.copy_to(progress)
        skip_count = progress.loss_scaler.consecutive_skip_count
        if skip_count >= MAX_CONSECUTIVE_SKIPPED_UPDATES:
            raise UserError(
                f"The gradient has not been finite for {skip_count} steps, up "
                f"to step {progress.step}. The last checkpoint before them is kept. Resume with "
                "--precision fp32, or start a new run with a lower --learning-rate."
            )

    @contextmanager
    def _measure_training_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._progress.train_seconds += time.perf_counter() - start_time

    def _save_checkpoint(self, precedes_cooldown: bool = False) -> None:
        self._wait_for_updates()
        self._checkpoint_manager.save_checkpoint(
            msgspec.structs.replace(self._progress, precedes_cooldown=precedes_cooldown)
        )

    def _update_cooldown_state(self) -> None:
        """Save a checkpoint before the cooldown starts, from which the run can be extended."""
        progress = self._progress
        is_in_cooldown = self._schedule.compute_cooldown_factor(progress) < 1
        if is_in_cooldown and not progress.is_in_cooldown:
            self._save_checkpoint(precedes_cooldown=True)
        progress.is_in_cooldown = is_in_cooldown

    def _run_validation(self) -> None:
        progress, validator = self._progress, self._validator
        translations = validator.translate_sources(self._control.stop_event.is_set)
        if translations is None:
            self._devices.all_reduce_max(True, 0, 0)  # The other workers wait in the call below.
            return
        scores = validator.score_translations(translations)
        means = validator.compute_statistics(progress.step).compute_means("dev_")
        was_interrupted, chrf, loss = self._devices.all_reduce_max(
            False, scores.chrf, means["dev_loss"]
        )
        if was_interrupted:
            return
        progress.validated_step, progress.dev_chrf = progress.step, chrf
        if self._schedule.should_update_early_stopping(progress):
            progress.early_stopping.record_validation(progress.step, chrf, loss)
        row = self._create_metrics_row() | {"dev_bleu": scores.bleu, "dev_chrf": chrf} | means
        row |= scores.by_direction
        self._display.show_validation(row, validator.pairs, translations)
        self._emit_metrics(row)

    def _log_training_metrics(self) -> None:
        """Display the metrics since the last row, and emit them as a row if one is due."""
        progress = self._progress
        if not progress.interval_statistics.tokens:
            return
        start_tokens, start_seconds = self._interval_start
        interval_seconds = max(progress.train_seconds - start_seconds, 1e-9)
        row = self._create_metrics_row() | progress.interval_statistics.compute_means()
        row["tokens_per_second"] = round((progress.target_tokens - start_tokens) / interval_seconds)
        self._display.show_step(row, self._get_completed_fraction())
        if self._is_row_due():
            row["learning_rate"] = self._schedule.compute_learning_rate(progress)
            row["skipped_updates"] = progress.loss_scaler.skip_count
            if progress.epoch_pairs == 0:
                row |= progress.epoch_statistics.compute_means("epoch_")
                row |= self._validator.compute_statistics(progress.step).compute_means("dev_")
                progress.epoch_statistics = TokenStatistics()
            progress.interval_statistics = TokenStatistics()
            self._train_step.state.copy_from(progress)
            self._interval_start = progress.target_tokens, progress.train_seconds
            self._emit_metrics(row)

    def _is_row_due(self) -> bool:
        progress = self._progress
        is_scheduled = progress.step % self._routine.log_every == 0 or progress.epoch_pairs == 0
        return is_scheduled or self._schedule.find_met_criterion(progress) is not None

    def _emit_metrics(self, row: MetricsRow) -> None:
        """Store `row` and pass it to the callback. A stop request precedes the next step."""
        self._checkpoint_manager.append_metrics(row)
        requests_stop = self._devices.is_chief and self._control.on_metrics(row)
        self._should_stop |= bool(self._devices.all_reduce_max(requests_stop)[0])

    def _is_save_due(self) -> bool:
        progress, interval = self._progress, self._routine.save_every
        if progress.score is not None:
            return not self._schedule.find_met_criterion(progress)  # The final save follows.
        if self._schedule.is_validation_due(progress):
            return False
        is_scheduled = interval and progress.step % interval == 0
        if is_scheduled or self._checkpoint_manager.is_save_overdue():
            return True
        return progress.epoch_pairs == 0 and self._checkpoint_manager.is_save_within_budget()

    def _synchronize_workers(self) -> None:
        """Update the elapsed time and the stop flag, to the same values on all workers."""
        elapsed_seconds, is_stop_requested = self._devices.all_reduce_max(
            time.monotonic() - self._control.start_time, self._control.stop_event.is_set()
        )
        self._progress.seconds = self._initial_seconds + elapsed_seconds
        self._should_stop |= bool(is_stop_requested)

    def _get_completed_fraction(self) -> float | None:
        fractions = self._schedule.compute_completed_fractions(self._progress)
        return max(fractions.values(), default=None)

    def _create_metrics_row(self) -> MetricsRow:
        progress = self._progress
        return {
            "step": progress.step,
            "epoch": round(self._schedule.compute_epochs(progress), 4),
            "target_tokens": progress.target_tokens,
            "train_seconds": round(progress.train_seconds, 3),
            "seconds": round(progress.seconds, 3),
        }
