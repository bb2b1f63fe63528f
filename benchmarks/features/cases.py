"""The inputs of the benchmark cases, and the table rows that they return."""

import random
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs

CORPUS_SIZES = 2_000, 50_000
HEADER = """| feature | interface | small | large | growth | peak MB |
|---|---|--:|--:|--:|--:|"""


class Cost(NamedTuple):
    size: int  # of the input
    seconds: float
    megabytes: float


class Row(NamedTuple):
    feature: str
    interface: str
    costs: list[Cost]  # on the small input, and on the large one if there is one
    remark: str = ""

    def __str__(self) -> str:
        small, large = self.costs[0], self.costs[-1]
        cells = [f"{seconds:.3g} s" for _, seconds, _ in self.costs]
        if len(self.costs) == 1:
            cells += [self.remark, ""]
        else:
            cells = [f"{c.size:,} in {cell}" for c, cell in zip(self.costs, cells, strict=True)]
            # Above 1, the time grows faster than the input.
            cells.append(f"{large.seconds / small.seconds * small.size / large.size:.2f}")
        peak = max(small.megabytes, large.megabytes)
        cells.append(f"{peak:,.0f}" if peak else "")
        return f"| {' | '.join([self.feature, self.interface, *cells])} |"


class Inputs:
    def __init__(self, directory: Path, data: list[Path], long_path: Path, model: Path) -> None:
        self.directory, self.model = directory, model
        pairs = list(read_pairs(data, ReadingConfig()))
        self.pairs = random.Random(0).sample(pairs, CORPUS_SIZES[-1])
        self.short = [pair.source for pair in self.pairs]
        self.long = long_path.read_text().splitlines()

    def write_lines(self, name: str, lines: Iterable[str]) -> Path:
        (self.directory / name).write_text("".join(f"{line}\n" for line in lines))
        return self.directory / name

    def write_corpus(self, size: int) -> Path:
        return self.write_lines(f"{size}.txt", map("\t".join, self.pairs[:size]))


def call_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
