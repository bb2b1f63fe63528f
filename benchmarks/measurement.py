"""Measures the wall-clock time and the peak memory of a subprocess."""

import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, NamedTuple, NoReturn

from nmt_core.runtime.machine import has_bfloat16

NMT_COMMAND = (sys.executable, "-m", "nmt_core")
PRECISIONS = ["bf16", "fp32"] if has_bfloat16() else ["fp32"]


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory of the main process
    stdout: str
    stderr: str


class MeasuredProcess:
    """A subprocess that starts on construction. If it fails, the benchmark exits."""

    def __init__(self, *command: object, cwd: Path | None = None) -> None:
        self._arguments = list(map(str, command))
        self._stdout, self._stderr = (tempfile.TemporaryFile("a+") for _ in range(2))  # noqa: SIM115
        self._start_time = time.perf_counter()
        self._process = subprocess.Popen(
            self._arguments,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
        )
        # A child's ru_maxrss starts from the size of its parent, so poll /proc instead.
        self._peak_megabytes = 0.0
        threading.Thread(target=self._poll_memory, daemon=True).start()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start_time

    @property
    def stderr(self) -> str:
        return _read_from_start(self._stderr)

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._process.poll() is not None:
                self._exit_with_error()
            time.sleep(0.05)

    def wait_for_exit(self, stop_signal: signal.Signals | None = None) -> Measurement:
        """Send `stop_signal`, if any, and wait. Without one, the exit status must be 0."""
        if stop_signal:
            self._process.send_signal(stop_signal)
        self._process.wait()
        seconds = self.seconds
        if self._process.returncode and not stop_signal:
            self._exit_with_error()
        with self._stdout, self._stderr:
            stdout = _read_from_start(self._stdout)
            return Measurement(seconds, self._peak_megabytes, stdout, self.stderr)

    def _poll_memory(self) -> None:
        with suppress(OSError, IndexError):
            while True:
                time.sleep(0.01)
                self._peak_megabytes = read_memory_megabytes("VmHWM", self._process.pid)

    def _exit_with_error(self) -> NoReturn:
        sys.exit(f"{' '.join(self._arguments)} failed:\n{self.stderr[-3000:]}")


def measure_command(*command: object, cwd: Path | None = None) -> Measurement:
    return MeasuredProcess(*command, cwd=cwd).wait_for_exit()


def read_memory_megabytes(field: Literal["VmHWM", "RssAnon"], pid: int | str = "self") -> float:
    """Return the peak (`VmHWM`) or current anonymous (`RssAnon`) resident memory. Linux only."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024


def _read_from_start(file: IO[str]) -> str:
    file.seek(0)
    return file.read()
