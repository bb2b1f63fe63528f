"""`nmt info`"""

import argparse
import math
from pathlib import Path

from nmt_core.cli.flags import parse_image_path
from nmt_core.cli.output import add_overwrite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, nargs="?", metavar="MODEL", help="a run or an export")
    parser.add_argument(
        "--plot", type=parse_image_path, metavar="FILE", help="draw the model architecture"
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.artifacts.exports import list_model_files
    from nmt_core.inference.loading import find_model
    from nmt_core.reports.pictures import check_picture_output
    from nmt_core.reports.summary import summarize_model
    from nmt_core.reports.tables import print_table

    model = find_model(arguments.model)
    if arguments.plot:
        check_picture_output(arguments.plot, "--plot", list_model_files(model), arguments.overwrite)
    summary = summarize_model(model)
    rows = [
        (name, " x ".join(map(str, shape)), f"{math.prod(shape):,}")
        for name, shape in summary.shapes.items()
    ]
    print_table(
        ["weight", "shape", "parameters"], [*rows, ("total", "", f"{summary.count_parameters():,}")]
    )
    print("", *(f"{name}: {value}" for name, value in summary.properties.items()), sep="\n")
    if arguments.plot:
        from nmt_core.reports.diagram import draw_model

        draw_model(summary, arguments.plot)
