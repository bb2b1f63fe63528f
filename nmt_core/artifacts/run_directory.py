"""The run directory: its layout, its record and its writer lock."""

import errno
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from nmt_core.artifacts.calibration import Calibration
from nmt_core.artifacts.checkpoints import MODEL_ARCHIVE, Arrays, Checkpoint, Checkpoints
from nmt_core.artifacts.records import encode_json, read_record
from nmt_core.artifacts.versions import VersionEntry
from nmt_core.config.options import Config
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.errors import UserError
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.text.directions import Direction, select_direction
from nmt_core.text.orthography import Orthography
from nmt_core.text.tokenizers import Tokenizers

DEFAULT_RUN, DEMO_RUN = Path("checkpoints/model"), Path("checkpoints/demo")
RUN_RECORD_FILE, LOCK_FILE = "run.json", "trainer.lock"


class ModelCard(msgspec.Struct, frozen=True, kw_only=True):
    """The inference metadata of a run or an export, for its first direction and any others."""

    source_lang: str | None
    target_lang: str | None
    # The 99.9th percentile of the training sources, in tokens.
    max_source_length: int = msgspec.field(name="longest_source")
    length_ratio: float  # target tokens per source token; the maximum of all directions
    beam: int = msgspec.field(name="beam")
    tokenizers_checksum: str
    orthography: Orthography = msgspec.field(default=Orthography(), name="habits")
    calibration: Calibration | None = None  # of the confidence; None selects the default
    source_tag: str | None = None  # the token that selects this direction
    other_cards: tuple[ModelCard, ...] = msgspec.field(default=(), name="other_directions")

    @classmethod
    def join_directions(cls, cards: Sequence[ModelCard]) -> ModelCard:
        """The inverse of `split_directions`."""
        return msgspec.structs.replace(cards[0], other_cards=tuple(cards[1:]))

    @property
    def direction(self) -> Direction:
        return Direction(self.source_lang, self.target_lang)

    def split_directions(self) -> dict[Direction, ModelCard]:
        """Return a card for each direction, which describes that direction alone."""
        cards = msgspec.structs.replace(self, other_cards=()), *self.other_cards
        return {card.direction: card for card in cards}

    def select_direction(self, source_lang: str | None, target_lang: str | None) -> ModelCard:
        """Return the card of the direction that the codes identify, or raise `UserError`."""
        cards = self.split_directions()
        return cards[select_direction(list(cards), Direction(source_lang, target_lang))]


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    identity: str  # random, and the same in every copy of this run
    fingerprint: str  # of the corpus
    # None if the corpus is inside the run directory.
    external_corpus_directory: str | None = msgspec.field(name="prepared_folder")
    init_from: str | None  # the absolute path of the run or export that is fine-tuned
    card: ModelCard
    config: Config
    # The absolute path of the one copy of this run that writes to `config.routine.mirror`.
    mirror_owner: str | None = None
    corpus_rules_version: int = 1  # `rules_version` of the corpus, to prepare it again identically
    version_history: tuple[VersionEntry, ...] = ()
    base_identity: str | None = None  # of the model in `init_from`, to detect its replacement


def read_run_record(path: Path) -> RunRecord:
    """Read a `run.json`. An option that it lacks gets the value that it was trained with."""
    return read_record(path, RunRecord, _migrate_run_record)


def _migrate_run_record(record: RunRecord, stored_values: dict[str, Any]) -> RunRecord:
    stored_options = stored_values["config"].get("training", {})
    options = {name: 0 for name in ("polish", "augmentation") if name not in stored_options}
    return msgspec.structs.replace(record, config=record.config.with_options(options))


def compute_tokenizer_checksum(tokenizers: Tokenizers) -> str:
    return hashlib.sha256(b"".join(tokenizers.models)).hexdigest()


def load_tokenizers(model_directory: Path, card: ModelCard) -> Tokenizers:
    """Load the tokenizers of a run or an export, and verify their checksum against `card`."""
    tokenizer_directory = model_directory / "tokenizers"
    tokenizers = Tokenizers.load(tokenizer_directory)
    checksum = compute_tokenizer_checksum(tokenizers)
    if checksum != card.tokenizers_checksum:
        raise UserError(
            f"Tokenizer checksum mismatch in {tokenizer_directory}: expected "
            f"{card.tokenizers_checksum[:12]}, got {checksum[:12]}. "
            "Restore the tokenizer files used for training."
        )
    return tokenizers


class RunDirectory:
    """The files of the run at `path`. An optional `record` avoids reading `run.json` again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.corpus = path / "corpus"
        self.export = path / "export"
        self.metrics = path / "metrics.jsonl"
        self.tensorboard = path / "tensorboard"
        self.checkpoints = Checkpoints(path / "checkpoints")

    def exists(self) -> bool:
        return (self.path / RUN_RECORD_FILE).is_file()

    def find_record(self) -> RunRecord | None:
        return self.read_record() if self.exists() else None

    def read_record(self) -> RunRecord:
        if not self.exists():
            problem = f"has no {RUN_RECORD_FILE}" if self.path.exists() else "does not exist"
            raise UserError(
                f"{self.path} is not a run directory: it {problem}. "
                "Give a directory that `nmt train` created."
            )
        return read_run_record(self.path / RUN_RECORD_FILE)

    def write_record(self, record: RunRecord) -> None:
        write_file_atomically(self.path / RUN_RECORD_FILE, encode_json(record))

    def load_tokenizers(self, record: RunRecord | None = None) -> Tokenizers:
        return load_tokenizers(self.path, (record or self.read_record()).card)

    def get_corpus_directory(self, record: RunRecord) -> Path:
        return Path(record.external_corpus_directory or self.corpus)

    def find_corpus(self, record: RunRecord) -> PreparedCorpus | None:
        """Return the run's corpus, or None if it is missing, incomplete or was replaced."""
        try:
            corpus = self.open_corpus(record)
        except UserError:
            return None
        actual = corpus.fingerprint, compute_tokenizer_checksum(corpus.tokenizers)
        return corpus if actual == (record.fingerprint, record.card.tokenizers_checksum) else None

    def has_corpus(self, record: RunRecord) -> bool:
        return self.find_corpus(record) is not None

    def open_corpus(self, record: RunRecord | None = None) -> PreparedCorpus:
        return PreparedCorpus.open(self.get_corpus_directory(record or self.read_record()))

    def load_best_weights(self) -> tuple[Checkpoint, Arrays]:
        best = self.checkpoints.load_first(
            self.checkpoints.list_best_first, lambda item: (item, item.load_arrays(MODEL_ARCHIVE))
        )
        if best is None:
            raise UserError(f"{self.path} has no intact checkpoint yet. Resume its training.")
        return best

    def check_is_run_directory(self) -> None:
        """Raise `UserError` unless `path` is new, empty, or has a run's record or lock file."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give --out a new directory.")
        if not self.exists() and not (self.path / LOCK_FILE).exists() and any(self.path.glob("*")):
            raise UserError(
                f"{self.path} contains other files and is not a run directory. "
                "Give --out a new directory."
            )

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the exclusive writer lock, if the file system supports locks."""
        import filelock  # Slow to import, and translation does not need it.

        self.check_is_run_directory()
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK_FILE, timeout=0, fallback_to_soft=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another trainer is using {self.path}. Stop it, or give --out another directory."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        try:
            yield
        except UserError:
            if is_new and not self.exists():  # A rejected request leaves no directory.
                shutil.rmtree(self.path, ignore_errors=True)
            raise
        finally:
            lock.release()
