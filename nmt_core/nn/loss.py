"""The output projection and softmax cross-entropy, fused into one op with a custom gradient.

The logits are the largest tensor of a training step. One kernel reads them once and writes
their gradient.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nmt_core.nn.shapes import get_shape, pad_rows
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import PAD

ROW_MULTIPLE, BLOCK_ROWS = 64, 16
# On a CPU, the logits are computed in chunks of this size. glibc maps each buffer of over 32 MiB
# anew, and its page faults would take a seventh of the step.
CHUNK_BYTES = 24 << 20
MIN_CHUNK_ROWS = 256  # Each chunk makes a pass over the weights' gradient.


class LossConfig(NamedTuple):
    """Regularizers of the training objective."""

    label_smoothing: float = 0.0  # probability mass spread uniformly over the vocabulary
    # The weight of the R-Drop term (Liang et al. 2021). If it is nonzero, rows 2i and 2i + 1 must
    # be the same token under different dropout masks. Each is trained toward the other's softmax.
    consistency_weight: float = 0.0


NO_REGULARIZATION = LossConfig()


class LossStatistics(NamedTuple):
    """Scalar sums over the non-padding target tokens of a batch."""

    # The value is the negative log-likelihood of the target IDs. The gradient is that of the
    # training objective, which includes the target distribution and the regularizers.
    loss: tf.Tensor
    correct_count: tf.Tensor  # target tokens that have the highest logit


class _Targets(NamedTuple):
    ids: tf.Tensor  # [N]
    distribution: tuple[tf.Tensor, ...]  # ([N, V],), or () for one-hot targets


class _Sums(NamedTuple):
    """Sums over rows, in float32."""

    statistics: LossStatistics
    weight_gradients: tf.Tensor  # [V, H]
    bias_gradients: tf.Tensor  # [V]


class SoftmaxSample(NamedTuple):
    """A subset of the vocabulary that stands in for all of it in the softmax."""

    token_ids: tf.Tensor  # [K], sorted; includes PAD and all target IDs
    weights: tf.Tensor  # [K], the inverse inclusion probabilities; 1 for the target IDs


def compute_cross_entropy(
    outputs: tf.Tensor,
    output_weights: tf.Tensor,
    output_bias: tf.Tensor,
    target_ids: tf.Tensor,
    config: LossConfig = NO_REGULARIZATION,
    target_distribution: tf.Tensor | None = None,
    token_weights: tf.Tensor | None = None,
) -> LossStatistics:
    """Compute the summed cross-entropy of the logits `outputs @ output_weights.T + output_bias`.

    Args:
        outputs: Decoder outputs [N, H].
        output_weights: [V, H].
        output_bias: [V].
        target_ids: [N]. Rows whose ID is PAD are ignored.
        config: Label smoothing and R-Drop weights.
        target_distribution: Probabilities [N, V] that replace the one-hot encoding of
            `target_ids` in the objective, such as a teacher's softmax. They get no gradient.
        token_weights: [V], the number of tokens that each row of `output_weights` represents in
            the normalizer and in label smoothing. By default each is 1.
    """
    if token_weights is not None:
        output_bias = tf.cast(output_bias, tf.float32) + tf.math.log(token_weights)
    targets = _Targets(target_ids, ())
    if target_distribution is not None:
        distribution = tf.stop_gradient(tf.cast(target_distribution, tf.float32))
        distribution.set_shape([None, output_weights.shape[0]])
        targets = targets._replace(distribution=(distribution,))
    is_compiled = outputs.shape.is_fully_defined()  # The whole step is compiled, as on a GPU.
    if not is_compiled:
        outputs, targets = tf.nest.map_structure(
            lambda x: pad_rows(x, ROW_MULTIPLE), (outputs, targets)
        )
    compute_softmax_loss = partial(
        _compute_softmax_loss if is_compiled else _compute_blockwise_softmax_loss,
        config=config,
        token_weights=token_weights,
    )

    @tf.custom_gradient
    def compute_loss(*operands: tf.Tensor) -> Any:
        # stop_gradient keeps an active tape from recording the intermediate results.
        outputs, weights, bias = map(tf.stop_gradient, operands)
        compute_chunk = partial(_compute_chunk, compute_softmax_loss, weights, bias)
        output_gradients, (statistics, *parameter_gradients) = (
            compute_chunk(outputs, targets)
            if is_compiled
            else _map_chunks(compute_chunk, _get_chunk_row_count(weights), outputs, targets)
        )

        def gradient(upstream: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            pairs = zip((output_gradients, *parameter_gradients), operands, strict=True)
            return [tf.cast(x * tf.cast(upstream, x.dtype), y.dtype) for x, y in pairs]

        return statistics, gradient

    return LossStatistics(
        *compute_loss(outputs, tf.cast(output_weights, outputs.dtype), output_bias)
    )


def _compute_chunk(
    compute_softmax_loss: Callable[..., tuple[LossStatistics, tf.Tensor]],
    weights: tf.Tensor,
    bias: tf.Tensor,
    outputs: tf.Tensor,
    targets: _Targets,
) -> tuple[tf.Tensor, _Sums]:
    """Return the gradient with respect to `outputs` [N, H], and the sums over their rows."""
    logits = tf.matmul(outputs, weights, transpose_b=True)
    statistics, logit_gradients = compute_softmax_loss(logits, bias, targets)
    weight_gradients = tf.matmul(logit_gradients, outputs, transpose_a=True)
    # A matmul sums the rows faster than reduce_sum, and accumulates in float32.
    ones = tf.ones([1, get_shape(logits)[0]], logits.dtype)
    bias_gradients = tf.matmul(ones, logit_gradients)[0]
    sums = _Sums(statistics, *(tf.cast(x, tf.float32) for x in (weight_gradients, bias_gradients)))
    return tf.matmul(logit_gradients, weights), sums


def _get_chunk_row_count(weights: tf.Tensor) -> tf.Tensor:
    row_count = CHUNK_BYTES // (get_shape(weights)[0] * weights.dtype.size)
    return tf.maximum(row_count // ROW_MULTIPLE * ROW_MULTIPLE, MIN_CHUNK_ROWS)


def _map_chunks(
    compute_chunk: Callable[[tf.Tensor, _Targets], tuple[tf.Tensor, _Sums]],
    row_count: tf.Tensor,
    outputs: tf.Tensor,
    targets: _Targets,
) -> tuple[tf.Tensor, _Sums]:
    """Apply `compute_chunk` to `row_count` rows at a time, and combine its results."""

    def compute_from(start: tf.Tensor | int) -> tuple[tf.Tensor, _Sums]:
        rows = tf.nest.map_structure(lambda x: x[start : start + row_count], (outputs, targets))
        return compute_chunk(*rows)

    def add_chunk(gradients: tf.Tensor, sums: _Sums) -> tuple[tf.Tensor, _Sums]:
        chunk_gradients, chunk_sums = compute_from(tf.shape(gradients)[0])
        sums = tf.nest.map_structure(tf.add, sums, chunk_sums)
        return tf.concat([gradients, chunk_gradients], 0), sums

    return tf.while_loop(
        lambda gradients, _: tf.shape(gradients)[0] < tf.shape(outputs)[0],
        add_chunk,
        compute_from(0),
    )


@tf.function(jit_compile=True, autograph=False)
def _compute_blockwise_softmax_loss(
    logits: tf.Tensor,
    bias: tf.Tensor,
    targets: _Targets,
    config: LossConfig,
    token_weights: tf.Tensor | None,
) -> tuple[LossStatistics, tf.Tensor]:
    """Process BLOCK_ROWS rows at a time, so that the float32 intermediates stay in the cache."""
    bias = tf.cast(bias, tf.float32)
    blocks = tf.nest.map_structure(
        lambda x: tf.reshape(x, [-1, BLOCK_ROWS, *x.shape[1:]]), (logits, targets)
    )
    block_statistics, logit_gradients = tf.map_fn(
        lambda block: _compute_softmax_loss(block[0], bias, block[1], config, token_weights),
        blocks,
        fn_output_signature=(LossStatistics(tf.float32, tf.float32), logits.dtype),
    )
    statistics = LossStatistics(*map(tf.reduce_sum, block_statistics))
    return statistics, tf.reshape(logit_gradients, tf.shape(logits))


def _compute_softmax_loss(
    logits: tf.Tensor,
    bias: tf.Tensor,
    targets: _Targets,
    config: LossConfig,
    token_weights: tf.Tensor | None,
) -> tuple[LossStatistics, tf.Tensor]:
    """Return the statistics and the objective's gradient with respect to `logits` [N, V]."""
    row_count, vocabulary_size = logits.shape
    token_mask = tf.cast(targets.ids != PAD, tf.float32)
    biased_logits = tf.cast(logits, tf.float32) + tf.cast(bias, tf.float32)
    max_logits = tf.reduce_max(biased_logits, -1)
    target_logits = tf.gather(biased_logits, targets.ids, batch_dims=1)
    exponentials = tf.exp(biased_logits - max_logits[:, None])
    normalizers = tf.reduce_sum(exponentials, -1)
    statistics = LossStatistics(
        loss=tf.reduce_sum((max_logits + tf.math.log(normalizers) - target_logits) * token_mask),
        correct_count=tf.reduce_sum(tf.cast(target_logits >= max_logits, tf.float32) * token_mask),
    )

    confidence, smoothing = 1 - config.label_smoothing, config.label_smoothing / vocabulary_size
    if token_weights is not None:
        smoothing *= token_weights / tf.reduce_mean(token_weights)
    if targets.distribution:
        smoothed_targets = confidence * targets.distribution[0] + smoothing
    else:
        smoothed_targets = tf.one_hot(targets.ids, vocabulary_size, confidence, 0.0) + smoothing
    reciprocals = 1 / normalizers[:, None]
    gradients = exponentials * reciprocals - smoothed_targets
    if config.consistency_weight:
        paired_rows = tf.bitwise.bitwise_xor(tf.range(row_count), 1)
        gradients += config.consistency_weight * (
            exponentials * reciprocals
            - tf.gather(exponentials, paired_rows) * tf.gather(reciprocals, paired_rows)
        )
    return statistics, tf.cast(gradients * token_mask[:, None], logits.dtype)
