"""Detects rows whose translation is offset by a few rows, from windowed length correlation.

The length of a sentence predicts that of its translation. In a shifted range, the correlation
of the two sides peaks at a nonzero offset. The first differences of the lengths are correlated,
so that a trend, as in a corpus sorted by length, does not raise the correlation at every offset.
Sorted lengths vary little, so the word count and a final question mark are correlated too.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_OFFSET = 8
WINDOW_ROWS = 8
BLOCK_ROWS = 16_384
# The correlation by which a window must favor an offset to extend a shifted range.
MIN_WINDOW_GAIN = 0.05
# The lead of the best offset over the second best, times the square root of the row count.
MIN_SIGNIFICANCE = 3.5
_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
_MEASURE_COUNT = 3


class Shift(NamedTuple):
    start_row: int  # counted from 0
    row_count: int
    offset: int  # the index of a target minus that of its source


class ShiftDetector:
    """Finds the shifted ranges of a stream of rows, holding the lengths of one block at a time."""

    def __init__(self) -> None:
        self.row_count = 0
        self._lengths: list[int] = []
        self._shifts: list[Shift] = []

    def observe_rows(self, rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield `rows` unchanged, and record the measures of each side."""
        lengths = self._lengths
        for row in rows:
            for text in row:
                lengths += len(text), text.count(" "), text.endswith(_QUESTION_MARKS)
            if len(lengths) == 2 * _MEASURE_COUNT * BLOCK_ROWS:
                self._analyze_block()
            yield row

    def find_shifts(self) -> list[Shift]:
        """Return the shifted ranges of the rows observed so far, in order."""
        self._analyze_block()
        return self._shifts

    def _analyze_block(self) -> None:
        lengths = np.array(self._lengths, np.float32).reshape(-1, 2, _MEASURE_COUNT)
        self._lengths.clear()
        for shift in sorted(_find_shifts(lengths)):
            start_row = self.row_count + shift.start_row
            previous = self._shifts[-1] if self._shifts else None
            if (
                previous
                and previous.offset == shift.offset
                and start_row - previous.start_row - previous.row_count < BLOCK_ROWS // 8
            ):
                row_count = start_row + shift.row_count - previous.start_row
                self._shifts[-1] = previous._replace(row_count=row_count)
            else:
                self._shifts.append(shift._replace(start_row=start_row))
        self.row_count += len(lengths)


def _find_shifts(lengths: NDArray[np.float32]) -> Iterator[Shift]:
    """Yield, for each offset, the range that favors it most, if that is significant."""
    if len(lengths) <= 2 * WINDOW_ROWS:
        return
    correlations = _correlate_windows(lengths)
    for index, offset in enumerate(range(-MAX_OFFSET, MAX_OFFSET + 1)):
        gains = correlations[index] - correlations[MAX_OFFSET].clip(min=0) - MIN_WINDOW_GAIN
        # The contiguous windows with the greatest sum of gains.
        totals = np.concatenate([[0], gains.cumsum()])
        end = int((totals - np.minimum.accumulate(totals)).argmax())
        if not offset or not end:
            continue
        start = int(totals[:end].argmin())
        means = correlations[:, start:end].mean(axis=1)
        row_count = (end - start) * WINDOW_ROWS
        if (means[index] - np.delete(means, index).max()) * row_count**0.5 > MIN_SIGNIFICANCE:
            yield Shift(start * WINDOW_ROWS, row_count, offset)


def _correlate_windows(lengths: NDArray[np.float32]) -> NDArray[np.float32]:
    """Map [rows, sides, measures] lengths to [offsets, windows] cosine similarities."""
    differences = np.diff(np.log1p(lengths), axis=0)
    row_count = len(differences) // WINDOW_ROWS * WINDOW_ROWS
    padded_targets = np.pad(differences[:, 1], ((MAX_OFFSET, MAX_OFFSET), (0, 0)))

    def normalize_windows(side: NDArray[np.float32]) -> NDArray[np.float32]:
        windows = side[:row_count].reshape(row_count // WINDOW_ROWS, -1)
        return windows / np.sqrt(np.vecdot(windows, windows) + 1e-9)[:, None]

    sources = normalize_windows(differences[:, 0])
    return np.stack(
        [
            np.vecdot(sources, normalize_windows(padded_targets[start:]))
            for start in range(2 * MAX_OFFSET + 1)
        ]
    )
