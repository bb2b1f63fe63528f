"""The model and the two decoders, as a custom training loop uses them."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from nmt_core.decoding import InferenceDecoder
from nmt_core.errors import UserError
from nmt_core.model import Seq2Seq, TrainingDecoder
from nmt_core.text.tokens import EOS, PAD
from tests.models import build_small_model, generate_token_ids

EXAMPLE_PATH = Path(__file__).parents[2] / "docs" / "examples" / "custom_training_loop.py"


def test_custom_training_loop_example_learns_its_pairs():
    example = runpy.run_path(str(EXAMPLE_PATH))
    assert example["losses"][-1] < 0.05 * example["losses"][0]
    assert example["translate"](example["source_ids"]) == [target for _, target in example["PAIRS"]]
    # The graph that was traced before training has read the trained variables.
    assert example["inference_decoder"].__call__.experimental_get_tracing_count() == 1


def test_inference_decoder_scores_match_training_decoder_logits():
    model, source_ids = build_small_model(), generate_token_ids([5, 2, 7, 1])
    model.decoder.output_bias[EOS].assign(3.0)
    decoder = InferenceDecoder(model, 3, length_penalty=0.5, max_length=6, banned_ids=range(4, 20))
    token_ids, scores = (x.numpy() for x in decoder(source_ids))
    assert (token_ids == EOS).any() and not np.isin(token_ids, range(4, 20)).any()

    target_ids = token_ids.reshape(4 * 3, 6)
    logits = TrainingDecoder(model)(np.repeat(source_ids, 3, axis=0), target_ids)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(target_ids, logits).numpy()
    sequence_mask = target_ids != PAD
    expected_scores = -(losses * sequence_mask).sum(1) / sequence_mask.sum(1) ** 0.5
    np.testing.assert_allclose(scores.ravel(), expected_scores, atol=1e-4)


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda model: Seq2Seq.from_options(20, 30), "joint_vocabulary=False"),
        (lambda model: TrainingDecoder(model, dropout_rate=1), "dropout_rate .* got 1"),
        (lambda model: InferenceDecoder(model, beam_size=31), "beam_size .* got 31"),
        (lambda model: InferenceDecoder(model, max_length=0), "max_length .* got 0"),
    ],
)
def test_constructors_reject_invalid_arguments(construct, message):
    with pytest.raises(UserError, match=message):
        construct(build_small_model())


def test_importing_search_request_does_not_import_tensorflow():
    script = "import sys; from nmt_core.decoding import SearchRequest; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "nmt_core.decoding.request" in module_names and "tensorflow" not in module_names
