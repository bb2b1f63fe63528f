"""The training state that a checkpoint stores besides its arrays, in `progress.json`."""

import msgspec
from msgspec import field

from nmt_core.artifacts.records import encode_json

MIN_LOSS_IMPROVEMENT = 0.005
MAX_LOSS_SCALE = 8.0


class TokenStatistics(msgspec.Struct, frozen=True):
    """The count, summed loss and correct predictions of a set of target tokens."""

    tokens: int = field(default=0, name="tokens")
    loss: float = 0.0
    correct: float = field(default=0.0, name="correct")

    def __add__(self, other: TokenStatistics) -> TokenStatistics:
        return TokenStatistics(
            self.tokens + other.tokens, self.loss + other.loss, self.correct + other.correct
        )

    def compute_means(self, prefix: str = "") -> dict[str, float]:
        """Return the per-token loss and accuracy, under keys that start with `prefix`."""
        count = max(self.tokens, 1)
        return {f"{prefix}loss": self.loss / count, f"{prefix}accuracy": self.correct / count}


class EarlyStopping(msgspec.Struct):
    """The best dev scores. They are frozen during the cooldown, whose length depends on them."""

    best_chrf: float = field(default=-1.0, name="record_chrf")
    best_loss: float | None = field(default=None, name="record_loss")
    unimproved_validation_count: int = field(default=0, name="stale_validations")
    last_step: int = field(default=0, name="judged_step")

    def record_validation(self, step: int, chrf: float, loss: float) -> None:
        """Count a validation as unimproved unless `chrf` or `loss` is the best so far.

        Both count, because the loss often improves several epochs before chrF does.
        """
        if has_lower_loss := self.best_loss is None or loss < self.best_loss - MIN_LOSS_IMPROVEMENT:
            self.best_loss = loss
        has_improved = has_lower_loss or chrf > self.best_chrf
        self.unimproved_validation_count = (
            0 if has_improved else self.unimproved_validation_count + 1
        )
        self.best_chrf = max(chrf, self.best_chrf)
        self.last_step = step


class LossScaler(msgspec.Struct):
    """The dynamic loss scale of fp16, and the updates skipped for a non-finite gradient."""

    scale: float = field(default=MAX_LOSS_SCALE, name="loss_scale")
    skip_count: int = field(default=0, name="skipped")
    consecutive_skip_count: int = field(default=0, name="skipped_in_a_row")


class Progress(msgspec.Struct):
    """The position of a run. Serialize it with `encode_progress`, which writes the stored keys."""

    step: int = 0
    epoch: int = 0  # completed epochs
    epoch_pairs: int = 0  # pairs trained on in the current epoch
    target_tokens: int = 0
    seconds: float = 0.0  # wall-clock time
    train_seconds: float = 0.0  # excludes startup, validation and checkpointing

    interval_statistics: TokenStatistics = field(default=TokenStatistics(), name="since_log")
    epoch_statistics: TokenStatistics = field(default=TokenStatistics(), name="since_epoch")

    validated_step: int = 0
    dev_chrf: float | None = None  # at `validated_step`

    is_in_cooldown: bool = field(default=False, name="cooling")
    precedes_cooldown: bool = field(default=False, name="before_cooldown")  # by exactly one step
    finished: bool = False

    early_stopping: EarlyStopping = field(default_factory=EarlyStopping)
    loss_scaler: LossScaler = field(default_factory=LossScaler)

    @property
    def skipped_update_count(self) -> int:
        """The number of updates that were skipped for a non-finite gradient."""
        return self.loss_scaler.skip_count

    @property
    def score(self) -> float | None:
        """The dev chrF of the current weights, or None if they were not validated."""
        return self.dev_chrf if self.validated_step == self.step else None


def encode_progress(progress: Progress) -> bytes:
    """Return `progress.json`, which has the keys of the nested state at its top level."""
    values = msgspec.to_builtins(progress)
    nested_values = values.pop("early_stopping") | values.pop("loss_scaler")
    return encode_json(values | nested_values)


def decode_progress(content: bytes) -> Progress:
    """Parse the `content` of a `progress.json`. Each struct ignores the keys of the others."""
    values = msgspec.json.decode(content)
    return msgspec.convert(values | {"early_stopping": values, "loss_scaler": values}, Progress)
