"""The flags that select a translator, and the output file that must not replace its inputs."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from io import Writer
from pathlib import Path
from typing import TYPE_CHECKING

from nmt_core.cli.flags import add_section, get_explicit_options
from nmt_core.cli.output import StandardOutput
from nmt_core.config.options import SearchConfig
from nmt_core.errors import raise_user_error_if
from nmt_core.fileio.overwrite import open_output
from nmt_core.runtime.process import exit_on_sigterm

if TYPE_CHECKING:
    from nmt_core.translation.translator import Translator


def add_translator(parser: argparse.ArgumentParser, has_memory: bool = True) -> None:
    """Add the flags that `load_translator` reads. Each path flag gives a list, or None."""

    def add_paths(flag: str, metavar: str, description: str) -> None:
        help_text = f"{description}; may be repeated"
        parser.add_argument(flag, type=Path, action="append", metavar=metavar, help=help_text)

    add_paths("--model", "MODEL", "a run or an export (default: checkpoints/model, or built in)")
    add_paths("--glossary", "FILE", "lines of term<TAB>translation")
    if has_memory:
        add_paths("--memory", "FILE", "translations to reuse, in any corpus format")
    parser.add_argument(
        "--engine", choices=["onnx", "tensorflow"], help="default: onnx, if there is an export"
    )
    add_section(parser, SearchConfig)


def load_translator(arguments: argparse.Namespace) -> Translator:
    from nmt_core.translation.translator import Translator

    options = get_explicit_options(arguments, SearchConfig)
    return Translator.load(
        arguments.model, arguments.engine, arguments.glossary, memory=arguments.memory, **options
    )


def list_translator_files(arguments: argparse.Namespace) -> list[Path]:
    """Return the files that `load_translator` reads. `arguments.model` must be resolved."""
    from nmt_core.artifacts.exports import list_model_files

    model_files = [path for model in arguments.model for path in list_model_files(model)]
    return [*(arguments.glossary or ()), *(arguments.memory or ()), *model_files]


def open_translation_output(
    path: Path | None, inputs: list[Path], overwrite: bool
) -> AbstractContextManager[Writer[bytes]]:
    """Open the file that `--output` names, or standard output if `path` is None."""
    if path is None:
        return nullcontext(StandardOutput())
    raise_user_error_if(
        not path.parent.is_dir(),
        f"Cannot write --output {path}: {path.parent} is not a directory. Create it first.",
    )
    exit_on_sigterm()  # This lets open_output remove its temporary file.
    return open_output(path, "--output", inputs=inputs, overwrite=overwrite)
