import pytest
from msgspec.structs import replace

from nmt_core import train
from nmt_core.artifacts.exports import has_current_export
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory
from nmt_core.errors import UserError
from nmt_core.training.calibration import calibrate_run
from nmt_core.training.validation import Validator
from tests.helpers import QUICK_OPTIONS, assert_same_training
from tests.number_words import unpack_stored_run, write_number_corpus


@pytest.fixture
def french(tmp_path):
    return write_number_corpus(tmp_path, ("en", "fr"), 120)


def stop_at_step_6(row):
    return row["step"] == 6


@pytest.mark.slow
def test_multilingual_run_resumes_exactly(train_quickly, french, tmp_path):
    german = write_number_corpus(tmp_path, ("en", "deu"), 40)
    options = {"also": [german], "multilingual": True, "both_directions": True, "max_steps": 12}
    whole = train_quickly(tmp_path / "whole", french, **options).run
    resumed = train_quickly(tmp_path / "resumed", french, callback=stop_at_step_6, **options)
    assert not resumed.finished
    train_quickly(resumed.run, french, **options)
    assert_same_training(whole, resumed.run)


def test_dev_score_is_the_mean_of_the_directions(tmp_path):
    corpus = RunDirectory(unpack_stored_run(3, tmp_path)).open_corpus()
    validator = Validator(None, corpus, 200)
    german = {pair.target for pair in corpus.read_dev_pairs(("en", "deu"))}
    scores = validator.score_translations(
        ["" if pair.target in german else pair.target for pair in validator.pairs]
    )
    keys = [f"dev_chrf/{codes}" for codes in ("en:fr", "fr:en", "en:deu", "deu:en")]
    assert [scores.by_direction[key] for key in keys] == [100, 100, 0, 100]
    assert scores.chrf == 75


def test_each_direction_is_calibrated_on_its_dev_set(tmp_path):
    run = RunDirectory(unpack_stored_run(3, tmp_path))
    record = run.read_record()
    cards = [replace(card, calibration=None) for card in record.card.split_directions().values()]
    calibrate_run(run, replace(record, card=ModelCard.join_directions(cards)))
    assert has_current_export(run)
    actual, expected = (
        [card.calibration.content_ratio for card in each.card.split_directions().values()]
        for each in (run.read_record(), record)
    )
    assert actual == expected and len(set(actual)) == 4


def test_reverse_epochs_require_one_direction(unstarted_run, french):
    with pytest.raises(UserError, match="--reverse-epochs 2 requires"):
        train(french, unstarted_run.path, both_directions=True, reverse_epochs=2)


def test_fine_tuning_continues_one_direction_of_the_base(unstarted_run, tmp_path):
    base = unpack_stored_run(3, tmp_path / "base")
    unrelated = write_number_corpus(tmp_path, ("fr", "deu"), 40)
    with pytest.raises(UserError, match=r"read from fr to deu, but .* from en to fr, from fr to"):
        train(unrelated, unstarted_run.path, init_from=base)
    train(write_number_corpus(tmp_path, ("deu", "en"), 40), unstarted_run.path, init_from=base)
    card = unstarted_run.read_record().card
    assert (list(card.split_directions()), card.source_tag) == ([("deu", "en")], "<tag:deu:en>")


def test_prepared_directions_are_kept_or_refused(unstarted_run, tmp_path):
    prepared = unpack_stored_run(3, tmp_path / "base") / "corpus"
    with pytest.raises(UserError, match=r"several directions \(en to fr, .* lost"):
        train(prepared, unstarted_run.path, tokenizer="word")
    train(prepared, unstarted_run.path, direction_temperature=5)
    assert len(unstarted_run.read_record().card.split_directions()) == 4


def test_resume_rejects_other_directions(unstarted_run, french):
    train(french, unstarted_run.path, **QUICK_OPTIONS)
    with pytest.raises(UserError, match="--both-directions was False"):
        train(french, unstarted_run.path, both_directions=True)
