"""The user's job records. Each job has a local staging directory with its record and snapshot."""

import secrets
from pathlib import Path

import msgspec

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.jobs.job_directory import JobDirectory
from nmt_core.jobs.job_file import Task
from nmt_core.jobs.scheduler import RunnerScheduler, Scheduler
from nmt_core.jobs.targets import Target, get_state_directory
from nmt_core.jobs.transport import create_transport

RECORD_FILE_NAME = "record.json"


class Job(msgspec.Struct, kw_only=True):
    """The content of record.json. A renamed field must keep its JSON key with `name=`."""

    id: int
    name: str  # The job directory's name. Unique among all launchers that share the target.
    creation_time: str = msgspec.field(name="created")
    project_directory: str = msgspec.field(name="project")
    task: Task
    target_name: str = msgspec.field(name="on")
    target: Target
    # Local paths that `nmt job output` may replace, with their digests at upload or download.
    replaceable_digests: dict[str, str] = msgspec.field(name="replaceable", default_factory=dict)

    @property
    def staging_directory(self) -> Path:
        return get_records_directory() / str(self.id)

    @property
    def directory(self) -> JobDirectory:
        return JobDirectory(create_transport(self.target), self.name)

    @property
    def scheduler(self) -> Scheduler:
        if self.target.sky_resources is None:
            return RunnerScheduler(self.directory)
        from nmt_core.jobs.sky import SkyScheduler  # fsspec is slow to import.

        return SkyScheduler(self.directory)

    def save(self) -> None:
        write_file_atomically(self.staging_directory / RECORD_FILE_NAME, msgspec.json.encode(self))


def get_records_directory() -> Path:
    return get_state_directory() / "records"


def generate_job_name(job_id: int) -> str:
    """Return a job directory name that consists of `job_id` and a random suffix."""
    return f"nmt-{job_id}-{secrets.token_hex(4)}"


def allocate_job_id() -> int:
    """Create the staging directory of a new job, and return its ID."""
    records_directory = get_records_directory()
    records_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    job_id = max((int(path.name) for path in records_directory.glob("[0-9]*")), default=0)
    while True:
        job_id += 1
        try:
            (records_directory / str(job_id)).mkdir(mode=0o700)
        except FileExistsError:  # A concurrent launch allocated this ID.
            continue
        return job_id


def list_jobs() -> list[Job]:
    """Return all recorded jobs, sorted by ID."""
    paths = get_records_directory().glob(f"*/{RECORD_FILE_NAME}")
    jobs = [msgspec.json.decode(path.read_bytes(), type=Job) for path in paths]
    return sorted(jobs, key=lambda job: job.id)


def find_job(job_id: int | None) -> Job:
    """Return the job `job_id`, or the latest job if `job_id` is None."""
    jobs = [job for job in list_jobs() if job_id in (None, job.id)]
    if not jobs:
        raise UserError(
            f"There is no job {job_id}. Run `nmt job status --all` to list the job IDs."
            if job_id is not None
            else "There are no jobs yet. Start one with `nmt job run`."
        )
    return jobs[-1]
