"""Translates the inputs of a staged run in resumable chunks, and filters the results."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, count, takewhile
from pathlib import Path
from typing import NamedTuple, Protocol

from nmt_core.fileio.atomic import open_atomic, write_file_atomically
from nmt_core.fileio.reading import read_lines
from nmt_core.formats.reading import Pair
from nmt_core.training.stages.layout import StageDirectory

log = logging.getLogger(__name__)

CHUNK_LINE_COUNT = 2000


class InputRow(NamedTuple):
    text: str
    reference: str  # empty for monolingual text


class PairGenerator(Protocol):
    """What back-translation and distillation do differently."""

    def translate_rows(self, rows: Sequence[InputRow], first_line: int) -> list[str]:
        """Return a single-line translation of each row, or "" where the model failed.

        The result depends on the arguments alone. `first_line` is the number of the first row.
        """

    def create_pair(self, row: InputRow, translation: str) -> Pair | str:
        """Return the training pair for `row`, or the reason to drop it."""


def translate_chunks(stages: StageDirectory, generator: PairGenerator) -> Iterator[None]:
    """Write each missing chunk of translations, and yield after it so that the caller may stop."""
    stages.translations.mkdir(exist_ok=True)
    line_count = sum(1 for _ in read_lines(stages.inputs))
    for index, rows in enumerate(batched(read_inputs(stages), CHUNK_LINE_COUNT, strict=False)):
        if not (path := stages.get_chunk_path(index)).exists():
            start = index * CHUNK_LINE_COUNT
            results = zip(rows, generator.translate_rows(rows, start + 1), strict=True)
            content = "".join(f"{row.text}\t{translation}\n" for row, translation in results)
            write_file_atomically(path, content.encode())
            log.info("Translated %s of %s lines.", f"{start + len(rows):,}", f"{line_count:,}")
            yield


def write_synthetic_corpus(
    stages: StageDirectory, generator: PairGenerator
) -> tuple[int, Counter[str]]:
    """Write the pairs of the existing chunks. Return their number, and the drops by reason."""
    paths = takewhile(Path.exists, map(stages.get_chunk_path, count()))
    translations = (line.partition("\t")[2] for path in paths for line in read_lines(path))
    pair_count, dropped = 0, Counter[str]()
    source_path, target_path = stages.synthetic_paths
    with open_atomic(source_path) as source_file, open_atomic(target_path) as target_file:
        for row in read_inputs(stages):
            translation = next(translations, None)
            pair = generator.create_pair(row, translation or "")
            if isinstance(pair, str):
                dropped["not translated within --max-minutes" if translation is None else pair] += 1
            else:
                source_file.write(f"{pair.source}\n".encode())
                target_file.write(f"{pair.target}\n".encode())
                pair_count += 1
    return pair_count, dropped


def read_inputs(stages: StageDirectory) -> Iterator[InputRow]:
    return (InputRow(*line.split("\t")) for line in read_lines(stages.inputs))
