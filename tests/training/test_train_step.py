"""The optimizer against reference values, the training step, and the output mask."""

import numpy as np
import pytest
import tensorflow as tf

from nmt_core.artifacts.progress import LossScaler, Progress, TokenStatistics
from nmt_core.config.options import Config, TrainingConfig
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.store import SequenceStore
from nmt_core.decoding import InferenceDecoder
from nmt_core.nn.parameters import Parameter, ParameterRole, assign_variables
from nmt_core.text.tokens import EOS, PAD
from nmt_core.training.devices import find_devices
from nmt_core.training.initialization import (
    EXCLUDED_TOKEN_BIAS,
    OUTPUT_MASK_KEY,
    initialize_weights,
    migrate_training_state,
)
from nmt_core.training.optimizer import (
    ADAM_BETA_1,
    Optimizer,
    OptimizerStepParameters,
    orthogonalize_matrix,
)
from nmt_core.training.schedule import StepHyperparameters
from nmt_core.training.step_state import LOSS_SCALE_GROWTH_INTERVAL, StepState
from nmt_core.training.train_step import TrainStep
from tests.models import VOCABULARY_SIZE, build_small_config, build_small_model, generate_token_ids

GRADIENT = np.array([[-30, -0.5], [0.25, 4]], np.float32)
BATCH = Batch(
    generate_token_ids([3, 2, 4, 1]), generate_token_ids([2, 3, 3, 2], seed=1, end_with_eos=True)
)
ONE_LAYER = {"encoder_layers": 1, "decoder_layers": 1, "bidirectional": False}


def run_optimizer(gradients, role=ParameterRole.EMBEDDING, average_steps=500, **options):
    """Update a weight of ones at learning rate 0.1, with each gradient split over two shards.

    Return the final slots, and whether the last update was applied.
    """
    parameter = Parameter(tf.Variable(tf.ones(np.shape(gradients[0]))), role)
    optimizer = Optimizer({"w": parameter}, TrainingConfig(**options), tf.float32)
    apply_gradients = tf.function(optimizer.apply_gradients, autograph=False)
    for update_count, gradient in enumerate(gradients, 1):
        scalars = (tf.constant(x, tf.float32) for x in (0.5, 0.1, update_count, average_steps))
        shards = [{"w": tf.constant(gradient, tf.float32)}] * 2
        was_applied = apply_gradients(shards, OptimizerStepParameters(*scalars))
    return optimizer.slots["w"], bool(was_applied)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[-1, -0.5], [0.25, 1]]),
        ({"clip_value": 0.3}, [[-0.3, -0.3], [0.25, 0.3]]),
        ({"clip_value": 0, "clip_norm": 2}, GRADIENT * 2 / np.linalg.norm(GRADIENT)),
    ],
)
def test_gradient_is_clipped_by_value_or_by_norm(options, expected):
    slots, was_applied = run_optimizer([GRADIENT], **options)
    assert was_applied
    np.testing.assert_allclose(slots.first_moment / (1 - ADAM_BETA_1), expected, rtol=1e-5)


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("role", [ParameterRole.EMBEDDING, ParameterRole.HIDDEN_MATRIX])
def test_non_finite_gradient_is_skipped_rather_than_clipped(value, role):
    slots, was_applied = run_optimizer([GRADIENT * [value, 1]], role)
    assert not was_applied
    for variable, expected in zip(slots, [1, 1, 0, 0], strict=True):
        assert variable is None or (variable.numpy() == expected).all()


def test_step_state_scales_the_loss_and_sums_only_applied_updates():
    state, progress = StepState(), Progress(epoch_statistics=TokenStatistics(2**25, 0.1, 1))
    state.copy_from(progress)

    def record_update(step, was_applied):
        totals = [3.0, 1.5, 2.0] if was_applied else [3.0, np.nan, np.nan]
        state.record_update(*map(tf.constant, (step, was_applied, totals)))
        state.copy_to(progress)
        return progress.loss_scaler

    record_update(1, False)
    assert record_update(2, False) == LossScaler(scale=2, skip_count=2, consecutive_skip_count=2)
    assert record_update(3, True) == LossScaler(scale=2, skip_count=2, consecutive_skip_count=0)
    assert progress.interval_statistics == TokenStatistics(3, 1.5, 2)
    assert progress.epoch_statistics == TokenStatistics(2**25 + 3, 0.1 + 1.5, 3)
    assert [record_update(LOSS_SCALE_GROWTH_INTERVAL, True).scale for _ in range(3)] == [4, 8, 8]


def test_adam_matches_reference_values():
    # Step 1 moves by the learning rate. After step 2, m = 0.9 * 0.05 - 0.1 = -0.055 and
    # v = 0.98 * 0.005 + 0.02 = 0.0249, so w = 0.9 + 0.1 * (0.055 / 0.19) / sqrt(0.0249 / 0.0396).
    slots, _ = run_optimizer([[0.5], [-1.0]], ParameterRole.VECTOR)
    actual = np.concatenate([slots.first_moment, slots.second_moment, slots.weight])
    np.testing.assert_allclose(actual, [-0.055, 0.0249, 0.936505], rtol=1e-5)


def test_adam_with_weight_decay_matches_keras_adamw():
    gradients = np.random.default_rng(0).normal(0, 0.3, (5, 2, 3)).astype(np.float32)
    slots, _ = run_optimizer(gradients, weight_decay=0.5, clip_value=0)
    expected = tf.Variable(tf.ones([2, 3]))
    reference = tf.keras.optimizers.AdamW(0.1, weight_decay=0.5, beta_2=0.98, epsilon=1e-9)
    for gradient in gradients:
        reference.apply_gradients([(tf.constant(gradient), expected)])
    np.testing.assert_allclose(slots.weight, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("role", "shape", "expected"),
    [
        (ParameterRole.HIDDEN_MATRIX, (2, 2), 0.95**2),
        (ParameterRole.EMBEDDING, (2, 2), 0.95**2),
        (ParameterRole.VECTOR, (2,), 1.0),
    ],
)
def test_weight_decay_applies_to_matrices_only(role, shape, expected):
    slots, _ = run_optimizer(np.zeros((2, *shape)), role, weight_decay=0.5)
    np.testing.assert_allclose(slots.weight, np.full(shape, expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("average_steps", "expected"),
    [
        # The weights are 0.9, 0.8 and 0.7. They enter the average at rates 1, 9/10 and 9/11.
        (500, 0.72),
        # The rates are at least 1 / average_steps, so they are 1, 0.95 and 0.95.
        (1 / 0.95, 0.70525),
    ],
)
def test_moving_average_matches_reference_values(average_steps, expected):
    slots, _ = run_optimizer([[0.5]] * 3, ParameterRole.VECTOR, average_steps)
    np.testing.assert_allclose(slots.moving_average, [expected], rtol=1e-5)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_orthogonalization_keeps_singular_vectors_and_equalizes_singular_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    left_vectors, _, right_vectors = np.linalg.svd(matrix, full_matrices=False)
    result = orthogonalize_matrix(tf.constant(matrix / np.linalg.norm(matrix))).numpy()
    np.testing.assert_allclose(left_vectors.T @ result @ right_vectors.T, np.eye(16), atol=0.31)


def build_train_step(model, output_mask=None):
    config = build_small_config(dropout=0)
    return TrainStep(model, config, find_devices(config.routine), output_mask)


def test_train_step_updates_inference_decoder_and_respects_restored_output_mask():
    model = build_small_model(**ONE_LAYER)
    decoder, train_step = InferenceDecoder(model, max_length=3), build_train_step(model)
    output_mask = np.isin(np.arange(VOCABULARY_SIZE), [PAD, *BATCH.target.flat])
    model.decoder.output_bias.assign(np.where(output_mask, 0, np.float32(EXCLUDED_TOKEN_BIAS)))
    state = train_step.get_training_state()
    version_1_arrays = {key: state[key].numpy() for key in state.keys() - {OUTPUT_MASK_KEY}}
    assign_variables(state, migrate_training_state(version_1_arrays))

    assert (decoder(BATCH.source).token_ids[:, 0].numpy() != BATCH.target).any()
    for step in range(40):
        train_step(BATCH, step, StepHyperparameters(0.02))
    np.testing.assert_equal(decoder(BATCH.source).token_ids[:, 0].numpy(), BATCH.target)
    np.testing.assert_equal(model.decoder.output_bias.numpy() != EXCLUDED_TOKEN_BIAS, output_mask)


def test_train_step_raises_for_parameter_without_gradient():
    model = build_small_model(**ONE_LAYER)
    model.decoder.add_parameter("unused", [0.0], ParameterRole.VECTOR)
    with pytest.raises(ValueError, match="no gradient with respect to decoder/unused"):
        build_train_step(model)(BATCH, 0, StepHyperparameters(0.02))


@pytest.mark.parametrize("full_softmax", [False, True])
def test_output_mask_covers_target_tokens_and_pretrained_tokens(full_softmax):
    def initialize_model(target_ids, full_softmax, pretrained_weights):
        model = build_small_model(**ONE_LAYER)
        targets = SequenceStore(np.array(target_ids), np.array([len(target_ids)]), np.array([0]))
        config = Config().with_options({"full_softmax": full_softmax, "augmentation": 0})
        output_mask = initialize_weights(model, targets, config, pretrained_weights)
        weights = {key: weight.numpy() for key, weight in model.get_weights().items()}
        np.testing.assert_equal(weights["decoder/bias"] != EXCLUDED_TOKEN_BIAS, output_mask)
        return np.flatnonzero(output_mask).tolist(), weights

    token_ids, pretrained_weights = initialize_model([12, 13, 13], False, None)
    assert token_ids == [PAD, EOS, 12, 13]
    token_ids, _ = initialize_model([13, 14], full_softmax, pretrained_weights)
    assert token_ids == (list(range(VOCABULARY_SIZE)) if full_softmax else [PAD, EOS, 12, 13, 14])
