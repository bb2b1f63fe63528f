"""Data parallelism: runs the shards of a batch on CPU cores, GPUs or several hosts."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from nmt_core.config.options import RoutineConfig
from nmt_core.corpus.batches import Batch
from nmt_core.errors import UserError
from nmt_core.runtime.machine import get_cpu_count, get_cpu_shard_count, has_bfloat16
from nmt_core.runtime.tensorflow import tf
from nmt_core.training.slurm_step import get_task_count, join_step

PRECISIONS = {"fp32": tf.float32, "bf16": tf.bfloat16, "fp16": tf.float16}

# Takes one batch per shard and the shared arguments. Returns partial results, to be summed.
DistributedFunction = Callable[..., list[Any]]


class Devices:
    """One machine: a shard per CPU core, or one GPU."""

    is_chief = True
    has_other_workers = False

    def __init__(self, config: RoutineConfig, gpus: Sequence[Any]) -> None:
        self.on_gpu = bool(gpus)
        self.uses_xla = self.on_gpu or config.xla
        self.shard_count = 1 if self.uses_xla else get_cpu_shard_count()
        self.precision = (
            _select_fastest_precision(gpus) if config.precision == "auto" else config.precision
        )
        self.dtype = PRECISIONS[self.precision]

    def __str__(self) -> str:
        cpu = f"the CPU ({get_cpu_count()} core{'s' * (get_cpu_count() > 1)})"
        return f"{'the GPU' if self.on_gpu else cpu} in {self.precision}"

    def distribute_function(self, function: Callable[..., Any]) -> DistributedFunction:
        """Wrap `function(source_ids, target_ids, *arguments)` to run on all shards."""
        # A single shard runs on the calling thread, whose `tf.device` scope then applies.
        map_shards = ThreadPoolExecutor(self.shard_count).map if self.shard_count > 1 else map
        return lambda shards, *arguments: list(
            map_shards(lambda shard: function(*shard, *arguments), shards)
        )

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each of `values` over all workers. This is also a barrier."""
        return list(values)


class ReplicatedDevices(Devices):
    """Several devices, perhaps on several hosts.

    Each host keeps one copy of the weights and applies the same summed gradient to it.
    """

    def __init__(self, config: RoutineConfig, gpus: Sequence[Any], strategy: Any) -> None:
        super().__init__(config, gpus)
        self._strategy = strategy
        self.shard_count = strategy.num_replicas_in_sync
        self.is_chief = strategy.extended.should_checkpoint
        self.has_other_workers = self.shard_count > len(strategy.extended.worker_devices)

        @tf.function(autograph=False)
        def reduce_max(values: tf.Tensor) -> tf.Tensor:
            gathered_values = strategy.gather(strategy.run(tf.identity, [values[None]]), axis=0)
            return tf.reduce_max(gathered_values, 0)

        self._reduce_max = reduce_max

    def __str__(self) -> str:
        return f"{self.shard_count} {'GPUs' if self.on_gpu else 'CPU devices'} in {self.precision}"

    def distribute_function(self, function: Callable[..., Any]) -> DistributedFunction:
        def run_replica(*arguments: Any) -> Any:
            # A collective sums in its input dtype, so cast to float32.
            results = tf.nest.map_structure(lambda x: tf.cast(x, tf.float32), function(*arguments))
            return tf.distribute.get_replica_context().all_reduce("SUM", results)

        # XLA needs a trace for each shape; otherwise one trace handles all shapes.
        @tf.function(autograph=False, reduce_retracing=not self.uses_xla)
        def run_and_sum(shard: Batch, *arguments: Any) -> Any:
            results = self._strategy.run(run_replica, (*shard, *arguments))
            return self._strategy.experimental_local_results(results)[0]

        def run_shards(shards: list[Batch], *arguments: Any) -> list[Any]:
            local_shards = self._strategy.experimental_distribute_values_from_function(
                lambda replica: Batch(*map(tf.constant, shards[replica.replica_id_in_sync_group]))
            )
            return [run_and_sum(local_shards, *arguments)]

        return run_shards

    def all_reduce_max(self, *values: float) -> list[float]:
        if not self.has_other_workers:
            return list(values)
        return self._reduce_max(tf.constant(values, tf.float64)).numpy().tolist()


def find_gpus(config: RoutineConfig) -> list[Any]:
    """Return this host's GPUs that `config.device` allows."""
    if config.device == "cpu" and tf.config.get_visible_devices("GPU"):
        tf.config.set_visible_devices([], "GPU")
    gpus = tf.config.get_visible_devices("GPU")
    if config.device == "gpu" and not gpus:
        raise UserError(
            "--device is gpu, but TensorFlow finds none. Check that `nvidia-smi` lists a GPU, "
            "and that nmt-core's `gpu` extra is installed."
        )
    return gpus


def find_devices(config: RoutineConfig, shared_directory: Path = Path()) -> Devices:
    """Return the devices to train on. All tasks of a Slurm step must see `shared_directory`."""
    gpus = find_gpus(config)
    if "TF_CONFIG" in os.environ:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        return ReplicatedDevices(config, gpus, tf.distribute.MultiWorkerMirroredStrategy(resolver))
    if get_task_count() > 1:
        return _create_slurm_replicas(config, gpus, shared_directory)
    devices = tf.config.list_logical_devices("GPU" if gpus else "CPU")
    if len(devices) > 1:
        return ReplicatedDevices(config, gpus, tf.distribute.MirroredStrategy(devices))
    return Devices(config, gpus)


def _create_slurm_replicas(
    config: RoutineConfig, gpus: Sequence[Any], shared_directory: Path
) -> ReplicatedDevices:
    with join_step(len(gpus), shared_directory) as worker:
        gpus = [gpus[index] for index in worker.gpu_indices]
        tf.config.set_visible_devices(gpus, "GPU")
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            tf.train.ClusterSpec({"worker": worker.addresses}),
            task_type="worker",
            task_id=worker.rank,
            num_accelerators={"GPU": len(gpus)},
        )
        # The constructor returns once all workers are connected.
        return ReplicatedDevices(config, gpus, tf.distribute.MultiWorkerMirroredStrategy(resolver))


def _select_fastest_precision(gpus: Sequence[Any]) -> str:
    if not gpus:
        return "bf16" if has_bfloat16() else "fp32"
    device_details = map(tf.config.experimental.get_device_details, gpus)
    compute_capability = min(each.get("compute_capability", (0, 0)) for each in device_details)
    return (
        "bf16"
        if compute_capability >= (8, 0)
        else "fp16"
        if compute_capability >= (7, 0)
        else "fp32"
    )
