"""Shares the cores among concurrent requests, and cancels the work of abandoned ones.

Each job runs the text pipeline in its own thread. Its searches are split into work units of
about `UNIT_SECONDS`, so that other jobs and cancellation take effect between units.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from time import perf_counter
from typing import Any

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.term_automaton import TermConstraints
from nmt_core.inference.engine import Engine, Hypothesis, SampleKey, TokenSequences
from nmt_core.runtime.machine import get_cpu_count
from nmt_core.translation.pipeline import uses_worker_threads

UNIT_SECONDS = 0.1
# Each decoding step has a fixed cost, so smaller units would take little less time.
MIN_UNIT_TOKENS = 100

type NBestLists = list[list[Hypothesis]]

_cancellation: ContextVar[threading.Event] = ContextVar("cancellation")


async def run_job[Result](function: Callable[[], Result]) -> Result:
    """Call `function` in a new thread. If cancelled, it stops before its next work unit."""
    cancellation, context = threading.Event(), copy_context()
    context.run(_cancellation.set, cancellation)
    context.run(uses_worker_threads.set, False)  # They would bypass the pool of work units.
    # In a shared pool, a short job would wait for long ones to finish.
    executor = ThreadPoolExecutor(1)
    future = asyncio.get_running_loop().run_in_executor(executor, context.run, function)
    executor.shutdown(wait=False)
    try:
        await asyncio.wait([future])
    except asyncio.CancelledError:
        cancellation.set()
        # The request counts towards the queue limits until its thread has ended.
        await asyncio.gather(future, return_exceptions=True)
        raise
    return future.result()


class ScheduledEngine:
    """An `Engine` that runs the searches of `engine` in work units.

    A search of one unit starts at once, in the calling thread. The units of longer searches are
    interleaved on one thread per core.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._tokens_per_second = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def search(
        self,
        sources: TokenSequences,
        config: SearchConfig,
        attention: bool | Sequence[bool] = False,
        sample_keys: Sequence[SampleKey] | None = None,
        constrained: bool = True,
        terms: Sequence[TermConstraints] | None = None,
    ) -> NBestLists:
        """See `Engine.search`.

        Raises:
            CancelledError: If the calling job is cancelled.
        """
        cancellation = _cancellation.get(threading.Event())
        results: NBestLists = [[] for _ in sources]

        def search_unit(indices: list[int]) -> None:
            if cancellation.is_set():
                raise CancelledError
            rows = [sources[index] for index in indices]
            keys = sample_keys and [sample_keys[index] for index in indices]
            row_terms = terms and [terms[index] for index in indices]
            flags = attention if isinstance(attention, bool) else [attention[i] for i in indices]
            start_time = perf_counter()
            n_best_lists = self.engine.search(rows, config, flags, keys, constrained, row_terms)
            self._record_speed(sum(map(len, rows)), perf_counter() - start_time)
            for index, hypotheses in zip(indices, n_best_lists, strict=True):
                results[index] = hypotheses

        pending: deque[Future[None]] = deque()
        for indices in self._iterate_units(sources):
            if len(indices) == len(sources):
                search_unit(indices)
                break
            pending.append(_get_unit_pool().submit(search_unit, indices))
            # The pool's queue is FIFO, so this bound makes concurrent jobs alternate.
            if len(pending) > get_cpu_count():
                pending.popleft().result()
        for future in pending:
            future.result()
        return results

    def _iterate_units(self, sources: TokenSequences) -> Iterator[list[int]]:
        """Yield the source indices of each unit. Similar lengths make efficient batches."""
        indices: list[int] = []
        token_count = 0
        for index in sorted(range(len(sources)), key=lambda index: -len(sources[index])):
            token_count += len(sources[index])
            max_tokens = max(MIN_UNIT_TOKENS, self._tokens_per_second * UNIT_SECONDS)
            if indices and token_count > max_tokens:
                yield indices
                indices, token_count = [], len(sources[index])
            indices.append(index)
        if indices:
            yield indices

    def _record_speed(self, token_count: int, seconds: float) -> None:
        """Update the moving average. The time of a very small search is mostly fixed cost."""
        if 2 * token_count >= MIN_UNIT_TOKENS:
            self._tokens_per_second += (token_count / seconds - self._tokens_per_second) / 4


@cache
def _get_unit_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_cpu_count())
