"""`nmt distill`"""

import argparse
from pathlib import Path

from nmt_core.cli.flags import add_section
from nmt_core.cli.training_flags import add_training_flags, get_training_arguments, report_result
from nmt_core.config.options import (
    LimitsConfig,
    ModelConfig,
    ReadingConfig,
    RoutineConfig,
    SelectionConfig,
    TextConfig,
    TrainingConfig,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "nmt distill MODEL [MODEL ...] --out RUN [--monolingual FILE] [OPTION ...]"
    parser.epilog = (
        "The defaults below are those of `nmt train`. The student has --decoder-layers 1 and "
        "--default-beam 1, and otherwise the options and the weights of the first MODEL. With "
        "other text or model options than the layer counts, it starts from random weights."
    )
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help="a run, an export or en-fr; several are an ensemble",
    )
    add("--out", type=Path, required=True, metavar="RUN", help="the student's run directory")
    for flag, description in (
        ("--data", "a parallel corpus to translate (default: that of the first MODEL)"),
        ("--dev", "real pairs to validate on (default: the dev set of that corpus)"),
    ):
        add(flag, type=Path, nargs="+", metavar="DATA", help=description)
    add_training_flags(parser, "further text in the source language")
    sections = LimitsConfig, ReadingConfig, SelectionConfig, TextConfig
    for section in *sections, RoutineConfig, ModelConfig, TrainingConfig:
        add_section(parser, section)


def run(arguments: argparse.Namespace) -> int:
    from nmt_core.training.api import distill

    return report_result(
        distill(arguments.models, arguments.out, **get_training_arguments(arguments))
    )
