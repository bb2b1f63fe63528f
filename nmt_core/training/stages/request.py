"""The arguments of a staged run, and their comparison with those that it was started with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from nmt_core.artifacts.exports import is_export, read_export_record
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.merging import MACHINE_DEFAULTS
from nmt_core.config.options import (
    Config,
    LimitsConfig,
    Options,
    ReadingConfig,
    RoutineConfig,
    SelectionConfig,
    format_flag,
)
from nmt_core.corpus.prepare import compute_fingerprint
from nmt_core.errors import raise_user_error_if
from nmt_core.training.stages.layout import Method, StageRecord
from nmt_core.training.training_request import TrainingRequest

CORPUS_INPUT, MONOLINGUAL_INPUT, TEACHER_INPUT = "corpus or dev set", "monolingual text", "teacher"
MUTABLE_OPTIONS = {*LimitsConfig.__struct_fields__, *RoutineConfig.__struct_fields__}
FILTER_OPTIONS = {"max_length", "max_length_ratio", "keep_duplicates"}
FILE_OPTIONS = {
    *ReadingConfig.__struct_fields__,
    *SelectionConfig.__struct_fields__,
} - FILTER_OPTIONS


@dataclass(frozen=True)
class StageRequest:
    training: TrainingRequest
    monolingual_paths: list[Path]
    teacher_paths: list[Path]
    temperature: float | None = None  # None if the user set none

    @property
    def method(self) -> Method | None:
        """None for an ordinary run, or for a resume that omits the arguments of its stages."""
        if self.teacher_paths:
            return Method.DISTILLATION
        return Method.BACK_TRANSLATION if self.monolingual_paths else None

    @cached_property
    def digests(self) -> dict[str, str | None]:
        """The digest of each kind of input, or None if the request omits it."""
        training, monolingual = self.training, self.monolingual_paths
        corpus_digest = training.fingerprint if training.corpora else None
        if not training.corpora and training.dev_paths and self.teacher_paths:
            corpus_digest = compute_fingerprint([training.dev_paths])
        return {
            CORPUS_INPUT: corpus_digest,
            MONOLINGUAL_INPUT: compute_fingerprint([monolingual]) if monolingual else None,
            TEACHER_INPUT: compute_teacher_digest(self.teacher_paths),
        }

    def get_stored_arguments(self) -> dict[str, Any]:
        """Return the fields of a `StageRecord` that hold paths and options."""
        training = self.training
        transient_names = {*MACHINE_DEFAULTS, "mirror"}
        return {
            "corpora": list(map(_format_paths, training.corpora)),
            "dev_paths": _format_paths(training.dev_paths),
            "base_path": str(training.base_path.resolve()) if training.base_path else None,
            "teacher_paths": _format_paths(self.teacher_paths),
            "options": {k: v for k, v in training.options.items() if k not in transient_names},
        }


def compute_teacher_digest(paths: list[Path]) -> str | None:
    """Identify the weights of the models in `paths`. A run and its export are the same model."""
    checksums = [
        read_export_record(path).weights_checksum
        if is_export(path)
        else RunDirectory(path).load_best_weights()[0].get_weights_checksum()
        for path in paths
    ]
    return " ".join(checksums) or None


def apply_stage_resume(
    name: object, record: StageRecord, config: Config, request: StageRequest
) -> StageRecord:
    """Return `record` with the paths, limits and routine of `request`, and reject other changes.

    Args:
        name: The location of `record`, for error messages.
        record: The stored record.
        config: The values of the options that `record` lacks.
        request: The arguments of the resume.
    """
    remedy = "to resume it, or give another location."
    raise_user_error_if(
        request.method not in (None, record.method),
        f"{name} was started for {record.method}, not {request.method}. "
        f"Repeat its first command {remedy}",
    )
    for description, digest in request.digests.items():
        raise_user_error_if(
            digest not in (None, record.digests[description]),
            f"{name} was started with another {description}. Give the original {remedy}",
        )
    stored = config.get_options() | Config.validate_options(record.student_options | record.options)
    stored["monolingual_temperature"] = record.temperature
    requested = dict(request.training.options)
    if request.temperature is not None:
        requested["monolingual_temperature"] = request.temperature
    conflicts = "; ".join(
        f"{format_flag(option)} was {stored[option]} and is now {value}"
        for option, value in requested.items()
        if option not in MUTABLE_OPTIONS and stored[option] != value
    )
    raise_user_error_if(
        conflicts,
        f"{name} was started with other settings: {conflicts}. Omit these options {remedy}",
    )
    arguments = request.get_stored_arguments()
    options = record.options | select_mutable_options(arguments.pop("options"))
    # An input that the run was started without cannot be added, and an omitted one is kept.
    paths = {key: value for key, value in arguments.items() if value and getattr(record, key)}
    return replace(record, options=options, **paths)


def restore_training_request(record: StageRecord, current_options: Options) -> TrainingRequest:
    """Return the request that `record` stores, with the machine options of `current_options`."""
    machine_options = {k: v for k, v in current_options.items() if k in MACHINE_DEFAULTS}
    return TrainingRequest(
        [list(map(Path, paths)) for paths in record.corpora],
        list(map(Path, record.dev_paths)),
        Config.validate_options(record.options) | machine_options,
        Path(record.base_path) if record.base_path else None,
    )


def check_stored_corpus(run: RunDirectory, record: StageRecord, request: TrainingRequest) -> None:
    """Raise `UserError` unless the files of the restored `request` still have their content."""
    raise_user_error_if(
        not all(path.exists() for path in request.paths)
        or request.fingerprint != record.digests[CORPUS_INPUT],
        f"The corpus of {run.path} is no longer in {', '.join(map(str, request.paths))}. "
        "Give the DATA that the run was started with.",
    )


def select_filter_options(selection: SelectionConfig) -> dict[str, Any]:
    return {name: getattr(selection, name) for name in FILTER_OPTIONS}


def omit_file_options(options: Options) -> dict[str, Any]:
    """Omit the options that describe the user's files, and so do not apply to generated ones."""
    return {name: value for name, value in options.items() if name not in FILE_OPTIONS}


def select_mutable_options(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in MUTABLE_OPTIONS}


def _format_paths(paths: list[Path]) -> list[str]:
    # A link is not resolved, because the suffix of its own name selects the format.
    return [str(path.absolute()) for path in paths]
