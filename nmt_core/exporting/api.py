"""`export`: builds and validates an export in a staging directory, then commits it."""

import os
import shutil
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from nmt_core.artifacts.export_card import create_export_card
from nmt_core.artifacts.exports import (
    EXPORT_RECORD_FILE,
    GRAPH_FILE,
    LEXICON_FILE,
    ExportRecord,
    has_current_graph,
    is_export,
    list_model_files,
    read_export_record,
)
from nmt_core.artifacts.records import FORMAT_VERSION, encode_json
from nmt_core.artifacts.run_directory import RunDirectory, RunRecord, load_tokenizers
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.exporting import VERSION_DIRECTORY
from nmt_core.fileio.atomic import (
    TEMPORARY_SUFFIX,
    commit_directory,
    list_files,
    report_write_errors,
    write_file_atomically,
)
from nmt_core.fileio.overwrite import check_overwrite
from nmt_core.inference.loading import find_run

type ExportFormat = Literal["onnx", "savedmodel"]


class ExportResult(NamedTuple):
    """The result of `export`."""

    path: Path  # the export directory
    format: ExportFormat
    precision: Literal["int8", "fp32"]  # fp32 for a SavedModel, or if int8 was too inaccurate


def export(
    run: str | os.PathLike[str] | RunDirectory,
    out: str | os.PathLike[str],
    format: ExportFormat = "onnx",
    *,
    overwrite: bool = False,
) -> ExportResult:
    """Export the best checkpoint of a run as a self-contained model.

    Args:
        run: The run directory.
        out: The export directory. It must be new, empty or an export.
        format: "onnx", which `Translator` loads, or "savedmodel", for TensorFlow Serving.
        overwrite: Whether to replace an export of another run. One of `run` is always replaced.

    Raises:
        UserError: If an argument is invalid, or the exported graph fails validation.
    """
    raise_user_error_if(
        format not in ("onnx", "savedmodel"),
        f"format must be 'onnx' or 'savedmodel', got {format!r}.",
    )
    run = run if isinstance(run, RunDirectory) else find_run(run, "exporting")
    run_record, out = run.read_record(), Path(out)
    output_directory = out.resolve()
    if output_directory != run.export.resolve():
        _check_output(run, run_record, out, overwrite)
    staging_directory = output_directory.with_name(
        f".{output_directory.name}.export{TEMPORARY_SUFFIX}"
    )
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        with report_write_errors(out):
            staging_directory.mkdir(parents=True)
        if format == "onnx" and _can_copy_graph(run):
            with report_write_errors(out):
                record = _copy_graph(run, run_record, staging_directory)
        else:
            record = _convert_checkpoint(run, run_record, staging_directory, format)
        record = replace(
            record, card=create_export_card(run, run_record), run_identity=run_record.identity
        )
        write_file_atomically(staging_directory / EXPORT_RECORD_FILE, encode_json(record))
        obsolete_names = _list_export_files(out) - set(list_files(staging_directory))
        commit_directory(staging_directory, out, EXPORT_RECORD_FILE, obsolete_names)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return ExportResult(out, format, record.precision)


def _check_output(run: RunDirectory, run_record: RunRecord, out: Path, overwrite: bool) -> None:
    raise_user_error_if(
        out.exists() and not is_export(out) and (out.is_file() or any(out.iterdir())),
        f"--out {out} holds something other than an export. Give a new or empty directory.",
    )
    check_overwrite(
        out,
        "--out",
        inputs=list_model_files(run.path, run_record),
        overwrite=overwrite,
        is_lossless=lambda directory: _is_export_of_run(directory, run, run_record),
    )


def _is_export_of_run(directory: Path, run: RunDirectory, run_record: RunRecord) -> bool:
    try:
        record = read_export_record(directory)
    except UserError:
        return False
    checksums = (
        checkpoint.get_weights_checksum() for checkpoint in run.checkpoints.list_newest_first()
    )
    return record.run_identity == run_record.identity or record.weights_checksum in checksums


def _list_export_files(directory: Path) -> set[str]:
    """Return the relative paths in `directory` that an export of either format writes."""
    roots = {GRAPH_FILE, LEXICON_FILE, "tokenizers"}
    if (directory / VERSION_DIRECTORY / "saved_model.pb").exists():
        roots.add(VERSION_DIRECTORY)
    return {name for name in list_files(directory) if name.partition("/")[0] in roots}


def _can_copy_graph(run: RunDirectory) -> bool:
    """A graph of an earlier format version lacks search features, so it is converted again."""
    return has_current_graph(run) and read_export_record(run.export).format == FORMAT_VERSION


def _copy_graph(run: RunDirectory, run_record: RunRecord, directory: Path) -> ExportRecord:
    record = read_export_record(run.export)
    load_tokenizers(run.path, run_record.card).save(directory / "tokenizers")
    for name in record.checksums:
        shutil.copyfile(run.export / name, directory / name)
    return record


def _convert_checkpoint(
    run: RunDirectory, run_record: RunRecord, directory: Path, export_format: ExportFormat
) -> ExportRecord:
    raise_user_error_if(
        not run.has_corpus(run_record),
        f"Exporting {run.path} needs its corpus, which is no longer in "
        f"{run.get_corpus_directory(run_record)}. Run its `nmt train` command again.",
    )
    from nmt_core.exporting.writer import write_export_files  # This imports TensorFlow.

    return write_export_files(run, run_record, directory, export_format)
