"""Measures the latency of short requests while another client sends 100,000 characters.

python -m benchmarks.server_latency news.en [--model MODEL]
"""

import argparse
import re
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from signal import SIGTERM

import requests

from benchmarks.measurement import NMT_COMMAND, MeasuredProcess
from nmt_core.server.limits import MAX_CHARACTERS

SHORT_TEXTS = ["Where is the station?", "Thank you. I will call you tomorrow at 9."]
INTERVAL_SECONDS = 0.05


def time_request(address: str, text: str, text_format: str) -> float:
    start_time = time.perf_counter()
    response = requests.post(f"{address}/translate", json={"q": text, "format": text_format})
    response.raise_for_status()
    return time.perf_counter() - start_time


def measure_latencies(address: str, long_text: str, text_format: str) -> Iterator[str]:
    """Yield the cells of a table row."""
    yield text_format
    yield f"{min(time_request(address, SHORT_TEXTS[1], text_format) for _ in range(5)):.3f} s"
    yield f"{time_request(address, long_text, text_format):.1f} s"
    latencies, short_texts = [], cycle(SHORT_TEXTS)
    with ThreadPoolExecutor() as pool:
        long_request = pool.submit(time_request, address, long_text, text_format)
        while not long_request.done():
            latencies.append(time_request(address, next(short_texts), text_format))
            time.sleep(INTERVAL_SECONDS)
    long_request.result()
    yield from (f"{statistic(latencies):.3f} s" for statistic in (statistics.median, max))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of sentences in the source language")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    long_text = " ".join(arguments.text.read_text().split())[:MAX_CHARACTERS]
    model_flags = ["--model", arguments.model] if arguments.model else []
    server = MeasuredProcess(*NMT_COMMAND, "serve", "--port", 0, *model_flags)
    try:
        server.wait_until(lambda: "http://" in server.stderr)
        address = re.findall(r"http://\S+", server.stderr)[0]
        print("| format | short, alone | long, alone | short, median | short, maximum |")
        for text_format in "text", "html":
            print(f"| {' | '.join(measure_latencies(address, long_text, text_format))} |")
    finally:
        server.wait_for_exit(SIGTERM)


if __name__ == "__main__":
    main()
