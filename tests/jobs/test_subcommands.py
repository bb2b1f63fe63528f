"""The `nmt job` subcommands, with short shell commands as jobs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SHELL_METACHARACTERS = 'it\'s "a" $(touch INJECTED) `touch INJECTED`; é *'
parametrize_targets = pytest.mark.parametrize(
    "target_name", ["local", "ssh_target", "slurm_target"], indirect=True
)


def wait_for_log(client, text):
    log = client.get_job_directory() / "log"
    client.wait_until(lambda: f"\n{text}\n" in log.read_text())


def has_exited(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state[:1] in ("", "Z")


@pytest.mark.parametrize("target_name", ["local", "ssh_target"], indirect=True)
def test_shell_metacharacters_are_passed_literally(client, target_name):
    client.write_file(f"data/{SHELL_METACHARACTERS}/pairs", "hello")
    client.write_file(f"data/{SHELL_METACHARACTERS}/.env")
    copy_command = ["cp", "-R", SHELL_METACHARACTERS, "output/"]
    assert (
        client.run_command(
            "run",
            "--on",
            target_name,
            "-m",
            SHELL_METACHARACTERS,
            f"--input=data/{SHELL_METACHARACTERS}:{SHELL_METACHARACTERS}",
            *copy_command,
        )
        == "1\n"
    )
    state = client.wait_for_final_state()
    assert (state["status"], state["folder"]) == ("finished", str(client.get_job_directory()))
    assert SHELL_METACHARACTERS in client.run_command(
        "status"
    ) and SHELL_METACHARACTERS in client.run_command("info")
    client.run_command("output", "--out", SHELL_METACHARACTERS)
    assert [
        path.read_text()
        for path in (
            client.project_directory / SHELL_METACHARACTERS / SHELL_METACHARACTERS
        ).iterdir()
    ] == ["hello"]


@parametrize_targets
def test_stop_allows_saving_and_restart_resumes(client, target_name, resumable_command):
    client.run_command(
        "run", "--on", target_name, f"{resumable_command}; true"
    )  # The parent shell exits on SIGTERM.
    wait_for_log(client, "working")
    assert "still running" in client.expect_error("restart")
    assert "stopped" in client.run_command("stop")
    assert "\nresumed\n" in client.run_command("restart", "-f")
    assert client.get_info()["status"] == "finished"


def test_restart_transfers_output_to_another_target(client, ssh_target, resumable_command):
    client.run_command("run", resumable_command)
    wait_for_log(client, "working")
    assert "exit code 75" in client.run_command("stop")
    client.write_file("resumable.py", "modified after the snapshot")
    assert "\nresumed\n" in client.run_command(
        "restart", "-f", "--on", client.add_target("remote", **ssh_target)
    )
    assert client.get_info()["target"] == "remote"


@pytest.mark.parametrize("arguments", [["1"], [], ["--"], ["1", "--"]])
def test_restart_appends_arguments_and_replaces_repeated_options(client, arguments):
    client.run_command("run", "-f", "printf '<%s>' --max-steps 100 \"$NMT_DEVICE\" --out=a")
    log = client.run_command(
        "restart", "-f", *arguments, "--max-steps", "500", "--note", SHELL_METACHARACTERS
    )
    assert f"<cpu><--out=a><--max-steps><500><--note><{SHELL_METACHARACTERS}>" in log
    assert client.get_info()["command"].count("--max-steps") == 1


def test_restart_rejects_appending_to_compound_command(client):
    client.run_command("run", "-f", "true && true")
    assert "with --command" in client.expect_error("restart", "--max-steps", "500")
    assert client.get_info()["command"] == "true && true"


@pytest.mark.parametrize("target_name", ["local", "ssh_target"], indirect=True)
def test_serve_mode_passes_token_in_environment(client, target_name):
    (client.write_clone() / "__main__.py").write_text(
        "import os, socket, sys, time\n"
        "open('output/token', 'w').write(os.environ.get('NMT_SERVER_TOKEN', ''))\n"
        "server = socket.create_server(('127.0.0.1', int(sys.argv[-1])))\n"
        "time.sleep(600)"
    )
    with client.open_tunnel("run", "--on", target_name, "--mode=serve") as url:
        token = (client.get_job_directory() / "output/token").read_text()
    assert len(token) >= 32 and url.endswith(f"/?token={token}")
    assert token not in client.run_command("logs") + subprocess.check_output(
        ["ps", "-eww", "-oargs"], text=True
    )


def test_transfers_work_with_openrsync_quote_stripping(client, ssh_target):
    script = client.home / "openrsync.py"
    script.write_text(
        "import os, shlex, sys\n"
        "strip = lambda a: ' '.join(shlex.split(a)) if a.startswith('--rsync-path=') else a\n"
        f"os.execv({shutil.which('rsync')!r}, ['rsync', *map(strip, sys.argv[1:])])"
    )
    bin_directory = client.write_program("rsync", f'exec {sys.executable} {script} "$@"')
    client.variables["PATH"] = f"{bin_directory}:{client.variables['PATH']}"
    target_name = client.add_target("remote", **ssh_target, folder=str(client.home / "two  spaces"))
    client.run_command("run", "-f", "--on", target_name, "echo done > output/result")
    client.run_command("output")
    assert (client.project_directory / "checkpoints/result").read_text() == "done\n"


def test_max_runtime_sends_sigterm_then_sigkill(client):
    target_name = client.add_target("short-grace", grace=1)
    trap_command = "trap 'echo trapped' TERM; while :; do sleep 0.1; done"
    assert "\ntrapped\n" in client.run_command(
        "run", "-f", "--on", target_name, "--max-runtime", 1, trap_command
    )
    assert "stopped (exit code 137): max_runtime" in client.run_command("status")


def test_stop_terminates_descendants_of_only_that_job(client):
    child_pids = []
    for _ in range(2):
        client.run_command("run", "sleep 600 & echo $! > output/child; echo up; wait")
        wait_for_log(client, "up")
        child_pids.append((client.get_job_directory() / "output" / "child").read_text().strip())
    client.run_command("stop", 1)
    assert [has_exited(child_pid) for child_pid in child_pids] == [True, False]
    rows = client.run_command("status", "--all", "--json").splitlines()
    assert [json.loads(row)["status"] for row in rows] == ["stopped", "running"]


def test_failed_command_reports_exit_code(client):
    client.run_command("run", "-f", "exit 3")
    assert "failed (exit code 3)" in client.run_command("status")
    assert "written nothing" in client.expect_error("output")
    assert "no job 7" in client.expect_error("logs", 7)


def test_killed_runner_reports_lost_and_leaves_no_orphan(client, ssh_target):
    client.run_command(
        "run",
        "--on",
        client.add_target("remote", **ssh_target),
        "echo $PPID $$ >pids; echo up; sleep 600",
    )
    wait_for_log(client, "up")
    runner_pid, command_pid = (client.get_job_directory() / "work" / "pids").read_text().split()
    os.kill(int(runner_pid), signal.SIGKILL)
    client.wait_until(lambda: has_exited(command_pid))
    assert "lost: the runner was killed" in client.run_command("status")


def test_gpu_job_without_gpu_fails_before_installation(client):
    client.variables["CUDA_VISIBLE_DEVICES"] = ""
    target_name = client.add_target("bare", install=True)
    assert "no GPU on" in client.expect_error(
        "run", "--gpu", "--on", target_name, "touch output/ran"
    )
    assert not list(client.home.rglob("ran")) and not list(client.home.rglob("environments"))


def test_output_replaces_only_unmodified_older_entries(client):
    metrics_path = client.write_file("checkpoints/model/metrics.jsonl", '{"step": 1}\n')
    train_command = """echo '{"step": 2}' >> checkpoints/model/metrics.jsonl"""
    client.run_command("run", "-f", "--input", "checkpoints/model", train_command)
    for _ in range(2):
        client.run_command("output")
        assert metrics_path.read_text() == '{"step": 1}\n{"step": 2}\n'

    client.run_command(
        "restart", "-f", "--command", train_command.replace("2", "1").replace(">>", ">")
    )
    assert "was not replaced" in client.expect_error("output")  # The local run is at a later step.
    client.run_command("restart", "-f", "--command", train_command.replace("2", "9"))
    notes_path = client.write_file("checkpoints/model/notes")
    assert "was not replaced" in client.expect_error("output")  # The local run was modified.
    assert notes_path.exists() and metrics_path.read_text() == '{"step": 1}\n{"step": 2}\n'
    assert list(metrics_path.parents[1].iterdir()) == [metrics_path.parent]


def test_launcher_does_not_import_tensorflow():
    import_statement = "import nmt_core.cli.job, nmt_core.jobs.launcher, nmt_core.jobs.sky, sys"
    subprocess.run(
        [sys.executable, "-c", f"{import_statement}; exit('tensorflow' in sys.modules)"], check=True
    )


def test_slurm_time_limit_signal_requeues_job(client, slurm_target, resumable_command):
    client.run_command(
        "run", "--on", client.add_target("cluster", **slurm_target), resumable_command
    )
    wait_for_log(client, "working")
    client.run_slurm_command(
        "scancel", "--batch", "--signal=TERM", f"--name={client.get_job_directory().name}"
    )
    client.release_requeued_job()
    assert client.wait_for_final_state()["status"] == "finished" and "\nresumed\n" in client.log


def test_job_canceled_in_slurm_saves_and_is_not_requeued(client, slurm_target, resumable_command):
    client.run_command(
        "run", "--on", client.add_target("cluster", **slurm_target), resumable_command
    )
    wait_for_log(client, "working")
    client.run_slurm_command("scancel", f"--name={client.get_job_directory().name}")
    assert client.wait_for_final_state()["status"] == "stopped"
    assert Path(client.get_job_directory(), "output", "saved").exists()


def test_slurm_options_reach_sbatch_and_pending_job_can_be_stopped(client, slurm_target):
    client.run_command(
        "run", "--on", client.add_target("held", **slurm_target | {"slurm": ["--hold"]}), "true"
    )
    assert "queued" in client.run_command("status") and "stopped" in client.run_command("stop")
    invalid_target = client.add_target("wrong", **slurm_target | {"slurm": ["--partition=absent"]})
    assert "invalid partition" in client.expect_error("run", "--on", invalid_target, "true")
