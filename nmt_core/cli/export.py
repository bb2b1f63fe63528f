"""`nmt export`"""

import argparse
import logging
from pathlib import Path

from nmt_core.cli.output import add_overwrite

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run directory")
    add("--out", type=Path, required=True, metavar="DIRECTORY", help="the output directory")
    formats = ["onnx", "savedmodel"]
    add("--format", choices=formats, default="onnx", help="savedmodel is for TensorFlow Serving")
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.exporting.api import export

    export(arguments.run, arguments.out, arguments.format, overwrite=arguments.overwrite)
    log.info("Exported the best model of %s to %s.", arguments.run, arguments.out)
