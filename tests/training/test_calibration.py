"""Fitting the confidence, and storing it in the cards of runs and exports."""

import shutil
from statistics import fmean

import numpy as np
import pytest
from sacrebleu import CHRF

from nmt_core import Translator, UserError
from nmt_core.artifacts.exports import has_current_export
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.formats.reading import Pair
from nmt_core.training.calibration import calibrate_model, fit_calibration, fit_weights
from nmt_core.translation.confidence import DEFAULT_CALIBRATION, ConfidenceFeatures
from tests.translation.doubles import make_scripted_translator


@pytest.fixture
def pairs(tiny_run):
    return RunDirectory(tiny_run).open_corpus().read_dev_pairs()


def measure_bias(translator, pairs):
    """Return the mean of confidence - chrF / 100."""
    results = translator.translate_in_detail([pair.source for pair in pairs])
    return fmean(
        best.confidence - CHRF().sentence_score(best.text, [pair.target]).score / 100
        for (best,), pair in zip(results, pairs, strict=True)
    )


def test_weights_move_from_default_to_true_values_as_samples_grow():
    true_weights = np.array([0.1, 0.6, 0.0, -0.4, 0.1, 0.2])
    features = [ConfidenceFeatures(*row) for row in np.random.default_rng(0).random((2000, 5))]
    samples = [(row, true_weights @ row) for row in features]
    default, few, many = (
        np.array([*fit_weights(samples[:count], DEFAULT_CALIBRATION).weights.values()])
        for count in (0, 2, 2000)
    )
    assert default.tolist() == [*DEFAULT_CALIBRATION.weights.values()]
    assert np.linalg.norm(few - default) < np.linalg.norm(few - true_weights)
    assert many == pytest.approx(true_weights, abs=0.01)


def test_lines_without_text_to_translate_are_not_fitted():
    calibration = fit_calibration(make_scripted_translator().model, [Pair("---", "abc")])
    assert (calibration.pair_count, calibration.weights) == (0, DEFAULT_CALIBRATION.weights)


def test_training_calibrates_run_and_its_export_on_dev_set(tiny_run, pairs):
    run = RunDirectory(tiny_run)
    assert run.read_record().card.calibration.pair_count == len(pairs)
    assert has_current_export(run)
    assert abs(measure_bias(Translator.load(run.export), pairs)) < 0.03


def test_export_is_calibrated_on_given_pairs(tiny_run, pairs, tmp_path):
    export = shutil.copytree(tiny_run / "export", tmp_path / "export")
    mismatched = [Pair(source, target[::-1]) for source, target in pairs]
    assert measure_bias(Translator.load(export), mismatched) > 0.2
    calibration = calibrate_model(export, mismatched, max_pairs=60)
    translator = Translator.load(export)
    assert translator.model.calibration == calibration and calibration.pair_count <= 60
    assert abs(measure_bias(translator, mismatched)) < 0.05


def test_calibration_rejects_empty_pairs(tmp_path):
    with pytest.raises(UserError, match="pairs is empty"):
        calibrate_model(tmp_path, [])
