"""The confidence of a candidate, with a scripted engine and with a trained model."""

import math
import random

import pytest
from msgspec.structs import replace

from nmt_core.config.options import SearchConfig
from nmt_core.inference.engine import Hypothesis
from nmt_core.translation.confidence import (
    DEFAULT_CALIBRATION,
    Likelihood,
    compute_confidence,
    compute_likelihood,
    join_likelihoods,
)
from nmt_core.translation.translator import Translator
from tests.translation.doubles import learn_test_tokenizers, make_scripted_translator

SOURCE, TARGET = "The woman sees a red car.", "La femme voit une voiture rouge."
LIKELIHOOD = Likelihood(-2.0, 0.5)


def list_confidences(translator, lines, **options):
    return [best.confidence for best, *_ in translator.translate_in_detail(lines, **options)]


def test_confidence_increases_with_likelihood():
    likelihoods = [Likelihood(-20.0, 0.1), LIKELIHOOD, Likelihood(-0.1, 0.97)]
    low, middle, high = (compute_confidence(SOURCE, TARGET, each, None) for each in likelihoods)
    assert 0 < low < middle < high < 1


@pytest.mark.parametrize("text", ["La femme.", "La femme la femme la femme la femme.", ""])
def test_omission_or_loop_lowers_confidence_at_equal_likelihood(text):
    complete = compute_confidence(SOURCE, TARGET, LIKELIHOOD, None)
    assert compute_confidence(SOURCE, text, LIKELIHOOD, None) < complete - 0.1


def test_confidence_is_in_unit_interval_for_any_hypothesis_and_weights():
    rng, tokenizer = random.Random(0), learn_test_tokenizers("subword").target
    for _ in range(200):
        ids = rng.choices(range(tokenizer.size), k=rng.randrange(30))
        score = rng.choice([1e-7, -rng.random(), -1e30, -math.inf])
        hypothesis = Hypothesis(ids, score, rng.random() < 0.2, None)
        likelihood = compute_likelihood(hypothesis, tokenizer, rng.uniform(0, 10))
        weights = {name: rng.gauss() for name in DEFAULT_CALIBRATION.weights}
        calibration = replace(DEFAULT_CALIBRATION, weights=weights)
        source = SOURCE[: rng.randrange(30)]
        assert 0 <= compute_confidence(source, tokenizer.decode(ids), likelihood, calibration) <= 1


def test_each_candidate_has_its_own_confidence():
    translator = make_scripted_translator(lambda _: [TARGET, "La femme."], n_best=2)
    ((first, second),) = translator.translate_in_detail(SOURCE)
    assert first.confidence > second.confidence


def test_truncation_lowers_confidence():
    translators = (make_scripted_translator(is_truncated=flag) for flag in (False, True))
    finished, truncated = (list_confidences(each, "a cat")[0] for each in translators)
    assert truncated < finished


def test_line_without_text_to_translate_has_confidence_one():
    lines = ["", "  ", "---", "https://example.com/a"]
    assert list_confidences(make_scripted_translator(), lines) == [1.0] * len(lines)


def test_one_bad_sentence_lowers_confidence_of_its_line():
    line = f"{SOURCE} The man likes a blue house."
    good = make_scripted_translator()
    bad = make_scripted_translator(lambda text: text if text == SOURCE else "Le.")
    assert list_confidences(bad, line) < list_confidences(good, line)


def test_joined_likelihood_weights_sentences_by_length_and_skips_copies():
    sentences = [(Likelihood(-1.0, 0.8), 30), (None, 500), (Likelihood(-2.0, 0.4), 10)]
    assert join_likelihoods(sentences) == pytest.approx((-3.0, 0.7))
    assert join_likelihoods([(None, 5)]) is None


@pytest.mark.parametrize(
    "options", [{"beam": 1}, {"beam": 1, "length_penalty": 2.0}, {"temperature": 0.5}]
)
def test_likelihood_is_independent_of_length_penalty(tiny_run, options):
    model, config = Translator.load(tiny_run).model, SearchConfig(**options)
    sources = model.tokenizers.source.encode([SOURCE])
    ((best,),) = model.engine.search(sources, config)
    ((unnormalized,),) = model.engine.search(sources, replace(config, length_penalty=0.0))
    likelihood = compute_likelihood(best, model.tokenizers.target, config.length_penalty)
    assert likelihood.log_prob == pytest.approx(unnormalized.score, abs=1e-3)


def test_confidence_is_independent_of_batch_alignments_and_n_best(tiny_run):
    translator = Translator.load(tiny_run)
    lines = [SOURCE, "Quartz zebras vex him.", "I like cats. The dog is old."]
    expected = [list_confidences(translator, line, alignments=False)[0] for line in lines]
    assert list_confidences(translator, lines, n_best=3) == pytest.approx(expected, abs=1e-4)
    assert len(set(expected)) == len(lines)
