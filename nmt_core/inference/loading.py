"""Locates and loads run directories, exports and ensembles of them."""

import logging
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import asdict

from nmt_core.artifacts.exports import (
    GRAPH_FILE,
    LEXICON_FILE,
    ExportRecord,
    is_export,
    read_export_record,
    read_verified_file,
)
from nmt_core.artifacts.run_directory import (
    DEFAULT_RUN,
    ModelCard,
    RunDirectory,
    RunRecord,
    load_tokenizers,
)
from nmt_core.config.options import SearchConfig
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.inference.engine import Engine, EngineName, LoadedModel
from nmt_core.text.tokenizers import Tokenizers

if TYPE_CHECKING:
    from nmt_core.inference.tensorflow_engine import Network

log = logging.getLogger(__name__)

PRETRAINED_MODEL_PATH = Path(__file__).parent.parent / "pretrained" / "en-fr"

type ModelPath = str | os.PathLike[str]
# One model, the members of an ensemble, or, if None or empty, the default model.
type ModelPaths = ModelPath | Sequence[ModelPath] | None


class _Member(NamedTuple):
    """A model whose metadata has been read."""

    path: Path
    card: ModelCard
    tokenizers: Tokenizers
    run_record: RunRecord | None  # None for an export


class _ExportFiles(NamedTuple):
    record: ExportRecord
    graph: bytes
    lexicon: bytes | None


def resolve_model_name(name: ModelPath) -> Path:
    """Return the path that `name` refers to. An existing path hides the built-in model."""
    is_built_in = os.fspath(name) == PRETRAINED_MODEL_PATH.name
    return PRETRAINED_MODEL_PATH if is_built_in and not Path(name).exists() else Path(name)


def find_model(path: ModelPath | None) -> Path:
    """Return the run or export that `path` names, or the default model if it is None."""
    if path is None and DEFAULT_RUN.exists():
        log.info("Using %s.", path := DEFAULT_RUN)
    elif path is None:
        log.info("Using the built-in English-French model. Select another with --model.")
        return PRETRAINED_MODEL_PATH
    path = resolve_model_name(path)
    raise_user_error_if(
        not path.exists(), f"Model {path} does not exist. Give a run directory or an export."
    )
    raise_user_error_if(
        not is_export(path) and not RunDirectory(path).exists(),
        f"{path} is not a model. Give a directory that `nmt train` or `nmt export` created.",
    )
    return path


def find_models(paths: ModelPaths) -> list[Path]:
    """Return the result of `find_model` for each of `paths`."""
    if isinstance(paths, str | os.PathLike):
        return [find_model(paths)]
    return list(map(find_model, paths)) if paths else [find_model(None)]


def find_run(path: ModelPath | None, operation: str) -> RunDirectory:
    """Like `find_model`, but reject an export with a message that names `operation`."""
    path = find_model(path)
    raise_user_error_if(
        is_export(path), f"{path} is an export, but {operation} needs a run directory."
    )
    return RunDirectory(path)


def load_model(paths: ModelPaths, engine: EngineName | None = None) -> LoadedModel:
    """Load a run, an export, or an ensemble of several.

    An ensemble has the text rules, search defaults, calibration and attention of its first member.

    Args:
        paths: As for `find_models`.
        engine: None selects ONNX Runtime if each model has a current export, else TensorFlow.
    """
    raise_user_error_if(
        engine not in (None, "tensorflow", "onnx"),
        f"engine must be 'tensorflow' or 'onnx', got {engine!r}.",
    )
    first, *others = members = list(map(_read_member, find_models(paths)))
    for member in others:
        _check_compatibility(first, member)
    model = assemble_model(first.card, first.tokenizers, _load_engine(members, engine))
    return model if others else model._replace(path=first.path.absolute())


def load_network(run: RunDirectory) -> Network:
    """Load the best checkpoint of `run` into TensorFlow."""
    record = run.read_record()
    return _build_network(run, record, load_tokenizers(run.path, record.card))


def _build_network(run: RunDirectory, record: RunRecord, tokenizers: Tokenizers) -> Network:
    _, weights = run.load_best_weights()  # A missing checkpoint is reported before the slow import.
    from nmt_core.inference.tensorflow_engine import Network

    return Network.from_weights(record, tokenizers, weights)


def _read_member(path: Path) -> _Member:
    """Both engines use a run's card, not its export's, so that they apply the same text rules."""
    record = None if is_export(path) else RunDirectory(path).read_record()
    card = (record or read_export_record(path)).card
    tokenizers = load_tokenizers(path, card)
    if record:
        _warn_if_unfinished(RunDirectory(path))
    return _Member(path, card, tokenizers, record)


def _check_compatibility(first: _Member, other: _Member) -> None:
    first_values, other_values = (
        {"direction": ", ".join(map(str, member.card.split_directions()))}
        | asdict(member.tokenizers.config)
        | {"tokenizer checksum": member.card.tokenizers_checksum[:12]}
        for member in (first, other)
    )
    # These two options matter only through the vocabulary, which the checksum covers.
    del first_values["vocabulary_size"], first_values["min_count"]
    for name, value in first_values.items():
        raise_user_error_if(
            value != other_values[name],
            f"The models of an ensemble need the same directions and tokenizers, but {name} is "
            f"{value} in {first.path} and {other_values[name]} in {other.path}. "
            "Train them on the same corpus with the same text options, and vary --seed.",
        )


def _load_engine(members: list[_Member], engine_name: EngineName | None) -> Engine:
    if engine_name != "tensorflow":
        exports = list(map(_find_export_files, members))
        obstacle = _describe_onnx_obstacle(members, exports)
        if obstacle is None:
            return _create_onnx_engine(list(filter(None, exports)), members[0])
        raise_user_error_if(
            engine_name == "onnx" or not all(member.run_record for member in members), obstacle
        )
    return _create_tensorflow_engine(members)


def _find_export_files(member: _Member) -> _ExportFiles | None:
    """Return the files of `member`. A run has none if its export is missing, stale or corrupt."""
    if member.run_record is None:
        return _read_export_files(member.path)
    run = RunDirectory(member.path)
    with suppress(OSError, IndexError, UserError):  # The trainer may be replacing it concurrently.
        files = _read_export_files(run.export)
        best = run.checkpoints.list_best_first()[0]
        if files.record.weights_checksum == best.get_weights_checksum():
            return files
    return None


def _describe_onnx_obstacle(
    members: list[_Member], exports: list[_ExportFiles | None]
) -> str | None:
    """Return the error message that explains why ONNX Runtime cannot run `members`, or None."""
    paths_by_version = {}
    for member, files in zip(members, exports, strict=True):
        if files is None:
            return (
                f"{member.path} has no export of its best model, which --engine onnx needs. "
                f"Create one: nmt export {member.path} --out {RunDirectory(member.path).export}"
            )
        paths_by_version[files.record.format] = member.path
    oldest, newest = min(paths_by_version), max(paths_by_version)
    if oldest == newest:
        return None
    return (
        f"The exports of an ensemble need the same format version, but {paths_by_version[oldest]} "
        f"has version {oldest} and {paths_by_version[newest]} has version {newest}. "
        "Export the older models again with `nmt export`."
    )


def _warn_if_unfinished(run: RunDirectory) -> None:
    checkpoints = run.checkpoints.list_newest_first()
    if checkpoints and not (progress := checkpoints[0].progress).finished:
        log.warning(
            "%s is unfinished, at step %d. To resume it: nmt train --out %s",
            run.path,
            progress.step,
            shlex.quote(str(run.path)),
        )


def _read_export_files(directory: Path) -> _ExportFiles:
    record = read_export_record(directory)
    raise_user_error_if(
        record.kind != "onnx",
        f"{directory} is a SavedModel for TensorFlow Serving. "
        "Give its run directory or an ONNX export.",
    )
    lexicon = None
    if record.shortlist_breadth:
        lexicon = read_verified_file(directory, record, LEXICON_FILE)
    return _ExportFiles(record, read_verified_file(directory, record, GRAPH_FILE), lexicon)


def _create_onnx_engine(exports: list[_ExportFiles], first: _Member) -> Engine:
    from nmt_core.inference.onnx_engine import create_onnx_engine
    from nmt_core.inference.shortlist import Lexicon, Shortlist

    graph, shortlist = exports[0].graph, None
    if exports[1:]:
        from nmt_core.inference.onnx_ensemble import merge_search_graphs  # This imports onnx.

        graph = merge_search_graphs([files.graph for files in exports])
    lexicons = [Lexicon.from_npz(files.lexicon) for files in exports if files.lexicon]
    if len(lexicons) == len(exports):
        lexicon = Lexicon.from_mean(lexicons) if lexicons[1:] else lexicons[0]
        breadth = max(files.record.shortlist_breadth or 0 for files in exports)
        shortlist = Shortlist(lexicon, breadth, first.tokenizers.config.joint_vocabulary)
    return create_onnx_engine(graph, first.tokenizers, first.card.length_ratio, shortlist)


def _create_tensorflow_engine(members: list[_Member]) -> Engine:
    runs = [find_run(member.path, "--engine tensorflow") for member in members]
    models = [
        _build_network(run, member.run_record or run.read_record(), member.tokenizers).model
        for run, member in zip(runs, members, strict=True)
    ]
    from nmt_core.inference.tensorflow_engine import create_tensorflow_engine

    return create_tensorflow_engine(models, members[0].tokenizers, members[0].card.length_ratio)


def assemble_model(card: ModelCard, tokenizers: Tokenizers, engine: Engine) -> LoadedModel:
    """Combine `engine` and `tokenizers` with the metadata in `card`."""
    return LoadedModel(
        tokenizers=tokenizers,
        engine=engine,
        source_lang=card.source_lang,
        target_lang=card.target_lang,
        search=SearchConfig(beam=card.beam),
        max_source_length=card.max_source_length,
        supports_placeholders=tokenizers.config.tokenizer == "subword",
        orthography=card.orthography,
        calibration=card.calibration,
        card=card,
    )
