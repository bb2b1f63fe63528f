"""SkyPilot is never run: fake_sky.py replaces it, and its schema is parsed from source."""

import ast
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest

SKYPILOT_REQUIREMENT = "skypilot==0.14.3"
# fsspec imports this module for s3://. Each bucket is a subdirectory of `root`.
FAKE_S3FS = """
from fsspec.implementations.local import LocalFileSystem

__version__ = "2026.9.0"

class S3FileSystem(LocalFileSystem):
    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.replace("s3:/", {root!r}))
"""
FAKE_UV = """case "$*" in
"python install 3.14") touch ~/installed ;;
"python find 3.14") [ -e ~/installed ] && echo {python} ;;
*) exit 2 ;;
esac"""
# The outline of what TaskCodeGen.get_rclone_flush_script appends to a task's `run`.
FLUSH_SCRIPT = "\nexit_code=$?\ntouch ~/flushed\nexit $exit_code"


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class FakeCloud:
    """The target `cloud`, with a fake SkyPilot, a fake S3 and a directory as the cloud instance."""

    def __init__(self, client):
        self.client = client
        self.state_path = client.home / "sky.json"
        self.state_path.write_text(json.dumps({"controller": None, "jobs": []}))
        self.buckets_directory = client.home / "buckets"
        (self.buckets_directory / "models").mkdir(parents=True)
        self.instance_home = client.home / "instance"
        self.fakes_directory = fakes = client.home / "fakes"
        command = [sys.executable, str(Path(__file__).with_name("fake_sky.py"))]
        write_program(fakes / "sky", f'exec {shlex.join(command)} "$@"')
        (fakes / "s3fs.py").write_text(FAKE_S3FS.format(root=str(self.buckets_directory)))
        client.variables |= {
            "PATH": f"{fakes}:{client.variables['PATH']}",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(fakes), os.environ.get("PYTHONPATH")])),
            "FAKE_SKY_STATE": str(self.state_path),
        }
        self.set_target()

    def set_target(self, bucket="s3://models", **keys):
        machines = {"gpu2": {"sky": {"accelerators": "A100:2"}}}
        self.client.add_target("cloud", sky={}, bucket=bucket, machine=machines, **keys)

    def read_state(self):
        return json.loads(self.state_path.read_text())

    def update_state(self, **changes):
        self.state_path.write_text(json.dumps(self.read_state() | changes))

    def launch_job(self, *arguments):
        self.client.run_command("run", "--on", "cloud", *arguments)
        return self.read_state()["task"]

    def end_job(self, status):
        """End the latest job, and stop the controller as SkyPilot does once it is idle."""
        latest, *earlier = self.read_state()["jobs"]
        self.update_state(controller="STOPPED", jobs=[latest | {"status": status}, *earlier])

    def run_task(self, task):
        """Mount the files and run the scripts as a cloud instance does; return the exit code."""
        (destination, source), (mount, storage) = task["file_mounts"].items()
        shutil.copytree(source, destination.replace("~", str(self.instance_home)))
        uv_script = FAKE_UV.format(python=shlex.quote(sys.executable))
        write_program(self.instance_home / ".local/bin/uv", uv_script)
        bucket_directory = self.buckets_directory / storage["source"].removeprefix("s3://")
        script = task["run"].replace(mount, str(bucket_directory)) + FLUSH_SCRIPT
        variables = self.client.variables | {"HOME": str(self.instance_home)}
        assert "pip" not in task["setup"]
        subprocess.run(["bash", "-c", task["setup"]], env=variables, check=True)
        return subprocess.run(["bash", "-c", script], env=variables).returncode


@pytest.fixture
def sky(client):
    return FakeCloud(client)


@pytest.mark.parametrize(("prefix", "python"), [("", None), ("/team/v1.0/", sys.executable)])
def test_task_writes_output_under_bucket_prefix(client, sky, prefix, python):
    sky.set_target(f"s3://models{prefix}", python=python)
    client.write_file("corpus", "pairs")
    task = sky.launch_job("--input", "corpus", "cp corpus checkpoints/copy")
    assert task["resources"] == {"use_spot": True}
    # With `name` instead of `source`, SkyPilot would create a missing bucket.
    assert task["file_mounts"]["/nmt-bucket"] == {"source": "s3://models", "mode": "MOUNT_CACHED"}
    assert sky.run_task(task) == 0
    assert (sky.buckets_directory / f"models{prefix}" / task["name"] / "copy").exists()
    client.run_command("output")
    assert (client.project_directory / "checkpoints" / "copy").read_text() == "pairs"


def test_instance_gets_python_version_of_snapshot(client, sky):
    sky.set_target(python=None)
    client.write_clone(requires_python=">=3.15,<3.16")
    task = sky.launch_job("true")
    assert task["setup"].endswith("python install 3.15") and "python find 3.15" in task["run"]


def test_failed_task_waits_for_uploads(sky):
    assert sky.run_task(sky.launch_job("false")) == 1
    assert (sky.instance_home / "flushed").exists()


@pytest.mark.parametrize(
    "bucket", ["r2://models", "file:///models", "models", "s3://models/../other", "s3://models/a b"]
)
def test_unsupported_bucket_url_is_rejected_before_launch(client, sky, bucket):
    sky.set_target(bucket)
    assert repr(bucket) in client.expect_error("run", "--on", "cloud", "true")
    assert sky.read_state()["controller"] is None


def test_missing_store_package_is_reported_before_launch(client, sky):
    (sky.fakes_directory / "s3fs.py").write_text("raise ImportError")
    assert "Install s3fs" in client.expect_error("run", "--on", "cloud", "true")
    assert sky.read_state()["controller"] is None


def test_missing_bucket_is_rejected_and_restart_uses_corrected_url(client, sky):
    sky.set_target("s3://modles")
    assert "s3://modles does not exist" in client.expect_error("run", "--on", "cloud", "true")
    assert sky.read_state()["controller"] is None
    assert not (sky.buckets_directory / "modles").exists()
    sky.set_target()
    client.run_command("restart")
    assert client.get_info()["status"] == "queued"


def test_status_and_restart_work_after_controller_stops(client, sky):
    sky.launch_job("true")
    sky.end_job("SUCCEEDED")
    assert client.get_info()["status"] == "finished"
    sky.update_state(controller="STOPPED")
    assert client.get_info()["status"] == "finished"
    assert sky.read_state()["controller"] == "STOPPED"  # A cached status starts no controller.
    client.run_command("restart")
    assert client.get_info()["status"] == "queued"
    sky.end_job("FAILED")
    client.run_command("restart")
    assert len(sky.read_state()["jobs"]) == 3


def test_job_with_deleted_controller_is_lost_and_restarts(client, sky):
    sky.launch_job("true")
    sky.update_state(controller=None, jobs=[])
    assert client.get_info()["status"] == "lost"
    assert "no log" in client.expect_error("logs")
    client.run_command("restart")
    assert client.get_info()["status"] == "queued"


@pytest.mark.parametrize("status", ["SUCCEEDED", "FAILED", "CANCELLED"])
def test_logs_prints_complete_log_of_ended_job(client, sky, status):
    sky.launch_job("true")
    sky.end_job(status)
    sky.update_state(controller="UP")
    assert client.run_command("logs", "-f") == "log of job 1\n"
    sky.update_state(controller="STOPPED")
    assert client.run_command("logs").endswith("log of job 1\n")


def test_missing_log_is_an_error(client, sky):
    sky.launch_job("true")
    sky.end_job("SUCCEEDED")
    client.get_info()
    sky.update_state(controller="UP", jobs=[])
    assert "exit code 102" in client.expect_error("logs", "-f")


def test_stop_waits_for_uploads_and_cancellation(client, sky):
    sky.launch_job("true")
    assert "stopped: SkyPilot status CANCELLED" in client.run_command("stop")
    assert sky.read_state()["uploads_flushed"]


def test_job_that_never_ran_keeps_initial_output(client, sky):
    sky.launch_job("cat checkpoints/weights")
    (client.get_job_directory() / "output" / "weights").write_text("sent weights")
    sky.end_job("FAILED")
    client.run_command("restart", "--on", "local")
    assert "sent weights" in client.run_command("logs", "-f")


def evaluate_literals(node):
    """Evaluate the AST `node`, omitting dictionary entries that are not literals."""
    if isinstance(node, ast.List):
        return [evaluate_literals(item) for item in node.elts]
    if not isinstance(node, ast.Dict):
        return ast.literal_eval(node)
    entries = {}
    for key, value in zip(node.keys, node.values, strict=True):
        with suppress(ValueError):
            entries[ast.literal_eval(key)] = evaluate_literals(value)
    return entries


@pytest.mark.slow
def test_task_file_matches_skypilot_schema(sky, tmp_path):
    options = ["--no-deps", "--only-binary=:all:", "--dest", tmp_path]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, SKYPILOT_REQUIREMENT], check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        sources = wheel.read("sky/utils/schemas.py"), wheel.read("sky/data/storage.py")
    definitions = {
        getattr(node, "name", ""): node for text in sources for node in ast.parse(text).body
    }

    task = sky.launch_job("--gpu2", "nmt train")
    assert task["resources"] == {"use_spot": True, "accelerators": "A100:2"}
    storage = task["file_mounts"]["/nmt-bucket"]
    documents = {
        "get_task_schema": task,
        "_get_single_resources_schema": task["resources"],
        "get_storage_schema": storage,
    }
    for function, document in documents.items():
        schema = evaluate_literals(definitions[function].body[-1].value)
        jsonschema.validate(document, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | {"unknown_key": 1}, schema)
    assert storage["mode"] in [
        ast.literal_eval(line.value) for line in definitions["StorageMode"].body
    ]
