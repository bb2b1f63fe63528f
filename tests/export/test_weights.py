"""Weights recovered from exports, against the weights that were exported."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from nmt_core import UserError
from nmt_core.artifacts.exports import GRAPH_FILE, read_export_record
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.merging import merge_options
from nmt_core.config.recipes import list_recipe_names
from nmt_core.exporting.api import export
from nmt_core.exporting.graph_weights import read_graph_weights
from nmt_core.exporting.loop_optimization import localize_initializers
from nmt_core.exporting.onnx_model import calibrate_activation_ranges, convert_model
from nmt_core.exporting.quantization import quantize_model
from nmt_core.exporting.weights import load_export_weights
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH
from nmt_core.inference.onnx_graphs import iterate_graphs
from nmt_core.model import Seq2Seq
from tests.models import (
    ARCHITECTURES,
    VOCABULARY_SIZE,
    build_small_config,
    build_small_model,
    generate_token_ids,
)

FORMATS_DIRECTORY = Path(__file__).parent.parent / "formats"
QUICK_ARCHITECTURES = {"additive-gru", "one-hot-repeat"}  # The stored exports cover the default.
ALL_ARCHITECTURES = ARCHITECTURES | {
    "deep-loops": {"encoder_layers": 3, "decoder_layers": 3, "reverse_source": True},
    "tied-separate-vocabularies": {"joint_vocabulary": False, "repeat_vector": True},
    "one-hot-loops": ARCHITECTURES["additive-gru"] | {"embedding_size": 0, "tie_embeddings": False},
}


def unpack_run(archive_name, directory):
    shutil.unpack_archive(FORMATS_DIRECTORY / archive_name, directory)
    return RunDirectory(directory / "run")


@pytest.fixture
def stored_run(tmp_path):
    return unpack_run("version-1-complete.tar.xz", tmp_path)


def assert_weights_match(actual, expected, matrix_tolerance=0.0):
    """`matrix_tolerance` bounds each matrix's relative error. Vectors must be exact."""
    assert list(actual) == list(expected)
    for key, weight in expected.items():
        assert (actual[key].shape, actual[key].dtype) == (weight.shape, np.float32), key
        tolerance = matrix_tolerance if weight.ndim == 2 else 0
        assert np.linalg.norm(actual[key] - weight) <= tolerance * np.linalg.norm(weight), key


def assert_graphs_have_weights(model, token_ids=None):
    """Convert `model` to an fp32 and an int8 graph, and read its weights from both."""
    expected = {key: variable.numpy() for key, variable in model.get_weights().items()}
    shapes = {key: weight.shape for key, weight in expected.items()}
    onnx_model = convert_model(model)
    assert_weights_match(read_graph_weights(onnx_model.graph, model.config, shapes), expected)

    token_ids = token_ids or generate_token_ids([8] * 32).tolist()
    quantize_model(onnx_model, calibrate_activation_ranges(model, token_ids, token_ids))
    localize_initializers(onnx_model.graph)
    assert_weights_match(read_graph_weights(onnx_model.graph, model.config, shapes), expected, 0.1)


def update_record(directory, **fields):
    path = directory / "export.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    "architecture",
    [
        pytest.param(name, marks=() if name in QUICK_ARCHITECTURES else pytest.mark.slow)
        for name in ALL_ARCHITECTURES
    ],
)
def test_graph_weights_match_model(architecture):
    assert_graphs_have_weights(build_small_model(**ALL_ARCHITECTURES[architecture]))


def test_int8_one_hot_graph_keeps_weights_of_uncalibrated_tokens():
    model = build_small_model(**ALL_ARCHITECTURES["one-hot-repeat"])
    token_ids = np.minimum(generate_token_ids([8] * 32), VOCABULARY_SIZE // 2)
    assert len(np.unique(token_ids)) <= VOCABULARY_SIZE // 2
    assert_graphs_have_weights(model, token_ids.tolist())


@pytest.mark.slow
@pytest.mark.parametrize("recipe", list_recipe_names())
def test_graph_weights_match_recipe(recipe):
    options = merge_options(recipe, None, {}) | {"hidden_size": 16, "embedding_size": 16}
    assert_graphs_have_weights(build_small_model(**options))


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_graph_weights_match_untrained_model(cell):
    """Its gains are all 1 and its shifts all 0, so conversion merges or removes them."""
    model = Seq2Seq(build_small_config(cell=cell), VOCABULARY_SIZE, VOCABULARY_SIZE)
    assert_graphs_have_weights(model)


@pytest.mark.slow
def test_unused_encoder_layer_norm_gets_initial_values():
    """Without attention, nothing reads the encoder outputs, so the graph lacks their layer norm."""
    model = build_small_model(attention="none", bridge=True, decoder_layers=1)
    model.encoder.final_layer_norm.scale.assign(np.ones(16))
    model.encoder.final_layer_norm.offset.assign(np.zeros(16))
    assert_graphs_have_weights(model)


@pytest.mark.parametrize("archive_name", ["version-1.zip", "version-1-complete.tar.xz"])
def test_stored_export_weights_match_checkpoint(archive_name, tmp_path):
    run = unpack_run(archive_name, tmp_path)
    assert_weights_match(load_export_weights(run.export), run.load_best_weights()[1], 0.1)


def test_built_in_model_weights_pass_verification():
    weights = load_export_weights(PRETRAINED_MODEL_PATH)
    shapes = {key: weight.shape for key, weight in weights.items()}
    assert shapes == read_export_record(PRETRAINED_MODEL_PATH).parameters


def test_saved_model_weights_are_exact_and_damage_is_rejected(stored_run, tmp_path):
    export(stored_run, directory := tmp_path / "saved", "savedmodel")
    assert_weights_match(load_export_weights(directory), stored_run.load_best_weights()[1])

    (data_path,) = directory.glob("1/variables/variables.data-*")
    data_path.write_bytes(bytes(data_path.stat().st_size))
    with pytest.raises(UserError, match="Cannot recover the weights"):
        load_export_weights(directory)
    shutil.rmtree(data_path.parent)
    with pytest.raises(UserError, match="Cannot recover the weights"):
        load_export_weights(directory)


def test_load_rejects_graph_that_computes_another_function(stored_run):
    """The constants still have the expected order and shapes, so only the scores can differ."""
    path = stored_run.export / GRAPH_FILE
    onnx_model = onnx.load(path)
    for graph in iterate_graphs(onnx_model.graph):
        for node in graph.node:
            if node.op_type == "Split" and len(node.output) == 4:
                node.output[:] = node.output[::-1]  # Reverses the LSTM gates.
    onnx.save(onnx_model, path)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    update_record(stored_run.export, checksums={GRAPH_FILE: checksum})
    with pytest.raises(UserError, match="nats per token"):
        load_export_weights(stored_run.export)


def test_load_rejects_graph_of_another_model(stored_run):
    shutil.copy(PRETRAINED_MODEL_PATH / GRAPH_FILE, stored_run.export)
    with pytest.raises(UserError, match="is corrupt"):
        load_export_weights(stored_run.export)
    update_record(stored_run.export, checksums=read_export_record(PRETRAINED_MODEL_PATH).checksums)
    with pytest.raises(UserError, match=r"no constant of shape .* for embed/table"):
        load_export_weights(stored_run.export)


def test_load_rejects_inconsistent_record(stored_run):
    update_record(stored_run.export, parameters={})
    with pytest.raises(UserError, match=r'"parameters" of export\.json'):
        load_export_weights(stored_run.export)
