"""An ordered parallel map over a stream of tasks, with bounded memory."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any, Self

from nmt_core.runtime.machine import get_cpu_count

# Fewer tasks finish in this process before the workers would have started.
MIN_PARALLEL_TASKS = 8
# The single process that reads the input cannot keep more workers busy.
MAX_WORKERS = 16


class WorkerPool:
    """A process pool that starts on first use.

    It uses loky: fork is unsafe once TensorFlow has threads, and multiprocessing's spawn method
    would execute the user's main module again.
    """

    def __init__(self) -> None:
        self._executor: Any = None
        self._worker_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown()

    def map_tasks[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task in order, with about two pending per worker."""
        tasks = iter(tasks)
        first_tasks = list(islice(tasks, MIN_PARALLEL_TASKS))
        if len(first_tasks) < MIN_PARALLEL_TASKS:
            yield from map(function, first_tasks)
            return
        self._start_executor()
        pending: deque[Future[Result]] = deque()
        for task in chain(first_tasks, tasks):
            pending.append(self._executor.submit(function, task))
            if len(pending) > 2 * self._worker_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _start_executor(self) -> None:
        import loky

        if not self._executor:
            self._worker_count = min(get_cpu_count(), MAX_WORKERS)
            self._executor = loky.ProcessPoolExecutor(
                self._worker_count,
                initializer=_initialize_worker,
                initargs=(os.getpid(),),
                env={"OPENBLAS_NUM_THREADS": "1"},
            )


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent dies, even by SIGKILL."""

    def monitor_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=monitor_parent, daemon=True).start()
