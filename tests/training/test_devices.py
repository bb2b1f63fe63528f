"""Every device configuration gives the losses of a single device, within rounding error."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from nmt_core.errors import UserError
from nmt_core.training.train_step import TrainStep
from tests.helpers import (
    NMT_COMMAND,
    QUICK_OPTIONS,
    assert_same_training,
    format_flags,
    read_logged_values,
)

DETERMINISTIC_OPTIONS = {"dropout": 0, "precision": "fp32", "max_steps": 24, "optimizer": "adam"}
DETERMINISTIC_OPTIONS["augmentation"] = 0  # Each additional width would be compiled.
TWO_DEVICE_SCRIPT = """
import sys
import tensorflow as tf
from nmt_core.cli.main import main

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sys.exit(main())
"""


@pytest.fixture(scope="module")
def reference_losses(train_quickly, tmp_path_factory):
    return dict(
        read_logged_values(
            train_quickly(tmp_path_factory.mktemp("runs") / "one", **DETERMINISTIC_OPTIONS).run
        )
    )


@pytest.fixture
def arguments(tiny_corpus, tmp_path):
    return [
        "train",
        tiny_corpus,
        "--out",
        tmp_path / "run",
        *format_flags(QUICK_OPTIONS | DETERMINISTIC_OPTIONS),
    ]


@pytest.mark.slow
def test_xla_makes_one_call_per_update_and_reads_only_at_log_rows(
    train_quickly, reference_losses, tmp_path, monkeypatch
):
    events, train_steps = [], set()  # events[n] covers the time from update n + 1 to the next.
    original_call = TrainStep.__call__

    def record_step(self, *arguments):
        train_steps.add(self)
        events.append([])
        original_call(self, *arguments)

    def record_calls(owner, name, describe_call):
        original = getattr(owner, name)

        def record_call(*arguments, **keywords):
            if events:
                events[-1].append(describe_call(*arguments))
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, record_call)

    def describe_function(context, name, *_):
        return "xla" if context.get_function_def(name).attr["_XlaMustCompile"].b else "graph"

    monkeypatch.setattr(TrainStep, "__call__", record_step)
    record_calls(context.Context, "call_function", describe_function)
    record_calls(ops._EagerTensorBase, "_numpy", lambda _: "read")
    record_calls(tf.Variable(0).__class__, "numpy", lambda _: "read")
    train_quickly(tmp_path / "run", xla=True, **DETERMINISTIC_OPTIONS)

    assert dict(read_logged_values(tmp_path / "run")) == pytest.approx(reference_losses, rel=1e-4)
    trace_count = train_steps.pop().compiled_update.experimental_get_tracing_count()
    assert 1 <= trace_count <= 4
    # Tracing reads constants, and the checkpoint before the cooldown is saved after step 10.
    row_steps = {*reference_losses, *dict(read_logged_values(tmp_path / "run", "dev_chrf"))}
    assert all("read" in events[step - 1] for step in row_steps)
    other_events = [each for step, each in enumerate(events, 1) if step not in row_steps]
    assert all(each.count("xla") == 1 for each in events)
    assert len([each for each in other_events if each != ["xla"]]) <= trace_count
    assert all(each == ["xla"] for each in other_events[-7:])


@pytest.mark.slow
def test_xla_with_accumulation_resumes_exactly_between_log_rows(
    train_quickly, tmp_path, monkeypatch
):
    options = {"xla": True, "accumulate": 2, "max_steps": 9, "tokenizer": "word"}
    options["data"] = [(f"a{n % 10} b{n // 10}", f"c{n % 10} d{n // 10}") for n in range(200)]
    expected = train_quickly(tmp_path / "uninterrupted", **options).run  # It has one shape.
    original_call = TrainStep.__call__

    def interrupt_in_step_5(self, batch, step, *arguments):
        original_call(self, batch, step, *arguments)
        if step == 4:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(TrainStep, "__call__", interrupt_in_step_5)
    assert not train_quickly(tmp_path / "run", **options).finished
    assert_same_training(train_quickly(tmp_path / "run", **options).run, expected)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"accumulate": 3}, 1e-4), ({"precision": "bf16"}, 1e-2), ({"precision": "fp16"}, 1e-2)],
)
def test_accumulation_and_low_precision_match_reference_losses(
    train_quickly, reference_losses, tmp_path, options, tolerance
):
    train_quickly(tmp_path / "run", **DETERMINISTIC_OPTIONS | options)
    assert dict(read_logged_values(tmp_path / "run")) == pytest.approx(
        reference_losses, rel=tolerance
    )


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="there is a GPU")
def test_missing_gpu_is_rejected_before_any_write(train_quickly, tmp_path):
    with pytest.raises(UserError, match="TensorFlow finds none"):
        train_quickly(tmp_path / "run", device="gpu")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_two_logical_devices_match_reference_losses(arguments, reference_losses, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", TWO_DEVICE_SCRIPT, *arguments, "--xla"], capture_output=True
    )
    assert b"on 2 CPU devices" in result.stderr and result.returncode == 0, result.stderr.decode()
    assert dict(read_logged_values(tmp_path / "run")) == pytest.approx(reference_losses, rel=1e-4)


@pytest.mark.slow
def test_two_workers_resume_after_kill_and_match_reference_losses(
    arguments, reference_losses, tmp_path
):
    def start_workers(stack):
        with (
            socket.create_server(("127.0.0.1", 0)) as first_server,
            socket.create_server(("127.0.0.1", 0)) as second_server,
        ):
            ports = [server.getsockname()[1] for server in (first_server, second_server)]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        for index in 0, 1:
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            command, environment = [*NMT_COMMAND, *arguments], os.environ | {"TF_CONFIG": config}
            worker = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            stack.enter_context(worker)
            stack.callback(worker.kill)
            yield worker

    with ExitStack() as stack:
        chief, other = start_workers(stack)
        while not any(tmp_path.glob("run/checkpoints/*/manifest.json")):
            assert chief.poll() is None, chief.stderr.read()
            time.sleep(0.002)
        other.kill()
        assert "Lost contact" in chief.communicate(timeout=120)[1] and chief.returncode == 2
        workers = list(start_workers(stack))
        assert all("Resuming" in worker.communicate(timeout=300)[1] for worker in workers)
        assert [worker.returncode for worker in workers] == [0, 0]
    assert dict(read_logged_values(tmp_path / "run")) == pytest.approx(reference_losses, rel=1e-4)
