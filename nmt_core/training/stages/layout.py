"""The `stages` directory of a run, and the record of what its stages were asked to do."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec

from nmt_core.artifacts.records import encode_json, read_record
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.corpus.prepared import get_text_paths
from nmt_core.fileio.atomic import write_file_atomically

STAGE_DIRECTORY = "stages"


class Method(StrEnum):
    BACK_TRANSLATION = "back-translation"
    DISTILLATION = "distillation"


class StageRecord(msgspec.Struct, frozen=True, kw_only=True):
    """`stages.json`. Paths are absolute, and let a resume omit the arguments."""

    format: int
    identity: str  # random, and the same in every copy of this run
    method: Method
    corpora: list[list[str]]
    dev_paths: list[str]
    base_path: str | None  # --init-from
    teacher_paths: list[str]
    digests: dict[str, str | None]  # of the inputs that must not change, by their description
    options: dict[str, Any]  # those that the user set, without the mirror and the machine's
    temperature: float  # of the reverse model's sampling
    # Defaults of the student that are fixed when the run starts, and where they come from.
    student_options: dict[str, Any] = {}
    starts_from_teacher: bool = False
    mirror: str | None = None
    mirror_owner: str | None = None  # as in `RunRecord`
    seconds: float = 0.0  # wall-clock time of the completed work
    is_reverse_finished: bool = False
    dropped: dict[str, int] = {}  # line counts by reason
    synthetic_pair_count: int | None = None  # None until the synthetic corpus is complete


class StageDirectory:
    """The files of the stages that precede the training of `run`."""

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.path = run.path / STAGE_DIRECTORY
        self.record_path = self.path / "stages.json"
        self.reverse = RunDirectory(self.path / "reverse")
        self.inputs = self.path / "inputs.tsv"  # each line to translate, and its reference if any
        self.translations = self.path / "translations"
        self.synthetic_paths = get_text_paths(self.path, "synthetic")
        self.dev_paths = get_text_paths(self.path, "dev")

    def exists(self) -> bool:
        return self.record_path.is_file()

    def read_record(self) -> StageRecord:
        return read_record(self.record_path, StageRecord)

    def write_record(self, record: StageRecord) -> None:
        write_file_atomically(self.record_path, encode_json(record))

    def update_record(self, **changes: Any) -> None:
        self.write_record(msgspec.structs.replace(self.read_record(), **changes))

    def get_chunk_path(self, index: int) -> Path:
        return self.translations / f"{index:06}.tsv"

    def list_text_files(self) -> list[Path]:
        """Return the existing text files. Each is written once, and never changes."""
        paths = [self.inputs, *self.dev_paths, *sorted(self.translations.glob("*.tsv"))]
        return [path for path in (*paths, *self.synthetic_paths) if path.is_file()]
