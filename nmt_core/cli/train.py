"""`nmt train`"""

import argparse
from pathlib import Path

from nmt_core.cli.data import add_corpus_arguments, add_data_arguments
from nmt_core.cli.flags import add_section, get_explicit_options
from nmt_core.cli.training_flags import add_training_flags, get_training_arguments, report_result
from nmt_core.config.back_translation import BackTranslationConfig
from nmt_core.config.options import LimitsConfig, ModelConfig, RoutineConfig, TrainingConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "nmt train [DATA] [--out RUN] [--dev DATA] [--max-minutes X] [OPTION ...]"
    parser.epilog = (
        "A default of auto depends on the corpus and the device. --recipe, --config, --init-from, "
        "a prepared DATA directory and a resumed run replace defaults with their own values."
    )
    add = parser.add_argument
    add(
        "--out",
        type=Path,
        metavar="RUN",
        help="the run's directory (default: checkpoints/model, or checkpoints/demo without DATA)",
    )
    add(
        "--init-from",
        metavar="MODEL",
        help="fine-tune a run, an export, or en-fr, the built-in model",
    )
    add_training_flags(parser, "text in the target language, to back-translate")
    add_section(parser, LimitsConfig)
    add_data_arguments(parser, required=False)
    add_corpus_arguments(parser)
    for section in RoutineConfig, ModelConfig, TrainingConfig, BackTranslationConfig:
        add_section(parser, section)


def run(arguments: argparse.Namespace) -> int:
    from nmt_core.training.api import train

    options = get_training_arguments(arguments)
    options |= get_explicit_options(arguments, BackTranslationConfig)
    return report_result(
        train(out=arguments.out, also=arguments.also, init_from=arguments.init_from, **options)
    )
