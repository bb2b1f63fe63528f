"""The export directory: its record, and the files whose checksums the record holds."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec

from nmt_core.artifacts.export_card import create_export_card
from nmt_core.artifacts.records import read_record
from nmt_core.artifacts.run_directory import RUN_RECORD_FILE, ModelCard, RunDirectory, RunRecord
from nmt_core.config.options import ModelConfig
from nmt_core.errors import UserError

EXPORT_RECORD_FILE, GRAPH_FILE, LEXICON_FILE = "export.json", "search.onnx", "lexicon.npz"


class ExportRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    kind: Literal["onnx", "savedmodel"] = msgspec.field(name="kind")
    card: ModelCard
    weights_checksum: str  # of the exported checkpoint
    model: ModelConfig
    parameters: dict[str, tuple[int, ...]] = msgspec.field(name="parameters")  # shapes by key
    precision: Literal["int8", "fp32"]
    shortlist_breadth: int | None = msgspec.field(name="shortlist_breadth")
    checksums: dict[str, str]
    run_identity: str | None = None  # `RunRecord.identity`; None in early exports


def is_export(directory: Path) -> bool:
    return (directory / EXPORT_RECORD_FILE).is_file()


def read_export_record(directory: Path) -> ExportRecord:
    return read_record(directory / EXPORT_RECORD_FILE, ExportRecord)


def read_verified_file(directory: Path, record: ExportRecord, name: str) -> bytes:
    """Return the content of the export's file `name`, after checking it against `record`."""
    content = (directory / name).read_bytes()
    checksum = hashlib.sha256(content).hexdigest()
    if checksum != record.checksums[name]:
        raise UserError(
            f"{directory / name} is corrupt: expected checksum {record.checksums[name][:12]}, "
            f"got {checksum[:12]}. Copy or export the model again."
        )
    return content


def list_model_files(directory: Path, record: RunRecord | None = None) -> list[Path]:
    """Return the files of the run or export in `directory`, except those that a user added."""
    if is_export(directory):
        paths = [directory / name for name in (EXPORT_RECORD_FILE, GRAPH_FILE, LEXICON_FILE)]
    else:
        run = RunDirectory(directory)
        paths = [directory / RUN_RECORD_FILE, run.metrics, run.tensorboard, run.export]
        paths += [run.checkpoints.directory, run.get_corpus_directory(record or run.read_record())]
    paths.append(directory / "tokenizers")
    return [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]


def has_current_graph(run: RunDirectory) -> bool:
    """Return whether `run.export` is an intact ONNX export of the run's best weights."""
    try:
        record = read_export_record(run.export)
        best = run.checkpoints.list_best_first()[0]
        is_intact = all(read_verified_file(run.export, record, name) for name in record.checksums)
        is_current = record.weights_checksum == best.get_weights_checksum()
        return record.kind == "onnx" and is_intact and is_current
    except OSError, IndexError, UserError:
        return False


def has_current_export(run: RunDirectory, record: RunRecord | None = None) -> bool:
    """Return whether `run.export` has both the graph and the card that `run` would export now."""
    return has_current_graph(run) and read_export_record(run.export).card == create_export_card(
        run, record
    )
