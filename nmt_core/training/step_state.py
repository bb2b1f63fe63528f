"""The part of a run's progress that each update changes on the device."""

from msgspec.structs import astuple

from nmt_core.artifacts.progress import MAX_LOSS_SCALE, LossScaler, Progress, TokenStatistics
from nmt_core.runtime.tensorflow import tf

LOSS_SCALE_GROWTH_INTERVAL = 1000  # in steps


class StepState:
    """The loss scaler and the token statistics, in one variable that one transfer reads.

    The sums are float64, as in `Progress`, so they do not depend on when they are transferred.
    """

    def __init__(self) -> None:
        # The rows are the fields of `loss_scaler`, `interval_statistics` and `epoch_statistics`.
        self.variable = tf.Variable(tf.zeros([3, 3], tf.float64), trainable=False)
        self.copy_from(Progress())

    def copy_from(self, progress: Progress) -> None:
        rows = progress.loss_scaler, progress.interval_statistics, progress.epoch_statistics
        self.variable.assign([list(map(float, astuple(row))) for row in rows])

    def copy_to(self, progress: Progress) -> None:
        """Wait for the pending updates, and store their results in `progress`."""
        (scale, *skip_counts), *totals = self.variable.numpy().tolist()
        progress.loss_scaler = LossScaler(scale, *map(int, skip_counts))
        progress.interval_statistics, progress.epoch_statistics = (
            TokenStatistics(int(token_count), *sums) for token_count, *sums in totals
        )

    def get_loss_scale(self) -> tf.Tensor:
        return tf.cast(self.variable.value()[0, 0], tf.float32)

    def get_skip_count(self) -> tf.Tensor:
        return tf.cast(self.variable.value()[0, 1], tf.float32)

    def record_update(self, step: tf.Tensor, was_applied: tf.Tensor, totals: tf.Tensor) -> None:
        """Add the `totals` [3] of an applied update, or count a skipped one.

        The scale halves after a skipped update, and doubles at regular values of `step`, which
        counts from 1.
        """
        scaler, *statistics = tf.unstack(self.variable)
        scale, skip_count, consecutive_skip_count = tf.unstack(scaler)
        grows = step % LOSS_SCALE_GROWTH_INTERVAL == 0
        next_scale = tf.where(grows, tf.minimum(2 * scale, MAX_LOSS_SCALE), scale)
        if_applied = [
            [next_scale, skip_count, 0],
            *(sums + tf.cast(totals, tf.float64) for sums in statistics),
        ]
        if_skipped = [[scale / 2, skip_count + 1, consecutive_skip_count + 1], *statistics]
        self.variable.assign(tf.where(was_applied, tf.stack(if_applied), tf.stack(if_skipped)))
