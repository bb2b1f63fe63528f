"""Benchmarks of training startup, saving, resuming, the recipes and exports."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from signal import SIGKILL, SIGTERM
from statistics import median

from benchmarks.features.cases import (
    CORPUS_SIZES,
    Cost,
    Inputs,
    Row,
    call_in_new_process,
)
from benchmarks.measurement import (
    NMT_COMMAND,
    PRECISIONS,
    MeasuredProcess,
    measure_command,
    read_memory_megabytes,
)
from nmt_core import train
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.config.recipes import list_recipe_names

RECIPE_STEPS = 24


def train_until_step(step: int, corpus: Path, run: Path, *options: object) -> MeasuredProcess:
    """Start training, and return once it has logged `step`."""
    process = MeasuredProcess(
        *NMT_COMMAND, "train", corpus, "--out", run, "--log-every", 1, *options
    )
    process.wait_until(lambda: read_last_step(run) >= step)
    return process


def read_last_step(run: Path) -> int:
    return max((row["step"] for row in read_metrics(run / "metrics.jsonl")), default=0)


def measure_start_and_stop(inputs: Inputs) -> Iterator[Row]:
    start_costs, save_costs, resume_costs, python_costs = [], [], [], []
    for size in CORPUS_SIZES:
        corpus, run = inputs.write_corpus(size), inputs.directory / f"run-{size}"
        process = train_until_step(1, corpus, run)
        seconds, stopped = process.seconds, process.wait_for_exit(SIGTERM)
        start_costs.append(Cost(size, seconds, stopped.megabytes))
        save_costs.append(Cost(size, stopped.seconds - seconds, stopped.megabytes))
        process = train_until_step(read_last_step(run) + 1, corpus, run)
        resume_costs.append(Cost(size, *process.wait_for_exit(SIGKILL)[:2]))
        python_costs.append(
            Cost(size, *call_in_new_process(_measure_one_step_run, corpus, run.with_suffix(".api")))
        )
    yield Row("first update", "command", start_costs)
    yield Row("stop and save", "command", save_costs)
    yield Row("resume to the next update", "command", resume_costs)
    yield Row("one update, validation and export", "Python", python_costs)


def _measure_one_step_run(corpus: Path, run: Path) -> tuple[float, float]:
    start_time = time.perf_counter()
    train(corpus, run, max_steps=1)
    return time.perf_counter() - start_time, read_memory_megabytes("VmHWM")


def measure_recipes(inputs: Inputs) -> Iterator[Row]:
    corpus, run = inputs.write_corpus(CORPUS_SIZES[-1]), inputs.directory / "recipe"
    for recipe in (None, *list_recipe_names()):
        for precision in PRECISIONS:
            shutil.rmtree(run, ignore_errors=True)
            options = "--precision", precision, *(("--recipe", recipe) if recipe else ())
            measurement = train_until_step(RECIPE_STEPS, corpus, run, *options).wait_for_exit(
                SIGKILL
            )
            rows = read_metrics(run / "metrics.jsonl")[RECIPE_STEPS // 2 :]
            rate = f"{median(row['tokens_per_second'] for row in rows):,.0f} tokens/s"
            name = f"{RECIPE_STEPS} updates, {recipe or 'default'}, {precision}"
            yield Row(name, "command", [Cost(1, *measurement[:2])], rate)


def measure_exports(inputs: Inputs) -> Iterator[Row]:
    rows = read_metrics(inputs.model / "metrics.jsonl")
    seconds, train_seconds = (rows[-1][key] - rows[0][key] for key in ("seconds", "train_seconds"))
    share = f"{1 - train_seconds / seconds:.1%} of the run"
    yield Row("validating and saving", "command", [Cost(1, seconds - train_seconds, 0)], share)

    run = inputs.directory / "unexported"
    shutil.copytree(inputs.model, run, ignore=shutil.ignore_patterns("export"))
    for export_format in "onnx", "savedmodel":
        measurement = measure_command(
            *NMT_COMMAND,
            "export",
            run,
            "--out",
            inputs.directory / export_format,
            "--format",
            export_format,
        )
        yield Row(f"export, {export_format}", "command", [Cost(1, *measurement[:2])])
