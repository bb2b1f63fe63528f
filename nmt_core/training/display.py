"""Training progress output: a progress bar on a terminal, and log messages elsewhere."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from nmt_core.artifacts.metrics import MetricsRow
from nmt_core.formats.reading import Pair

log = logging.getLogger(__name__)

SAMPLE_COUNT = 3
MIN_LOG_INTERVAL_SECONDS = 5


@contextmanager
def show_progress_messages(is_enabled: bool) -> Iterator[None]:
    """Print the package's INFO messages to stderr, if `is_enabled`, and then restore its logger.

    This does nothing if the application handles INFO messages or has set the package's level.
    """
    logger = logging.getLogger("nmt_core")
    is_configured = logger.level or (logger.isEnabledFor(logging.INFO) and logger.hasHandlers())
    if not is_enabled or is_configured:
        yield
        return
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [_ProgressHandler(logger)], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.handlers, logger.propagate = handlers, propagate


class _ProgressHandler(logging.Handler):
    """Prints INFO records, and handles the others as `logger` did at the time of construction."""

    def __init__(self, logger: logging.Logger) -> None:
        super().__init__()
        self._original = logging.Logger(logger.name, logger.getEffectiveLevel())
        self._original.handlers = logger.handlers
        self._original.parent, self._original.propagate = logger.parent, logger.propagate

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            # A progress bar or a notebook replaces `sys.stderr`, so look it up for each record.
            logging.StreamHandler(sys.stderr).emit(record)
        elif record.levelno >= self._original.level:
            self._original.callHandlers(record)


class ProgressDisplay:
    """Reports steps and validations.

    Args:
        initial_fraction: The completed fraction of the run before this call.
        allows_bar: Whether to draw a progress bar if stderr is a terminal.
    """

    def __init__(self, initial_fraction: float, allows_bar: bool) -> None:
        self._console = Console(stderr=True)
        self._has_bar = allows_bar and self._console.is_terminal and log.isEnabledFor(logging.INFO)
        columns = BarColumn(bar_width=20), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, refresh_per_second=2)
        self._task = self._bar.add_task("compiling the first step", total=None)
        self._start_time, self._initial_fraction = time.monotonic(), initial_fraction
        self._last_log_time = -math.inf

    def open_bar(self) -> AbstractContextManager[object]:
        return self._bar if self._has_bar else nullcontext()

    def show_step(self, row: MetricsRow, completed_fraction: float | None) -> None:
        """Show `row`, and the remaining time unless `completed_fraction` is unknown."""
        text = (
            f"step {row['step']}  epoch {row['epoch']:.1f}  loss {row['loss']:.3f}  "
            f"{row['tokens_per_second']:,.0f} tokens/s"
        )
        now = time.monotonic()
        if completed_fraction and completed_fraction > self._initial_fraction:
            run_seconds = (now - self._start_time) / (completed_fraction - self._initial_fraction)
            remaining_seconds = run_seconds * max(0, 1 - completed_fraction)
            text += f"  {timedelta(seconds=round(remaining_seconds))} left"
        total = 1 if completed_fraction else None
        self._bar.update(self._task, description=text, completed=completed_fraction, total=total)
        if not self._has_bar and now - self._last_log_time >= MIN_LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            log.info("%s", text)

    def show_validation(self, row: MetricsRow, pairs: list[Pair], translations: list[str]) -> None:
        """Show the dev scores in `row`, and a sample of the `translations` of `pairs`."""
        lines = [
            f"step {row['step']}  dev BLEU {row['dev_bleu']:.2f}  chrF {row['dev_chrf']:.2f}  "
            f"loss {row['dev_loss']:.3f}  accuracy {row['dev_accuracy']:.1%}"
        ]
        lines += (
            f"    {key.removeprefix('dev_chrf/')}  chrF {chrf:.2f}"
            for key, chrf in row.items()
            if key.startswith("dev_chrf/")
        )
        stride = math.ceil(len(pairs) / SAMPLE_COUNT)
        samples = list(zip(pairs, translations, strict=True))[::stride]
        lines += (f"    {pair.source}  ->  {translation}" for pair, translation in samples)
        if self._has_bar:
            self._console.out("\n".join(lines), highlight=False)
        else:
            log.info("%s", "\n".join(lines))
