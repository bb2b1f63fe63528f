"""`nmt translate` on a document or a directory tree."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from nmt_core.cli.translator_flags import (
    list_translator_files,
    load_translator,
    open_translation_output,
)
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.overwrite import STANDARD_INPUT
from nmt_core.fileio.reading import MAX_WHOLE_FILE_BYTES
from nmt_core.formats.documents import select_format
from nmt_core.formats.file_types import check_text_output
from nmt_core.inference.loading import find_models
from nmt_core.runtime.process import exit_on_sigterm
from nmt_core.text.directions import Direction
from nmt_core.translation.directory_trees import plan_tree, translate_tree
from nmt_core.translation.documents import (
    TranslatedDocument,
    check_min_confidence,
    is_catalog,
    translate_document,
)

log = logging.getLogger(__name__)

MAX_LISTED_PATHS = 5


def translate_file(arguments: argparse.Namespace) -> None:
    """Translate `--input`, or standard input in the format `--format`."""
    path, output_path = arguments.input, arguments.output
    format_name = select_format(path or STANDARD_INPUT, arguments.format)
    name = str(path or "standard input")
    check_min_confidence(arguments.min_confidence, is_catalog(format_name), name)
    _check_output_type(output_path, format_name)
    arguments.model = find_models(arguments.model)
    inputs = [path or STANDARD_INPUT, *list_translator_files(arguments)]
    # Filling keeps every existing translation, so a catalog may be its own output.
    is_in_place = bool(path and is_catalog(format_name) and _is_same_file(path, output_path))
    if is_in_place:
        inputs = [each for each in inputs if not _is_same_file(each, output_path)]
    with open_translation_output(output_path, inputs, arguments.overwrite or is_in_place) as output:
        result = translate_document(
            load_translator(arguments),
            path or _read_standard_input(),
            format_name,
            name=name,
            encoding=arguments.encoding,
            source_lang=arguments.source_lang,
            target_lang=arguments.target_lang,
            min_confidence=arguments.min_confidence,
        )
        output.write(result.content)
    if is_catalog(format_name) or arguments.memory:
        log.info("%s: %s.", name, _describe_counts([result]))


def translate_directory(arguments: argparse.Namespace) -> None:
    """Translate each document under `--input`. A file that fails does not stop the others."""
    from rich.console import Console
    from rich.progress import Progress

    raise_user_error_if(
        not arguments.output, f"--input {arguments.input} is a directory. Add --output DIRECTORY."
    )
    arguments.model = find_models(arguments.model)
    files, ignored_paths = plan_tree(
        arguments.input, arguments.output, arguments.format, list_translator_files(arguments)
    )
    has_catalog = any(is_catalog(file.format_name) for file in files)
    check_min_confidence(arguments.min_confidence, has_catalog, f"each file in {arguments.input}")
    translator = load_translator(arguments)
    direction = Direction(arguments.source_lang, arguments.target_lang)
    if not has_catalog or all(direction):
        translator.with_direction(*direction)  # Report a wrong direction once, not per file.
    exit_on_sigterm()  # This lets open_output remove its temporary file.
    outcomes = translate_tree(
        translator,
        files,
        direction,
        encoding=arguments.encoding,
        min_confidence=arguments.min_confidence,
        overwrite=arguments.overwrite,
    )
    results, errors = [], []
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for file, outcome in progress.track(outcomes, len(files), description="Translating"):
            if isinstance(outcome, UserError):
                message = str(outcome)
                has_path = str(file.input_path) in message or str(file.output_path) in message
                errors.append(message if has_path else f"{file.input_path}: {message}")
            else:
                results.append(outcome._replace(content=b""))
    if ignored_paths:
        names = ", ".join(map(str, ignored_paths[:MAX_LISTED_PATHS]))
        ellipsis = ", ..." * (len(ignored_paths) > MAX_LISTED_PATHS)
        log.info(
            "Files in other formats, not copied: %d (%s%s)", len(ignored_paths), names, ellipsis
        )
    log.info(
        "%s, %d of %d files: %s.",
        arguments.output,
        len(results),
        len(files),
        _describe_counts(results),
    )
    for message in errors:
        log.error("%s", message)
    raise_user_error_if(errors, f"{len(errors)} of {len(files)} files were not written.")


def _describe_counts(results: Sequence[TranslatedDocument]) -> str:
    return (
        f"{sum(result.reused_count for result in results):,} reused, "
        f"{sum(result.translated_count for result in results):,} translated, "
        f"{sum(result.skipped_count for result in results):,} skipped"
    )


def _check_output_type(path: Path | None, format_name: str) -> None:
    if path is None:
        raise_user_error_if(
            format_name == "docx" and sys.stdout.isatty(),
            "A .docx file is binary, and standard output is a terminal. Add --output FILE.docx.",
        )
    elif not (format_name == "docx" and path.resolve().suffix.lower() == ".docx"):
        check_text_output(path)


def _is_same_file(path: Path, other: Path | None) -> bool:
    return bool(other and other.exists() and path.exists() and other.samefile(path))


def _read_standard_input() -> bytes:
    content = sys.stdin.buffer.read(MAX_WHOLE_FILE_BYTES + 1)
    raise_user_error_if(
        len(content) > MAX_WHOLE_FILE_BYTES,
        f"Standard input is larger than {MAX_WHOLE_FILE_BYTES:,} bytes, the limit for a document. "
        "Split it.",
    )
    return content
