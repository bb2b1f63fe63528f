"""Downloads a job's output without overwriting local changes."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.jobs.records import Job


def compute_metadata_digest(path: Path) -> str:
    """Return a hash of the names, sizes and modification times of the files at or under `path`."""
    files = [file for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    metadata = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(ascii(metadata).encode()).hexdigest()


def download_output(job: Job, output_directory: Path) -> list[Path]:
    """Download the entries of the output of `job` into `output_directory`; return their paths.

    An existing entry is replaced only if it was uploaded to or downloaded from this job, is
    unmodified since, and is not at a later training step than its replacement. Otherwise, raise
    `UserError` and change nothing.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    resolved_directory = output_directory.resolve()
    with tempfile.TemporaryDirectory(prefix=".download-", dir=resolved_directory) as temporary:
        download_directory, backup_directory = Path(temporary, "new"), Path(temporary, "old")
        job.scheduler.download_output(download_directory)
        names = sorted(path.name for path in download_directory.glob("*"))
        if not names:
            raise UserError(f"Job {job.id} has written nothing to checkpoints/ or output/.")
        destinations = [resolved_directory / name for name in names]
        for path in filter(Path.exists, destinations):
            is_unmodified = job.replaceable_digests.get(str(path)) == compute_metadata_digest(path)
            downloaded_step = _read_last_step(download_directory / path.name)
            if not is_unmodified or _read_last_step(path) > downloaded_step:
                raise UserError(
                    f"{output_directory / path.name} was not replaced: it is unrelated to job "
                    f"{job.id}, modified locally, or newer than the job's output. Move it, or "
                    "choose another directory with --out."
                )
        backup_directory.mkdir()
        for path in destinations:
            if path.exists():
                path.rename(backup_directory / path.name)
            (download_directory / path.name).rename(path)
            job.replaceable_digests[str(path)] = compute_metadata_digest(path)
    job.save()
    return [output_directory / name for name in names]


def _read_last_step(run_directory: Path) -> int:
    """Return the last step in the metrics of `run_directory`, or 0 if it has none."""
    step = 0
    metrics_path = run_directory / "metrics.jsonl"
    # The last line may be incomplete while the trainer is running.
    with suppress(OSError, ValueError, KeyError), metrics_path.open("rb") as lines:
        for line in lines:
            step = json.loads(line)["step"]
    return step
