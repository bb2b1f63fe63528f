"""nmt download"""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        help="multi30k, or tatoeba- and a language code, such as tatoeba-fra",
    )
    parser.add_argument(
        "--out",
        metavar="DIRECTORY",
        type=Path,
        default=Path("data"),
        help="the output directory (default: data)",
    )
    parser.add_argument("--site", metavar="URL", help="the base URL of a mirror of the archives")


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.corpus.download import download_corpus, find_public_corpus

    corpus = find_public_corpus(arguments.name.lower())
    corpus = corpus._replace(base_url=arguments.site or corpus.base_url)
    directory = download_corpus(corpus, arguments.out)
    train_arguments = [
        str(directory / argument) if argument in corpus.archive_names else argument
        for argument in corpus.train_arguments
    ]
    print(f"Train with: nmt train {shlex.join(train_arguments)}")
