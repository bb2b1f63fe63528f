"""The rate at which a file is translated, compared with CTranslate2, greedily and with beam 5.

python -m benchmarks.file_speed sentences.en --model RUN

The peer is an int8 Transformer of the default model's size, with random weights and no shortlist.
It gets pretokenized, length-sorted batches, and generates as many tokens as nmt-core does.
nmt-core's time is that of `nmt translate --input`, less that of the command on one line.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from itertools import batched
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.environments import get_peer_executable
from benchmarks.measurement import NMT_COMMAND, measure_command
from nmt_core.inference.loading import load_model
from nmt_core.runtime.machine import get_cpu_count
from nmt_core.text.tokenizers import Tokenizers

BEAM_SIZES, PEER_BATCH_SIZE, ROUND_COUNT = (1, 5), 64, 5
PEER_SCRIPT = Path(__file__).with_name("ctranslate2_peer.py")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    token_count: int  # generated, including EOS


def time_command(model: Path, path: Path, beam_size: int) -> tuple[float, float, list[str]]:
    """Return the seconds, the CPU seconds and the output lines of `nmt translate`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    options = "--model", model, "--input", path, "--beam", beam_size
    result = measure_command(*NMT_COMMAND, "translate", *options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return result.seconds, cpu_seconds, result.stdout.splitlines()


def time_nmt(
    model: Path, path: Path, tokenizers: Tokenizers, beam_size: int
) -> tuple[Timing, list[str]]:
    with tempfile.NamedTemporaryFile("w") as first_line:
        print(path.read_text().partition("\n")[0], file=first_line, flush=True)
        startup, cpu_startup, _ = time_command(model, Path(first_line.name), beam_size)
    seconds, cpu_seconds, outputs = time_command(model, path, beam_size)
    token_count = sum(len(ids) + 1 for ids in tokenizers.target.encode(outputs))
    return Timing(seconds - startup, cpu_seconds - cpu_startup, token_count), outputs


def time_peer(
    peer: subprocess.Popen[str],
    lines: list[str],
    outputs: list[str],
    tokenizers: Tokenizers,
    beam_size: int,
) -> Timing:
    """Each batch generates the mean length of nmt-core's `outputs` for its `lines`, with EOS."""
    pairs = zip(tokenizers.source.encode(lines), tokenizers.target.encode(outputs), strict=True)
    longest_first = sorted(pairs, key=lambda pair: -len(pair[0]))
    batches = [
        (
            [list(map(str, source)) for source, _ in batch],
            round(fmean(len(target) + 1 for _, target in batch)),
        )
        for batch in batched(longest_first, PEER_BATCH_SIZE, strict=False)
    ]
    assert peer.stdout
    print(json.dumps({"beam_size": beam_size, "batches": batches}), file=peer.stdin, flush=True)
    return Timing(*json.loads(peer.stdout.readline()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT)
    arguments = parser.parse_args()
    model, path = arguments.model, arguments.sentences
    lines, tokenizers = path.read_text().splitlines(), load_model(model, "onnx").tokenizers
    python = get_peer_executable("ctranslate2", "python")
    command = python, "-I", PEER_SCRIPT, str(tokenizers.target.size), str(get_cpu_count())
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for beam_size in BEAM_SIZES:
            rounds = []
            for _ in range(arguments.rounds):
                timing, outputs = time_nmt(model, path, tokenizers, beam_size)
                rounds.append((timing, time_peer(peer, lines, outputs, tokenizers, beam_size)))
            nmt_timing, peer_timing = (
                Timing(*map(median, zip(*timings, strict=True)))
                for timings in zip(*rounds, strict=True)
            )
            for name, timing in ("nmt-core", nmt_timing), ("CTranslate2", peer_timing):
                seconds, cpu_seconds, token_count = timing
                print(
                    f"beam {beam_size}, {name}: {len(lines) / seconds:,.0f} sentences/s, "
                    f"{cpu_seconds:.2f} CPU seconds, {token_count:,.0f} output tokens"
                )
            print(
                f"    speedup: {peer_timing.seconds / nmt_timing.seconds:.2f}x, "
                f"{peer_timing.cpu_seconds / nmt_timing.cpu_seconds:.2f}x in CPU time"
            )


if __name__ == "__main__":
    main()
