"""Connection, installation and disk failures, and their error messages."""

import shutil
import subprocess

import pytest

from nmt_core.jobs.runner.ports import find_free_port


def test_unreachable_host_is_reported_and_leaves_no_record(client, ssh_target):
    closed_port_target = ssh_target | {"ssh": ["-p", find_free_port(), *ssh_target["ssh"]]}
    message = client.expect_error(
        "run", "--on", client.add_target("down", **closed_port_target), "true"
    )
    assert "Cannot reach box" in message and "refused" in message and message.count("\n") == 1
    assert "no jobs yet" in client.expect_error("status")


def test_restart_from_unreachable_host_requires_mirror(client, ssh_target, sshd_directory):
    config = client.write_file("config", (sshd_directory / "config").read_text())
    target_name = client.add_target(
        "remote", **ssh_target | {"ssh": ["-F", str(config), "-i", str(sshd_directory / "user")]}
    )
    client.run_command("run", "--on", target_name, "true")
    client.run_command("run", "--on", target_name, "true --mirror elsewhere")
    config.write_text(f"Port {find_free_port()}\n{config.read_text()}")
    assert "unreachable" in client.run_command("status")
    assert "no --mirror" in client.expect_error("restart", 1, "--on", "local")
    assert "finished" in client.run_command("restart", 2, "-f", "--on", "local")


@pytest.mark.parametrize("option", ["--config train.yml", "--config=train.yml"])
def test_restart_finds_mirror_in_config_file(client, option):
    client.write_file("train.yml", "mirror: /shared/mirror")
    client.run_command("run", "-f", f"true {option}; true")
    shutil.rmtree(client.get_job_directory())
    client.write_file("train.yml", "mirror:")  # The job reads the snapshot's copy, not this one.
    client.run_command("restart")
    assert "from its mirror" in client.stderr_text


def test_unauthorized_ssh_key_is_reported(client, ssh_target, sshd_directory):
    wrong_key_target = ssh_target | {
        "ssh": ["-F", str(sshd_directory / "config"), "-i", str(sshd_directory / "stranger")]
    }
    assert "refused your ssh key" in client.expect_error(
        "run", "--on", client.add_target("a", **wrong_key_target), "true"
    )


@pytest.mark.parametrize("host_key_error", ["is unknown", "has changed"])
def test_host_key_is_verified(client, ssh_target, sshd_directory, host_key_error):
    address = (sshd_directory / "known_hosts").read_text().split()[0]
    known_hosts_path = client.home / "known_hosts"
    known_hosts_path.write_text(
        f"{address} {(sshd_directory / 'stranger.pub').read_text()}"
        * (host_key_error == "has changed")
    )
    unverified_target = ssh_target | {
        "ssh": [f"-oUserKnownHostsFile={known_hosts_path}", *ssh_target["ssh"]]
    }
    message = client.expect_error(
        "run", "--on", client.add_target("a", **unverified_target), "true"
    )
    assert f"its host key {host_key_error}" in message


def test_deleted_job_directory_is_lost_and_restarts_from_inputs(client):
    client.run_command("run", "-f", "true")
    shutil.rmtree(client.get_job_directory())
    assert "lost" in client.run_command("status") and "does not exist" in client.expect_error(
        "logs"
    )
    assert (
        "finished" in client.run_command("restart", "-f")
        and "original inputs" in client.stderr_text
    )


def test_failed_installation_is_reported(client, ssh_target):
    target_name = client.add_target(
        "offline", **ssh_target, install=True, setup="export PIP_NO_INDEX=1"
    )
    client.run_command("run", "--on", target_name, "true")
    state = client.wait_for_final_state()
    assert state["status"] == "failed" and "the installation failed" in state["detail"]
    assert "no matching distribution" in client.log.lower() and not list(client.home.rglob("ready"))


@pytest.fixture
def small_disk(tmp_path):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", mount_point]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("Mounting a tmpfs requires root on Linux")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


def test_full_disk_is_reported_and_partial_upload_is_removed(client, ssh_target, small_disk):
    target_name = client.add_target("small", **ssh_target, folder=str(small_disk))
    client.run_command("run", "--on", target_name, "cat /dev/zero > output/zeros")
    assert client.wait_for_final_state()["detail"] == "the disk is full"
    assert "The disk is full on box" in client.expect_error("run", "--on", target_name, "true")
    assert len(list(small_disk.glob("jobs/*"))) == 1
