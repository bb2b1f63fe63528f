"""Jobs on the real one-node Slurm: hidden partitions, and training with several tasks."""

import os
import shlex
import shutil
import subprocess

import pytest

from nmt_core.training.api import train
from tests.helpers import QUICK_OPTIONS, format_flags, read_logged_values

DETERMINISTIC_OPTIONS = {"dropout": 0, "precision": "fp32", "max_steps": 12, "optimizer": "adam"}


@pytest.fixture
def unprivileged_setup(client, slurm_target):
    """A `setup` script that submits and queries jobs as a non-root user, for hidden partitions."""
    if os.getuid():
        return slurm_target["setup"]
    directory = client.home / "unprivileged"
    directory.mkdir()
    for name in "sbatch", "squeue", "scancel":
        command = f"setpriv --reuid=nobody --regid=nogroup --clear-groups {shutil.which(name)}"
        (directory / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (directory / name).chmod(0o755)
    return f"{slurm_target['setup']} LOGNAME=nobody PATH={directory}:$PATH"


@pytest.mark.parametrize(
    ("partition", "variables"),
    [("hidden", ""), ("main", "SQUEUE_PARTITION=hidden SCANCEL_PARTITION=hidden")],
)
def test_job_hidden_from_default_squeue_is_found_and_stopped(
    client, unprivileged_setup, partition, variables
):
    options = ["--hold", f"--partition={partition}"]
    client.add_target("cluster", slurm=options, setup=f"{unprivileged_setup} {variables}")
    client.run_command("run", "--on", "cluster", "true")
    name_filter = f"--name={client.get_job_directory().name}"
    try:
        assert client.get_info()["status"] == "queued"
        assert "stopped" in client.run_command("stop")
        assert not client.run_slurm_command("squeue", "--all", "--noheader", name_filter)
    finally:
        client.run_slurm_command("scancel", name_filter)


@pytest.fixture
def network_namespace_prefix():
    """A command prefix that enters a network namespace: TensorFlow listens on every interface."""
    script = "PATH=$PATH:/usr/sbin; ip link set lo up && echo ready && read _"
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as namespace_process:
        if not namespace_process.stdout.readline():
            pytest.skip("This user cannot create a network namespace")
        yield [
            "nsenter",
            f"--target={namespace_process.pid}",
            "--user",
            "--net",
            "--preserve-credentials",
        ]


@pytest.mark.slow
def test_two_jobs_of_two_cpu_tasks_train_concurrently_on_one_node(
    client, slurm_target, network_namespace_prefix, tiny_corpus, tmp_path
):
    train(tiny_corpus, out=tmp_path / "reference", **QUICK_OPTIONS | DETERMINISTIC_OPTIONS)
    expected_losses = dict(read_logged_values(tmp_path / "reference"))
    client.add_target("cluster", **slurm_target | {"slurm": ["--time=30", "--ntasks=2"]})
    # No task starts to train before all four run, so both jobs hold their ports together.
    barrier_directory = tmp_path / "barrier"
    barrier_directory.mkdir()
    barrier_script = (
        f"touch {barrier_directory}/$$; "
        f"until [ $(ls {barrier_directory} | wc -l) = 4 ]; do sleep 0.1; done"
    )
    arguments = ["nmt", "train", str(tiny_corpus), "--out", "checkpoints/model"]
    arguments += format_flags(QUICK_OPTIONS | DETERMINISTIC_OPTIONS)
    command = f"{barrier_script}; exec {shlex.join([*network_namespace_prefix, *arguments])}"
    job_ids = [client.run_command("run", "--on", "cluster", command).strip() for _ in range(2)]
    for job_id in job_ids:
        log = client.run_command("logs", "-f", job_id)
        assert client.get_info(job_id)["status"] == "finished", log
        assert log.count("on 2 CPU devices") == 2
        job_directory = client.get_job_directory(int(job_id))
        losses = dict(read_logged_values(job_directory / "output" / "model"))
        assert losses == pytest.approx(expected_losses, rel=1e-4)
        assert not list(job_directory.rglob(".nmt-slurm-*"))
