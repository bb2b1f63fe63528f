"""Recovers a model's weights from an export alone, so that training can start from them."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from onnx import ModelProto

from nmt_core.artifacts.checkpoints import Arrays
from nmt_core.artifacts.exports import GRAPH_FILE, read_export_record, read_verified_file
from nmt_core.artifacts.run_directory import load_tokenizers
from nmt_core.config.options import Config, SearchConfig
from nmt_core.errors import UserError
from nmt_core.exporting import VERSION_DIRECTORY
from nmt_core.exporting.graph_weights import ExportMismatchError, Shapes, read_graph_weights
from nmt_core.inference.engine import Engine, pad_sequences
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.nn.parameters import assign_variables
from nmt_core.text.tokens import EOS, FIRST_ORDINARY

VERIFICATION_SOURCES_SHAPE = (32, 4)  # sentences, tokens
# In nats per token. An int8 graph also rounds its activations, and TensorFlow does not.
SCORE_TOLERANCES = {"fp32": 0.001, "int8": 0.1}


def load_export_weights(directory: Path) -> Arrays:
    """Return the float32 weights of the export in `directory`, by checkpoint key.

    The matrices of an int8 export keep their rounding error. All other weights are exact.

    Raises:
        UserError: If the export is damaged, or the recovered model does not reproduce its scores.
    """
    record = read_export_record(directory)
    tokenizers = load_tokenizers(directory, record.card)
    config = Config(model=record.model, text=tokenizers.config)
    model = Seq2Seq(config, tokenizers.source.size, tokenizers.target.size)
    shapes = {key: tuple(variable.shape) for key, variable in model.get_weights().items()}
    try:
        if shapes != record.parameters:
            raise ExportMismatchError('the "parameters" of export.json do not match its "model"')
        if record.kind == "savedmodel":
            return _read_saved_model_weights(directory, shapes)
        graph = read_verified_file(directory, record, GRAPH_FILE)
        weights = read_graph_weights(ModelProto.FromString(graph).graph, record.model, shapes)
        assign_variables(model.get_weights(), weights)
        engine = create_onnx_engine(graph, tokenizers, record.card.length_ratio, shortlist=None)
        difference = _compute_score_difference(model, engine, tokenizers.source.size)
        if not difference <= (tolerance := SCORE_TOLERANCES[record.precision]):  # NaN also fails.
            raise ExportMismatchError(
                f"the recovered model's scores differ from the export's by {difference:.3f} nats "
                f"per token (tolerance: {tolerance})"
            )
    except (ExportMismatchError, OSError, tf.errors.OpError) as error:
        raise UserError(
            f"Cannot recover the weights of the export {directory}: {error}. "
            "Use its run directory instead, or export the model again."
        ) from error
    return weights


def _read_saved_model_weights(directory: Path, shapes: Shapes) -> Arrays:
    """Read the list `weights`, which is in registration order. TensorFlow verifies checksums."""
    reader = tf.train.load_checkpoint(str(directory / VERSION_DIRECTORY / "variables/variables"))
    weights = {
        key: reader.get_tensor(f"weights/{index}/.ATTRIBUTES/VARIABLE_VALUE")
        for index, key in enumerate(shapes)
    }
    for key, weight in weights.items():
        if weight.shape != shapes[key]:
            raise ExportMismatchError(f"{key} has shape {weight.shape}, expected {shapes[key]}")
    return weights


def _compute_score_difference(model: Seq2Seq, engine: Engine, source_vocabulary_size: int) -> float:
    """Compare the scores that `engine` and `model` give to the greedy outputs of `engine`.

    An export has no corpus, so the sources are random tokens. Return the median over sentences
    of the absolute difference in log-probability per token: a few such sources exceed the
    calibrated activation ranges of an int8 graph.
    """
    rng = np.random.default_rng(0)
    sources = rng.integers(FIRST_ORDINARY, source_vocabulary_size, VERIFICATION_SOURCES_SHAPE)
    results = engine.search(sources.tolist(), SearchConfig(beam=1, length_penalty=0))
    targets = [best.ids if best.cut else [*best.ids, EOS] for (best,) in results]
    log_probs, _ = model.score_targets(
        tf.constant(sources, tf.int32), tf.constant(pad_sequences(targets))
    )
    differences = np.abs(log_probs.numpy() - [best.score for (best,) in results])
    return float(np.median(differences / list(map(len, targets))))
