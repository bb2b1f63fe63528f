"""Equivalent to `nmt train`."""

import sys

from nmt_core.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
