"""Trains on random tokens, to compare a device with the CPU and to measure its speed."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmt_core.artifacts.progress import Progress
from nmt_core.config.options import Config, RoutineConfig
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.buckets import Bucket
from nmt_core.errors import UserError
from nmt_core.model.seq2seq import Seq2Seq
from nmt_core.runtime.tensorflow import tf
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, PAD
from nmt_core.training.devices import Devices
from nmt_core.training.schedule import StepHyperparameters
from nmt_core.training.train_step import TrainStep


class Workload(NamedTuple):
    """A model of the default architecture, and the shape of its batches."""

    width: int
    vocabulary_size: int
    shape: Bucket

    def __str__(self) -> str:
        row_count, source_length, target_length = self.shape
        return (
            f"width {self.width}, {self.vocabulary_size:,} subwords, batches of {row_count} pairs "
            f"of {source_length} and {target_length} tokens"
        )


class Differences(NamedTuple):
    """Relative differences from the CPU in fp32. Each is the largest over steps or parameters."""

    loss: float
    gradient: float
    update: float  # of a weight or its moving average

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.1e}" for name, value in self._asdict().items())


COMPARISON_WORKLOAD, COMPARISON_STEPS = Workload(64, 256, Bucket(32, 10, 12)), 3
# One tolerance serves all precisions, since a recent GPU also rounds the matmuls of fp32, to TF32.
TOLERANCES = Differences(loss=0.01, gradient=0.15, update=0.4)
CPU_WORKLOAD = Workload(256, 6000, Bucket(64, 28, 32))
GPU_WORKLOAD = Workload(512, 12_000, Bucket(512, 28, 32))
MEASURED_SECONDS, STEPS_PER_MEASUREMENT = 3.0, 4
HYPERPARAMETERS = StepHyperparameters(learning_rate=0.001)

type Arrays = dict[str, NDArray[np.float32]]


class _Trace(NamedTuple):
    losses: list[float]
    gradients: Arrays  # the first moments
    updates: Arrays


def check_devices(devices: Devices) -> list[str]:
    """Compare a few compiled updates on each local GPU, or else the CPU, with the CPU's updates.

    Returns:
        A description of the result for each device.

    Raises:
        UserError: If a difference exceeds `TOLERANCES`.
    """
    with tf.device("CPU:0"):
        reference = Devices(RoutineConfig(precision="fp32"), [])
        reference.shard_count = 1  # Dropout masks depend on the shards.
        expected = _trace_updates(reference)
    routine = RoutineConfig().with_options({"precision": devices.precision, "xla": True})
    kind, descriptions = "GPU" if devices.on_gpu else "CPU", []
    for index in range(len(tf.config.get_visible_devices(kind))):
        name = f"{kind}:{index}"
        with tf.device(name):
            differences = _compute_differences(_trace_updates(Devices(routine, [])), expected)
        summary = f"{COMPARISON_STEPS} updates on {name} in {devices.precision} under XLA"
        if not all(value <= limit for value, limit in zip(differences, TOLERANCES, strict=True)):
            raise UserError(
                f"{summary} differ from the CPU's: {differences}. The limits are {TOLERANCES}. "
                "Try --precision fp32, update the NVIDIA driver, or train with --device cpu."
            )
        descriptions.append(f"{summary} match the CPU's. Relative differences: {differences}.")
    return descriptions


def measure_speed(devices: Devices, workload: Workload) -> float:
    """Return the target tokens per second of training `workload` on `devices`."""
    train_step = _build_train_step(devices, workload)
    batch, step = next(_generate_batches(workload, min_fraction=1)), 0
    train_step(batch, step, HYPERPARAMETERS)  # This call compiles.
    train_step.state.copy_to(Progress())
    start_time = time.perf_counter()
    while (seconds := time.perf_counter() - start_time) < MEASURED_SECONDS:
        for _ in range(STEPS_PER_MEASUREMENT):
            train_step(batch, step := step + 1, HYPERPARAMETERS)
        train_step.state.copy_to(Progress())
    return step * batch.target_token_count / seconds


def _build_train_step(devices: Devices, workload: Workload) -> TrainStep:
    width, vocabulary_size, _ = workload
    config = Config().with_options({"hidden_size": width, "embedding_size": width, "dropout": 0.1})
    return TrainStep(Seq2Seq(config, vocabulary_size, vocabulary_size), config, devices)


def _generate_batches(workload: Workload, min_fraction: float) -> Iterator[Batch]:
    """Yield random batches whose rows fill at least `min_fraction` of their width."""
    rng, (row_count, *widths) = np.random.default_rng(0), workload.shape
    while True:
        sides = []
        for width, last_id in zip(widths, (FIRST_ORDINARY, EOS), strict=True):
            ids = rng.integers(FIRST_ORDINARY, workload.vocabulary_size, (row_count, width))
            lengths = rng.integers(math.ceil(min_fraction * width), width + 1, row_count)
            ids[np.arange(row_count), lengths - 1] = last_id
            sides.append(np.where(np.arange(width) < lengths[:, None], ids, PAD).astype(np.int32))
        yield Batch(*sides)


def _trace_updates(devices: Devices) -> _Trace:
    train_step = _build_train_step(devices, COMPARISON_WORKLOAD)
    slots_by_key, progress, losses = train_step.optimizer.slots, Progress(), []
    initial_weights = {key: slots.weight.numpy() for key, slots in slots_by_key.items()}
    batches = _generate_batches(COMPARISON_WORKLOAD, min_fraction=0.5)
    for step in range(COMPARISON_STEPS):
        train_step(next(batches), step, HYPERPARAMETERS)
        train_step.state.copy_to(progress)
        losses.append(progress.epoch_statistics.loss)
    gradients, updates = {}, {}
    for key, slots in slots_by_key.items():
        gradients[key] = slots.first_moment.numpy()
        updates[key] = slots.weight.numpy() - initial_weights[key]
        updates[f"average/{key}"] = slots.moving_average.numpy() - initial_weights[key]
    return _Trace(losses, gradients, updates)


def _compute_differences(actual: _Trace, expected: _Trace) -> Differences:
    def compare_arrays(first: Arrays, second: Arrays) -> float:
        norm = np.linalg.norm
        return float(np.max([norm(first[key] - x) / norm(x) for key, x in second.items()]))

    return Differences(  # Unlike `max`, `np.max` propagates NaN.
        float(np.max(np.abs(np.divide(actual.losses, expected.losses) - 1))),
        compare_arrays(actual.gradients, expected.gradients),
        compare_arrays(actual.updates, expected.updates),
    )
