import os
import subprocess
import sys

from tests.helpers import run_nmt


def test_failed_tensorflow_import_gives_one_message_with_the_cause(tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "try:\n    raise AttributeError('numpy has no attribute x')\n"
        "except AttributeError as error:\n    raise ImportError('Traceback ...') from error\n"
    )
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    result = run_nmt("train", cwd=tmp_path, env=os.environ | {"PYTHONPATH": search_path})
    assert result.returncode == 2 and "Traceback" not in result.stderr
    message = result.stderr.splitlines()[-1]
    assert "AttributeError: numpy has no attribute x" in message and "constraints.txt" in message


def test_device_cpu_on_a_gpu_host_configures_threads(tmp_path):
    script = """
import tensorflow as tf
from nmt_core import train
from nmt_core.training import devices

gpus = [tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")]
tf.config.list_physical_devices = tf.config.get_visible_devices = lambda kind: gpus
tf.config.set_visible_devices = lambda visible, kind: gpus.clear()
tf.config.experimental.set_memory_growth = lambda *_: None
threads = tf.config.threading
devices.find_devices = lambda *_: exit(print(threads.get_inter_op_parallelism_threads()))
train(device="cpu")
"""
    thread_count = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert int(thread_count) > 0  # 0 is TensorFlow's own default.


def test_imports_leave_process_unconfigured_and_use_tensorflow_restores_settings():
    script = """
import gc, os
thresholds = gc.get_threshold()
import nmt_core.inference.onnx_engine
assert "ORT_DISABLE_TELEMETRY" not in os.environ
import nmt_core.exporting.conversion, nmt_core.inference.tensorflow_engine
from nmt_core.runtime.tensorflow import tf, use_tensorflow

def get_settings():
    remapping = tf.config.optimizer.get_experimental_options().get("remapping")
    return gc.get_threshold(), tf.get_logger().level, remapping

original_settings = get_settings()
assert original_settings[0] == thresholds and os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3"
assert tf.config.threading.get_inter_op_parallelism_threads() == 0
with use_tensorflow("cpu"):
    assert tf.config.threading.get_inter_op_parallelism_threads() > 0  # No import ran an op.
    assert all(a != b for a, b in zip(get_settings(), original_settings))
    tf.constant(1) + 1
assert get_settings() == original_settings
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "ORT_"))}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_command_ignores_an_inherited_matplotlib_backend(tmp_path):
    environment = os.environ | {"MPLBACKEND": "backend_of_another_environment"}
    result = run_nmt("info", "--plot", "model.png", cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "model.png").exists()
