"""Independent computations of the same quantity must agree, in every architecture."""

import numpy as np
import pytest
import tensorflow as tf

from nmt_core.config.options import SearchConfig
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.model.seq2seq import TOKEN_IDS_SPEC
from nmt_core.nn import matmul
from nmt_core.nn.backends import FUSED_BACKEND, LOOP_BACKEND
from nmt_core.nn.layers import Dropout
from nmt_core.nn.loss import LossConfig
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, GO, PAD, UNK
from tests.models import (
    ARCHITECTURES,
    VOCABULARY_SIZE,
    build_letter_tokenizers,
    build_small_model,
    generate_token_ids,
)

SOURCE_IDS = generate_token_ids([5, 2, 7, 1])
TARGET_IDS = generate_token_ids([3, 6, 1, 4], seed=1, end_with_eos=True)
SOURCES = [row[row != PAD].tolist() for row in SOURCE_IDS]


@pytest.fixture(scope="module", params=ARCHITECTURES)
def network(request):
    model = build_small_model(**ARCHITECTURES[request.param])
    # Make EOS likely enough for searches to finish before the maximum length.
    model.decoder.output_bias.assign_add(tf.one_hot(EOS, VOCABULARY_SIZE) * 2)
    return Network(model, build_letter_tokenizers(), length_ratio=1.0)


def compute_next_logits(decoder, token_ids, state, memory):
    inputs = decoder.embed_inputs(tf.constant(token_ids), state)
    outputs, state, _ = decoder.step(inputs, state, memory)
    return decoder.build_output_projection()(outputs).numpy(), state


def test_teacher_forcing_matches_stepwise_decoding(network):
    model, decoder = network.model, network.model.decoder
    expected = decoder.build_output_projection()(model.run_teacher_forcing(SOURCE_IDS, TARGET_IDS))
    state, memory = decoder.initialize_state(model.encode(SOURCE_IDS))
    for time, token_ids in enumerate([[GO] * 4, *TARGET_IDS.T[:-1]]):
        logits, state = compute_next_logits(decoder, token_ids, state, memory)
        np.testing.assert_allclose(logits, expected[time], atol=1e-4)


def test_fused_backend_gradients_match_autodiff(network, monkeypatch):
    model = network.model
    # Use the AVX2 padded matmul for the LSTM gate matrices, and tf.matmul for the others.
    monkeypatch.setattr(matmul, "has_only_avx2", lambda: True)
    monkeypatch.setattr(matmul, "PAGE_FLOATS", 4 * model.config.hidden_size)

    def compute_gradients(backend):
        @tf.function(input_signature=[TOKEN_IDS_SPEC, TOKEN_IDS_SPEC], autograph=False)
        def run_graph(source_ids, target_ids):
            weights = {key: weight.value() for key, weight in model.get_weights().items()}
            dropout = Dropout(tf.constant(0.2), tf.constant(5))
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss, _ = model.with_weights(weights).compute_loss(
                    source_ids, target_ids, LossConfig(0.1), dropout=dropout, backend=backend
                )
            return tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(loss, weights))

        return run_graph(SOURCE_IDS, TARGET_IDS)

    actual, expected = compute_gradients(FUSED_BACKEND), compute_gradients(LOOP_BACKEND)
    for key in expected:
        assert np.abs(expected[key]).max() > 0, key
        np.testing.assert_allclose(actual[key], expected[key], atol=2e-4, rtol=1e-3, err_msg=key)


def test_target_distribution_is_renormalized_over_output_mask():
    model = build_small_model(encoder_layers=1, decoder_layers=1)
    output_mask = np.isin(np.arange(VOCABULARY_SIZE), [PAD, *TARGET_IDS.flat])
    distribution = np.random.default_rng(0).dirichlet(np.ones(VOCABULARY_SIZE), TARGET_IDS.shape)
    with tf.GradientTape(persistent=True) as tape:
        loss, _ = model.compute_loss(
            SOURCE_IDS, TARGET_IDS, target_distribution=distribution, output_mask=output_mask
        )
        outputs = tf.transpose(model.run_teacher_forcing(SOURCE_IDS, TARGET_IDS), [1, 0, 2])
        logits = model.decoder.build_output_projection(np.flatnonzero(output_mask))(outputs)
        targets = distribution[..., output_mask] / distribution[..., output_mask].sum(2)[..., None]
        targets *= (TARGET_IDS != PAD)[..., None]
        objective = -tf.reduce_sum(tf.nn.log_softmax(logits) * targets)
    actual, expected = (
        tape.gradient(x, model.decoder.output_embedding.table) for x in (loss, objective)
    )
    np.testing.assert_allclose(*map(tf.convert_to_tensor, (actual, expected)), atol=1e-4)


def test_score_is_independent_of_batch_and_padding(network):
    targets = [row[row > EOS].tolist() for row in TARGET_IDS]
    batched = network.score_targets(SOURCES, targets)
    unbatched = [network.score_targets([s], [t])[0] for s, t in zip(SOURCES, targets, strict=True)]
    np.testing.assert_allclose(batched, unbatched, atol=1e-4)


def test_beam_size_one_matches_greedy_decoding(network):
    model, results = (
        network.model,
        network.engine.search(SOURCES, SearchConfig(beam=1), constrained=False),
    )
    for source, (hypothesis,) in zip(SOURCES, results, strict=True):
        state, memory = model.decoder.initialize_state(model.encode(np.array([source], np.int32)))
        token_ids = [GO]
        while token_ids[-1] != EOS and len(token_ids) <= 2 * len(source) + 10:
            (logits,), state = compute_next_logits(model.decoder, token_ids[-1:], state, memory)
            eos_ids = [EOS] * (len(token_ids) > 1)
            allowed_ids = [UNK, *eos_ids, *range(FIRST_ORDINARY, VOCABULARY_SIZE)]
            token_ids.append(max(allowed_ids, key=logits.__getitem__))
        assert hypothesis.ids + [EOS] * (not hypothesis.cut) == token_ids[1:]


def test_search_scores_match_teacher_forcing_and_are_independent_of_batch(network, monkeypatch):
    config = SearchConfig(beam=4, n_best=4, length_penalty=0.7)
    batched = network.engine.search(SOURCES, config, attention=True)
    monkeypatch.setattr(
        "nmt_core.decoding.inference.run_beam_search", lambda *_: pytest.fail("Traced again.")
    )
    finished_count = 0
    for source, hypotheses in zip(SOURCES, batched, strict=True):
        (unbatched,) = network.engine.search([source], config)
        assert [h.ids for h in unbatched] == [h.ids for h in hypotheses]
        for hypothesis in (h for h in hypotheses if not h.cut):
            (score,) = network.score_targets([source], [hypothesis.ids])
            expected_score = score.log_prob / score.token_count**0.7
            assert hypothesis.score == pytest.approx(expected_score, abs=1e-4)
            if network.model.decoder.attention_layer:
                row_sums = hypothesis.attention.sum(1)
                np.testing.assert_allclose(row_sums, [1] * len(hypothesis.ids), atol=1e-5)
            finished_count += 1
    assert finished_count
    assert network._score_function.experimental_get_tracing_count() == 1
