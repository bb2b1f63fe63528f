"""Confidence intervals and paired tests, by sacreBLEU's bootstrap resampling."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric

# sacreBLEU holds all 1,000 resamples in memory, which is 72 kB per resampled unit for chrF. A
# larger test set is resampled in this many groups of sentences, which estimates the same variance.
MAX_RESAMPLED_UNITS = 4000


class Estimate(NamedTuple):
    score: float
    interval: tuple[float, float]  # at 95% confidence
    p_value: float | None  # of the difference from the baseline; None for the baseline itself


def estimate_scores(
    metric: Metric, systems: Sequence[Sequence[str]], references: Sequence[str]
) -> list[Estimate]:
    """Score each system's translations, and test each later system against the first."""
    from sacrebleu.significance import PairedTest

    named_statistics: Any = [
        (str(index), _group_statistics(metric._extract_corpus_statistics(lines, [references])))
        for index, lines in enumerate(systems)
    ]
    metrics: Any = {"": _PrecomputedMetric(metric)}
    _, columns = PairedTest(named_statistics, metrics, None, test_type="bs")()
    del columns["System"]
    results: Any = columns.popitem()[1]
    estimates = []
    for lines, result in zip(systems, results, strict=True):
        score, margin, p_value = float(result.score), float(result.ci), result.p_value
        if p_value is not None:
            # The bootstrap reports its smallest p-value for equal systems and for tiny test sets.
            # With k different translations, an exact two-sided paired test gives at least 2^(1-k).
            difference_count = sum(a != b for a, b in zip(lines, systems[0], strict=True))
            is_tie = result.score == results[0].score
            p_value = 1.0 if is_tie else max(p_value, 2.0 ** (1 - difference_count))
        interval = max(score - margin, 0.0), min(score + margin, max(score, 100.0))
        estimates.append(Estimate(score, interval, p_value))
    return estimates


def _group_statistics(statistics: list[list[int]]) -> list[list[int]]:
    """Sum the sufficient statistics of the sentences into `MAX_RESAMPLED_UNITS` strided groups."""
    rows, group_count = np.array(statistics), min(len(statistics), MAX_RESAMPLED_UNITS)
    return [rows[index::group_count].sum(0).tolist() for index in range(group_count)]


class _PrecomputedMetric:
    """A sacreBLEU metric whose hypotheses are already their sufficient statistics."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric

    def __getattr__(self, name: str) -> Any:
        return getattr(self._metric, name)

    def _extract_corpus_statistics(self, statistics: Any, _references: None) -> Any:
        return statistics
