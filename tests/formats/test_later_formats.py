"""Runs of format versions 2 and 3, with their exports. Never rewrite a fixture; add one."""

import json

import pytest

from nmt_core import Translator, export
from nmt_core.artifacts.exports import read_export_record
from nmt_core.artifacts.records import FORMAT_VERSION
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.corpus.selection import Split
from tests.number_words import unpack_stored_run


def read_translations(run):
    return json.loads((run.parent / "translations.json").read_text("utf-8"))


@pytest.mark.parametrize("directory", ["", "export"])
def test_version_2_opens_with_one_untagged_direction(tmp_path, directory):
    run = unpack_stored_run(2, tmp_path)
    translator, expected = Translator.load(run / directory, "onnx"), read_translations(run)
    assert (translator.directions, translator.model.source_tag) == ([("en", "fr")], None)
    assert translator.translate(list(expected)) == list(expected.values())


def test_corpus_without_parts_has_one_direction(tmp_path):
    corpus = RunDirectory(unpack_stored_run(2, tmp_path)).open_corpus()
    assert corpus.directions == [("en", "fr")]
    assert corpus.compute_weights(corpus.selection) == [1]
    assert len(corpus.read_dev_pairs()) == corpus.report.dev == 20
    assert len(list(corpus.iterate_pairs(Split.TRAIN))) == len(corpus.train)


@pytest.mark.slow
def test_version_2_exports_in_the_current_version(tmp_path):
    run = unpack_stored_run(2, tmp_path)
    path, expected = export(run, tmp_path / "export").path, read_translations(run)
    assert read_export_record(path).format == FORMAT_VERSION
    assert Translator.load(path).translate(list(expected)) == list(expected.values())


@pytest.mark.parametrize(
    ("directory", "engine"),
    [("", "onnx"), ("export", "onnx"), pytest.param("", "tensorflow", marks=pytest.mark.slow)],
)
def test_version_3_translates_each_direction(tmp_path, directory, engine):
    run = unpack_stored_run(3, tmp_path)
    translator, translations = Translator.load(run / directory, engine), read_translations(run)
    assert [":".join(direction) for direction in translator.directions] == list(translations)
    for direction, expected in zip(translator.directions, translations.values(), strict=True):
        actual = translator.with_direction(*direction).translate(list(expected))
        assert actual == list(expected.values())
