"""Groups a stream of lines into batches of bounded size, so that memory use is constant."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Queue, ShutDown
from typing import Any, override

# Large enough for the engine to group sentences by length and to use every CPU.
MAX_BATCH_CHARACTERS = 400_000
# The size of a line in addition to its text, in characters. It bounds batches of blank lines.
LINE_OVERHEAD = 40


def estimate_line_size(line: str) -> int:
    """Return the size that `line` counts towards `BATCH_CHARACTERS`."""
    return len(line) + LINE_OVERHEAD


def batch_lines(lines: Iterable[str]) -> Iterator[list[str]]:
    """Yield consecutive `lines` in batches, each ending when it reaches `BATCH_CHARACTERS`."""
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += estimate_line_size(line)
        if size >= MAX_BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class StreamingBatchReader:
    """Reads `lines` in a background thread. Each batch has the lines read since the last one."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._queue = _BatchQueue(maxsize=MAX_BATCH_CHARACTERS)
        self._error: Exception | None = None
        threading.Thread(target=self._enqueue_lines, args=[lines], daemon=True).start()

    def __iter__(self) -> Iterator[list[str]]:
        with suppress(ShutDown):
            while True:
                yield self._queue.get()
        if self._error:
            raise self._error

    def _enqueue_lines(self, lines: Iterable[str]) -> None:
        try:
            for line in lines:
                self._queue.put(line)
        except Exception as error:
            self._error = error
        finally:
            self._queue.shutdown()


class _BatchQueue(Queue[Any]):
    """`put` takes one line, `get` returns all queued lines, and `maxsize` is in characters."""

    @override
    def _init(self, maxsize: int) -> None:
        self._lines: list[str] = []
        self._size = 0

    @override
    def _qsize(self) -> int:
        return self._size

    @override
    def _put(self, item: str) -> None:
        self._lines.append(item)
        self._size += estimate_line_size(item)

    @override
    def _get(self) -> list[str]:
        lines, self._lines, self._size = self._lines, [], 0
        return lines
