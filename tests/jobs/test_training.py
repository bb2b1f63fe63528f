"""Real training jobs. An interrupted job must give the same results as an uninterrupted run."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from nmt_core.corpus.sample import sample_path

pytestmark = pytest.mark.slow

STEP_COUNT = 400
TRAIN_COMMAND = shlex.split(
    "nmt train corpus.txt --out checkpoints/model --max-pairs 600 --dev-size 20 "
    "--hidden-size 32 --embedding-size 32 --encoder-layers 1 --decoder-layers 1 "
    f"--max-steps {STEP_COUNT} --save-every 50 --log-every 5"
)
SENTENCES = ["The cat is small.", "Where is the station?"]
NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_nmt(*arguments, cwd):
    command = [sys.executable, "-m", "nmt_core", *arguments]
    # Match an SSH login's environment: variables such as OPENBLAS_CORETYPE change rounding.
    variables = {name: os.environ.get(name, "") for name in ("PATH", "HOME", "PYTHONPATH")}
    variables["NMT_DEVICE"] = "cpu"
    return subprocess.check_output(command, cwd=cwd, env=variables, text=True)


def read_losses(run_directory):
    path = run_directory / "metrics.jsonl"
    complete_lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [(row["step"], row["loss"]) for row in map(json.loads, complete_lines) if "loss" in row]


def collect_results(project):
    translations = run_nmt("translate", "--json", *SENTENCES, cwd=project)  # Includes the scores.
    return read_losses(project / "checkpoints" / "model"), translations


@pytest.fixture(scope="module")
def uninterrupted_project(tmp_path_factory, sshd_directory):
    project = tmp_path_factory.mktemp("uninterrupted")
    shutil.copy(sample_path(), project / "corpus.txt")
    run_nmt(*TRAIN_COMMAND[1:], cwd=project)
    return project


def start_training_job(client, target_name, *extra_arguments):
    client.run_command(
        "run",
        "--on",
        target_name,
        "--input",
        f"{sample_path()}:corpus.txt",
        *TRAIN_COMMAND,
        *extra_arguments,
    )
    return client.get_job_directory() / "output" / "model"


def wait_for_progress(client, run_directory):
    initial_row_count = len(read_losses(run_directory))
    client.wait_until(lambda: len(read_losses(run_directory)) > initial_row_count + 1)


def drop_connection_and_stop(client, run_directory):
    """Kill `logs -f`, check that training continues, stop the job, and return its metrics."""
    with client.start_process("logs", "-f") as follower:
        assert follower.stdout.readline()
        os.killpg(follower.pid, signal.SIGKILL)
    wait_for_progress(client, run_directory)
    assert "stopped (exit code 75)" in client.run_command("stop")
    assert read_losses(run_directory)[-1][0] < STEP_COUNT
    return (run_directory / "metrics.jsonl").read_text()


def finish_and_compare(client, uninterrupted_project, earlier_metrics):
    assert client.wait_for_final_state()["status"] == "finished", client.log
    client.run_command("output")
    assert collect_results(client.project_directory) == collect_results(uninterrupted_project)
    # The rows contain timings, so a run that restarted from step 0 would not reproduce them.
    assert (
        (client.project_directory / "checkpoints/model/metrics.jsonl")
        .read_text()
        .startswith(earlier_metrics)
    )


def test_ssh_job_resumes_after_stop_and_from_mirror(client, ssh_target, uninterrupted_project):
    run_directory = start_training_job(
        client, client.add_target("remote", **ssh_target), "--mirror", client.home / "mirror"
    )
    first_metrics = drop_connection_and_stop(client, run_directory)
    client.run_command("restart")
    second_metrics = drop_connection_and_stop(client, run_directory)
    assert second_metrics.startswith(first_metrics)
    shutil.rmtree(client.get_job_directory())
    client.run_command("restart")
    finish_and_compare(client, uninterrupted_project, second_metrics)


def test_slurm_job_resumes_after_stop_and_requeue(client, slurm_target, uninterrupted_project):
    run_directory = start_training_job(client, client.add_target("cluster", **slurm_target))
    first_metrics = drop_connection_and_stop(client, run_directory)
    client.run_command("restart")
    wait_for_progress(client, run_directory)
    # As in a preemption, Slurm terminates and requeues the job.
    slurm_job_id = client.run_slurm_command(
        "squeue", "-h", "-o%i", f"--name={client.get_job_directory().name}"
    )
    client.run_slurm_command("scontrol", "requeue", slurm_job_id)
    client.release_requeued_job()
    assert read_losses(run_directory)[-1][0] < STEP_COUNT
    finish_and_compare(client, uninterrupted_project, first_metrics)


def test_serve_mode_tunnels_to_server(client, ssh_target, uninterrupted_project):
    pytest.importorskip("fastapi")
    model = f"{uninterrupted_project}/checkpoints/model:model"
    target_name = client.add_target("remote", **ssh_target)
    with client.open_tunnel(
        "run", "--on", target_name, "--mode=serve", f"--input={model}", "nmt serve --model model"
    ) as url:
        address, _, token = url.partition("?token=")
        request = urllib.request.Request(f"{address}translate", b"q=Hello.")
        with pytest.raises(urllib.error.HTTPError, match=r"40[13]"):
            NO_PROXY_OPENER.open(request)
        request = urllib.request.Request(request.full_url, f"q=Hello.&api_key={token}".encode())
        assert NO_PROXY_OPENER.open(request).status == 200
    assert client.get_info()["status"] == "running"


def build_setup_line():
    """Return a `setup` that configures a target with this machine's package index and Pythons."""
    pip_variables = [
        f"{name}={value}" for name, value in os.environ.items() if name.startswith("PIP_")
    ]
    path = f"PATH={os.environ['PATH']}:{Path(sys.executable).parent}"
    return shlex.join(["export", "PIP_NO_COMPILE=0", path, *pip_variables])


def test_target_with_other_python_installs_trains_and_translates(client, ssh_target, other_python):
    setup = build_setup_line()
    target_name = client.add_target(
        "bare", **ssh_target, install=True, python=other_python, setup=setup
    )
    translate_command = shlex.join(["nmt", "translate", *SENTENCES])
    command = (
        f"{shlex.join(TRAIN_COMMAND).replace(f'--max-steps {STEP_COUNT}', '--max-steps 10')} && "
        f"{translate_command} > output/translations && python -m pip freeze > output/packages"
    )
    client.run_command(
        "run", "--on", target_name, "--input", f"{sample_path()}:corpus.txt", command
    )
    assert client.wait_for_final_state()["status"] == "finished", client.log
    client.run_command("output")
    output = client.project_directory / "checkpoints"
    assert read_losses(output / "model")[-1][0] == 10
    assert (output / "translations").read_text().count("\n") == len(SENTENCES)
    pins = (client.get_job_directory() / "work/nmt_core/constraints.txt").read_text().splitlines()
    expected = {pin for pin in pins if pin.startswith(("numpy==", "tensorflow=="))}
    assert len(expected) == 2 and expected < set((output / "packages").read_text().split())


def test_environment_is_built_once_and_jupyter_requires_token(client, ssh_target):
    target_name = client.add_target("bare", **ssh_target, install=True, setup=build_setup_line())
    with client.open_tunnel(
        "run", "--on", target_name, "--mode=jupyter", "--env=tensorflow-2.22"
    ) as url:
        assert NO_PROXY_OPENER.open(url.replace("/?", "/api/contents/nmt_core?")).status == 200
        with pytest.raises(urllib.error.HTTPError, match="403"):
            NO_PROXY_OPENER.open(url.partition("?")[0] + "api/contents")
    assert "building the environment" in client.run_command("logs")
    with client.open_tunnel("run", "--on", target_name, "--mode=jupyter", "--env=tensorflow-2.22"):
        assert "building the environment" not in client.run_command("logs")
    (python,) = client.get_job_directory().parents[1].glob("environments/*/bin/python")
    installed_packages = subprocess.check_output(
        [python, "-m", "pip", "freeze"], text=True, cwd=client.home
    )
    assert "tensorflow==2.22." in installed_packages and "nmt" not in installed_packages
