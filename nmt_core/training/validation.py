"""Evaluates the averaged weights on the dev set of each direction."""

import math
from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from nmt_core.artifacts.progress import TokenStatistics
from nmt_core.config.options import SearchConfig
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.evaluation.metrics import compute_quality_scores
from nmt_core.formats.reading import Pair
from nmt_core.runtime.machine import release_freed_memory
from nmt_core.text.directions import Direction

if TYPE_CHECKING:  # Importing it loads TensorFlow.
    from nmt_core.inference.tensorflow_engine import Network

GREEDY_SEARCH = SearchConfig(beam=1, batch_size=128)
# A larger dev set is subsampled, since more pairs would not select a better checkpoint.
MAX_DEV_PAIRS = 3000
PAIRS_PER_STOP_CHECK = 1024


class DevScores(NamedTuple):
    bleu: float  # the unweighted mean of the directions, like `chrf`
    chrf: float
    by_direction: dict[str, float]  # by metrics key, such as dev_chrf/es:gn; empty for just one


def sample_dev_pairs(corpus: PreparedCorpus, direction: Direction) -> list[Pair]:
    """Return evenly spaced dev pairs of `direction`, at most its share of `MAX_DEV_PAIRS`."""
    pairs = corpus.read_dev_pairs(direction)
    return pairs[:: math.ceil(len(pairs) * len(corpus.directions) / MAX_DEV_PAIRS)]


class Validator:
    """Evaluates `network` on a sample of the dev pairs of `corpus`, cut to `max_length` tokens."""

    def __init__(self, network: Network, corpus: PreparedCorpus, max_length: int) -> None:
        self._network = network
        source_tokenizer, self._target_tokenizer, _ = corpus.tokenizers
        self.pairs: list[Pair] = []
        self._rows_by_direction: dict[Direction, slice] = {}
        self._source_ids: list[list[int]] = []
        for direction in corpus.directions:
            pairs, tag = sample_dev_pairs(corpus, direction), corpus.get_direction_tag(direction)
            encoded = source_tokenizer.encode_tagged([pair.source for pair in pairs], tag)
            self._source_ids += (ids[:max_length] for ids in encoded)
            self._rows_by_direction[direction] = slice(len(self.pairs), len(self._source_ids))
            self.pairs += pairs
        self._targets = [pair.target for pair in self.pairs]
        self._target_ids = [
            ids[:max_length] for ids in self._target_tokenizer.encode(self._targets)
        ]
        self._cached_statistics: dict[int, TokenStatistics] = {}

    def compute_statistics(self, step: int) -> TokenStatistics:
        """Return the teacher-forced loss and accuracy sums, cached for the current `step`."""
        if step not in self._cached_statistics:
            self._cached_statistics = {
                step: self._network.compute_totals(self._source_ids, self._target_ids)
            }
        return self._cached_statistics[step]

    def translate_sources(self, should_stop: Callable[[], bool]) -> list[str] | None:
        """Return the greedy translations, or None once `should_stop` returns true."""
        release_freed_memory()
        translations: list[str] = []
        for start in range(0, len(self._source_ids), PAIRS_PER_STOP_CHECK):
            if should_stop():
                return None
            sources = self._source_ids[start : start + PAIRS_PER_STOP_CHECK]
            results = self._network.engine.search(sources, GREEDY_SEARCH, constrained=False)
            translations += (self._target_tokenizer.decode(best.ids) for (best,) in results)
        return translations

    def score_translations(self, translations: list[str]) -> DevScores:
        scores = {
            direction: compute_quality_scores(translations[rows], self._targets[rows])
            for direction, rows in self._rows_by_direction.items()
        }
        by_direction = {
            f"dev_{metric}/{source_lang}:{target_lang}": getattr(each, metric)
            for (source_lang, target_lang), each in scores.items()
            for metric in ("bleu", "chrf")
        }
        return DevScores(
            fmean(each.bleu for each in scores.values()),
            fmean(each.chrf for each in scores.values()),
            by_direction if len(scores) > 1 else {},
        )
