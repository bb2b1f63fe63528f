import numpy as np
import pytest
import tensorflow as tf

from nmt_core.nn.loss import LossConfig, compute_cross_entropy
from nmt_core.text.tokens import PAD


@pytest.mark.parametrize(
    ("row_count", "min_chunk_rows"),
    [(40, 16), (None, 48), (None, 16)],
    ids=["static", "one chunk", "three chunks"],
)
@pytest.mark.parametrize(
    ("consistency_weight", "has_soft_targets", "is_sampled"),
    [(0.0, False, False), (2.0, False, True), (2.0, True, False)],
)
def test_custom_gradient_matches_autodiff(
    consistency_weight, has_soft_targets, is_sampled, row_count, min_chunk_rows, monkeypatch
):
    monkeypatch.setattr("nmt_core.nn.loss.ROW_MULTIPLE", 16)
    monkeypatch.setattr("nmt_core.nn.loss.CHUNK_BYTES", 0)
    monkeypatch.setattr("nmt_core.nn.loss.MIN_CHUNK_ROWS", min_chunk_rows)
    rng = np.random.default_rng(0)
    inputs = [tf.constant(rng.normal(size=shape), tf.float32) for shape in [(40, 4), (9, 4), (9,)]]
    target_ids = tf.constant([5, 5, PAD, PAD, 8, 8, 3, 3] * 5)
    token_mask = tf.cast(target_ids != PAD, tf.float32)
    soft_targets = rng.dirichlet(np.ones(9), 40).astype(np.float32) if has_soft_targets else None
    config = LossConfig(label_smoothing=0.1, consistency_weight=consistency_weight)
    weights = np.float32([1, 4, 2.5, 1, 7, 1, 1, 3, 1] if is_sampled else [1] * 9)
    token_weights = tf.constant(weights) if is_sampled else None

    signature = [tf.TensorSpec(shape) for shape in [(row_count, 4), (9, 4), (9,)]]

    @tf.function(input_signature=signature, autograph=False)
    def compute_gradients(*inputs):
        statistics = compute_cross_entropy(*inputs, target_ids, config, soft_targets, token_weights)
        return statistics, tf.gradients(statistics.loss, inputs)

    statistics, actual_gradients = compute_gradients(*inputs)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        logits = inputs[0] @ tf.transpose(inputs[1]) + inputs[2] + np.log(weights)
        paired_probabilities = tf.stop_gradient(tf.gather(tf.nn.softmax(logits), np.arange(40) ^ 1))
        targets = soft_targets if has_soft_targets else tf.one_hot(target_ids, 9)
        targets = (
            targets * 0.9
            + 0.1 * weights / weights.sum()
            + consistency_weight * paired_probabilities
        )
        objective = -tf.reduce_sum(targets * tf.nn.log_softmax(logits) * token_mask[:, None])

    for actual, expected in zip(actual_gradients, tape.gradient(objective, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    token_losses = tf.nn.sparse_softmax_cross_entropy_with_logits(target_ids, logits)
    assert float(statistics.loss) == pytest.approx(np.sum(token_losses * token_mask), rel=1e-5)
    is_correct = np.argmax(logits, 1) == target_ids.numpy()
    assert statistics.correct_count == np.sum(is_correct * token_mask.numpy())
