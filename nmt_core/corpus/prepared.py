"""A prepared directory: cleaned text, tokenizers and token IDs, with a manifest written last."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import Literal, Self

import msgspec

from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig
from nmt_core.corpus.parts import CorpusPart, compute_part_weights
from nmt_core.corpus.selection import Split
from nmt_core.corpus.store import PairStore, SequenceStore
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.reading import read_lines
from nmt_core.formats.reading import DropReason, Pair
from nmt_core.text.directions import Direction
from nmt_core.text.tokenizers import Tokenizers

CORPUS_MANIFEST_FILE = "corpus.json"
TOKENIZER_DIRECTORY = "tokenizers"
STAGING_PREFIX = "unfinished-corpus-"
SIDES = ("source", "target")


class PreparationReport(msgspec.Struct, frozen=True):
    """Counts of input pairs. `pairs_read` equals `pairs_kept` plus the sum of `dropped`."""

    pairs_read: int
    pairs_kept: int
    dropped: dict[DropReason, int]
    train: int
    dev: int
    test: int


class CorpusManifest(msgspec.Struct, frozen=True):
    # Version 2 has tagged sources, which a reader must not take for pairs of one direction.
    format_version: Literal[1, 2] = msgspec.field(name="format")
    fingerprint: str
    reading: ReadingConfig
    selection: SelectionConfig
    text: TextConfig
    corpus_sizes: list[int]
    report: PreparationReport
    file_sizes: dict[str, int]
    rules_version: int = 1
    parts: list[CorpusPart] = []  # empty in a corpus that was prepared before parts existed


def is_prepared(directory: Path) -> bool:
    return (directory / CORPUS_MANIFEST_FILE).is_file()


def get_text_paths(directory: Path, split: str) -> list[Path]:
    """Return the source and target text files of `split`: "train", "dev" or "test"."""
    return [directory / f"{split}.{side}" for side in SIDES]


class PreparedCorpus:
    """The output of `prepare`. The languages in `reading` are those of its first direction."""

    def __init__(self, directory: Path, manifest: CorpusManifest) -> None:
        self.directory = directory
        self.fingerprint = manifest.fingerprint
        self.reading = manifest.reading
        self.selection = manifest.selection
        self.text = manifest.text
        self.corpus_sizes = manifest.corpus_sizes
        self.report = manifest.report
        self.rules_version = manifest.rules_version
        self.parts = manifest.parts or _infer_parts(manifest)
        self.directions = list(
            dict.fromkeys(part.direction for part in self.parts if part.pair_counts[Split.TRAIN])
        )

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Open `directory`. Raise `UserError` if its manifest or a file size is invalid."""
        if any(directory.glob(f"{STAGING_PREFIX}*")) and not is_prepared(directory):
            raise UserError(f"Preparing {directory} was interrupted. Run `nmt prepare` again.")
        if not is_prepared(directory):
            raise UserError(
                f"{directory} is not a directory made by `nmt prepare`: it has no "
                f"{CORPUS_MANIFEST_FILE}. Give the paths of the corpus files."
            )
        manifest_path = directory / CORPUS_MANIFEST_FILE
        try:
            manifest = msgspec.json.decode(manifest_path.read_bytes(), type=CorpusManifest)
        except msgspec.DecodeError as error:
            raise UserError(
                f"Invalid manifest {manifest_path}: {error}. Prepare the corpus in a new directory."
            ) from None
        for name, expected_size in manifest.file_sizes.items():
            path = directory / name
            if not path.is_file() or path.stat().st_size != expected_size:
                raise UserError(
                    f"{path} is missing or has changed: expected {expected_size:,} bytes. "
                    "Run `nmt prepare` again, with --overwrite."
                )
        return cls(directory, manifest)

    @cached_property
    def tokenizers(self) -> Tokenizers:
        return Tokenizers.load(self.directory / TOKENIZER_DIRECTORY)

    @cached_property
    def train(self) -> PairStore:
        return PairStore(
            SequenceStore.open(self.directory / "source", self.tokenizers.source.size),
            SequenceStore.open(self.directory / "target", self.tokenizers.target.size),
        )

    def get_direction_tag(self, direction: Direction) -> str | None:
        return next(part.direction_tag for part in self.parts if part.direction == direction)

    def get_tag_ids(self, part: CorpusPart) -> list[int]:
        return [self.tokenizers.source.tag_ids[tag] for tag in part.tags]

    def check_weights(self, weights: Sequence[float]) -> None:
        """Raise `UserError` unless `weights` is empty or has a number for each input corpus."""
        count = len({part.corpus_index for part in self.parts if not part.is_back_translated})
        has_synthetic = any(part.is_back_translated for part in self.parts)
        raise_user_error_if(
            len(weights) not in (0, count, count + has_synthetic),
            f"--weights has {len(weights)} numbers, but the number of corpora in {self.directory} "
            f"is {count}. Give one for each corpus that it was prepared from.",
        )

    def compute_weights(self, selection: SelectionConfig) -> list[float]:
        """Return the passes per epoch over each range of `corpus_sizes`."""
        parts = [part for part in self.parts if part.pair_counts[Split.TRAIN]]
        return compute_part_weights(parts, selection.weights, selection.direction_temperature)

    def select_train(self, direction: Direction) -> PairStore:
        """Return the training pairs of `direction` that are not back-translated, without tags."""
        if not any(part.tags for part in self.parts):
            return self.train
        ranges = self._find_ranges(Split.TRAIN, direction)
        tag_count = int(self.get_direction_tag(direction) is not None)
        return PairStore(
            self.train.source.select_ranges(ranges, tag_count),
            self.train.target.select_ranges(ranges),
        )

    def read_dev_pairs(self, direction: Direction | None = None) -> list[Pair]:
        return list(self.iterate_pairs(Split.DEV, direction))

    def read_test_pairs(self, direction: Direction | None = None) -> list[Pair]:
        return list(self.iterate_pairs(Split.TEST, direction))

    def iterate_pairs(self, split: Split, direction: Direction | None = None) -> Iterator[Pair]:
        """Yield the pairs of `direction`, by default the first, except back-translated ones."""
        paths = get_text_paths(self.directory, split.file_stem)
        pairs, index = map(Pair, *map(read_lines, paths), strict=True), 0
        for rows in self._find_ranges(split, direction or self.directions[0]):
            yield from islice(pairs, rows.start - index, rows.stop - index)
            index = rows.stop

    def _find_ranges(self, split: Split, direction: Direction) -> list[slice]:
        ends = accumulate(part.pair_counts[split] for part in self.parts)
        return [
            slice(end - part.pair_counts[split], end)
            for part, end in zip(self.parts, ends, strict=True)
            if part.direction == direction and not part.is_back_translated
        ]


def _infer_parts(manifest: CorpusManifest) -> list[CorpusPart]:
    """A manifest without parts has one direction, whose first corpus has all held-out pairs."""
    direction = Direction(manifest.reading.source_lang, manifest.reading.target_lang)
    dev_count, test_count = manifest.report.dev, manifest.report.test
    return [
        CorpusPart(
            direction=direction,
            pair_counts=(size, 0, 0) if index else (size, dev_count, test_count),
            corpus_index=index,
        )
        for index, size in enumerate(manifest.corpus_sizes)
    ]
