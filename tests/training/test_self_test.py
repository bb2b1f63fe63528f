"""The comparison of a device with the CPU, on the forced XLA path."""

import numpy as np
import pytest

from nmt_core.cli.main import main
from nmt_core.config.options import RoutineConfig
from nmt_core.corpus.buckets import Bucket
from nmt_core.errors import UserError
from nmt_core.training import self_test
from nmt_core.training.devices import Devices

pytestmark = pytest.mark.slow

KEY = "decoder/layers/0/cell/recur/kernel"


@pytest.fixture(scope="module")
def traces():
    """The CPU's trace and the compiled one, which the first test fills."""
    return {}


@pytest.fixture(autouse=True)
def _reuse_traces(traces, monkeypatch):
    trace_updates = self_test._trace_updates

    def get_trace(devices):
        if devices.uses_xla not in traces:
            traces[devices.uses_xla] = trace_updates(devices)
        return traces[devices.uses_xla]

    monkeypatch.setattr(self_test, "_trace_updates", get_trace)


def test_doctor_reports_environment_comparison_and_speed(monkeypatch, capsys):
    monkeypatch.setattr(self_test, "CPU_WORKLOAD", self_test.Workload(16, 64, Bucket(4, 3, 4)))
    monkeypatch.setattr(self_test, "MEASURED_SECONDS", 0.01)
    assert main(["doctor", "--xla", "--device", "cpu", "--precision", "bf16"]) == 0
    fields = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert {"Python", "TensorFlow", "NVIDIA driver", "Device"} < fields.keys()
    assert "on CPU:0 in bf16 under XLA match the CPU's" in fields["Comparison"]
    assert int(fields["Training"].split()[0].replace(",", "")) > 0


@pytest.mark.parametrize(
    "corrupt_trace",
    [
        lambda trace: trace._replace(losses=[*trace.losses[:-1], trace.losses[-1] * 1.05]),
        lambda trace: trace._replace(gradients=trace.gradients | {KEY: trace.gradients[KEY] / 2}),
        lambda trace: trace._replace(updates=trace.updates | {KEY: trace.updates[KEY] * 0}),
        lambda trace: trace._replace(updates=trace.updates | {KEY: trace.updates[KEY] * np.nan}),
    ],
    ids=["loss", "gradient", "missing-update", "nan"],
)
def test_wrong_result_is_caught(corrupt_trace, traces, monkeypatch):
    devices = Devices(RoutineConfig(xla=True, precision="bf16"), [])
    assert self_test.check_devices(devices)
    monkeypatch.setitem(traces, True, corrupt_trace(traces[True]))
    with pytest.raises(UserError, match=r"on CPU:0 in bf16 under XLA differ .* --device cpu"):
        self_test.check_devices(devices)
