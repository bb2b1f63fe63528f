"""Dynamic batching of concurrent short requests."""

import asyncio
from functools import partial
from typing import NamedTuple

from nmt_core.server.scheduling import run_job
from nmt_core.translation.postprocessing import Candidate
from nmt_core.translation.streams import estimate_line_size
from nmt_core.translation.translator import Translator

# Both are in characters, from estimate_line_size.
MAX_SHORT_REQUEST_SIZE = 1000
MAX_BATCH_SIZE = 10_000

Results = list[list[Candidate]]


class QueuedRequest(NamedTuple):
    lines: list[str]
    options: tuple[int, bool]  # n_best, alignments
    future: asyncio.Future[Results]


class RequestBatcher:
    """Batches the short requests that arrive during the previous batch, with no added delay."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator
        self._queue: list[QueuedRequest] = []
        self._worker: asyncio.Task[None] | None = None

    async def translate(self, lines: list[str], n_best: int, alignments: bool) -> Results:
        """Return up to `n_best` candidates per line. A long request is a job of its own."""
        if not is_short_request(lines):
            return await self._translate_lines(lines, n_best, alignments)
        request = QueuedRequest(lines, (n_best, alignments), asyncio.Future())
        self._queue.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._process_queue())
        return await request.future

    async def _translate_lines(self, lines: list[str], n_best: int, alignments: bool) -> Results:
        translate = self._translator.translate_in_detail
        return await run_job(partial(translate, lines, alignments, n_best=n_best))

    async def _process_queue(self) -> None:
        while batch := self._dequeue_batch():
            lines = [line for request in batch for line in request.lines]
            try:
                results = iter(await self._translate_lines(lines, *batch[0].options))
            except Exception as error:
                for request in batch:
                    if not request.future.cancelled():
                        request.future.set_exception(error)
                continue
            for request in batch:
                own_results = [next(results) for _ in request.lines]
                if not request.future.cancelled():
                    request.future.set_result(own_results)

    def _dequeue_batch(self) -> list[QueuedRequest]:
        """Dequeue the oldest request, and as many with the same options as fit in a batch."""
        queue = [request for request in self._queue if not request.future.cancelled()]
        batch, self._queue, size = [], [], 0
        for request in queue:
            if request.options == queue[0].options and size < MAX_BATCH_SIZE:
                batch.append(request)
                size += sum(map(estimate_line_size, request.lines))
            else:
                self._queue.append(request)
        return batch


def is_short_request(lines: list[str]) -> bool:
    return sum(map(estimate_line_size, lines)) <= MAX_SHORT_REQUEST_SIZE
