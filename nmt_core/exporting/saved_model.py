"""Writes a SavedModel for TensorFlow Serving, from padded source IDs to hypotheses and scores."""

from functools import partial
from pathlib import Path

import numpy as np

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.inference import InferenceDecoder
from nmt_core.errors import UserError
from nmt_core.exporting import VERSION_DIRECTORY
from nmt_core.inference.batching import compute_max_lengths
from nmt_core.inference.engine import TokenSequences, pad_sequences
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER

MIN_MATCH_RATE, SCORE_TOLERANCE = 0.95, 1e-3


def write_saved_model(
    network: Network,
    config: SearchConfig,
    length_ratio: float,
    sources: TokenSequences,
    output_directory: Path,
) -> None:
    """Write the SavedModel, then reload and validate it.

    Its signature maps `source` [B, S] to `ids` [B, K, L] and `scores` [B, K]. The client handles
    the text, so the search is unconstrained.

    Args:
        network: The TensorFlow model.
        config: Provides the beam size K and the length penalty.
        length_ratio: Target tokens per source token, which determines the maximum output length.
        sources: Source token IDs to validate on.
        output_directory: The parent of the version directory.

    Raises:
        UserError: If the SavedModel's scores differ from those of `network`.
    """
    # Placeholders belong to the text pipeline. A request without any bans them in the output.
    sources = [[i for i in ids if not FIRST_PLACEHOLDER <= i < FIRST_ORDINARY] for ids in sources]
    request = network.engine.build_request(
        [[FIRST_ORDINARY]], config, False, [0], constrained=False
    )
    decoder = InferenceDecoder(
        network.model,
        beam_size=int(request.beam_size),
        length_penalty=config.length_penalty,
        max_length=partial(compute_max_lengths, length_ratio=length_ratio),
        banned_ids=np.flatnonzero(request.candidate_mask[0]),
    )

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, "source")], autograph=False)
    def translate(source: tf.Tensor) -> dict[str, tf.Tensor]:
        token_ids, scores = decoder(source)
        return {"ids": token_ids, "scores": scores}

    root, path = tf.Module(), str(output_directory / VERSION_DIRECTORY)
    root.weights = list(network.model.get_weights().values())
    tf.saved_model.save(root, path, signatures=translate)

    saved_model = tf.saved_model.load(path)
    outputs = saved_model.signatures["serving_default"](source=tf.constant(pad_sequences(sources)))
    is_finished = (outputs["ids"].numpy() == EOS).any(2)
    actual_scores = np.where(is_finished, outputs["scores"], -np.inf).max(1)
    hypotheses = network.engine.search(sources, config, constrained=False)
    expected_scores = [-np.inf if best.cut else best.score for (best,) in hypotheses]
    match_rate = np.isclose(actual_scores, expected_scores, atol=SCORE_TOLERANCE).mean()
    if match_rate < MIN_MATCH_RATE:
        raise UserError(
            f"SavedModel export validation failed: {match_rate:.0%} of {len(sources)} scores match "
            f"the TensorFlow model (required: {MIN_MATCH_RATE:.0%}). Export with --format onnx."
        )
