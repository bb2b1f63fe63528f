"""`nmt score`"""

import argparse
from pathlib import Path

from nmt_core.cli.data import add_data_arguments
from nmt_core.cli.flags import get_explicit_options
from nmt_core.cli.output import StandardOutput
from nmt_core.config.options import ReadingConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="a run directory (default: checkpoints/model)")
    add_data_arguments(parser, required=True)


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.evaluation.api import iterate_score_batches

    options = get_explicit_options(arguments, ReadingConfig)
    for scores in iterate_score_batches(arguments.data, arguments.model, **options):
        StandardOutput().write("".join(f"{score.log_prob:.4f}\n" for score in scores).encode())
