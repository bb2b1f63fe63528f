"""Translating lines in concurrent chunks, and without confidences."""

import math

import pytest

from nmt_core import Translator
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH
from nmt_core.translation import pipeline

SENTENCES = ["The cat is small.", "", "I have 3 dogs. They run.", "Go!", "See <b>this</b> house."]


@pytest.fixture(scope="module")
def translator():
    return Translator.load(PRETRAINED_MODEL_PATH)


@pytest.mark.parametrize("options", [{"n_best": 2}, {"temperature": 1.0, "seed": 3}])
def test_results_are_independent_of_chunk_size(translator, monkeypatch, options):
    lines, options = SENTENCES * 3, options | {"batch_size": 2}

    def translate_lines():
        results = translator.translate_in_detail(lines, **options)
        return [[each._replace(maps=()) for each in n_best] for n_best in results]

    expected = translate_lines()
    monkeypatch.setattr(pipeline, "MIN_CHUNK_SIZE", 2)
    assert translate_lines() == expected


def test_error_in_a_worker_thread_reaches_the_caller(translator, monkeypatch):
    def reject_sources(*_):
        raise ValueError("rejected")

    monkeypatch.setattr(translator.model.engine, "search", reject_sources)
    with pytest.raises(ValueError, match="rejected"):
        translator.translate(["Go!"] * pipeline.MIN_CHUNK_SIZE)


def test_only_the_requested_rows_of_a_batch_have_attention(translator):
    sources, engine = [[300, 301], [302, 303], [304, 305]], translator.model.engine
    results = engine.search(sources, translator.search, [False, True, False])
    assert [best.attention is not None for (best,) in results] == [False, True, False]
    ((expected,),) = engine.search(sources[1:2], translator.search, True)
    assert results[1][0].attention.tolist() == expected.attention.tolist()


def test_disabling_confidence_changes_nothing_else(translator):
    ((expected,),) = translator.translate_in_detail(SENTENCES[0], alignments=False)
    ((actual,),) = translator.translate_in_detail(SENTENCES[0], alignments=False, confidence=False)
    assert math.isnan(actual.confidence)
    assert actual._replace(confidence=expected.confidence) == expected
