"""One training step: compute a batch's gradients on each shard, then apply one update."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmt_core.config.options import Config
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.store import SequenceStore
from nmt_core.model.seq2seq import TOKEN_IDS_SPEC, Seq2Seq
from nmt_core.nn.backends import FUSED_BACKEND
from nmt_core.nn.layers import NO_DROPOUT, Dropout
from nmt_core.nn.loss import LossConfig, SoftmaxSample
from nmt_core.nn.shapes import get_shape
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import PAD
from nmt_core.training.devices import Devices, DistributedFunction
from nmt_core.training.initialization import OUTPUT_MASK_KEY
from nmt_core.training.optimizer import Gradients, Optimizer, OptimizerStepParameters
from nmt_core.training.schedule import StepHyperparameters
from nmt_core.training.softmax_sampling import sample_softmax_tokens
from nmt_core.training.step_state import StepState

type Weights = dict[str, tf.Tensor]  # by checkpoint key


class StepInputs(NamedTuple):
    """The values that change between steps. They are tensors, so that they cause no retracing."""

    step: tf.Tensor  # int32: the number of preceding steps
    schedule: tf.Tensor  # float32 [3]: the learning rate, dropout scale and average steps
    softmax_sample: SoftmaxSample | tuple[()] = ()  # () selects the full softmax


class ShardResult(NamedTuple):
    """Sums over a shard's target tokens."""

    totals: tf.Tensor  # float32 [3]: the fields of `TokenStatistics`
    gradients: Gradients  # multiplied by the loss scale


class TrainStep:
    """Trains `model` on one batch per call.

    Args:
        model: The model whose variables are updated.
        config: Provides the training options and `routine.accumulate`.
        devices: Run the shards of each batch, in their compute dtype.
        output_mask: [V], true for the tokens in the training softmax; by default all. It is
            part of the training state, and can be restored until the first call.
        targets: The corpus's targets, whose token frequencies `softmax_samples` uses. By default
            all tokens are equally frequent.

    Attributes:
        state: The statistics and the loss scaler, which each call updates on the device.
        compiled_update: The whole update on one device under XLA, compiled once per shape. It
            takes `source_ids`, `target_ids`, `StepInputs` and a Python `consistency_weight`.
    """

    def __init__(
        self,
        model: Seq2Seq,
        config: Config,
        devices: Devices,
        output_mask: NDArray[np.bool_] | None = None,
        targets: SequenceStore | None = None,
    ) -> None:
        self._model = model
        self._parameters = model.get_parameters()
        self._training_config = config.training
        self._micro_batch_count = config.routine.accumulate
        self._devices = devices
        if output_mask is None:
            output_mask = np.ones(model.decoder.vocabulary_size, bool)
        self._output_mask = tf.Variable(output_mask, trainable=False)
        self._token_counts = np.zeros(len(output_mask), np.int64)
        if targets and config.training.softmax_samples:
            self._token_counts = targets.count_tokens(len(output_mask))
        self.optimizer = Optimizer(self._parameters, config.training, devices.dtype)
        self.state = StepState()
        self.compiled_update = tf.function(self._run_update, jit_compile=True, autograph=False)
        self._apply_shard_results = tf.function(
            self._apply_results, jit_compile=devices.uses_xla, autograph=False
        )
        self._get_shard_runner = cache(self._build_shard_runner)
        self._get_final_output_mask = cache(self.get_output_mask)  # from the first call on

    def get_training_state(self) -> dict[str, tf.Variable]:
        """Return the variables of a checkpoint's training archive, by key."""
        return self.optimizer.get_training_state() | {OUTPUT_MASK_KEY: self._output_mask}

    def get_output_mask(self) -> NDArray[np.bool_]:
        """Return the mask [V] of the tokens that a target may contain."""
        return np.asarray(self._output_mask)

    def __call__(self, batch: Batch, step: int, hyperparameters: StepHyperparameters) -> None:
        """Start the update that follows `step` others. On a GPU, this returns before it ends.

        Raises:
            MemoryError: If a device runs out of memory.
        """
        learning_rate, dropout_scale, consistency_weight, average_steps = hyperparameters
        average_steps = min(average_steps, self._training_config.average_steps)
        schedule = tf.constant([learning_rate, dropout_scale, average_steps], tf.float32)
        inputs = StepInputs(tf.constant(step), schedule, self._sample_softmax(batch, step))
        shard_count = self._devices.shard_count
        batch = batch.pad_rows(shard_count * self._micro_batch_count)
        try:
            if self._devices.uses_xla and shard_count == 1:
                self.compiled_update(*batch, inputs, consistency_weight)
            else:
                inputs_spec = tf.nest.map_structure(tf.type_spec_from_value, inputs)
                run_shards = self._get_shard_runner(consistency_weight, inputs_spec)
                results = run_shards(batch.split_rows(shard_count), inputs)
                self._apply_shard_results(results, inputs._replace(softmax_sample=()))
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError from error

    def _sample_softmax(self, batch: Batch, step: int) -> SoftmaxSample | tuple[()]:
        config = self._training_config
        if not config.softmax_samples:
            return ()
        sample = sample_softmax_tokens(
            batch.target,
            self._token_counts,
            self._get_final_output_mask(),
            config.softmax_samples,
            np.random.default_rng([config.seed, step]),
        )
        return SoftmaxSample(*map(tf.constant, sample)) if sample else ()

    def _run_update(
        self,
        source_ids: tf.Tensor,
        target_ids: tf.Tensor,
        inputs: StepInputs,
        consistency_weight: float,
    ) -> None:
        result = self._accumulate_gradients(
            source_ids, target_ids, inputs, *self._read_variables(), consistency_weight
        )
        self._apply_results([result], inputs)

    def _build_shard_runner(
        self, consistency_weight: float, inputs_spec: StepInputs
    ) -> DistributedFunction:
        accumulate_gradients = partial(
            self._accumulate_gradients, consistency_weight=consistency_weight
        )
        signature = [TOKEN_IDS_SPEC, TOKEN_IDS_SPEC, inputs_spec]
        if self._devices.uses_xla:
            signature = []
            accumulate_gradients = tf.function(
                accumulate_gradients, jit_compile=True, autograph=False
            )

        # The variables are read outside XLA, which cannot access those of another device.
        @tf.function(input_signature=signature or None, autograph=False)
        def run_shard(source_ids: tf.Tensor, target_ids: tf.Tensor, inputs: StepInputs) -> Any:
            return accumulate_gradients(source_ids, target_ids, inputs, *self._read_variables())

        return self._devices.distribute_function(run_shard)

    def _read_variables(self) -> tuple[Weights, tf.Tensor]:
        """Return the weights in their compute dtypes, and the loss scale."""
        weights = {
            key: tf.cast(
                parameter.variable.value(),
                tf.float32 if parameter.role.requires_float32 else self._devices.dtype,
            )
            for key, parameter in self._parameters.items()
        }
        return weights, self._get_loss_scale()

    def _get_loss_scale(self) -> tf.Tensor:
        is_scaled = self._devices.dtype == tf.float16
        return self.state.get_loss_scale() if is_scaled else tf.constant(1.0)

    def _accumulate_gradients(
        self,
        source_ids: tf.Tensor,
        target_ids: tf.Tensor,
        inputs: StepInputs,
        weights: Weights,
        loss_scale: tf.Tensor,
        consistency_weight: float,
    ) -> ShardResult:
        """Sum the results of a shard's micro-batches, which take its rows round-robin."""
        count = self._micro_batch_count
        loss_config = LossConfig(self._training_config.label_smoothing, consistency_weight)
        compute_gradients = partial(
            self._compute_gradients, inputs, weights, loss_scale, loss_config
        )
        if count == 1:
            return compute_gradients(source_ids, target_ids)

        def add_micro_batch(index: tf.Tensor, sums: ShardResult) -> tuple[tf.Tensor, ShardResult]:
            result = compute_gradients(
                *(
                    tf.gather(tf.reshape(ids, [-1, count, get_shape(ids)[1]]), index, axis=1)
                    for ids in (source_ids, target_ids)
                )
            )
            return index + 1, tf.nest.map_structure(
                lambda total, x: tf.ensure_shape(total + tf.cast(x, tf.float32), total.shape),
                sums,
                result,
            )

        zeros = ShardResult(tf.zeros([3]), {key: tf.zeros(x.shape) for key, x in weights.items()})
        return tf.while_loop(
            lambda index, _: index < count, add_micro_batch, (0, zeros), parallel_iterations=1
        )[1]

    def _compute_gradients(
        self,
        inputs: StepInputs,
        weights: Weights,
        loss_scale: tf.Tensor,
        loss_config: LossConfig,
        source_ids: tf.Tensor,
        target_ids: tf.Tensor,
    ) -> ShardResult:
        config, dropout = self._training_config, NO_DROPOUT
        token_count = tf.reduce_sum(tf.cast(target_ids != PAD, tf.float32))
        if config.dropout:
            key = tf.random.stateless_uniform([], [config.seed, inputs.step], None, None, tf.int32)
            # Mix in the token IDs, so that each shard has its own dropout masks.
            key += tf.reduce_sum(source_ids) + tf.reduce_sum(target_ids)
            dropout = Dropout(config.dropout * inputs.schedule[1], key)
        pass_count = 2 if loss_config.consistency_weight else 1  # R-Drop runs each pair twice.
        if pass_count > 1:
            source_ids, target_ids = (
                tf.repeat(ids, pass_count, axis=0) for ids in (source_ids, target_ids)
            )
        with tf.init_scope():  # The mask determines the shape of the logits, so it is a constant.
            output_mask = self._get_final_output_mask()
        with tf.GradientTape() as tape:
            tape.watch(weights)
            statistics = self._model.with_weights(weights).compute_loss(
                source_ids,
                target_ids,
                loss_config,
                output_mask=output_mask,
                softmax_sample=inputs.softmax_sample or None,
                dropout=dropout,
                dtype=self._devices.dtype,
                backend=FUSED_BACKEND,
            )
        gradients = tape.gradient(statistics.loss, weights, loss_scale / pass_count)
        if missing_keys := [key for key, gradient in gradients.items() if gradient is None]:
            raise ValueError(
                f"The loss has no gradient with respect to {', '.join(missing_keys)}. "
                "Use each registered parameter in the forward pass."
            )
        return ShardResult(
            tf.stack([token_count, *(total / pass_count for total in statistics)]),
            tf.nest.map_structure(tf.convert_to_tensor, gradients),
        )

    def _apply_results(self, results: list[ShardResult], inputs: StepInputs) -> None:
        totals = tf.add_n([result.totals for result in results])
        learning_rate, _, average_steps = tf.unstack(inputs.schedule)
        step_parameters = OptimizerStepParameters(
            gradient_scale=1 / (totals[0] * self._get_loss_scale()),
            learning_rate=learning_rate,
            update_count=tf.cast(inputs.step + 1, tf.float32) - self.state.get_skip_count(),
            average_steps=average_steps,
        )
        was_applied = self.optimizer.apply_gradients(
            [result.gradients for result in results], step_parameters
        )
        self.state.record_update(inputs.step + 1, was_applied, totals)
