"""Dispatches to the subcommand, and maps exceptions to messages and exit codes."""

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from nmt_core.cli.output import STANDARD_OUTPUT
from nmt_core.errors import UserError
from nmt_core.fileio.atomic import report_write_errors
from nmt_core.runtime.process import configure_command_process

COMMANDS = {
    "train": "train a model, or resume its training",
    "translate": "translate sentences, a file or standard input",
    "evaluate": "measure BLEU, chrF, loss and accuracy on a test set",
    "distill": "train a fast student on the translations of a model or an ensemble",
    "serve": "serve a translation API and a web page over HTTP",
    "download": "download a public corpus",
    "prepare": "clean, split and encode a corpus once, for many runs",
    "job": "run a task from floyd.yml locally or on a remote machine",
    "info": "show a model's layers and the state of its run",
    "compare": "tabulate and plot the learning curves of several runs",
    "score": "print the log-probability of each pair",
    "export": "export a run's best checkpoint as a self-contained model",
    "doctor": "report the environment, and check a GPU's results against the CPU's",
}
EXIT_USER_ERROR, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE = 2, 130, 141


class SingleUseAction(argparse.Action):
    """Rejects a repeated flag, of which argparse would silently keep the last value."""

    _last_namespace: argparse.Namespace | None = None

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if namespace is self._last_namespace:
            parser.error(f"{'/'.join(self.option_strings)} is given more than once. Give it once")
        self._last_namespace = namespace
        super().__call__(parser, namespace, values, option_string)


class StoreOnceAction(SingleUseAction, argparse._StoreAction):
    pass


class BooleanOnceAction(SingleUseAction, argparse.BooleanOptionalAction):
    pass


class Parser(argparse.ArgumentParser):
    """Subparsers and argument groups inherit the registered actions."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, StoreOnceAction)
        self.register("action", "store", StoreOnceAction)
        self.register("action", argparse.BooleanOptionalAction, BooleanOnceAction)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def run_command(arguments: Sequence[str]) -> int:
    """Parse `arguments`, run the subcommand that they name, and return its exit code."""
    parser = Parser(prog="nmt", description="Train and use a neural machine translation model.")
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # Import only the selected command, to keep startup fast.
        if name in arguments[:1]:
            command = importlib.import_module(f"nmt_core.cli.{name}")
            command.add_arguments(subparser)
            return command.run(subparser.parse_args(arguments[1:])) or 0
    parser.parse_args(arguments or ["--help"])
    return EXIT_USER_ERROR


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `nmt` with `arguments` (default: `sys.argv[1:]`), and return its exit code."""
    configure_command_process()
    log = logging.getLogger("nmt_core")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        exit_code = run_command(sys.argv[1:] if arguments is None else arguments)
        with report_write_errors(STANDARD_OUTPUT):
            sys.stdout.flush()
        return exit_code
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except UserError as error:
        log.error("nmt: %s", error)
    except OSError as error:
        log.error("nmt: %s", f"{error.filename}: {error.strerror}." if error.filename else error)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    finally:
        _discard_unwritable_output()
    return EXIT_USER_ERROR


def _discard_unwritable_output() -> None:
    """Python flushes stdout at exit, and would report a write error again with exit code 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
