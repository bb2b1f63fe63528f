"""A run's metrics, in `metrics.jsonl` and as TensorBoard scalars."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

from nmt_core.artifacts.progress import Progress
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.fileio.atomic import write_file_atomically

MetricsRow = dict[str, Any]


def read_metrics(path: Path) -> list[MetricsRow]:
    """Return the rows in `path`, up to the first that an interrupted write truncated."""
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            rows.append(json.loads(line))
        except ValueError:
            break
    return rows


class MetricsLog:
    def __init__(self, run: RunDirectory, progress: Progress) -> None:
        """Open the log of `run` without the rows after `progress`, whose steps are repeated."""
        from tensorboard.summary import Writer

        rows = [
            row
            for row in read_metrics(run.metrics)
            if row["step"] <= (progress.validated_step if "dev_chrf" in row else progress.step)
        ]
        self._path = run.metrics
        write_file_atomically(self._path, "".join(json.dumps(row) + "\n" for row in rows).encode())
        shutil.rmtree(run.tensorboard, ignore_errors=True)
        self._summary_writer = Writer(str(run.tensorboard))
        for row in rows:
            self._write_scalars(row)

    def append_row(self, row: MetricsRow) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        self._write_scalars(row)

    def close(self) -> None:
        self._summary_writer.close()

    def _write_scalars(self, row: MetricsRow) -> None:
        for name, value in row.items():
            if name != "step" and value is not None:
                self._summary_writer.add_scalar(name, value, row["step"], wall_time=time.time())
