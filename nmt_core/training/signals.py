"""Converts SIGTERM and SIGINT to an event that the training loop checks between steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handle_stop_signals(stop_event: threading.Event) -> Iterator[None]:
    """Set `stop_event` on either signal, and restore the previous handlers afterward.

    A second signal has no effect, because Slurm and a job runner often both send one.
    """
    # Python lets only the main thread handle signals.
    on_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGTERM, signal.SIGINT) if on_main_thread else ()
    previous_handlers = {
        number: signal.signal(number, lambda *_: stop_event.set()) for number in signal_numbers
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
