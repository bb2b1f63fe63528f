"""Equivalent to `nmt translate`."""

import sys

from nmt_core.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["translate", *sys.argv[1:]]))
