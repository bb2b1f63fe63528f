"""Builds the fastest ONNX model whose translations match those of the TensorFlow model."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from onnx import ModelProto

from nmt_core.artifacts.exports import GRAPH_FILE, LEXICON_FILE
from nmt_core.config.options import SearchConfig
from nmt_core.corpus.store import PairStore
from nmt_core.decoding.inference import build_search_function
from nmt_core.decoding.step_decoder import Seq2SeqStepDecoder
from nmt_core.errors import raise_user_error_if
from nmt_core.exporting.conversion import convert_function, simplify_model
from nmt_core.exporting.lexicon import learn_lexicon
from nmt_core.exporting.loop_optimization import (
    hoist_loop_invariants,
    localize_initializers,
    remove_output_identities,
)
from nmt_core.exporting.onnx_backend import select_export_backend
from nmt_core.exporting.quantization import ActivationRanges, Array, quantize_model
from nmt_core.inference.engine import Engine, TokenSequences, pad_sequences
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.inference.shortlist import Lexicon, Shortlist
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.nn.backends import LOOP_BACKEND
from nmt_core.nn.matmul import LinearRecorder, compute_linear
from nmt_core.runtime.machine import collect_graphs, release_freed_memory
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import EOS

SHORTLIST_BREADTHS = (1, 2, 3, 4, 6, 8)
# The fraction of correctly predicted tokens that a shortlist may omit. Omitting a token that is
# not in the reference does not reduce quality.
MAX_SHORTLIST_MISS_RATE = 0.001
LOSS_TOLERANCE = 0.05  # in nats per token; see _compute_loss_difference
CALIBRATION_PAIRS = 32  # from each end of the validation set
GREEDY_SEARCH = SearchConfig(beam=1)


class ExportArtifacts(NamedTuple):
    files: dict[str, bytes]  # by file name
    precision: Literal["int8", "fp32"]
    shortlist_breadth: int | None  # None if the export has no shortlist


def build_onnx(
    network: Network,
    tokenizers: Tokenizers,
    length_ratio: float,
    store: PairStore,
    sources: TokenSequences,
    references: TokenSequences,
) -> ExportArtifacts:
    """Convert `network` to int8 with a shortlist or, if that fails validation, to fp32.

    Args:
        network: The TensorFlow model.
        tokenizers: Its tokenizers.
        length_ratio: Target tokens per source token, which determines the maximum output length.
        store: The training corpus, from which the shortlist's lexicon is learned.
        sources: Held-out source token IDs, for calibration and validation.
        references: The target token IDs of `sources`.

    Raises:
        UserError: If the fp32 model also fails validation.
    """
    # Each phase allocates hundreds of megabytes, so release them before the next phase.
    lexicon = learn_lexicon(store, tokenizers.source.size, tokenizers.target.size)
    release_freed_memory()
    onnx_model = convert_model(network.model)
    release_freed_memory()
    expected = _translate_greedily(network.engine, sources)
    correct_tokens = [
        list(set(translation) & set(reference))
        for translation, reference in zip(expected, references, strict=True)
    ]
    breadth = _find_min_breadth(lexicon, tokenizers, sources, correct_tokens)
    shortlist = Shortlist(lexicon, breadth, tokenizers.config.joint_vocabulary) if breadth else None
    activation_ranges = calibrate_activation_ranges(network.model, sources, expected)
    release_freed_memory()
    fp32_graph = onnx_model.SerializeToString()
    quantize_model(onnx_model, activation_ranges)
    release_freed_memory()

    files = {GRAPH_FILE: _serialize_model(onnx_model)} | (
        {LEXICON_FILE: lexicon.to_npz()} if breadth else {}
    )
    if shortlist:  # _find_min_breadth has bounded its misses, so validate on the covered pairs.
        pairs = zip(sources, expected, strict=True)
        if covered := [pair for pair in pairs if not _count_missing_tokens(shortlist, *pair)]:
            sources, expected = [source for source, _ in covered], [ids for _, ids in covered]

    def measure_loss_difference(graph: bytes, shortlist: Shortlist | None) -> float:
        engine = create_onnx_engine(graph, tokenizers, length_ratio, shortlist)
        actual = _translate_greedily(engine, sources)
        return _compute_loss_difference(network, sources, actual, expected)

    if measure_loss_difference(files[GRAPH_FILE], shortlist) <= LOSS_TOLERANCE:
        return ExportArtifacts(files, "int8", breadth)
    fp32_graph = _serialize_model(ModelProto.FromString(fp32_graph))
    loss_difference = measure_loss_difference(fp32_graph, None)
    raise_user_error_if(
        not loss_difference <= LOSS_TOLERANCE,  # NaN also fails.
        "ONNX export validation failed: the fp32 loss exceeds the TensorFlow loss by "
        f"{loss_difference:.3f} nats per token (tolerance: {LOSS_TOLERANCE}). "
        "Translate with --engine tensorflow.",
    )
    return ExportArtifacts({GRAPH_FILE: fp32_graph}, "fp32", None)


def convert_model(model: Seq2Seq) -> ModelProto:
    """Convert the encoder and the shortlisted beam search of `model` to an fp32 ONNX model."""
    decoder = Seq2SeqStepDecoder(model, use_shortlist=True, backend=select_export_backend(model))
    onnx_model = convert_function(build_search_function(decoder, supports_terms=True))
    collect_graphs()
    hoist_loop_invariants(onnx_model.graph)
    onnx_model = simplify_model(onnx_model)
    remove_output_identities(onnx_model.graph)
    return onnx_model


def calibrate_activation_ranges(
    model: Seq2Seq, sources: TokenSequences, targets: TokenSequences
) -> ActivationRanges:
    """Measure each weight matrix's input ranges under teacher forcing. `targets` have no EOS."""
    ranges: dict[bytes, Array] = {}
    for rows in slice(0, CALIBRATION_PAIRS), slice(-CALIBRATION_PAIRS, None):
        recorder = LinearRecorder(compute_linear)
        backend = LOOP_BACKEND.with_linear_function(recorder)
        target_ids = pad_sequences([[*target, EOS] for target in targets[rows]])
        outputs = model.run_teacher_forcing(
            pad_sequences(sources[rows]), target_ids, backend=backend
        )
        # Project only the channel maxima, which avoids allocating all the logits.
        output_projection = model.decoder.build_output_projection(backend=backend)
        output_projection(tf.reduce_max(abs(outputs), [0, 1])[None])
        # Attention's keys and values have rank 4, and are not quantized.
        weights = {id(c.weight): c.weight for c in recorder.calls if c.weight.shape.rank == 2}
        for weight in weights.values():
            maxima = [np.abs(call.x).max(0) for call in recorder.calls if call.weight is weight]
            key = weight.numpy().tobytes()
            ranges[key] = np.maximum(ranges.get(key, 0), np.max(maxima, 0))
    return ranges


def _serialize_model(onnx_model: ModelProto) -> bytes:
    localize_initializers(onnx_model.graph)
    return onnx_model.SerializeToString()


def _translate_greedily(engine: Engine, sources: TokenSequences) -> list[list[int]]:
    results = engine.search(sources, GREEDY_SEARCH, constrained=False)
    return [hypothesis.ids for (hypothesis,) in results]


def _compute_loss_difference(
    network: Network, sources: TokenSequences, actual: TokenSequences, expected: TokenSequences
) -> float:
    """Return the loss of `actual` minus that of `expected` under `network`, in nats per token."""
    mismatches = [row for row in zip(sources, actual, expected, strict=True) if row[1] != row[2]]
    if not mismatches:
        return 0.0
    sources, *translations = zip(*mismatches, strict=True)
    actual_totals, expected_totals = (network.compute_totals(sources, t) for t in translations)
    loss_difference = (
        actual_totals.compute_means()["loss"] - expected_totals.compute_means()["loss"]
    )
    return loss_difference * expected_totals.tokens / sum(len(ids) + 1 for ids in expected)


def _find_min_breadth(
    lexicon: Lexicon, tokenizers: Tokenizers, sources: TokenSequences, targets: TokenSequences
) -> int | None:
    """Return the smallest breadth within MAX_SHORTLIST_MISS_RATE on `targets`, if there is one."""
    for breadth in SHORTLIST_BREADTHS:
        shortlist = Shortlist(lexicon, breadth, tokenizers.config.joint_vocabulary)
        count_missing = partial(_count_missing_tokens, shortlist)
        missing_count = sum(map(count_missing, sources, targets, strict=True))
        if missing_count <= MAX_SHORTLIST_MISS_RATE * sum(map(len, targets)):
            return breadth
    return None


def _count_missing_tokens(
    shortlist: Shortlist, source: Sequence[int], target: Sequence[int]
) -> int:
    return int(np.isin(target, shortlist(np.array([source]))[0], invert=True).sum())
