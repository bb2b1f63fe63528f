"""`nmt translate`: lines of text, a document or a directory tree."""

import argparse
from pathlib import Path

from nmt_core.cli.flags import parse_image_path
from nmt_core.cli.output import add_overwrite
from nmt_core.cli.translator_flags import add_translator
from nmt_core.errors import raise_user_error_if
from nmt_core.fileio.reading import get_content_suffix
from nmt_core.formats.registry import DOCUMENT_FORMATS, DOCUMENT_SUFFIXES
from nmt_core.formats.text_document import TEXT_FORMAT
from nmt_core.runtime.process import limit_blas_threads, retain_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sentences", nargs="*", metavar="SENTENCE", help="default: read standard input")
    add("--input", type=Path, metavar="PATH", help="lines of text, a document or a directory")
    add("--output", type=Path, metavar="PATH", help="default: standard output")
    add_overwrite(parser)
    add_translator(parser)
    add("--source-lang", metavar="CODE", help="with --target-lang, selects the model's direction")
    add("--target-lang", metavar="CODE", help="default: the model's, or the catalog's")
    add = parser.add_argument_group("Input and output options").add_argument
    add(
        "--format",
        choices=[TEXT_FORMAT, *DOCUMENT_FORMATS],
        metavar="NAME",
        help="%(choices)s (default: by suffix, else text)",
    )
    add(
        "--min-confidence",
        type=float,
        default=0.0,
        metavar="X",
        help="leave a catalog entry empty if its confidence, from 0 to 1, is lower",
    )
    add("--json", action="store_true", help="one object per line: n-best, scores, word alignments")
    add(
        "--plot",
        type=parse_image_path,
        metavar="FILE",
        help="plot attention weights: .png, .svg or .pdf",
    )
    add("--encoding", help="for input without a byte-order mark (default: as declared, or UTF-8)")


def run(arguments: argparse.Namespace) -> None:
    limit_blas_threads()
    retain_freed_memory()
    path, format_name = arguments.input, arguments.format
    raise_user_error_if(
        arguments.sentences and path, f"Give either sentences or --input {path}, not both."
    )
    from nmt_core.formats.file_types import check_line_input
    from nmt_core.inference.loading import find_models

    if path:
        path.stat()  # Report a missing file before loading the model.
    is_tree = path and path.is_dir()
    if is_tree or (format_name != TEXT_FORMAT if format_name else path and _is_document(path)):
        from nmt_core.cli.translate_documents import translate_directory, translate_file

        subject = f"--input {path}" if path else f"--format {format_name}"
        raise_user_error_if(
            arguments.sentences or arguments.json or arguments.plot or "n_best" in arguments,
            f"{subject} gives whole documents, but SENTENCE, --json, --plot and --n-best apply to "
            "lines of text. Remove them, or give one file with --format text.",
        )
        return (translate_directory if is_tree else translate_file)(arguments)

    from nmt_core.cli.translate_lines import translate_lines

    raise_user_error_if(
        arguments.min_confidence,
        "--min-confidence leaves entries of a PO, XLIFF or Qt catalog empty, but the input is "
        "lines of text. Remove it: --json reports the confidence of each line.",
    )
    if path and not format_name:
        check_line_input(path)
    arguments.model = find_models(arguments.model)
    return translate_lines(arguments)


def _is_document(path: Path) -> bool:
    if get_content_suffix(path) not in DOCUMENT_SUFFIXES:  # The import would slow a text file.
        return False
    from nmt_core.formats.documents import is_document

    return is_document(path)
