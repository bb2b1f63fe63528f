"""The `--overwrite` flag and standard output, for every command that writes results."""

import argparse
import sys

from nmt_core.fileio.atomic import report_write_errors

STANDARD_OUTPUT = "standard output"


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an output whose content would be lost"
    )


class StandardOutput:
    """A writer that flushes after each write, and whose errors name standard output."""

    def write(self, content: bytes, /) -> int:
        with report_write_errors(STANDARD_OUTPUT):
            byte_count = sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        return byte_count
