"""A `sky` program that follows the source of SkyPilot 0.14.3. Its state is in $FAKE_SKY_STATE."""

import argparse
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

import yaml

EXIT_CODES = {"SUCCEEDED": 0, "FAILED": 100, "CANCELLED": 103}  # exceptions.JobExitCode
NOT_FOUND = 102


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("group", choices=["jobs"])
    commands = parser.add_subparsers(dest="command", required=True)
    for command, flags, options in [
        ("launch", ["--yes", "--detach-run"], []),
        ("queue", ["--refresh", "--all"], ["--output"]),
        ("logs", ["--refresh", "--follow", "--no-follow"], ["--name", "--tail"]),
        ("cancel", ["--yes", "--graceful"], ["--name", "--graceful-timeout"]),
    ]:
        add_argument = commands.add_parser(command).add_argument
        add_argument("operand", nargs="?")
        for flag in flags:
            add_argument(flag, action="store_true")
        for option in options:
            add_argument(option)
    return parser.parse_args()


def launch_job(state, arguments):
    task = yaml.safe_load(Path(arguments.operand).read_text())
    # Storage._validate_source
    if urlsplit(task["file_mounts"]["/nmt-bucket"]["source"]).path.strip("/"):
        sys.exit("MOUNT mode does not support mounting specific files from cloud storage.")
    job = {"job_id": len(state["jobs"]) + 1, "job_name": task["name"], "status": "PENDING"}
    state.update(controller="UP", task=task, jobs=[job, *state["jobs"]])


def require_controller(state, refresh):
    """Follows jobs.server.core._maybe_restart_controller, whose logger writes to stdout."""
    if state["controller"] == "UP":
        return
    if not refresh:
        sys.exit("sky.exceptions.ClusterNotUpError: No in-progress managed jobs.")
    print("\x1b[33mRestarting managed jobs controller...\x1b[0m")
    if state["controller"] is None:
        sys.exit("ClusterDoesNotExist: Cluster 'sky-jobs-controller-1a2b' does not exist.")
    state["controller"] = "UP"


def print_queue(state, arguments):
    require_controller(state, arguments.refresh)
    print(json.dumps(state["jobs"], indent=2))
    for job in state["jobs"]:
        if job["status"] == "CANCELLING":
            job["status"] = "CANCELLED"


def find_active_jobs(state, name):
    named_jobs = [job for job in state["jobs"] if job["job_name"] == name]
    return [job for job in named_jobs if job["status"] not in EXIT_CODES]


def print_log(state, arguments):
    """Follows jobs.utils.stream_logs. Only --follow passes the exit code on."""
    require_controller(state, arguments.refresh)
    jobs = [job for job in state["jobs"] if str(job["job_id"]) == arguments.operand]
    jobs += find_active_jobs(state, arguments.name)
    if jobs and arguments.follow and arguments.tail != "0":
        print("Showing the last 1000 lines (default).")
    print(f"log of job {jobs[0]['job_id']}" if jobs else "No running managed job found.")
    if arguments.follow:
        sys.exit(EXIT_CODES[jobs[0]["status"]] if jobs else NOT_FOUND)


def cancel_job(state, arguments):
    require_controller(state, refresh=False)
    for job in find_active_jobs(state, arguments.name):
        job["status"] = "CANCELLING"
    state["uploads_flushed"] = arguments.graceful


if __name__ == "__main__":
    path, arguments = Path(os.environ["FAKE_SKY_STATE"]), parse_arguments()
    state = json.loads(path.read_text())
    commands = {"launch": launch_job, "queue": print_queue, "logs": print_log, "cancel": cancel_job}
    try:
        commands[arguments.command](state, arguments)
    finally:
        path.write_text(json.dumps(state))
