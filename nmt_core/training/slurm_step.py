"""Assigns an address and GPUs to each task of a Slurm step, for multi-worker training.

Slurm does not tell a task which ports are free, nor which GPUs the other tasks see. So each task
writes its address and GPUs to a file in a shared directory, and reads the files of the others.
No node list is parsed: its syntax differs between Slurm's releases.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from nmt_core.errors import UserError
from nmt_core.fileio.atomic import report_write_errors, write_file_atomically

JOIN_TIMEOUT_SECONDS = 600
POLL_INTERVAL_SECONDS = 0.2


class SlurmTask(msgspec.Struct, frozen=True):
    host: str
    port: int
    gpu_count: int
    # The node-wide IDs of the GPUs that the task sees. A cgroup renumbers CUDA_VISIBLE_DEVICES.
    gpu_ids: str


class Worker(NamedTuple):
    rank: int
    addresses: list[str]  # Of all workers, indexed by rank.
    gpu_indices: range  # Indices into the GPUs that are visible to this task.


def get_task_count() -> int:
    """Return the number of tasks that `srun` started, or 1 outside a step."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


@contextmanager
def join_step(gpu_count: int, shared_directory: Path) -> Iterator[Worker]:
    """Wait for all tasks and yield this task's worker, which must connect inside the block.

    Args:
        gpu_count: The number of GPUs that are visible to this task.
        shared_directory: A writable directory that all nodes mount.
    """
    rank = int(os.environ["SLURM_PROCID"])
    step_keys = "SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID"
    step_name = "-".join([".nmt-slurm", *(os.environ.get(key, "0") for key in step_keys)])
    paths = [shared_directory / f"{step_name}-{index}.json" for index in range(get_task_count())]
    with socket.socket() as reservation:
        # While this socket is bound, the kernel assigns its port to no other job. It never listens,
        # so TensorFlow's server, which also sets SO_REUSEADDR, can bind the port.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("", 0))
        host, port = os.environ["SLURMD_NODENAME"], reservation.getsockname()[1]
        task = SlurmTask(host, port, gpu_count, os.environ.get("SLURM_STEP_GPUS", ""))
        _write_task(task, paths[rank])
        tasks = _read_tasks(paths)
        addresses = [f"{each.host}:{each.port}" for each in tasks]
        yield Worker(rank, addresses, _assign_gpus(tasks, rank))
    # Only a successful connection shows that all tasks have read the file. Keep it on errors.
    paths[rank].unlink()


def _write_task(task: SlurmTask, path: Path) -> None:
    try:
        with report_write_errors(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(path, msgspec.json.encode(task))
    except UserError as error:
        raise UserError(
            f"{error} The tasks of a Slurm step exchange their addresses in "
            f"{path.parent.absolute()}, so it must be writable."
        ) from None


def _read_tasks(paths: list[Path]) -> list[SlurmTask]:
    directory = paths[0].parent
    deadline = time.monotonic() + JOIN_TIMEOUT_SECONDS
    # NFS caches a failed lookup by name, so the directory is listed instead.
    while missing_paths := set(paths).difference(directory.iterdir()):
        if time.monotonic() > deadline:
            raise UserError(
                f"Slurm tasks {sorted(map(paths.index, missing_paths))} did not join within "
                f"{JOIN_TIMEOUT_SECONDS} seconds. Check their output, and that all nodes share "
                f"{directory.absolute()}."
            )
        time.sleep(POLL_INTERVAL_SECONDS)
    return [msgspec.json.decode(path.read_bytes(), type=SlurmTask) for path in paths]


def _assign_gpus(tasks: list[SlurmTask], rank: int) -> range:
    """Divide GPUs among the tasks that see them. TensorFlow needs one count for all workers."""
    groups = [(task.host, task.gpu_ids) for task in tasks]
    gpus_per_task, index = min(
        (task.gpu_count // groups.count(groups[index]), index) for index, task in enumerate(tasks)
    )
    if not gpus_per_task and any(task.gpu_count for task in tasks):
        raise UserError(
            f"Slurm node {tasks[index].host} has {tasks[index].gpu_count} GPU(s) for "
            f"{groups.count(groups[index])} task(s). Request --gpus-per-task=1, or fewer tasks."
        )
    start = groups[:rank].count(groups[rank]) * gpus_per_task
    return range(start, start + gpus_per_task)
