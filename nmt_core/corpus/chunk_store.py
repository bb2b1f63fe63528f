"""The state of each input corpus during preparation."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from nmt_core.config.options import SelectionConfig, TextConfig
from nmt_core.corpus import chunks
from nmt_core.corpus.chunks import ParallelLines
from nmt_core.corpus.prepared import get_text_paths
from nmt_core.corpus.readers import drop_empty_rows, open_corpus
from nmt_core.corpus.selection import (
    STORED_SPLITS,
    Hashes,
    Split,
    SplitAssignments,
    assign_held_out_splits,
    check_drop_rate,
    choose_split_side,
    drop_duplicates,
    drop_overlap,
)
from nmt_core.corpus.workers import WorkerPool
from nmt_core.errors import raise_user_error_if
from nmt_core.formats.layout import check_shifts
from nmt_core.formats.reading import DropReason, ReadOptions, ReadStatistics
from nmt_core.formats.shifts import ShiftDetector
from nmt_core.text.cleaning import clean_text
from nmt_core.text.directions import Direction

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_SECONDS = 10


class CorpusInput:
    """One input corpus, with the counts of its kept and dropped pairs."""

    def __init__(
        self, paths: Sequence[Path], options: ReadOptions, selection: SelectionConfig
    ) -> None:
        self.paths = paths
        self.name = " and ".join(map(str, paths))
        self.options = options
        self.selection = selection
        self.statistics = ReadStatistics()
        self.pair_counts = Counter[Split]()
        self.direction = Direction(None, None)  # known once all inputs have been read

    @property
    def dropped(self) -> Counter[DropReason]:
        return self.statistics.dropped

    def read_split(self, split: Split, max_pairs: int | None = None) -> Iterator[tuple[str, str]]:
        """Yield the first `max_pairs` pairs, then raise `UserError` if they are misaligned."""
        rows, self.statistics = open_corpus(self.paths, self.options, split)
        detector = ShiftDetector()
        is_accepted = self.selection.accept_misaligned or self.paths[0].is_dir()
        if not is_accepted and self.options.rules_version > 1:
            rows = detector.observe_rows(rows)
        yield from islice(drop_empty_rows(rows, self.dropped), max_pairs)
        check_shifts(self.paths, detector)


class PredefinedSplits(CorpusInput):
    """The pairs of --dev, and the dev and test splits of DATA if it is a prepared directory."""

    def __init__(
        self,
        data_paths: Sequence[Path],
        dev_paths: Sequence[Path],
        options: ReadOptions,
        selection: SelectionConfig,
        text_config: TextConfig,
    ) -> None:
        super().__init__(dev_paths or data_paths, options, selection)
        self._lines: dict[Split, ParallelLines] = {split: ([], []) for split in STORED_SPLITS}
        if dev_paths or data_paths[0].is_dir():
            self._add_pairs(Split.DEV, self.read_split(Split.DEV), text_config)
        if dev_paths:
            check_drop_rate(self.name, self.pair_counts[Split.DEV], self.dropped)
        if data_paths[0].is_dir() and (options.rules_version > 1 or not dev_paths):
            prepared = CorpusInput(data_paths, options, selection)
            self._add_pairs(Split.TEST, prepared.read_split(Split.TEST), text_config)

    def _add_pairs(
        self, split: Split, pairs: Iterator[tuple[str, str]], text_config: TextConfig
    ) -> None:
        for pair in pairs:
            source, target = (clean_text(side, text_config) for side in pair)
            if source and target:
                self._lines[split][0].append(source)
                self._lines[split][1].append(target)
                self.pair_counts[split] += 1
            else:
                self.dropped[DropReason.EMPTY] += 1

    def hash_held_out(self, side_count: int) -> Hashes:
        """Return the hashes of the sources, and of the targets if `side_count` is 2."""
        sides = (side for sides in self._lines.values() for side in sides[:side_count])
        return chunks.hash_lines(line for side in sides for line in side)

    def write_text_files(self, directory: Path, is_reversed: bool) -> None:
        """Append to the text files of every split in `directory`, creating them if necessary."""
        for split, sides in self._lines.items():
            contents = [chunks.encode_lines(side) for side in sides]
            append_text(directory, split, contents[::-1] if is_reversed else contents)


class ChunkStore(CorpusInput):
    """One training corpus, stored on disk as cleaned chunks."""

    def write_chunks(self, path_stem: Path, text_config: TextConfig, pool: WorkerPool) -> None:
        """Read and clean the corpus, and write it to `path_stem`.0, `path_stem`.1 and so on."""
        self._chunk_sizes: dict[Path, int] = {}
        hashes = [bytearray(), bytearray()]  # by side
        self._side_character_counts = np.zeros(2, np.int64)
        tasks = chunks.split_into_chunks(self.read_split(Split.TRAIN, self.selection.max_pairs))
        clean_chunk = partial(chunks.clean_chunk, text_config, self.selection)
        progress = ProgressLogger("Read")
        for index, chunk in enumerate(pool.map_tasks(clean_chunk, tasks)):
            path = path_stem.with_suffix(f".{index}")
            path.write_bytes(chunk.content)
            self._chunk_sizes[path] = len(chunk.source_hashes)
            hashes[0] += chunk.source_hashes.tobytes()
            hashes[1] += chunk.target_hashes.tobytes()
            self._side_character_counts += chunk.character_counts
            self.dropped.update(chunk.dropped)
            progress.add_pairs(len(chunk.source_hashes))
        self._assignments = np.full(sum(self._chunk_sizes.values()), Split.TRAIN, np.uint8)
        self._hashes = [np.frombuffer(side, np.uint64) for side in hashes]
        if not self.selection.keep_duplicates:
            count = drop_duplicates(chunks.combine_hashes(*self._hashes), self._assignments)
            self.dropped[DropReason.DUPLICATE] += count

    def hold_out_pairs(self, dev_size: int, side: int | None = None) -> None:
        """Sample the dev and test splits by the sentences of `side`, or of the more suitable."""
        if side is None:
            hashes = choose_split_side(self._hashes, self._side_character_counts.tolist())
        else:
            hashes = self._hashes[side]
        assign_held_out_splits(hashes, self._assignments, dev_size, self.selection.test_size)

    def hash_held_out(self, side_count: int) -> Hashes:
        """Return the hashes of the held-out sources, and of their targets if `side_count` is 2."""
        mask = (self._assignments == Split.DEV) | (self._assignments == Split.TEST)
        return np.concatenate([hashes[mask] for hashes in self._hashes[:side_count]])

    def drop_overlap(self, held_out: Hashes, splits: Sequence[Split], side_count: int) -> None:
        """Drop the pairs of `splits` whose source, or either of 2 sides, is in `held_out`."""
        for hashes in self._hashes[:side_count]:
            count = drop_overlap(hashes, held_out, self._assignments, splits)
            self.dropped[DropReason.DEV_OVERLAP] += count

    def check_drop_rate(self) -> None:
        check_drop_rate(self.name, int((self._assignments != Split.DROPPED).sum()), self.dropped)

    def finish_splits(self) -> None:
        """Release the hashes, and estimate the size of the remaining text."""
        del self._hashes
        self.check_split_size(Split.TRAIN, int((self._assignments == Split.TRAIN).sum()))
        kept_fraction = (self._assignments != Split.DROPPED).mean()
        self.character_count = int(self._side_character_counts.sum() * kept_fraction)

    def check_split_size(self, split: Split, pair_count: int) -> None:
        """Raise `UserError` if `pair_count`, the size of `split`, is 0."""
        raise_user_error_if(
            not pair_count,
            f"{self.name} has too few distinct sentences: the {split.file_stem} split would be "
            "empty. Add more pairs, or give --dev.",
        )

    def iterate_chunks(self) -> Iterator[tuple[Path, SplitAssignments]]:
        """Yield the path of each chunk, with the split assignments of its pairs."""
        start = 0
        for path, size in self._chunk_sizes.items():
            yield path, self._assignments[start : start + size]
            start += size


class ProgressLogger:
    """Logs a running pair count every `PROGRESS_INTERVAL_SECONDS`."""

    def __init__(self, verb: str) -> None:
        self._verb, self._pair_count, self._last_log_time = verb, 0, time.monotonic()

    def add_pairs(self, pair_count: int) -> None:
        self._pair_count += pair_count
        if time.monotonic() - self._last_log_time > PROGRESS_INTERVAL_SECONDS:
            log.info("%s %s pairs.", self._verb, f"{self._pair_count:,}")
            self._last_log_time = time.monotonic()


def append_text(directory: Path, split: Split, sides: Sequence[bytes]) -> None:
    """Append `sides`, the source and target lines, to the text files of `split`."""
    for path, content in zip(get_text_paths(directory, split.file_stem), sides, strict=True):
        with path.open("ab") as file:
            file.write(content)
