"""Translates the documents of a directory tree into another tree, or fills its catalogs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.atomic import report_write_errors
from nmt_core.fileio.overwrite import open_output
from nmt_core.fileio.reading import read_text
from nmt_core.formats.documents import DocumentSource, is_document
from nmt_core.formats.markdown_anchors import find_linked_fragments
from nmt_core.formats.registry import DOCUMENT_SUFFIXES
from nmt_core.formats.text_document import TEXT_SUFFIX
from nmt_core.text.directions import Direction
from nmt_core.translation.documents import (
    ParsedDocument,
    TranslatedDocument,
    is_catalog,
    open_document,
    select_document_format,
    translate_documents,
)
from nmt_core.translation.streams import MAX_BATCH_CHARACTERS, estimate_line_size
from nmt_core.translation.translator import Translator

# Parsed documents are held until their batch is translated, also those with little text.
MAX_BATCH_FILE_BYTES = 20_000_000


class TreeFile(NamedTuple):
    input_path: Path
    output_path: Path
    format_name: str
    is_in_place: bool


class TreePlan(NamedTuple):
    files: list[TreeFile]
    ignored_paths: list[Path]  # in no selected format


def plan_tree(
    input_directory: Path,
    output_directory: Path,
    format_name: str | None = None,
    other_inputs: Iterable[Path] = (),
) -> TreePlan:
    """List the documents under `input_directory`, or only those in the format `format_name`.

    Raises:
        UserError: If there are none, or if an output is a document or one of `other_inputs`.
            Only a catalog may be its own output.
    """
    raise_user_error_if(
        output_directory.exists() and not output_directory.is_dir(),
        f"--input {input_directory} is a directory, but --output {output_directory} is not.",
    )
    plan = TreePlan([], [])
    for path in _list_visible_files(input_directory, output_directory):
        own_format = _detect_format(path)
        if own_format is None or format_name not in (None, own_format):
            plan.ignored_paths.append(path)
            continue
        output_path = output_directory / path.relative_to(input_directory)
        is_in_place = is_catalog(own_format) and _get_file_id(output_path) == _get_file_id(path)
        plan.files.append(TreeFile(path, output_path, own_format, is_in_place))
    raise_user_error_if(
        not plan.files,
        f"--input {input_directory} has no file with the suffix of "
        f"{f'--format {format_name}' if format_name else 'a document format'}.",
    )
    inputs = [*other_inputs, *plan.ignored_paths, *(file.input_path for file in plan.files)]
    inputs_by_id = {file_id: path for path in inputs if (file_id := _get_file_id(path))}
    for file in plan.files:
        if not file.is_in_place and (file_id := _get_file_id(file.output_path)) in inputs_by_id:
            raise UserError(
                f"--output {output_directory} would modify an input of this command "
                f"({inputs_by_id[file_id]}), which would be lost. Give another --output."
            )
    return plan


def translate_tree(
    translator: Translator,
    files: Sequence[TreeFile],
    direction: Direction,
    *,
    encoding: str | None = None,
    min_confidence: float = 0.0,
    overwrite: bool = False,
) -> Iterator[tuple[TreeFile, TranslatedDocument | UserError]]:
    """Translate and write `files`, and yield each with its result. An error affects only one."""
    batch: dict[TreeFile, ParsedDocument] = {}
    character_count = byte_count = 0
    fragments = frozenset(_iterate_linked_fragments(files, encoding))
    for file in files:
        try:
            source = DocumentSource.from_path(file.input_path, encoding)
            source = source._replace(linked_fragments=fragments)
            batch[file] = open_document(translator, source, file.format_name, direction)
        except UserError as error:
            yield file, error
            continue
        character_count += sum(estimate_line_size(each.text) for each in batch[file].segments)
        byte_count += len(source.content)
        if character_count >= MAX_BATCH_CHARACTERS or byte_count >= MAX_BATCH_FILE_BYTES:
            yield from _write_batch(batch, min_confidence, overwrite)
            batch, character_count, byte_count = {}, 0, 0
    yield from _write_batch(batch, min_confidence, overwrite)


def _iterate_linked_fragments(files: Iterable[TreeFile], encoding: str | None) -> Iterator[str]:
    for file in files:
        if file.format_name == "markdown":
            with suppress(UserError):  # Translating the file reports it.
                yield from find_linked_fragments(read_text(file.input_path, encoding))


def _write_batch(
    batch: dict[TreeFile, ParsedDocument], min_confidence: float, overwrite: bool
) -> Iterator[tuple[TreeFile, TranslatedDocument | UserError]]:
    results = translate_documents(list(batch.values()), min_confidence)
    for file, result in zip(batch, results, strict=True):
        try:
            if isinstance(result, TranslatedDocument):
                _write_file(file, result.content, overwrite)
        except UserError as error:
            result = error
        yield file, result


def _write_file(file: TreeFile, content: bytes, overwrite: bool) -> None:
    path = file.output_path
    with report_write_errors(path):
        if path.is_file() and path.read_bytes() == content:
            return  # This keeps the modification time, which build tools compare.
        path.parent.mkdir(parents=True, exist_ok=True)
    with open_output(
        path, "--output", inputs=[], overwrite=overwrite or file.is_in_place
    ) as output:
        output.write(content)


def _list_visible_files(directory: Path, excluded_directory: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.")

    excluded_id = _get_file_id(excluded_directory)
    for parent, directory_names, file_names in directory.walk(on_error=raise_error):
        directory_names[:] = [
            name
            for name in sorted(directory_names)
            if not name.startswith(".") and _get_file_id(parent / name) != excluded_id
        ]
        yield from (parent / name for name in sorted(file_names) if not name.startswith("."))


def _detect_format(path: Path) -> str | None:
    """Return None also for a compressed file, since its output would be uncompressed."""
    suffix = path.suffix.lower()
    if path.is_file() and (
        suffix == TEXT_SUFFIX or (suffix in DOCUMENT_SUFFIXES and is_document(path))
    ):
        return select_document_format(PurePath(path))
    return None


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and the inode, which identify a file under any link or spelling."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
