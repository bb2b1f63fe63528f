"""How well `confidence` and `score` predict sentence chrF, and calibration on other pairs.

python -m benchmarks.confidence MODEL --test test.en test.fr --test memory.tmx
python -m benchmarks.confidence MODEL --dev dev.txt --test test.txt --save

MODEL is a run or an export. With --dev, a calibration fitted on those pairs replaces its own, and
--save stores that calibration in MODEL.
"""

import argparse
import math
from pathlib import Path
from statistics import correlation

import numpy as np
from sacrebleu import CHRF

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.formats.reading import Pair
from nmt_core.inference.engine import LoadedModel
from nmt_core.inference.loading import load_model
from nmt_core.training.calibration import calibrate_model, fit_calibration
from nmt_core.translation.translator import Translator

BIN_COUNT = 10


def read_sample(model: LoadedModel, paths: list[Path], max_pairs: int) -> list[Pair]:
    """Return at most `max_pairs` of the pairs in `paths`, evenly spaced."""
    reading = ReadingConfig(source_lang=model.source_lang, target_lang=model.target_lang)
    pairs = list(read_pairs(paths, reading))
    return pairs[:: math.ceil(len(pairs) / max_pairs)]


def measure_confidence(model: LoadedModel, pairs: list[Pair]) -> dict[str, float]:
    """Return the Spearman correlations with chrF, the means, and the calibration error.

    The error is the mean of |mean confidence - mean chrF / 100| over the deciles of confidence.
    """
    sources = [pair.source for pair in pairs]
    results = [best for best, *_ in Translator(model).translate_in_detail(sources, False)]
    metric, rows = CHRF(), zip(results, pairs, strict=True)
    chrf = [metric.sentence_score(best.text, [pair.target]).score / 100 for best, pair in rows]
    confidences = [best.confidence for best in results]
    errors = np.subtract(confidences, chrf)[np.argsort(confidences)]
    bins = np.array_split(errors, min(BIN_COUNT, len(errors)))
    return {
        "Spearman of score": correlation([best.score for best in results], chrf, method="ranked"),
        "Spearman of confidence": correlation(confidences, chrf, method="ranked"),
        "mean confidence": float(np.mean(confidences)),
        "mean chrF / 100": float(np.mean(chrf)),
        "calibration error": float(np.mean([abs(each.mean()) for each in bins])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    data_help = "a file of pairs, or two aligned files"
    parser.add_argument("--dev", nargs="+", type=Path, action="append", help=data_help)
    parser.add_argument("--test", nargs="+", type=Path, action="append", default=[], help=data_help)
    parser.add_argument("--max-pairs", type=int, default=500, help="per data set, evenly spaced")
    parser.add_argument("--save", action="store_true", help="store the calibration in MODEL")
    arguments = parser.parse_args()
    if arguments.save and not arguments.dev:
        parser.error("--save requires --dev")
    model = load_model(arguments.model)
    if arguments.dev:
        samples = (read_sample(model, paths, arguments.max_pairs) for paths in arguments.dev)
        pairs = [pair for sample in samples for pair in sample]
        if arguments.save:
            calibration = calibrate_model(arguments.model, pairs, len(pairs))
        else:
            calibration = fit_calibration(model, pairs)
        print(calibration)
        model = model._replace(calibration=calibration)
    for paths in arguments.test:
        pairs = read_sample(model, paths, arguments.max_pairs)
        print(f"{paths[0].name}, {len(pairs)} pairs")
        for label, value in measure_confidence(model, pairs).items():
            print(f"  {label:24}{value:7.3f}")


if __name__ == "__main__":
    main()
