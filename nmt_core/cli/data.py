"""The arguments that name a corpus, for every command that reads one."""

import argparse
from pathlib import Path

from nmt_core.cli.flags import add_section
from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig


def add_data_arguments(parser: argparse.ArgumentParser, required: bool) -> None:
    """Add `arguments.data`, a list of paths, and the flags of `ReadingConfig`."""
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="+" if required else "*",
        help="a bilingual file, two aligned files (source first) or a prepared directory",
    )
    add_section(parser, ReadingConfig)


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    """Add --dev (a list of paths), --also (a list of such lists) and the preparation flags."""
    parser.add_argument(
        "--dev",
        metavar="DATA",
        type=Path,
        nargs="+",
        default=[],
        help="the validation corpus (default: a held-out sample of DATA)",
    )
    parser.add_argument(
        "--also",
        metavar="DATA",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        help="an additional training corpus; may be repeated",
    )
    add_section(parser, SelectionConfig)
    add_section(parser, TextConfig)
