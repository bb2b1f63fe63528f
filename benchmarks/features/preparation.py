"""Benchmarks of `--help`, `nmt prepare` and job startup."""

import os
from collections.abc import Iterator

from benchmarks.features.cases import CORPUS_SIZES, Cost, Inputs, Row
from benchmarks.features.writers import WRITERS
from benchmarks.measurement import NMT_COMMAND, measure_command


def measure_help(inputs: Inputs) -> Iterator[Row]:
    for arguments in ["--help"], ["train", "--help"]:
        yield Row(
            f"`{' '.join(arguments)}`",
            "command",
            [Cost(1, *measure_command(*NMT_COMMAND, *arguments)[:2])],
        )


def measure_formats(inputs: Inputs) -> Iterator[Row]:
    for suffix in ("aligned", *WRITERS):
        costs = []
        for size in CORPUS_SIZES:
            pairs = inputs.pairs[:size]
            if suffix in WRITERS:
                files = [inputs.directory / f"corpus.{suffix}"]
                WRITERS[suffix](files[0], pairs)
            else:
                files = list(
                    map(
                        inputs.write_lines,
                        ["source", "target"],
                        zip(*pairs, strict=True),
                        strict=True,
                    )
                )
            measurement = measure_command(
                *NMT_COMMAND,
                "prepare",
                *files,
                "--out",
                inputs.directory / "prepared",
                "--overwrite",
            )
            costs.append(Cost(size, *measurement[:2]))
        yield Row(f"prepare, {suffix}", "command", costs)


def measure_job_start(inputs: Inputs) -> Iterator[Row]:
    """Time a local job that runs `true`, by the number of project files."""
    os.environ["XDG_STATE_HOME"] = str(inputs.directory / "state")
    costs = []
    for size in 10, 10_000:
        project = inputs.directory / f"project-{size}"
        project.mkdir()
        for number, line in enumerate(inputs.short[:size]):
            (project / f"{number}.txt").write_text(line)
        costs.append(
            Cost(size, *measure_command(*NMT_COMMAND, "job", "run", "-f", "true", cwd=project)[:2])
        )
    yield Row("local job, by files", "command", costs)
