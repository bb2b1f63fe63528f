"""The flags and the exit code that `nmt train` and `nmt distill` share."""

import argparse
import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from nmt_core.cli.flags import get_explicit_options
from nmt_core.config.options import Config
from nmt_core.config.recipes import list_recipe_names
from nmt_core.errors import raise_user_error_if

if TYPE_CHECKING:
    from nmt_core.training.api import TrainingResult

log = logging.getLogger(__name__)

STOPPED_EXIT_CODE = 75  # EX_TEMPFAIL, which tells a job runner to requeue


def add_training_flags(parser: argparse.ArgumentParser, monolingual_help: str) -> None:
    """Add the flags that `get_training_arguments` reads, besides --dev and those of `Config`."""
    add = parser.add_argument
    add(
        "--recipe",
        metavar="NAME",
        help=f"a predefined configuration: {', '.join(list_recipe_names())}",
    )
    add("--config", type=Path, metavar="FILE", help="YAML with any of these options as keys")
    add(
        "--monolingual",
        type=Path,
        action="append",
        metavar="FILE",
        help=f"{monolingual_help}; may be repeated",
    )
    add("--no-mirror", action="store_true", help="stop copying a resumed run to its mirror")


def get_training_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `train` and `distill` have in common."""
    options = get_explicit_options(arguments, *map(type, msgspec.structs.astuple(Config())))
    if arguments.no_mirror:
        raise_user_error_if(
            "mirror" in options, "--mirror and --no-mirror conflict. Give one of them."
        )
        options["mirror"] = None
    names = "data", "dev", "recipe", "config", "monolingual"
    return options | {name: getattr(arguments, name) or None for name in names}


def report_result(result: TrainingResult) -> int:
    """Log the next step, and return the exit code."""
    if not result.finished:
        log.info("Stopped and saved. The same command resumes the run.")
        return STOPPED_EXIT_CODE
    log.info("To translate:\n    nmt translate --model %s", shlex.quote(str(result.run)))
    return 0
