"""`nmt doctor`"""

import argparse
import platform
import sys

from nmt_core.cli.flags import add_section, get_explicit_options
from nmt_core.config.merging import merge_options
from nmt_core.config.options import RoutineConfig


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_section(parser, RoutineConfig, names=["device", "precision", "xla"])


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.runtime.machine import get_cpu_count
    from nmt_core.runtime.nvidia import describe_driver

    options = merge_options(None, None, get_explicit_options(arguments, RoutineConfig))
    routine = RoutineConfig().with_options(options)
    # Each line is printed before the next step, which may fail or crash.
    _print_field("Python", f"{platform.python_version()} ({sys.executable})")
    _print_field("System", f"{platform.platform()}, {get_cpu_count()} usable CPU cores")
    _print_field("NVIDIA driver", describe_driver())

    from nmt_core.runtime.tensorflow import tf, use_tensorflow
    from nmt_core.training import self_test
    from nmt_core.training.devices import Devices, find_gpus

    cuda_support = "with" if tf.test.is_built_with_cuda() else "without"
    _print_field("TensorFlow", f"{tf.__version__}, built {cuda_support} CUDA")
    with use_tensorflow(routine.device):
        gpus = find_gpus(routine)
        for gpu in gpus:
            details = tf.config.experimental.get_device_details(gpu)
            capability = ".".join(map(str, details.get("compute_capability", "?")))
            _print_field(gpu.name, f"{details.get('device_name')}, compute capability {capability}")
        devices = Devices(routine, gpus)
        _print_field("Device", devices)
        if devices.uses_xla:
            for line in self_test.check_devices(devices):
                _print_field("Comparison", line)
        else:
            _print_field("Comparison", "skipped without a GPU. --xla runs it on the CPU.")
        workload = self_test.GPU_WORKLOAD if gpus else self_test.CPU_WORKLOAD
        rate = self_test.measure_speed(devices, workload)
        _print_field("Training", f"{rate:,.0f} target tokens/s ({workload})")


def _print_field(name: str, value: object) -> None:
    print(f"{name}: {value}", flush=True)
