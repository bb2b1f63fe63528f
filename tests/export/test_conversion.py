"""The ONNX model against the TensorFlow model, with random weights, in each architecture."""

import numpy as np
import pytest

from nmt_core.config.options import SearchConfig
from nmt_core.exporting.loop_optimization import localize_initializers
from nmt_core.exporting.onnx_model import calibrate_activation_ranges, convert_model
from nmt_core.exporting.quantization import quantize_model
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.inference.onnx_graphs import iterate_graphs
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.text.tokens import PAD
from tests.models import (
    ARCHITECTURES,
    build_letter_tokenizers,
    build_small_model,
    generate_token_ids,
)

SOURCES = [row[row != PAD].tolist() for row in generate_token_ids([5, 2, 7, 1, 6, 3] * 4)]
EXPECTED_LSTM_NODES = {"default": 0, "reference": 2, "additive-gru": 0, "dot-reversed": 0}


def search_best(engine):
    """Return the token IDs and the scores of the best hypothesis for each of SOURCES."""
    hypotheses = [best for (best,) in engine.search(SOURCES, SearchConfig(beam=2))]
    return [h.ids for h in hypotheses], np.array([h.score for h in hypotheses])


def load_engine(onnx_model):
    return create_onnx_engine(onnx_model.SerializeToString(), build_letter_tokenizers(), 1.0, None)


def find_nodes(onnx_model, op_type):
    """Return (graph, node) for each node of `op_type`, including those in subgraphs."""
    graphs = iterate_graphs(onnx_model.graph)
    return [(graph, node) for graph in graphs for node in graph.node if node.op_type == op_type]


def check_results_are_independent_of_batch_size(engine):
    for options in {"beam": 1}, {"n_best": 1}, {"n_best": 3}:
        expected = engine.search(SOURCES, SearchConfig(batch_size=1, **options))
        assert engine.search(SOURCES, SearchConfig(**options)) == expected
        assert set(map(len, expected)) == {options.get("n_best", 1)}


@pytest.mark.parametrize("architecture", EXPECTED_LSTM_NODES)
def test_fp32_model_matches_and_int8_model_approximates_tensorflow(architecture):
    model = build_small_model(**ARCHITECTURES[architecture])
    expected_ids, expected_scores = search_best(
        Network(model, build_letter_tokenizers(), 1.0).engine
    )

    onnx_model = convert_model(model)
    assert len(find_nodes(onnx_model, "LSTM")) == EXPECTED_LSTM_NODES[architecture]
    fp32_ids, fp32_scores = search_best(load_engine(onnx_model))
    assert fp32_ids == expected_ids
    np.testing.assert_allclose(fp32_scores, expected_scores, atol=1e-4)

    quantize_model(onnx_model, calibrate_activation_ranges(model, SOURCES, expected_ids))
    localize_initializers(onnx_model.graph)
    is_prepackable = [
        node.input[1] in {tensor.name for tensor in graph.initializer}
        for graph, node in find_nodes(onnx_model, "MatMulIntegerToFloat")
    ]
    assert is_prepackable.count(False) == 1  # The output weights depend on the shortlist.
    assert any(is_prepackable) and not find_nodes(onnx_model, "Gemm")
    _, int8_scores = search_best(load_engine(onnx_model))
    assert np.median(np.abs(int8_scores - expected_scores)) < 0.02
    check_results_are_independent_of_batch_size(load_engine(onnx_model))
