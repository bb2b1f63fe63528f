"""`nmt compare`"""

import argparse
from pathlib import Path

from nmt_core.cli.flags import parse_image_path
from nmt_core.cli.output import add_overwrite
from nmt_core.errors import raise_user_error_if


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="run directories")
    parser.add_argument(
        "--out", type=parse_image_path, metavar="FILE", help="plot the learning curves"
    )
    add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.artifacts.exports import list_model_files
    from nmt_core.artifacts.metrics import read_metrics
    from nmt_core.inference.loading import find_run
    from nmt_core.reports.curves import COLUMN_HEADERS, draw_curves, format_table_row
    from nmt_core.reports.pictures import check_picture_output
    from nmt_core.reports.tables import print_table

    has_unique_names = len({path.resolve().name for path in arguments.runs}) == len(arguments.runs)
    runs = {}
    for path in arguments.runs:
        rows = read_metrics(find_run(path, "comparing").metrics)
        raise_user_error_if(not rows, f"{path} has no logged metrics. Train it for more steps.")
        runs[path.resolve().name if has_unique_names else str(path)] = rows
    if arguments.out:
        inputs = [file for path in arguments.runs for file in list_model_files(path)]
        check_picture_output(arguments.out, "--out", inputs, arguments.overwrite)
    print_table(COLUMN_HEADERS, [format_table_row(name, rows) for name, rows in runs.items()])
    if arguments.out:
        draw_curves(runs, arguments.out)
