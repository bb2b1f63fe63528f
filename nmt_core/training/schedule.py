"""The learning rate, regularization and stopping criteria, as functions of a run's progress.

The learning rate warms up, stays constant, and decays linearly to zero before a limit or after
early stopping triggers. The decay phase is the cooldown.
"""

import math
from enum import StrEnum
from typing import NamedTuple

from nmt_core.artifacts.progress import Progress
from nmt_core.config.options import Config

# After early stopping triggers, the cooldown lasts this fraction of the preceding steps.
EARLY_STOPPING_COOLDOWN_FRACTION = 0.3
# The dropout-free phase (`polish`) starts at no less than this fraction of the learning rate.
MIN_POLISH_RATE_FACTOR = 0.075
POLISH_AVERAGE_STEPS = 30


class StoppingCriterion(StrEnum):
    """A condition that finishes a run. Each value is the name of its option in `LimitsConfig`."""

    MAX_STEPS = "max_steps"
    MAX_EPOCHS = "max_epochs"
    MAX_MINUTES = "max_minutes"
    EARLY_STOPPING = "patience"


class StepHyperparameters(NamedTuple):
    """The scheduled hyperparameters of one step."""

    learning_rate: float
    dropout_scale: float = 1.0  # multiplies the configured dropout rate
    consistency_weight: float = 0.0  # of the R-Drop loss
    average_steps: float = math.inf  # bounds the window of the weights' moving average


class Schedule:
    """The schedule of `config`, for a corpus with `pairs_per_epoch` training pairs."""

    def __init__(self, config: Config, pairs_per_epoch: int) -> None:
        self._limits = config.limits
        self._training = config.training
        self._validate_every = config.routine.validate_every
        self._pairs_per_epoch = pairs_per_epoch

    def compute_epochs(self, progress: Progress) -> float:
        """Return the fractional number of completed epochs."""
        return progress.epoch + progress.epoch_pairs / self._pairs_per_epoch

    def compute_learning_rate(self, progress: Progress) -> float:
        warmup_factor = min(1, (progress.step + 1) / (self._training.warmup_steps + 1))
        decay_factor = self.compute_cooldown_factor(progress)
        if (remaining_fraction := self._compute_remaining_polish(progress)) < 1:
            decay_factor = max(decay_factor, MIN_POLISH_RATE_FACTOR * remaining_fraction)
        return self._training.learning_rate * warmup_factor * decay_factor

    def compute_cooldown_factor(self, progress: Progress) -> float:
        """Return the learning rate factor, which falls from 1 to 0 during the cooldown."""
        cooldown = self._training.cooldown
        if not cooldown:
            return 1.0
        factors = [
            (1 - fraction) / (1 if criterion is StoppingCriterion.EARLY_STOPPING else cooldown)
            for criterion, fraction in self.compute_completed_fractions(progress).items()
        ]
        return max(0.0, min([1.0, *factors]))

    def compute_hyperparameters(self, progress: Progress) -> StepHyperparameters:
        """Return the hyperparameters of the next step.

        Overfitting takes repeated epochs, so dropout and R-Drop start late. A short run therefore
        converges faster, and a long run is still regularized.
        """
        learning_rate = self.compute_learning_rate(progress)
        if self._compute_remaining_polish(progress) < 1:
            return StepHyperparameters(learning_rate, 0.0, 0.0, POLISH_AVERAGE_STEPS)
        training, epochs = self._training, self.compute_epochs(progress)
        uses_consistency = training.dropout and epochs >= training.consistency_after
        return StepHyperparameters(
            learning_rate,
            min(1, epochs / training.dropout_epochs) if training.dropout_epochs else 1.0,
            training.consistency if uses_consistency else 0,
        )

    def compute_completed_fractions(self, progress: Progress) -> dict[StoppingCriterion, float]:
        """Return the progress toward each active criterion. At 1 the criterion is met."""
        limits, fractions = self._limits, {}
        if limits.max_steps:
            fractions[StoppingCriterion.MAX_STEPS] = progress.step / limits.max_steps
        if limits.max_epochs:
            epochs = self.compute_epochs(progress)
            fractions[StoppingCriterion.MAX_EPOCHS] = epochs / limits.max_epochs
        if limits.max_minutes:
            fractions[StoppingCriterion.MAX_MINUTES] = progress.seconds / (60 * limits.max_minutes)
        if self._is_early_stopping_triggered(progress):
            trigger_step = progress.early_stopping.last_step
            extension = (progress.step - trigger_step) / trigger_step
            fractions[StoppingCriterion.EARLY_STOPPING] = (
                extension / EARLY_STOPPING_COOLDOWN_FRACTION if self._training.cooldown else 1
            )
        return fractions

    def find_met_criterion(self, progress: Progress) -> StoppingCriterion | None:
        """Return the criterion that finishes the run. It finishes only after an applied update."""
        if not progress.step or progress.loss_scaler.consecutive_skip_count:
            return None
        fractions = self.compute_completed_fractions(progress)
        return next((criterion for criterion, value in fractions.items() if value >= 1), None)

    def is_validation_due(self, progress: Progress) -> bool:
        interval = self._validate_every
        is_scheduled = progress.step % interval == 0 if interval else progress.epoch_pairs == 0
        is_last_step = self.find_met_criterion(progress) is not None
        return progress.validated_step < progress.step and (is_scheduled or is_last_step)

    def should_update_early_stopping(self, progress: Progress) -> bool:
        return not progress.is_in_cooldown and not self._is_early_stopping_triggered(progress)

    def _compute_remaining_polish(self, progress: Progress) -> float:
        """Return the remaining training duration divided by that of the dropout-free phase.

        That phase lasts `min(polish, 1 / epochs)` of the run. The result is `math.inf` if
        `polish` or `dropout` is 0, or before the cooldown.
        """
        training = self._training
        if not (training.polish and training.dropout and progress.is_in_cooldown and progress.step):
            return math.inf
        # The fraction of early stopping covers only its cooldown, so add the preceding steps.
        offsets = {StoppingCriterion.EARLY_STOPPING: 1 / EARLY_STOPPING_COOLDOWN_FRACTION}
        remaining_durations = [  # relative to the elapsed duration
            (1 - fraction) / (fraction + offsets.get(criterion, 0))
            for criterion, fraction in self.compute_completed_fractions(progress).items()
        ]
        polish_duration = min(training.polish, 1 / self.compute_epochs(progress))
        return max(0.0, min(remaining_durations, default=math.inf)) / polish_duration

    def _is_early_stopping_triggered(self, progress: Progress) -> bool:
        return 0 < self._limits.patience <= progress.early_stopping.unimproved_validation_count
