"""Benchmarks of translation by command, from Python and over HTTP, and of scoring."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from signal import SIGTERM
from typing import Any, Literal, NamedTuple

from requests import Session

from benchmarks.features.cases import Cost, Inputs, Row, call_in_new_process
from benchmarks.features.writers import LANGUAGE_CODES, Writer, write_po, write_xliff
from benchmarks.measurement import (
    NMT_COMMAND,
    MeasuredProcess,
    measure_command,
    read_memory_megabytes,
)
from nmt_core import Translator
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.options import format_flag

SIZES = {"short": (20, 1000), "long": (10, 300)}
GLOSSARY = ["house\tchâteau", "dog\ttoutou", "Boston\tBoston-sur-Mer", "money\tfric"]
CLIENT_COUNT = 32


class Scenario(NamedTuple):
    name: str
    length_class: str  # a key of SIZES
    options: dict[str, Any]


def list_scenarios(inputs: Inputs) -> list[Scenario]:
    return [
        Scenario("short", "short", {}),
        Scenario("long", "long", {}),
        Scenario("greedy", "short", {"beam": 1}),
        Scenario("5-best", "short", {"n_best": 5}),
        Scenario("glossary", "short", {"glossary": inputs.write_lines("glossary.tsv", GLOSSARY)}),
    ]


def select_samples(inputs: Inputs, length_class: str) -> list[list[str]]:
    return [getattr(inputs, length_class)[:size] for size in SIZES[length_class]]


def measure_commands(inputs: Inputs) -> Iterator[Row]:
    def measure_file(size: int, file: Path, *flags: object) -> Cost:
        command = *NMT_COMMAND, "translate", "--model", inputs.model, "--input", file, *flags
        return Cost(size, *measure_command(*command)[:2])

    def measure_samples(length_class: str, *flags: object) -> list[Cost]:
        return [
            measure_file(len(x), inputs.write_lines("input", x), *flags)
            for x in select_samples(inputs, length_class)
        ]

    for name, length_class, options in list_scenarios(inputs):
        flags = [word for option, value in options.items() for word in (format_flag(option), value)]
        yield Row(f"translate, {name}", "command", measure_samples(length_class, *flags))
    yield Row("translate, `--json`", "command", measure_samples("short", "--json"))
    yield Row(
        "translate, short",
        "command, TensorFlow",
        measure_samples("short", "--engine", "tensorflow"),
    )
    # `nmt translate` rejects a catalog whose languages are not the model's.
    card = RunDirectory(inputs.model).read_record().card
    languages = card.source_lang or LANGUAGE_CODES[0], card.target_lang or LANGUAGE_CODES[1]
    writers: dict[str, Writer] = {"po": write_po, "xlf": partial(write_xliff, languages=languages)}
    for suffix, write_catalog in writers.items():
        file, filled = inputs.directory / f"empty.{suffix}", []
        for lines in select_samples(inputs, "short"):
            write_catalog(file, [(line, "") for line in lines])
            filled.append(measure_file(len(lines), file))
        yield Row(f"fill, {suffix}", "command", filled)


def measure_python_calls(inputs: Inputs) -> Iterator[Row]:
    for engine, interface in ("onnx", "Python"), ("tensorflow", "Python, TensorFlow"):
        for name, costs in call_in_new_process(_measure_warm_calls, inputs, engine).items():
            yield Row(f"translate, {name}", interface, costs)


def _measure_warm_calls(
    inputs: Inputs, engine: Literal["onnx", "tensorflow"]
) -> dict[str, list[Cost]]:
    costs = {}
    for name, length_class, options in list_scenarios(inputs):
        translator = Translator.load(inputs.model, engine, **options)
        translate = partial(translator.translate_in_detail, alignments=False)
        translate(inputs.short[-50:])
        costs[name] = [
            Cost(len(lines), _time_call(translate, lines), read_memory_megabytes("VmHWM"))
            for lines in select_samples(inputs, length_class)
        ]
    return costs


def measure_http_requests(inputs: Inputs) -> Iterator[Row]:
    server = MeasuredProcess(*NMT_COMMAND, "serve", "--model", inputs.model, "--port", 0)
    server.wait_until(lambda: "http://" in server.stderr)
    address = re.findall(r"http://\S+", server.stderr)[0]

    def post_request(q: str | list[str], session: Session, **fields: int) -> None:
        session.post(f"{address}/translate", json={"q": q, **fields}).raise_for_status()

    def post_sequentially(lines: list[str]) -> None:
        with Session() as session:
            for line in lines:
                post_request(line, session)

    def post_concurrently(lines: list[str]) -> None:
        with ThreadPoolExecutor(CLIENT_COUNT) as clients:
            shards = (lines[index::CLIENT_COUNT] for index in range(CLIENT_COUNT))
            list(clients.map(post_sequentially, shards))

    post_sequentially(inputs.short[-1:])
    startup_seconds, post_batch = server.seconds, partial(post_request, session=Session())
    cases: dict[str, tuple[str, Callable[[list[str]], None]]] = {
        "short": ("short", post_batch),
        "long": ("long", post_batch),
        "5-best": ("short", partial(post_batch, alternatives=4)),
        "a request each": ("short", post_sequentially),
        f"{CLIENT_COUNT} clients": ("short", post_concurrently),
    }
    timings = {
        name: [
            (len(lines), _time_call(send, lines)) for lines in select_samples(inputs, length_class)
        ]
        for name, (length_class, send) in cases.items()
    }
    peak = server.wait_for_exit(SIGTERM).megabytes
    yield Row("start to first answer", "HTTP", [Cost(1, startup_seconds, peak)])
    for name, times in timings.items():
        yield Row(f"translate, {name}", "HTTP", [Cost(*each, peak) for each in times])


def measure_scoring(inputs: Inputs) -> Iterator[Row]:
    for command in "score", "evaluate":
        costs = []
        for size in 100, 5000:
            arguments = command, inputs.write_corpus(size), "--model", inputs.model
            costs.append(Cost(size, *measure_command(*NMT_COMMAND, *arguments)[:2]))
        yield Row(command, "command", costs)


def _time_call(function: Callable[[list[str]], object], lines: list[str]) -> float:
    start_time = time.perf_counter()
    function(lines)
    return time.perf_counter() - start_time
