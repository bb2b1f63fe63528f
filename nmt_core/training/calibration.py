"""Fits the confidence of a model to the sentence chrF of its translations of held-out pairs."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from msgspec.structs import replace
from sacrebleu import CHRF

from nmt_core.artifacts.calibration import Calibration
from nmt_core.artifacts.exports import EXPORT_RECORD_FILE, is_export, read_export_record
from nmt_core.artifacts.records import encode_json
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory, RunRecord
from nmt_core.errors import raise_user_error_if
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.fileio.reading import MAX_LINE_CHARACTERS
from nmt_core.formats.reading import Pair
from nmt_core.inference.engine import LoadedModel
from nmt_core.translation.confidence import (
    DEFAULT_CALIBRATION,
    ConfidenceFeatures,
    compute_content_ratio,
    extract_features,
)
from nmt_core.translation.translator import Translator

MAX_CALIBRATION_PAIRS = 400
# The variance of sentence chrF / 100 around its prediction, divided by the prior variance of a
# weight around its default. Both standard deviations are about 0.15.
RIDGE_PENALTY = 1.0


def calibrate_run(run: RunDirectory, record: RunRecord) -> None:
    """Calibrate each direction of `run`, whose record is `record`, on its dev set."""
    corpus = run.open_corpus(record)
    pairs = [corpus.read_dev_pairs(direction) for direction in corpus.directions]
    _calibrate_directions(run.path, record, pairs, MAX_CALIBRATION_PAIRS)


def calibrate_model(
    path: Path, pairs: Sequence[Pair], max_pairs: int = MAX_CALIBRATION_PAIRS
) -> Calibration:
    """Fit a calibration, and store it in the card of the run or export at `path`.

    Args:
        path: An export, or a run, whose own export is updated too.
        pairs: Sentence pairs of the model's first direction that it was not trained on.
        max_pairs: More `pairs` than this are subsampled evenly.
    """
    raise_user_error_if(not pairs, "pairs is empty. Give sentence pairs to calibrate on.")
    return _calibrate_directions(path, RunDirectory(path).find_record(), [pairs], max_pairs)[0]


def _calibrate_directions(
    path: Path, record: RunRecord | None, dev_sets: Sequence[Sequence[Pair]], max_pairs: int
) -> list[Calibration]:
    """Fit and store a calibration for each of `dev_sets`, which are in the model's order."""
    translator = Translator.load(path)
    calibrations = [
        fit_calibration(
            translator.with_direction(*direction).model, pairs[:: math.ceil(len(pairs) / max_pairs)]
        )
        for direction, pairs in zip(translator.directions, dev_sets, strict=False)
    ]

    def update_card(card: ModelCard) -> ModelCard:
        cards = list(card.split_directions().values())
        for index, calibration in enumerate(calibrations):
            cards[index] = replace(cards[index], calibration=calibration)
        return ModelCard.join_directions(cards)

    if record:
        RunDirectory(path).write_record(replace(record, card=update_card(record.card)))
        path = RunDirectory(path).export
    if is_export(path):
        export = read_export_record(path)
        export = replace(export, card=update_card(export.card))
        write_file_atomically(path / EXPORT_RECORD_FILE, encode_json(export))
    return calibrations


def fit_calibration(model: LoadedModel, pairs: Sequence[Pair]) -> Calibration:
    """Translate `pairs` once with the default search of `model`, and fit the weights."""
    pairs = [pair for pair in pairs if len(pair.source) <= MAX_LINE_CHARACTERS]
    ratios = [compute_content_ratio(*pair) for pair in pairs]
    content_ratio = round(median([DEFAULT_CALIBRATION.content_ratio, *ratios]), 4)
    results = Translator(model).translate_with_likelihoods(pair.source for pair in pairs)
    chrf = CHRF()
    samples = [
        (
            extract_features(source, text, likelihood, content_ratio),
            chrf.sentence_score(text, [pair.target]).score / 100,
        )
        for (source, text, likelihood), pair in zip(results, pairs, strict=True)
        if likelihood
    ]
    return fit_weights(samples, replace(DEFAULT_CALIBRATION, content_ratio=content_ratio))


def fit_weights(
    samples: Sequence[tuple[ConfidenceFeatures, float]], prior: Calibration
) -> Calibration:
    """Fit (features, chrF / 100) `samples` by ridge regression toward the weights of `prior`."""
    names = ConfidenceFeatures._fields
    features = np.reshape([row for row, _ in samples], (-1, len(names)))  # [samples, features]
    targets = np.array([target for _, target in samples])
    prior_weights = np.array([prior.weights[name] for name in names])
    weights = np.linalg.solve(
        features.T @ features + RIDGE_PENALTY * np.eye(len(names)),
        features.T @ targets + RIDGE_PENALTY * prior_weights,
    )
    named_weights = dict(zip(names, weights.round(4).tolist(), strict=True))
    return replace(prior, weights=named_weights, pair_count=len(samples))
