"""Beam search and sampling over toy step decoders."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
import tensorflow as tf

from nmt_core.decoding import SearchRequest
from nmt_core.decoding.beam_search import run_beam_search
from nmt_core.decoding.request import MASKED_LOG_PROB
from nmt_core.decoding.step_decoder import InitialState, StepOutput
from nmt_core.text.tokens import EOS, GO, PAD

WORD_IDS, MAX_LENGTHS = (4, 5, 6), (3, 4, 2)


@dataclass
class TrigramDecoder:
    log_probs: tf.Tensor  # [sentence, second-last token, last token, next token]

    def initialize_state(self, request):
        batch_size = tf.shape(request.source_ids)[0]
        return InitialState(tf.fill([batch_size], GO), tf.range(batch_size))

    def decode_step(self, token_ids, previous_ids, sentence_indices, constants, layout):
        sentence_indices = tf.gather(sentence_indices, layout.sentence_indices)
        indices = tf.stack([sentence_indices, previous_ids, token_ids], 1)
        log_probs = tf.gather_nd(self.log_probs, tf.minimum(indices, max(WORD_IDS)))
        return StepOutput(log_probs, token_ids, tf.zeros([tf.size(layout.row_indices), 0]))


@dataclass
class UnigramDecoder:
    log_probs: np.ndarray  # [next token]

    def initialize_state(self, request):
        return InitialState((), ())

    def decode_step(self, token_ids, state, context, constants, layout):
        log_probs = tf.tile(self.log_probs[None], [tf.size(token_ids), 1])
        return StepOutput(log_probs, (), tf.zeros([tf.size(layout.row_indices), 0]))


def run_search(decoder, max_lengths, vocabulary_size, allowed_ids, **fields):
    """Return the token IDs [B, K, L] and the scores [B, K] as arrays, in request order."""
    batch_size, all_ids = len(max_lengths), np.arange(vocabulary_size, dtype=np.int32)
    candidate_mask = np.where(np.isin(all_ids, allowed_ids), 0, MASKED_LOG_PROB).astype(np.float32)
    request = SearchRequest(
        source_ids=np.zeros((batch_size, 1), np.int32),
        max_lengths=max_lengths,
        min_length=1,
        shortlist=all_ids,
        candidate_indices=np.tile(all_ids, (batch_size, 1)),
        candidate_mask=np.tile(candidate_mask, (batch_size, 1)),
        beam_size=1,
        length_penalty=1.0,
        attention_width=0,
        temperature=0.0,
        top_k=0,
        random_values=np.zeros((batch_size, max(max_lengths)), np.float32),
        placeholder_ranks=np.zeros((batch_size, 0), np.int32),
        max_run_lengths=np.array(max_lengths, np.int32)[:, None],
    )._replace(**fields)
    search = tf.function(lambda request: run_beam_search(decoder, request), autograph=False)
    result = search(SearchRequest(*map(tf.constant, request)))
    order, shape = np.argsort(result.sentence_indices), (batch_size, request.beam_size)
    return np.reshape(result.token_ids, (*shape, -1))[order], np.reshape(result.scores, shape)[
        order
    ]


def truncate_after_eos(token_ids):
    return token_ids[(token_ids != PAD) & (np.cumsum(token_ids == EOS) <= 1)].tolist()


def enumerate_hypotheses(log_probs, max_length, length_penalty):
    finished = [(*ids, EOS) for n in range(1, max_length) for ids in product(WORD_IDS, repeat=n)]
    for token_ids in [*finished, *product(WORD_IDS, repeat=max_length)]:
        history = (GO, GO, *token_ids)
        log_prob = sum(log_probs[history[time : time + 3]] for time in range(len(token_ids)))
        yield log_prob / len(token_ids) ** length_penalty, list(token_ids)


@pytest.mark.parametrize(("seed", "length_penalty"), [(0, 0.0), (1, 1.0), (2, 0.6)])
def test_large_beam_matches_exhaustive_search(seed, length_penalty):
    beam_size = vocabulary_size = 130
    logits = np.random.default_rng(seed).normal(0, 2, (3, 7, 7, vocabulary_size))
    log_probs = tf.nn.log_softmax(logits.astype(np.float32))

    token_ids, scores = run_search(
        TrigramDecoder(log_probs),
        MAX_LENGTHS,
        vocabulary_size,
        [EOS, *WORD_IDS],
        beam_size=beam_size,
        length_penalty=length_penalty,
    )

    for row, max_length in enumerate(MAX_LENGTHS):
        hypotheses = enumerate_hypotheses(log_probs.numpy()[row], max_length, length_penalty)
        expected = sorted(hypotheses, reverse=True)[:8]
        assert list(map(truncate_after_eos, token_ids[row, :8])) == [ids for _, ids in expected]
        np.testing.assert_allclose(scores[row, :8], [score for score, _ in expected], rtol=1e-5)


def search_with_pruning(log_probs, max_length, beam_size, threshold):
    """Return the final beam for a length penalty of 0, and the number of expanded hypotheses."""
    beam, expanded_count = [(0.0, [GO, GO])], 0
    for time in range(max_length):
        continuations = [(score, ids) for score, ids in beam if ids[-1] == EOS]
        for score, ids in beam:
            if ids[-1] != EOS:
                expanded_count += 1
                next_ids = [*WORD_IDS, EOS] if time else WORD_IDS
                continuations += [(score + log_probs[*ids[-2:], i], [*ids, i]) for i in next_ids]
        beam = sorted(continuations, reverse=True)[:beam_size]
        beam = [row for row in beam if row[1][-1] == EOS or row[0] >= beam[0][0] - threshold]
    return [(score, ids[2:]) for score, ids in beam], expanded_count


@pytest.mark.parametrize("threshold", [0.7, 1000.0])
def test_decoder_computes_only_unfinished_hypotheses_within_threshold(threshold):
    max_lengths, row_count = [3, 9, 5, 12, 12, 2, 8], tf.Variable(0)
    logits = np.random.default_rng(0).normal(0, 1, (len(max_lengths), 7, 7, 7))
    log_probs = tf.nn.log_softmax(logits.astype(np.float32))

    class CountingDecoder(TrigramDecoder):
        def decode_step(self, token_ids, *arguments):
            row_count.assign_add(tf.size(token_ids))
            return super().decode_step(token_ids, *arguments)

    fields = {"beam_size": 4, "length_penalty": 0.0, "beam_threshold": threshold}
    token_ids, scores = run_search(
        CountingDecoder(log_probs), max_lengths, 7, [EOS, *WORD_IDS], **fields
    )

    expected_row_count = 0
    for row, max_length in enumerate(max_lengths):
        expected, count = search_with_pruning(log_probs.numpy()[row], max_length, 4, threshold)
        expected_row_count += count
        is_valid = scores[row] > MASKED_LOG_PROB / 1e10
        actual_ids = list(map(truncate_after_eos, token_ids[row, is_valid]))
        assert actual_ids == [ids for _, ids in expected]
        np.testing.assert_allclose(scores[row, is_valid], [s for s, _ in expected], rtol=1e-5)
    assert row_count.numpy() == expected_row_count


def test_samples_follow_top_k_distribution_with_temperature():
    probabilities = np.array([0.02, 0.02, 0.02, 0.04, 0.1, 0.35, 0.2, 0.25], np.float32)
    sample_count = 2000

    token_ids, scores = run_search(
        UnigramDecoder(np.log(probabilities)),
        [1] * sample_count,
        len(probabilities),
        range(len(probabilities)),
        temperature=0.5,
        top_k=3,
        random_values=np.linspace([0], [0.9999], sample_count, dtype=np.float32),
    )

    np.testing.assert_allclose(np.exp(scores.ravel()), probabilities[token_ids.ravel()], rtol=1e-6)
    expected = probabilities**2 * (probabilities >= 0.2)
    frequencies = np.bincount(token_ids.ravel()) / sample_count
    np.testing.assert_allclose(frequencies, expected / expected.sum(), atol=0.002)
