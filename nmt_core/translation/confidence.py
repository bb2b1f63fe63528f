"""The confidence of a translation: its expected sentence chrF / 100, estimated without a reference.

The features need only the text and the score of a hypothesis, so every engine, export format and
beam size has them.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nmt_core.artifacts.calibration import Calibration
from nmt_core.inference.engine import Hypothesis
from nmt_core.text.tokenizers import Tokenizer

CHARACTER_WINDOW = 10
LINE_TEMPERATURE = 4
BREVITY_SCALE = 40  # characters
OVERLAP_ORDER, CONTENT_ORDER = 3, 4  # of character n-grams


class Likelihood(NamedTuple):
    """The model's probability of the translation of a sentence or a line."""

    log_prob: float
    # Of `CHARACTER_WINDOW` output characters, on average. A mean per token would reward the
    # predictable pieces of a rare word.
    local_probability: float


class ConfidenceFeatures(NamedTuple):
    """The inputs of a `Calibration`. The field names are keys of the model card."""

    local_probability: float
    line_probability: float  # at `LINE_TEMPERATURE`
    # The fraction of source n-grams that the output has (names, spans and cognates), times
    # 1 - line_probability. They usually match the reference even where the model is uncertain.
    source_overlap: float
    content_deficit: float  # log(expected / actual distinct n-grams), for omissions and loops
    brevity: float  # from 1 for an empty source toward 0 for a long one
    intercept: float = 1.0


# Fitted with an English-French Tatoeba model on 1,498 newstest2013 and 696 Tatoeba pairs.
DEFAULT_CALIBRATION = Calibration(
    weights={
        "local_probability": 0.49,
        "line_probability": 0.3,
        "source_overlap": 0.2,
        "content_deficit": -0.18,
        "brevity": -0.19,
        "intercept": 0.31,
    },
    content_ratio=1.15,
    pair_count=2194,
)


def compute_likelihood(
    hypothesis: Hypothesis, tokenizer: Tokenizer, length_penalty: float
) -> Likelihood:
    """Return the likelihood of `hypothesis`, whose IDs `tokenizer` decodes.

    `length_penalty` is the exponent with which the search normalized the score.
    """
    if hypothesis.cut:  # It is usually a loop, which the model predicts with high probability.
        return Likelihood(-math.inf, 0.0)
    log_prob = min(hypothesis.score, 0) * (len(hypothesis.ids) + 1) ** length_penalty
    character_count = len(tokenizer.decode(hypothesis.ids)) + 1
    return Likelihood(log_prob, math.exp(log_prob * CHARACTER_WINDOW / character_count))


def join_likelihoods(sentences: Sequence[tuple[Likelihood | None, int]]) -> Likelihood | None:
    """Return the likelihood of a line from the (likelihood, source length) of its `sentences`.

    A copied sentence has none. The result is None if all were copied.
    """
    translated = [(each, length) for each, length in sentences if each]
    if not translated:
        return None
    likelihoods, lengths = zip(*translated, strict=True)
    return Likelihood(
        sum(each.log_prob for each in likelihoods),
        math.sumprod((each.local_probability for each in likelihoods), lengths) / sum(lengths),
    )


def extract_features(
    source: str, text: str, likelihood: Likelihood, content_ratio: float
) -> ConfidenceFeatures:
    """Return the features of `text`, the translation of the line `source`.

    `content_ratio` is the expected result of `compute_content_ratio`.
    """
    line_probability = math.exp(likelihood.log_prob / LINE_TEMPERATURE)
    source_ngrams = _count_ngrams(source, OVERLAP_ORDER)
    shared_ngrams = source_ngrams & _count_ngrams(text, OVERLAP_ORDER)
    overlap = shared_ngrams.total() / max(source_ngrams.total(), 1)
    return ConfidenceFeatures(
        local_probability=likelihood.local_probability,
        line_probability=line_probability,
        source_overlap=overlap * (1 - line_probability),
        content_deficit=max(math.log(content_ratio / compute_content_ratio(source, text)), 0.0),
        brevity=math.exp(-len(source) / BREVITY_SCALE),
    )


def compute_content_ratio(source: str, target: str) -> float:
    """Return the distinct character n-grams of `target` per those of `source`, smoothed."""
    source_count, target_count = (
        len(set(_list_ngrams(text, CONTENT_ORDER))) + 1 for text in (source, target)
    )
    return target_count / source_count


def compute_confidence(
    source: str, text: str, likelihood: Likelihood | None, calibration: Calibration | None
) -> float:
    """Return the confidence in [0, 1] of `text`, the translation of the line `source`.

    It is 1 if `likelihood` is None, since the line had nothing to translate. If `calibration` is
    None, the default is used.
    """
    if likelihood is None:
        return 1.0
    calibration = calibration or DEFAULT_CALIBRATION
    features = extract_features(source, text, likelihood, calibration.content_ratio)
    weights = [calibration.weights.get(name, 0.0) for name in features._fields]
    return min(max(math.sumprod(weights, features), 0.0), 1.0)


def _count_ngrams(text: str, order: int) -> Counter[str]:
    return Counter(_list_ngrams(text.replace(" ", "").lower(), order))


def _list_ngrams(text: str, order: int) -> list[str]:
    return [text[start : start + order] for start in range(len(text) - order + 1)]
