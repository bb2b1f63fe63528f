"""The optimizer step: sum the shards' gradients, unscale, check, clip, apply and average."""

from collections.abc import Mapping
from typing import NamedTuple

from nmt_core.config.options import TrainingConfig
from nmt_core.nn.parameters import Parameter
from nmt_core.runtime.tensorflow import tf

ADAM_BETA_1, ADAM_BETA_2, ADAM_EPSILON = 0.9, 0.98, 1e-8
MUON_MOMENTUM = 0.95
# Each iteration (a, b, c) maps a singular value s to as + bs³ + cs⁵. These minimax coefficients
# bring every s in [0.01, 1] to within 0.3 of 1 in three iterations. The usual ones need five.
NEWTON_SCHULZ_COEFFICIENTS = [
    (7.2374, -19.6197, 13.7868),
    (3.8761, -3.2429, 0.7124),
    (2.6741, -1.924, 0.4205),
]

Gradients = dict[str, tf.Tensor]  # by checkpoint key


class Slots(NamedTuple):
    """One parameter's variable and optimizer state, all of the same shape."""

    weight: tf.Variable
    moving_average: tf.Variable
    first_moment: tf.Variable
    second_moment: tf.Variable | None  # None if Muon updates the parameter


class OptimizerStepParameters(NamedTuple):
    """The scalars that all parameters share in one optimizer step."""

    gradient_scale: tf.Tensor  # converts the summed, loss-scaled gradient to a mean per token
    learning_rate: tf.Tensor
    update_count: tf.Tensor  # applied updates, including this one
    average_steps: tf.Tensor  # the moving average's decay is at most 1 - 1 / average_steps
    is_finite: tf.Tensor = None  # bool, set by the optimizer; if false, no variable changes


class Optimizer:
    """AdamW, or Muon for the hidden matrices and AdamW for the rest, with a moving average.

    Args:
        parameters: The parameters to update, by checkpoint key.
        config: Selects the optimizer, the weight decay and the gradient clipping.
        compute_dtype: If it is bfloat16, Muon orthogonalizes in bfloat16, else in float32.
    """

    def __init__(
        self, parameters: Mapping[str, Parameter], config: TrainingConfig, compute_dtype: tf.DType
    ) -> None:
        self._config = config
        self._muon_dtype = tf.bfloat16 if compute_dtype == tf.bfloat16 else tf.float32
        self.slots: dict[str, Slots] = {}
        for key, parameter in parameters.items():
            weight = parameter.variable
            uses_muon = config.optimizer == "muon" and parameter.role.supports_muon
            self.slots[key] = Slots(
                weight=weight,
                moving_average=tf.Variable(weight),
                first_moment=tf.Variable(tf.zeros_like(weight)),
                second_moment=None if uses_muon else tf.Variable(tf.zeros_like(weight)),
            )

    def get_averaged_weights(self) -> dict[str, tf.Variable]:
        """Return the moving averages by checkpoint key."""
        return {key: slots.moving_average for key, slots in self.slots.items()}

    def get_training_state(self) -> dict[str, tf.Variable]:
        """Return the weights and moments by their keys in a checkpoint's training archive."""
        state = {}
        for key, slots in self.slots.items():
            state[f"weight/{key}"] = slots.weight
            state[f"momentum/{key}"] = slots.first_moment
            if slots.second_moment is not None:
                state[f"squares/{key}"] = slots.second_moment
        return state

    def apply_gradients(
        self, shard_gradients: list[Gradients], step: OptimizerStepParameters
    ) -> tf.Tensor:
        """Apply the sum of `shard_gradients` if it is finite. Return whether it was applied."""
        gradients = {key: [shard[key] for shard in shard_gradients] for key in self.slots}
        squared_norms = [_compute_squared_norm(g, step.gradient_scale) for g in gradients.values()]
        global_norm = tf.sqrt(tf.add_n(squared_norms))
        if self._config.clip_norm:
            clip_factor = tf.minimum(1.0, self._config.clip_norm / global_norm)
            step = step._replace(gradient_scale=step.gradient_scale * clip_factor)
        # Check before clipping by value, which would turn an infinity into a finite number. Each
        # assignment selects by the result: for a conditional, a GPU would wait for the host.
        step = step._replace(is_finite=tf.math.is_finite(global_norm))
        for key, slots in self.slots.items():
            if slots.second_moment is None:
                momentum = self._update_muon_momentum(slots, gradients[key], step)
                self._apply_update(slots, orthogonalize_matrix(momentum), step)
            else:
                self._apply_adam(slots, gradients[key], step)
        return step.is_finite

    def _sum_and_clip(self, shards: list[tf.Tensor], scale: tf.Tensor) -> tf.Tensor:
        gradient, clip_value = _sum_shards(shards, scale), self._config.clip_value
        return tf.clip_by_value(gradient, -clip_value, clip_value) if clip_value else gradient

    @tf.function(jit_compile=True, autograph=False)
    def _apply_adam(
        self, slots: Slots, shards: list[tf.Tensor], step: OptimizerStepParameters
    ) -> None:
        gradient = self._sum_and_clip(shards, step.gradient_scale)
        first_moment = _update_average(slots.first_moment, gradient, ADAM_BETA_1, step)
        second_moment = _update_average(slots.second_moment, gradient**2, ADAM_BETA_2, step)
        denominator = tf.sqrt(second_moment / (1 - ADAM_BETA_2**step.update_count)) + ADAM_EPSILON
        update = first_moment / (1 - ADAM_BETA_1**step.update_count) / denominator
        self._apply_update(slots, update, step)

    @tf.function(jit_compile=True, autograph=False)
    def _update_muon_momentum(
        self, slots: Slots, shards: list[tf.Tensor], step: OptimizerStepParameters
    ) -> tf.Tensor:
        """Update the first moment, and return the Nesterov momentum scaled to unit norm."""
        gradient = self._sum_and_clip(shards, step.gradient_scale)
        momentum = _update_average(slots.first_moment, gradient, MUON_MOMENTUM, step)
        nesterov_momentum = _interpolate_linearly(momentum, gradient, MUON_MOMENTUM)
        return tf.cast(nesterov_momentum / (tf.norm(nesterov_momentum) + 1e-20), self._muon_dtype)

    @tf.function(jit_compile=True, autograph=False)
    def _apply_update(self, slots: Slots, update: tf.Tensor, step: OptimizerStepParameters) -> None:
        """Subtract `update` and the decoupled weight decay, then update the moving average."""
        update = tf.cast(update, tf.float32)
        if slots.second_moment is None:
            update *= 0.2 * max(update.shape) ** 0.5  # Match the typical RMS of an Adam update.
        weight_decay = self._config.weight_decay if update.shape.rank == 2 else 0.0
        weight = slots.weight - step.learning_rate * (update + weight_decay * slots.weight)
        _assign_if_finite(slots.weight, weight, step)
        # The decay warms up from 0, which removes the random initialization from the average.
        average_rate = tf.maximum(1 / step.average_steps, 9 / (step.update_count + 8))
        _update_average(slots.moving_average, weight, 1 - average_rate, step)


def orthogonalize_matrix(x: tf.Tensor) -> tf.Tensor:
    """Move the singular values of `x` [M, N], of norm at most 1, toward 1 by Newton-Schulz."""
    is_tall = x.shape[0] > x.shape[1]
    for coefficients in NEWTON_SCHULZ_COEFFICIENTS:
        gram = tf.matmul(x, x, transpose_a=is_tall, transpose_b=not is_tall)
        factor = _evaluate_polynomial(gram, tf.matmul(gram, gram), tf.constant(coefficients))
        x = tf.matmul(x, factor) if is_tall else tf.matmul(factor, x)
    return x


@tf.function(jit_compile=True, autograph=False)
def _evaluate_polynomial(x: tf.Tensor, x_squared: tf.Tensor, coefficients: tf.Tensor) -> tf.Tensor:
    """Return `a * I + b * x + c * x_squared`, computed in float32."""
    a, b, c = tf.unstack(coefficients)
    value = a * tf.eye(x.shape[0]) + b * tf.cast(x, tf.float32) + c * tf.cast(x_squared, tf.float32)
    return tf.cast(value, x.dtype)


@tf.function(jit_compile=True, autograph=False)
def _compute_squared_norm(shards: list[tf.Tensor], scale: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(_sum_shards(shards, scale)))


def _sum_shards(shards: list[tf.Tensor], scale: tf.Tensor) -> tf.Tensor:
    return tf.add_n([tf.cast(shard, tf.float32) for shard in shards]) * scale


def _update_average(
    average: tf.Variable, value: tf.Tensor, decay: float | tf.Tensor, step: OptimizerStepParameters
) -> tf.Tensor:
    return _assign_if_finite(average, _interpolate_linearly(average, value, decay), step)


def _assign_if_finite(
    variable: tf.Variable, value: tf.Tensor, step: OptimizerStepParameters
) -> tf.Tensor:
    return variable.assign(tf.where(step.is_finite, value, variable))


def _interpolate_linearly(old: tf.Tensor, new: tf.Tensor, decay: float | tf.Tensor) -> tf.Tensor:
    return decay * old + (1 - decay) * new
