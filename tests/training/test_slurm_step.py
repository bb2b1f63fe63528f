"""Slurm steps on several nodes with GPUs. Each task is a thread, and no worker is started."""

import os
import random
import threading
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import tensorflow as tf

from nmt_core.config.options import RoutineConfig
from nmt_core.errors import UserError
from nmt_core.training.devices import find_devices

NODE_LISTS = {
    "n1": ["n1"],
    "n[1-2]": ["n1", "n2"],
    "n[1-3]": ["n1", "n2", "n3"],
    "gpu[9-10]": ["gpu9", "gpu10"],
    "rack[1-2]n1": ["rack1n1", "rack2n1"],
    "n[08-09],big": ["n08", "n09", "big"],
}
current_task = threading.local()


class TaskEnvironment(ChainMap):
    """The process's environment variables, overridden by those of the current thread's task."""

    def __init__(self, process_variables):
        self.process_variables = process_variables

    @property
    def maps(self):
        return [getattr(current_task, "variables", {}), self.process_variables]


@pytest.fixture
def run_steps(tmp_path, monkeypatch):
    """Run `find_devices` in all tasks of concurrent steps, and return the workers of each."""
    monkeypatch.chdir(tmp_path)

    def create_strategy(resolver):
        current_task.worker = SimpleNamespace(
            addresses=resolver.cluster_spec().job_tasks("worker"),
            rank=resolver.task_id,
            gpus=current_task.gpus,
        )
        assert resolver.num_accelerators()["GPU"] == len(current_task.gpus)
        current_task.barrier.wait(timeout=60)
        return MagicMock(num_replicas_in_sync=len(current_task.worker.addresses))

    def run_task(task, barrier):
        current_task.variables, current_task.gpus = task
        current_task.barrier = barrier
        try:
            find_devices(RoutineConfig(precision="fp32"))
        except UserError:
            raise
        except Exception:
            barrier.abort()
            raise
        return current_task.worker

    def run_concurrent_steps(*steps):
        task_count = sum(map(len, steps))
        barrier = threading.Barrier(task_count)
        with monkeypatch.context() as patch, ThreadPoolExecutor(task_count) as pool:
            patch.setattr(os, "environ", TaskEnvironment(os.environ))
            patch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", create_strategy)
            patch.setattr(tf.config, "get_visible_devices", lambda _: current_task.gpus)
            patch.setattr(
                tf.config,
                "set_visible_devices",
                lambda gpus, _: setattr(current_task, "gpus", gpus),
            )
            futures = [[pool.submit(run_task, task, barrier) for task in step] for step in steps]
            return [[future.result() for future in step] for step in futures]

    return run_concurrent_steps


def create_step(node_list, tasks, job_id=7):
    """Return the variables that srun sets and the GPUs, for each (node index, visible GPU ids)."""
    node_indices = [node_index for node_index, _ in tasks]
    task_counts = [len(list(group)) for _, group in groupby(sorted(node_indices))]
    step = []
    for rank, (node_index, gpu_ids) in enumerate(tasks):
        variables = {
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(gpu_ids)))),
            "SLURM_JOB_ID": job_id,
            "SLURM_STEP_ID": 0,
            "SLURM_STEP_NODELIST": node_list,
            "SLURM_STEP_NUM_TASKS": len(tasks),
            "SLURM_STEP_TASKS_PER_NODE": ",".join(map(str, task_counts)),
            "SLURM_STEP_GPUS": ",".join(map(str, gpu_ids)),
            "SLURM_NODEID": node_index,
            "SLURMD_NODENAME": NODE_LISTS[node_list][node_index],
            "SLURM_PROCID": rank,
        }
        step.append(({name: str(value) for name, value in variables.items()}, list(gpu_ids)))
    return step


@pytest.mark.parametrize(
    ("node_list", "node_indices", "expected_hosts"),
    [
        ("gpu[9-10]", [0, 1], ["gpu9", "gpu10"]),
        ("rack[1-2]n1", [0, 1], ["rack1n1", "rack2n1"]),
        ("n[08-09],big", [0, 1, 2, 0], ["n08", "n09", "big", "n08"]),  # --distribution=cyclic
    ],
)
def test_each_rank_has_the_address_of_its_own_node(
    run_steps, node_list, node_indices, expected_hosts
):
    tasks = [(node_index, [rank]) for rank, node_index in enumerate(node_indices)]
    (workers,) = run_steps(create_step(node_list, tasks))
    for rank, worker in enumerate(workers):
        assert (worker.rank, worker.addresses) == (rank, workers[0].addresses)
    assert [address.split(":")[0] for address in workers[0].addresses] == expected_hosts


@pytest.mark.parametrize(
    ("tasks", "expected_gpus"),
    [
        ([(0, []), (0, []), (1, [])], [[], [], []]),
        ([(0, range(4)), (1, range(4))], [[0, 1, 2, 3], [0, 1, 2, 3]]),
        ([(0, range(4)), (0, range(4)), (1, range(4))], [[0, 1], [2, 3], [0, 1]]),
        ([(0, [0, 1]), (0, [2, 3]), (1, [0, 1])], [[0, 1], [2, 3], [0, 1]]),
        ([(0, range(4)), (1, range(2))], [[0, 1], [0, 1]]),
    ],
    ids=["cpu", "one-task-per-node", "uneven-tasks", "gpus-per-task", "uneven-gpus"],
)
def test_gpus_are_divided_among_tasks(run_steps, tasks, expected_gpus):
    (workers,) = run_steps(create_step("n[1-2]", tasks))
    assert [worker.gpus for worker in workers] == expected_gpus


@pytest.mark.parametrize("seed", range(5))
def test_workers_get_disjoint_gpu_sets_of_equal_size(run_steps, seed):
    generator = random.Random(seed)
    tasks = []
    for node_index in range(3):
        task_count = generator.randint(1, 3)
        tasks += [(node_index, range(generator.randint(task_count, 8)))] * task_count
    generator.shuffle(tasks)
    (workers,) = run_steps(create_step("n[1-3]", tasks))
    used_gpus = [(tasks[worker.rank][0], gpu) for worker in workers for gpu in worker.gpus]
    assert len(set(used_gpus)) == len(used_gpus) > 0
    assert len({len(worker.gpus) for worker in workers}) == 1


def test_more_tasks_than_gpus_is_rejected(run_steps):
    with pytest.raises(UserError, match=r"n1 has 1 GPU\(s\) for 2 task\(s\)"):
        run_steps(create_step("n1", [(0, [0]), (0, [0])]))


def test_concurrent_jobs_on_the_same_nodes_get_different_ports(run_steps):
    steps = [create_step("n[1-2]", [(0, [0]), (1, [0])], job_id) for job_id in (7, 8)]
    first, second = run_steps(*steps)
    assert set(first[0].addresses).isdisjoint(second[0].addresses)


def test_join_timeout_reports_missing_tasks(run_steps, monkeypatch):
    monkeypatch.setattr("nmt_core.training.slurm_step.JOIN_TIMEOUT_SECONDS", 0)
    with pytest.raises(UserError, match=r"tasks \[1\] did not join"):
        run_steps(create_step("n1", [(0, []), (0, [])])[:1])
