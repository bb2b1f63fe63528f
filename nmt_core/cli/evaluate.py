"""`nmt evaluate`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from nmt_core.cli.data import add_data_arguments
from nmt_core.cli.flags import get_explicit_options
from nmt_core.cli.output import add_overwrite
from nmt_core.cli.translator_flags import add_translator
from nmt_core.config.options import ReadingConfig, SearchConfig
from nmt_core.evaluation.metrics import BLEU_TOKENIZERS
from nmt_core.runtime.process import exit_on_sigterm

if TYPE_CHECKING:
    from nmt_core.evaluation.api import EvaluationResult
    from nmt_core.evaluation.overlap import Overlap

SAMPLE_COUNT = 15
SIGNIFICANCE_LEVEL = 0.05
COLUMNS = "source", "reference", "translation"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--tokenize", choices=BLEU_TOKENIZERS, help="BLEU's tokenizer")
    add("--hypotheses", type=Path, metavar="FILE", help="score these lines instead of a model")
    add(
        "--baseline",
        metavar="MODEL_OR_FILE",
        help="test the difference from a run, an export, en-fr, or a file of translations",
    )
    add("--output", type=Path, metavar="FILE", help="write all translations, one line per pair")
    add_overwrite(parser)
    add_translator(parser, has_memory=False)
    add_data_arguments(parser, required=True)


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.evaluation.api import evaluate

    if arguments.output:
        exit_on_sigterm()  # This lets `evaluate` remove its temporary file.
    result = evaluate(
        arguments.data,
        arguments.model,
        hypotheses=arguments.hypotheses,
        baseline=arguments.baseline,
        output=arguments.output,
        overwrite=arguments.overwrite,
        tokenize=arguments.tokenize,
        engine=arguments.engine,
        glossary=arguments.glossary,
        **get_explicit_options(arguments, ReadingConfig, SearchConfig),
    )
    (_print_json if arguments.json else _print_report)(result)


def _print_json(result: EvaluationResult) -> None:
    samples = [dict(zip(COLUMNS, pair, strict=True)) for pair in result.pairs[:SAMPLE_COUNT]]
    document: dict[str, object] = {
        "bleu": result.bleu,
        "chrf": result.chrf,
        "bleu_interval": result.bleu_interval,
        "chrf_interval": result.chrf_interval,
        "signature": result.signature,
        "pairs": len(result.pairs),
        "overlap": result.overlap.pair_count,
        "source_overlap": result.overlap.source_count,
        "target_overlap": result.overlap.target_count,
        "overlap_unchecked": list(map(str, result.overlap.unchecked_models)),
        "loss": result.loss,
        "accuracy": result.accuracy,
        "samples": samples,
    }
    if result.baseline:
        document |= {
            "baseline": result.baseline._asdict(),
            "p_value": result.p_value,
            "chrf_p_value": result.chrf_p_value,
        }
    print(json.dumps(document, ensure_ascii=False))


def _print_report(result: EvaluationResult) -> None:
    from nmt_core.reports.tables import print_table

    print_table(COLUMNS, result.pairs[:SAMPLE_COUNT])
    print(
        f"BLEU {result.bleu:.2f}  chrF {result.chrf:.2f}  "
        f"on {len(result.pairs):,} pairs  ({result.signature})"
    )
    intervals = (
        f"{low:.2f} to {high:.2f}" for low, high in (result.bleu_interval, result.chrf_interval)
    )
    print("95% confidence intervals: BLEU {}, chrF {}".format(*intervals))
    if baseline := result.baseline:
        _print_difference("BLEU", result.bleu, baseline.bleu, result.p_value)
        _print_difference("chrF", result.chrf, baseline.chrf, result.chrf_p_value)
    if result.loss is None:
        print("Loss and token accuracy need a single run directory as --model.")
    else:
        print(f"loss {result.loss:.3f}  token accuracy {result.accuracy:.2%}")
    _print_overlap(result.overlap, len(result.pairs))


def _print_difference(
    metric: str, score: float, baseline_score: float, p_value: float | None
) -> None:
    assert p_value is not None
    conclusion = "significant" if p_value < SIGNIFICANCE_LEVEL else "not significant"
    print(
        f"{metric} {score - baseline_score:+.2f} against the baseline's {baseline_score:.2f}: "
        f"p = {p_value:.3f}, {conclusion} at {SIGNIFICANCE_LEVEL}"
    )


def _print_overlap(overlap: Overlap, pair_count: int) -> None:
    if overlap.pair_count is not None:
        print(
            f"Training overlap: {overlap.pair_count:,} of {pair_count:,} pairs, "
            f"{overlap.source_count:,} of {pair_count:,} sources."
            + (" The scores overstate quality on new text." if overlap.source_count else "")
        )
    if (overlap.target_count or 0) > (overlap.pair_count or 0):
        print(f"{overlap.target_count:,} of {pair_count:,} references are training targets.")
    for path in overlap.unchecked_models:
        print(f"Training overlap is unknown for {path}: its training text is unavailable.")
