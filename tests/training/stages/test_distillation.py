import shutil

import numpy as np
import pytest

from nmt_core import Translator, UserError, distill, train
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from nmt_core.training.stages.layout import StageDirectory
from tests.number_words import unpack_stored_run


def read_synthetic_pairs(run):
    sides = (path.read_text().splitlines() for path in StageDirectory(run).synthetic_paths)
    return list(zip(*sides, strict=True))


@pytest.mark.slow
def test_student_is_shallow_greedy_and_starts_from_the_teacher(
    tiny_run, sample_pairs, disable_export, tmp_path
):
    run, teacher = RunDirectory(tmp_path / "student"), RunDirectory(tiny_run)
    options = {"data": sample_pairs[:100], "max_steps": 4, "log_every": 2, "batch_sentences": 16}
    assert not distill(tiny_run, run.path, callback=lambda row: True, **options).finished
    assert train(out=run.path).finished
    record = run.read_record()
    assert (record.config.model.decoder_layers, record.card.beam) == (1, 1)
    weights, teacher_weights = run.load_best_weights()[1], teacher.load_best_weights()[1]
    assert weights.keys() < teacher_weights.keys()
    for key, weight in weights.items():
        np.testing.assert_allclose(weight, teacher_weights[key], atol=0.01)


def test_ensemble_translates_monolingual_text_and_dev_keeps_its_references(
    tiny_run, unstarted_run, tmp_path
):
    (tmp_path / "text").write_text("I see the cat.\nTom sees my dog.\nwe like the house\n")
    (tmp_path / "dev.tsv").write_text("We like the house.\tUne vraie référence.\n")
    export = shutil.copytree(tiny_run / "export", tmp_path / "export")
    arguments = ["distill", export, tiny_run, "--out", unstarted_run.path]
    arguments += ["--monolingual", tmp_path / "text", "--dev", tmp_path / "dev.tsv"]
    assert main(list(map(str, arguments))) == 75
    sources = ["I see the cat.", "Tom sees my dog."]
    translations = Translator.load([export, tiny_run]).translate(sources)
    assert read_synthetic_pairs(unstarted_run) == list(zip(sources, translations, strict=True))
    expected_dev_pairs = [("We like the house.", "Une vraie référence.")]
    assert unstarted_run.open_corpus().read_dev_pairs() == expected_dev_pairs
    with pytest.raises(UserError, match="started with another teacher"):
        distill(tiny_run, unstarted_run.path)


def test_hypothesis_closest_to_the_reference_is_selected(tiny_run, sample_pairs, unstarted_run):
    translator = Translator.load(tiny_run)
    sources = [pair.source for pair in sample_pairs[:20]]
    best, second = zip(*translator.translate_in_detail(sources, n_best=2), strict=True)
    pairs = [(source, each.text) for source, each in zip(sources, second, strict=True)]
    distill(tiny_run, unstarted_run.path, data=pairs, dev=sample_pairs[20:25], hidden_size=32)
    assert read_synthetic_pairs(unstarted_run) == pairs
    assert [each.text for each in best] != [target for _, target in pairs]
    record = unstarted_run.read_record()
    assert (record.init_from, record.config.model.hidden_size) == (None, 32)


def test_student_has_one_direction_of_the_teachers_corpus(unstarted_run, tmp_path):
    teacher = RunDirectory(unpack_stored_run(3, tmp_path / "teacher"))
    distill(teacher.path, unstarted_run.path, source_lang="fr", target_lang="en", batch_tokens=99)
    record, teacher_record = unstarted_run.read_record(), teacher.read_record()
    assert list(record.card.split_directions()) == [("fr", "en")]
    expected_dev_pairs = teacher.open_corpus().read_dev_pairs(("fr", "en"))
    assert unstarted_run.open_corpus().read_dev_pairs() == expected_dev_pairs
    assert record.config.training.learning_rate == teacher_record.config.training.learning_rate
    assert record.config.training.batch_sentences is None


def test_export_needs_text_and_a_dev_set(tiny_run, tmp_path):
    with pytest.raises(UserError, match="Give --data with a parallel corpus"):
        distill(tiny_run / "export", tmp_path / "run")
    assert not (tmp_path / "run").exists()
