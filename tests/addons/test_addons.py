"""Our weights in `tfa.seq2seq`, as an independent reference for the decoder and the search."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from nmt_core.decoding.inference import build_search_function
from nmt_core.decoding.request import RESULT_TENSOR_NAMES, SearchRequest, SearchResult
from nmt_core.decoding.step_decoder import Seq2SeqStepDecoder
from nmt_core.model import TrainingDecoder
from nmt_core.text.tokens import EOS, GO, PAD
from tests.models import NON_RESIDUAL, VOCABULARY_SIZE, build_small_model, generate_token_ids

ADDONS_PYTHON = os.environ.get("NMT_ADDONS_PYTHON")
pytestmark = [
    pytest.mark.addons,
    pytest.mark.skipif(not ADDONS_PYTHON, reason="`make test-addons` sets NMT_ADDONS_PYTHON"),
]

SOURCE, TARGET = (
    generate_token_ids([5, 2, 7, 3]),
    generate_token_ids([3, 6, 1, 4], seed=1, end_with_eos=True),
)
BEAM_SIZE, MAX_LENGTH = 3, 12


@pytest.fixture(scope="module", params=["general", "additive"], ids=["Luong", "Bahdanau"])
def model(request):
    model = build_small_model(
        **NON_RESIDUAL, attention=request.param, input_feeding=True, bidirectional=False
    )
    model.get_weights()["decoder/bias"].assign_add(tf.one_hot(EOS, VOCABULARY_SIZE) * 0.7)
    return model


@pytest.fixture(scope="module")
def expected(model, tmp_path_factory):
    """The arrays that reference.py computes from the weights of `model`."""
    directory = tmp_path_factory.mktemp("addons")
    input_path, output_path = directory / "inputs.npz", directory / "outputs.npz"
    np.savez(
        input_path,
        source=SOURCE,
        target=TARGET,
        special_ids=[PAD, GO, EOS],
        attention=model.config.attention,
        beam_size=BEAM_SIZE,
        max_length=MAX_LENGTH,
        **model.get_weights(),
    )
    script = Path(__file__).with_name("reference.py")
    subprocess.run([ADDONS_PYTHON, "-I", script, input_path, output_path], check=True)
    return dict(np.load(output_path))


def run_search(model, beam_size):
    """tensorflow-addons bans no token and, by default, does not normalize for length."""
    all_ids = np.tile(np.arange(VOCABULARY_SIZE, dtype=np.int32), (4, 1))
    request = SearchRequest(
        source_ids=SOURCE,
        max_lengths=[MAX_LENGTH] * 4,
        min_length=0,
        shortlist=all_ids[0],
        candidate_indices=all_ids,
        candidate_mask=np.zeros((4, VOCABULARY_SIZE), np.float32),
        beam_size=beam_size,
        length_penalty=0.0,
        attention_width=0,
        temperature=0.0,
        top_k=1,
        random_values=np.zeros((4, MAX_LENGTH), np.float32),
        placeholder_ranks=np.zeros((4, 0), np.int32),
        max_run_lengths=np.full((4, 1), MAX_LENGTH, np.int32),
    )
    outputs = build_search_function(Seq2SeqStepDecoder(model))(*map(tf.constant, request))
    result = SearchResult(*(outputs[name].numpy() for name in RESULT_TENSOR_NAMES))
    order = np.argsort(result.sentence_indices)
    return result.token_ids.reshape(4, beam_size, -1)[order], result.scores.reshape(4, -1)[order]


def truncate_after_eos(ids):
    rows = ids.reshape(-1, ids.shape[-1]).tolist()
    return [row[: row.index(EOS) + 1] if EOS in row else row for row in rows]


def test_logits_match(model, expected):
    logits = TrainingDecoder(model)(SOURCE, TARGET)
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-4)


def test_loss_matches(model, expected):
    loss = model.compute_loss(SOURCE, TARGET)[0] / np.count_nonzero(TARGET != PAD)
    assert float(loss) == pytest.approx(float(expected["loss"]), abs=1e-4)


def test_greedy_search_matches(model, expected):
    ids, _ = run_search(model, beam_size=1)
    assert truncate_after_eos(ids) == truncate_after_eos(expected["greedy_ids"])


def test_beam_search_matches(model, expected):
    ids, scores = run_search(model, BEAM_SIZE)
    assert truncate_after_eos(ids) == truncate_after_eos(expected["beam_ids"])
    np.testing.assert_allclose(scores, expected["beam_scores"], atol=1e-4)
