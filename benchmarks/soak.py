"""Tracks memory and graph traces over training with SIGKILLs, and then over many translations.

python -m benchmarks.soak fra.txt --long news.en --minutes 30
"""

import argparse
import logging
import random
import shutil
import threading
import time
from multiprocessing import get_context
from pathlib import Path

from benchmarks.environments import WORK_DIRECTORY
from benchmarks.measurement import read_memory_megabytes
from nmt_core import Translator, train
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.artifacts.run_directory import RunDirectory

RUN_PATH = WORK_DIRECTORY / "soak"
KILL_COUNT, VALIDATE_EVERY, REPORT_COUNT = 6, 100, 10


def train_and_report(data: list[Path], minutes: float) -> None:
    # Imported here, so that the parent process measures translation without TensorFlow.
    from nmt_core.runtime.tensorflow import tf

    graph_class = tf.__internal__.FuncGraph
    trace_count, initialize_graph = 0, graph_class.__init__

    def count_trace(*arguments: object, **keywords: object) -> None:
        nonlocal trace_count
        trace_count += 1
        initialize_graph(*arguments, **keywords)

    def report_periodically() -> None:
        while True:
            time.sleep(30 * minutes / REPORT_COUNT)
            usage = f"{read_memory_megabytes('RssAnon'):,.0f} MB, {trace_count} graphs traced"
            for row in read_metrics(RUN_PATH / "metrics.jsonl")[-1:]:
                print(f"step {row['step']}, epoch {row['epoch']:.1f}: {usage}", flush=True)

    graph_class.__init__ = count_trace
    threading.Thread(target=report_periodically, daemon=True).start()
    train(data, RUN_PATH, max_minutes=minutes, validate_every=VALIDATE_EVERY, patience=0)


def soak_training(data: list[Path], minutes: float) -> None:
    """Kill and resume during the first half of `minutes`, then track one process's memory."""
    shutil.rmtree(RUN_PATH, ignore_errors=True)
    rng = random.Random(0)
    timeouts = [rng.uniform(0.5, 1.5) * 30 * minutes / KILL_COUNT for _ in range(KILL_COUNT)]
    for timeout in [*timeouts, None]:
        trainer = get_context("spawn").Process(target=train_and_report, args=(data, minutes))
        trainer.start()
        trainer.join(timeout)
        if trainer.exitcode:
            raise SystemExit("The trainer failed.")
        trainer.kill()
        trainer.join()
        print("killed" if timeout else "finished", flush=True)
    steps = [row["step"] for row in read_metrics(RUN_PATH / "metrics.jsonl") if "dev_chrf" in row]
    missing = set(range(VALIDATE_EVERY, steps[-1], VALIDATE_EVERY)) - set(steps)
    print(f"{len(steps)} validations, {len(steps) - len(set(steps))} twice, {len(missing)} missing")


def soak_translation(long_lines: list[str], count: int) -> None:
    """Translate `count` lines in calls of 1 to 1,000. A tenth are drawn from `long_lines`."""
    logging.disable(logging.WARNING)
    short_lines = [pair.source for pair in RunDirectory(RUN_PATH).open_corpus().read_dev_pairs()]
    translator, rng, translated_count = Translator.load(RUN_PATH), random.Random(0), 0
    for report_number in range(1, REPORT_COUNT + 1):
        while translated_count < count * report_number / REPORT_COUNT:
            size = round(1000 ** rng.random())
            lines = [
                rng.choice(long_lines if rng.random() < 0.1 else short_lines) for _ in range(size)
            ]
            translated_count += len(translator.translate(lines))
        print(
            f"{translated_count:,} translations: {read_memory_megabytes('RssAnon'):,.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--long", type=Path, required=True, help="a file of long sentences")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--translations", type=int, default=100_000)
    arguments = parser.parse_args()
    soak_training(arguments.data, arguments.minutes)
    soak_translation(arguments.long.read_text().splitlines(), arguments.translations)


if __name__ == "__main__":
    main()
