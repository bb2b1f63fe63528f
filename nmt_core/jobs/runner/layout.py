"""Paths relative to the job directory, which is the runner's working directory."""

from pathlib import Path

WORK_DIRECTORY = Path("work")  # The snapshot and the inputs; the command's working directory.
OUTPUT_DIRECTORY = Path("output")
OUTPUT_LINK_NAMES = ("checkpoints", "output")  # Symlinks in WORK_DIRECTORY to OUTPUT_DIRECTORY.
SPEC_PATH = Path("job.json")
STATE_PATH = Path("state.json")
CONSTRAINTS_PATH = Path("constraints.txt")
LOG_PATH = Path("log")
# Locked while the supervisor runs. Unlike a stored process ID, a lock does not survive a reboot.
LOCK_PATH = Path("lock")
# Creating this file stops the job, from any host that mounts the job directory.
STOP_REQUEST_PATH = Path("stop")
# Deleted before the final state is written, so that the write succeeds on a full disk.
RESERVED_SPACE_PATH = Path("reserve")
