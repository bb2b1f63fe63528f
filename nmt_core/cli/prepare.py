"""nmt prepare"""

import argparse
import shlex
from pathlib import Path

import msgspec

from nmt_core.cli.data import add_corpus_arguments, add_data_arguments
from nmt_core.cli.flags import get_explicit_options
from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig, format_flag
from nmt_core.errors import raise_user_error_if

DEFAULT_TEST_SIZE = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", metavar="DIRECTORY", type=Path, required=True, help="the output directory"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a different prepared corpus in --out"
    )
    add_data_arguments(parser, required=True)
    add_corpus_arguments(parser)
    parser.epilog = f"For this command, --test-size defaults to {DEFAULT_TEST_SIZE}."


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.corpus.prepare import prepare
    from nmt_core.corpus.prepared import PreparedCorpus
    from nmt_core.corpus.selection import DROP_DESCRIPTIONS

    options = get_explicit_options(arguments, ReadingConfig, SelectionConfig, TextConfig)
    split_sizes = {"test_size": DEFAULT_TEST_SIZE}
    if arguments.data[0].is_dir():
        stored_selection = PreparedCorpus.open(arguments.data[0]).selection
        split_sizes = {
            "dev_size": stored_selection.dev_size,
            "test_size": stored_selection.test_size,
        }
        for name, size in split_sizes.items():
            raise_user_error_if(
                options.get(name, size) != size,
                f"{arguments.data[0]} keeps its split, made with {format_flag(name)} {size}. "
                f"For {format_flag(name)} {options.get(name)}, prepare the original files again.",
            )
    corpus = prepare(
        [arguments.data, *arguments.also],
        arguments.out,
        ReadingConfig().with_options(options),
        SelectionConfig().with_options(split_sizes | options),
        TextConfig().with_options(options),
        arguments.dev,
        overwrite=arguments.overwrite,
    )
    report = corpus.report
    if arguments.json:
        print(msgspec.json.encode(report).decode())
        return
    rows = [
        (report.pairs_read, "pairs read"),
        *(
            (count, f"dropped: {DROP_DESCRIPTIONS[reason]}")
            for reason, count in report.dropped.items()
        ),
        (report.train, "train pairs"),
        (report.dev, "dev pairs"),
        (report.test, "test pairs"),
    ]
    for count, label in rows:
        print(f"{count:>12,}  {label}")
    print(f"Train with: nmt train {shlex.quote(str(arguments.out))}")
