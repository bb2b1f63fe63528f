"""`nmt job`: starts and manages jobs with FloydHub's subcommands."""

import argparse
import json
import logging
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmt_core.cli.main import Parser
from nmt_core.errors import UserError

if TYPE_CHECKING:
    from nmt_core.jobs.records import Job
    from nmt_core.jobs.runner.schema import JobState

log = logging.getLogger(__name__)

SUBCOMMANDS = {
    "run": "start a job and print its ID",
    "status": "show a job's status and exit code",
    "logs": "print a job's log",
    "info": "show a job's command, inputs, target and directory",
    "stop": "stop a job, with a grace period to save a checkpoint",
    "output": "download a job's checkpoints and other output",
    "restart": "resume a job from its checkpoints, on the same or another target",
    "open": "open a tunnel to a job's notebook or translation server",
}
# Each flag overrides the floyd.yml key of the same name.
TASK_FLAGS = ("machine", "env", "mode", "description", "max_runtime", "input", "command")


class SubcommandParser(Parser):
    """Collects unrecognized arguments in `extra_arguments`, if the subcommand has that default."""

    def parse_known_args(
        self, args: Iterable[str] | None = None, namespace: Any = None
    ) -> tuple[Any, list[str]]:
        if self.get_default("extra_arguments") is None:
            return super().parse_known_args(args, namespace)
        words = list(args or ())
        separator_index = words.index("--") if "--" in words else len(words)
        namespace, unknown_words = super().parse_known_args(words[:separator_index], namespace)
        # As a positional argument, the ID would also match the 500 in `--max-steps 500`.
        if unknown_words and not unknown_words[0].startswith("-"):
            if not unknown_words[0].isdecimal():
                self.error(f"invalid job ID: {unknown_words[0]!r}")
            namespace.job_id = int(unknown_words.pop(0))
        namespace.extra_arguments = unknown_words + words[separator_index + 1 :]
        return namespace, []


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(
        dest="subcommand", required=True, metavar="SUBCOMMAND", parser_class=SubcommandParser
    )
    parsers = {
        name: subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in SUBCOMMANDS.items()
    }
    for name in SUBCOMMANDS.keys() - {"run", "restart"}:
        parsers[name].add_argument(
            "job_id", nargs="?", type=int, metavar="ID", help="job ID (default: the latest job)"
        )
    for name in ("run", "restart"):
        _add_launch_arguments(parsers[name])
    for name in ("run", "restart", "logs"):
        parsers[name].add_argument("-f", "--follow", action="store_true", help="follow the log")
    for name in ("status", "info"):
        parsers[name].add_argument("--json", action="store_true", help="print a JSON line per job")
    _add_run_arguments(parsers["run"])
    _add_restart_arguments(parsers["restart"])
    parsers["status"].add_argument("--all", action="store_true", help="show all jobs")
    parsers["output"].add_argument(
        "--out", type=Path, metavar="DIRECTORY", help="output directory (default: checkpoints)"
    )


def _add_launch_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--on", metavar="TARGET", help="local, an SSH host, or a targets.yml entry")
    machine_group = parser.add_mutually_exclusive_group()
    for machine in ("cpu", "cpu2", "gpu", "gpu2"):
        summary = f"run on the target's {machine} machine"
        machine_group.add_argument(
            f"--{machine}", dest="machine", action="store_const", const=machine, help=summary
        )
    parser.add_argument("--env", help="TensorFlow release to install, such as tensorflow-2.22")
    parser.add_argument("--max-runtime", type=int, metavar="SECONDS", help="command timeout")


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", metavar="NAME", help="a task from floyd.yml")
    parser.add_argument(
        "--mode", choices=("job", "jupyter", "serve"), help="run a command, JupyterLab or nmt serve"
    )
    parser.add_argument(
        "--input", "--data", action="append", metavar="SOURCE[:DESTINATION]", help="data to send"
    )
    parser.add_argument("-m", "--description", metavar="TEXT", help="text shown by nmt job status")
    parser.add_argument(
        "command_words",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="a program and its arguments, or one quoted bash command line",
    )


def _add_restart_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--command", help="a bash command line that replaces the job's command")
    parser.set_defaults(job_id=None, extra_arguments=())
    parser.usage = "nmt job restart [ID] [OPTION ...] [--] [ARGUMENT ...]"
    parser.epilog = (
        "ID defaults to the latest job. Each ARGUMENT is appended to its command, as in "
        "`nmt job restart 3 --max-steps 20000`."
    )


def run(arguments: argparse.Namespace) -> None:
    from nmt_core.jobs import launcher, output, records, tunnel

    if arguments.subcommand in ("run", "restart"):
        _start_job(arguments)
        return
    if arguments.subcommand == "status" and arguments.all:
        jobs = records.list_jobs()
    else:
        jobs = [records.find_job(arguments.job_id)]
    for job in jobs:
        match arguments.subcommand:
            case "status" | "info":
                _print_job(job, launcher.query_job_state(job), arguments)
            case "logs":
                job.scheduler.print_log(arguments.follow)
            case "stop":
                print(_format_status_line(job, job.scheduler.stop_job()))
            case "output":
                print(*output.download_output(job, arguments.out or Path("checkpoints")), sep="\n")
            case "open":
                tunnel.open_tunnel(job)


def _start_job(arguments: argparse.Namespace) -> None:
    from nmt_core.jobs import job_file, launcher, records, tunnel
    from nmt_core.jobs.runner.schema import JobStatus

    values = vars(arguments)
    overrides = {name: values[name] for name in TASK_FLAGS if values.get(name) is not None}
    if arguments.subcommand == "restart":
        job = records.find_job(arguments.job_id)
        job, state = launcher.restart_job(job, arguments.on, overrides, arguments.extra_arguments)
    else:
        if words := arguments.command_words[arguments.command_words[:1] == ["--"] :]:
            overrides["command"] = words[0] if len(words) == 1 else shlex.join(words)
        task = job_file.read_task(Path(job_file.JOB_FILE_NAME), arguments.task, overrides)
        job, state = launcher.launch_job(Path.cwd(), task, arguments.on or "local")
    print(job.id, flush=True)
    if state.status is JobStatus.FAILED and state.exit_code is None:
        raise UserError(f"Job {job.id} could not start: {state.detail}.")
    log.info("Job %d is on %s. `nmt job logs -f %d` follows it.", job.id, job.target_name, job.id)
    if job.task.mode != "job":
        tunnel.open_tunnel(job)
    elif arguments.follow:
        job.scheduler.print_log(follow=True)


def _format_status_line(job: Job, state: JobState) -> str:
    exit_code_text = f" (exit code {state.exit_code})" if state.exit_code else ""
    status_text = state.status + exit_code_text + (f": {state.detail}" if state.detail else "")
    label = " ".join((job.task.description or job.task.command or job.task.mode).split())
    return f"{job.id}  {job.creation_time}  {job.target_name}  {status_text}  [{label}]"


def _print_job(job: Job, state: JobState, arguments: argparse.Namespace) -> None:
    task = job.task
    fields: dict[str, Any] = {
        "id": job.id,
        "status": state.status,
        "detail": state.detail,
        "exit_code": state.exit_code,
        "created": job.creation_time,
        "description": task.description,
        "command": task.command,
        "mode": task.mode,
        "machine": task.machine,
        "env": task.env,
        "max_runtime": task.max_runtime,
        "input": [f"{entry.source}:{entry.destination}" for entry in task.inputs],
        "project": job.project_directory,
        "target": job.target_name,
        "host": job.target.host,
        "folder": str(job.directory.path),
    }
    if arguments.json:
        print(json.dumps(fields, ensure_ascii=False))
    elif arguments.subcommand == "status":
        print(_format_status_line(job, state))
    else:
        for name, value in (fields | {"input": ", ".join(fields["input"])}).items():
            if value not in (None, ""):
                print(f"{name:<12} {value}")
