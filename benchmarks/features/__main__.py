"""Times every feature through each of its interfaces, on a small and a large input.

python -m benchmarks.features deu.txt --long news.en --model RUN

The corpus needs 50,000 pairs. The model and the long lines must have its source language.
"""

import argparse
import shutil
from pathlib import Path

from benchmarks.environments import WORK_DIRECTORY
from benchmarks.features import preparation, training, translation
from benchmarks.features.cases import HEADER, Inputs

GROUPS = {
    "help": preparation.measure_help,
    "prepare": preparation.measure_formats,
    "job": preparation.measure_job_start,
    "train": training.measure_start_and_stop,
    "recipes": training.measure_recipes,
    "export": training.measure_exports,
    "translate": translation.measure_commands,
    "api": translation.measure_python_calls,
    "serve": translation.measure_http_requests,
    "score": translation.measure_scoring,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--long", type=Path, required=True, help="a file of long sentences")
    parser.add_argument("--model", type=Path, required=True, help="a finished run")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    arguments = parser.parse_args()
    directory = WORK_DIRECTORY / "features"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    inputs = Inputs(directory, arguments.data, arguments.long, arguments.model.resolve())
    print(HEADER)
    for group in arguments.only:
        for row in GROUPS[group](inputs):
            print(row, flush=True)


if __name__ == "__main__":
    main()
