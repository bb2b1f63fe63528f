import random

import pytest
from sacrebleu import BLEU, CHRF
from sacrebleu.significance import PairedTest

from nmt_core.evaluation import significance
from nmt_core.evaluation.significance import estimate_scores


def create_references(count):
    rng = random.Random(0)
    return [" ".join(f"w{rng.randrange(50)}" for _ in range(8)) for _ in range(count)]


def corrupt_words(lines, rate, seed):
    rng = random.Random(seed)
    return [
        " ".join("x" if rng.random() < rate else word for word in line.split()) for line in lines
    ]


@pytest.mark.parametrize("metric_type", [BLEU, CHRF])
def test_estimates_equal_those_of_sacrebleu(metric_type):
    references = create_references(60)
    systems = [corrupt_words(references, 0.25, 1), corrupt_words(references, 0.2, 2)]
    _, columns = PairedTest(list(enumerate(systems)), {"": metric_type()}, [references], "bs")()
    estimates = estimate_scores(metric_type(), systems, references)
    for estimate, expected in zip(estimates, columns.popitem()[1], strict=True):
        assert (estimate.score, estimate.p_value) == (expected.score, expected.p_value)
        expected_interval = expected.score - expected.ci, expected.score + expected.ci
        assert estimate.interval == pytest.approx(expected_interval, abs=1e-4)


def test_equal_systems_and_tiny_test_sets_are_not_significant():
    references = create_references(30)
    baseline = corrupt_words(references, 0.5, 1)
    _, equal, better = estimate_scores(BLEU(), [baseline, baseline, references], references)
    assert equal.p_value == 1 and better.p_value < 0.01
    assert estimate_scores(BLEU(), [baseline[:2], references[:2]], references[:2])[1].p_value == 0.5


def test_grouping_keeps_the_score_and_the_interval_width(monkeypatch):
    references = create_references(600)
    systems = [corrupt_words(references, 0.2, 1)]
    (expected,) = estimate_scores(BLEU(), systems, references)
    monkeypatch.setattr(significance, "MAX_RESAMPLED_UNITS", 250)
    (grouped,) = estimate_scores(BLEU(), systems, references)
    assert grouped.score == expected.score and grouped.interval != expected.interval
    assert grouped.interval == pytest.approx(expected.interval, abs=0.4)
