"""A job's directory on its target."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from nmt_core.errors import UserError
from nmt_core.jobs.file_selection import link_sendable_files
from nmt_core.jobs.runner.layout import OUTPUT_DIRECTORY
from nmt_core.jobs.transport import Transport, quote_directory


class JobDirectory:
    """The directory `jobs/{name}` on the target of `transport`. It need not exist yet."""

    def __init__(self, transport: Transport, name: str) -> None:
        self.transport = transport
        self.name = name
        self.path = transport.get_root_directory() / "jobs" / name

    def upload_snapshot(
        self, snapshot_directory: Path, output_directory: Path, previous_job_name: str | None
    ) -> None:
        """Create the directory with mode 700, and remove it if the upload fails.

        Args:
            snapshot_directory: The local directory that contains `work` and `runner`.
            output_directory: The job's initial output, such as runs to resume.
            previous_job_name: A job on the same target. Files that it has are copied from there.
        """
        self.transport.check_python_version()
        output_path = self.path / OUTPUT_DIRECTORY
        parent, path, output = map(quote_directory, (self.path.parent, self.path, output_path))
        self.transport.run_script(f"mkdir -p {parent} && mkdir -m 700 {path} {output}")
        try:
            self._upload_files(snapshot_directory, self.path, previous_job_name)
            self._upload_files(output_directory, output_path)
        except BaseException:
            # A partial upload is indistinguishable from a complete one, and may fill the disk.
            with suppress(UserError):
                self.transport.run_script(f"rm -rf {path}")
            raise

    def replace_runner(self, runner_directory: Path) -> None:
        """Upload `runner_directory` to an ended job. An interrupted upload keeps the old runner."""
        self.transport.run_script("chmod 700 . && rm -rf runner.new && mkdir runner.new", self.path)
        self._upload_files(runner_directory, self.path / "runner.new")
        self.transport.run_script("rm -rf runner && mv runner.new runner", self.path)

    def download_output(self, destination: Path) -> None:
        """Copy the job's output directory into the local `destination`."""
        self.check_exists()
        self.transport.download_directory(self.path / OUTPUT_DIRECTORY, destination)

    def check_exists(self) -> None:
        """Raise `MissingJobDirectoryError` unless the directory exists."""
        self.transport.run_script("true", self.path)

    def _upload_files(
        self, source: Path, destination: PurePosixPath, basis_name: str | None = None
    ) -> None:
        # `destination` gets the mode of `link_directory`, which is 700.
        with link_sendable_files(source) as link_directory:
            self.transport.upload_directory(link_directory, destination, basis_name)
