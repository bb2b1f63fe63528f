"""Ensembles on both engines, and the checks of their members."""

import shutil

import msgspec
import numpy as np
import pytest
import tensorflow as tf

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.term_automaton import Context, RequiredTerm, TermConstraints, TermForm
from nmt_core.errors import UserError
from nmt_core.exporting.onnx_model import convert_model
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH, load_model
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.inference.onnx_ensemble import merge_search_graphs
from nmt_core.inference.tensorflow_engine import create_tensorflow_engine
from nmt_core.model import TrainingDecoder
from nmt_core.text.tokens import EOS, PAD
from tests.models import (
    ARCHITECTURES,
    build_letter_tokenizers,
    build_small_model,
    generate_token_ids,
)

SOURCES = [row[row != PAD].tolist() for row in generate_token_ids([5, 2, 7, 6])]
BEAM_SEARCH = SearchConfig(beam=3, n_best=3, length_penalty=0)


@pytest.fixture(scope="module")
def models():
    other_options = ARCHITECTURES["additive-gru"] | {
        "hidden_size": 24,
        "embedding_size": 24,
        "seed": 2,
    }
    return [build_small_model(), build_small_model(**other_options)]


@pytest.fixture(scope="module")
def tensorflow_engine(models):
    return create_tensorflow_engine(models, build_letter_tokenizers(), 0.5)


def edit_json(path, edit):
    values = msgspec.json.decode(path.read_bytes())
    edit(values)
    path.write_bytes(msgspec.json.encode(values))


@pytest.mark.slow
def test_score_is_that_of_the_mean_logits(models, tensorflow_engine):
    decoders = list(map(TrainingDecoder, models))
    for source, n_best in zip(SOURCES, tensorflow_engine.search(SOURCES, BEAM_SEARCH), strict=True):
        target = n_best[0].ids + [EOS] * (not n_best[0].cut)
        logits = [decoder(np.int32([source]), np.int32([target]))[0] for decoder in decoders]
        log_probs = tf.nn.log_softmax(np.mean(logits, 0)).numpy()
        expected = log_probs[np.arange(len(target)), target].sum()
        assert n_best[0].score == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_merged_onnx_graph_matches_tensorflow(models, tensorflow_engine):
    graph = merge_search_graphs([convert_model(model).SerializeToString() for model in models])
    onnx_engine = create_onnx_engine(graph, build_letter_tokenizers(), 0.5, None)
    term = RequiredTerm([1], [TermForm(context, (20, 21)) for context in Context])
    for config, terms in [
        (BEAM_SEARCH, None),
        (SearchConfig(temperature=1.0, n_best=2), None),
        (BEAM_SEARCH, [TermConstraints([term], token_reward=1.0)] * len(SOURCES)),
    ]:
        actual, expected = (
            [
                each
                for n_best in engine.search(SOURCES, config, True, terms=terms)
                for each in n_best
            ]
            for engine in (onnx_engine, tensorflow_engine)
        )
        for hypothesis, reference in zip(actual, expected, strict=True):
            assert hypothesis.ids == reference.ids
            assert hypothesis.score == pytest.approx(reference.score, abs=1e-3)
            np.testing.assert_allclose(hypothesis.attention, reference.attention, atol=1e-4)


def test_ensemble_of_copies_equals_its_member(tiny_run):
    single, ensemble = load_model([tiny_run]), load_model([tiny_run, str(tiny_run / "export")])
    sources = single.tokenizers.source.encode(["The cat is small.", "Where is my red car?"])
    actual, expected = (model.engine.search(sources, BEAM_SEARCH) for model in (ensemble, single))
    assert actual == expected
    assert (single.path, ensemble.path) == (tiny_run, None)


def test_members_with_different_tokenizers_are_rejected(tiny_run, tmp_path):
    copy = shutil.copytree(tiny_run / "export", tmp_path / "export")
    edit_json(copy / "export.json", lambda x: x["card"].update(source_lang="en", target_lang="fr"))
    with pytest.raises(UserError, match=r"tokenizer checksum is \w+ in .*export and \w+ in"):
        load_model([copy, PRETRAINED_MODEL_PATH])


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("export.json", lambda x: x["card"].update(target_lang="xx"), "direction is .* to xx in"),
        ("tokenizers/text.json", lambda x: x.update(lowercase=True), "lowercase is False"),
        ("export.json", lambda x: x.update(format=1), "export has version 1 and"),
    ],
)
def test_incompatible_member_is_rejected(tiny_run, tmp_path, name, edit, message):
    copy = shutil.copytree(tiny_run / "export", tmp_path / "export")
    edit_json(copy / name, edit)
    with pytest.raises(UserError, match=message):
        load_model([tiny_run, copy])
