import numpy as np
import pytest

from nmt_core.nn.loss import SoftmaxSample
from nmt_core.text.tokens import PAD
from nmt_core.training.softmax_sampling import sample_softmax_tokens
from tests.models import VOCABULARY_SIZE, build_small_model, generate_token_ids

TOKEN_COUNTS = 10_000 // np.arange(1, 201)
OUTPUT_MASK = np.arange(200) % 10 != 1
TARGET_IDS = np.array([[3, 150, 199], [150, 7, 12]])


def draw_sample(seed, size=48, target_ids=TARGET_IDS):
    rng = np.random.default_rng(seed)
    return sample_softmax_tokens(target_ids, TOKEN_COUNTS, OUTPUT_MASK, size, rng)


def test_sample_holds_the_targets_and_weights_each_other_token_without_bias():
    weight_sums = np.zeros(200)
    for seed in range(3000):
        token_ids, weights = draw_sample(seed)
        assert len(token_ids) == 48 and (np.diff(token_ids) > 0).all()
        weight_sums[token_ids] += weights
    assert (weight_sums[[PAD, *TARGET_IDS.flat]] == 3000).all()
    np.testing.assert_allclose(weight_sums / 3000, OUTPUT_MASK, rtol=0.25)
    assert weight_sums.sum() / 3000 == pytest.approx(OUTPUT_MASK.sum(), rel=0.01)


def test_sample_grows_with_the_batch_up_to_the_full_softmax():
    assert len(draw_sample(0, size=2)[0]) == 12
    assert draw_sample(0, size=OUTPUT_MASK.sum()) is None
    assert draw_sample(0, target_ids=np.flatnonzero(OUTPUT_MASK)[:100]) is None


def test_sample_with_unit_weights_gives_the_loss_of_an_output_mask():
    model = build_small_model(encoder_layers=1, decoder_layers=1, bidirectional=False)
    batch = generate_token_ids([3, 2]), generate_token_ids([2, 3], seed=1, end_with_eos=True)
    token_ids = np.unique([PAD, 20, 21, *batch[1].flat]).astype(np.int32)
    sample = SoftmaxSample(token_ids, np.ones(len(token_ids), np.float32))
    output_mask = np.isin(np.arange(VOCABULARY_SIZE), token_ids)
    np.testing.assert_allclose(
        model.compute_loss(*batch, softmax_sample=sample),
        model.compute_loss(*batch, output_mask=output_mask),
        rtol=1e-6,
    )
