"""Translation speed with beam 5, compared with OpenNMT-py and Marian.

python -m benchmarks.translation_speed test_2016.en --model RUN

The peers have the reference shape. Run `benchmarks.quality` first, for OpenNMT-py's model.
Marian's is untrained, so its output is cut at the source's length, which is in its favor.
The peers get pretokenized input; nmt-core's times include its text pipeline.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from operator import truediv
from pathlib import Path
from typing import NamedTuple

from benchmarks.environments import format_pieces, get_peer_executable
from benchmarks.measurement import NMT_COMMAND, measure_command
from benchmarks.quality import (
    QUALITY_DIRECTORY,
    build_peer_translate_command,
    list_peer_checkpoints,
)
from nmt_core import Translator
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.runtime.machine import get_cpu_count

WARM_SENTENCES, ROUND_COUNT = 200, 3
MARIAN_SHAPE = """--type s2s --dim-emb 256 --dim-rnn 256 --enc-cell lstm --dec-cell lstm
    --enc-depth 2 --dec-depth 2 --dec-cell-base-depth 2 --tied-embeddings-all"""

# (input file, batch size) -> command
Command = Callable[[Path, int], list[object]]


class Times(NamedTuple):
    """In seconds, including process startup, except for nmt-core's `sequential`."""

    first_sentence: float
    whole_file: float
    sequential: float  # WARM_SENTENCES more sentences, one at a time


def time_translation(command: Command, lines: list[str], batch_size: int) -> float:
    (QUALITY_DIRECTORY / "input").write_text("\n".join(lines) + "\n")
    return measure_command(*command(QUALITY_DIRECTORY / "input", batch_size)).seconds


def measure_peer_times(command: Command, lines: list[str]) -> Times:
    cases = (lines[:1], 1), (lines, 64), (lines[: WARM_SENTENCES + 1], 1)
    return Times(*(time_translation(command, *case) for case in cases))


def prepare_marian() -> Command:
    binary, model = get_peer_executable("marian", "pymarian"), QUALITY_DIRECTORY / "marian.npz"
    vocabulary = QUALITY_DIRECTORY / "marian.txt"
    pieces = (QUALITY_DIRECTORY / "vocab.txt").read_text().split("\n")[3:]
    vocabulary.write_text("\n".join(["</s>", "<unk>", *pieces]))
    common = "--vocabs", vocabulary, vocabulary, "--cpu-threads"
    if not model.exists():
        corpus = (
            "--train-sets",
            QUALITY_DIRECTORY / "train.source",
            QUALITY_DIRECTORY / "train.target",
        )
        measure_command(
            binary,
            "train",
            *MARIAN_SHAPE.split(),
            *corpus,
            *common,
            1,
            "-m",
            model,
            "--after",
            "1u",
        )
    return lambda source, batch_size: [
        *(binary, "decode", "-m", model, "-i", source, *common, min(batch_size, get_cpu_count())),
        *("--beam-size", 5, "--max-length-factor", 1, "--mini-batch", batch_size),
        *(
            ("--maxi-batch", 100, "--maxi-batch-sort", "src")
            if batch_size > 1
            else ("--maxi-batch", 1)
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT)
    arguments = parser.parse_args()
    lines = arguments.sentences.read_text().splitlines()
    tokenizer = PreparedCorpus.open(QUALITY_DIRECTORY / "corpus").tokenizers.source
    pieces = [format_pieces(tokenizer.tokens, ids) for ids in tokenizer.encode(lines)]
    translator = Translator.load(arguments.model, "onnx")

    def build_nmt_command(source: Path, _: int) -> list[object]:
        return [*NMT_COMMAND, "translate", "--model", arguments.model, "--input", source]

    def measure_nmt_times() -> Times:
        first_sentence = time_translation(build_nmt_command, lines[:1], 1)
        whole_file = time_translation(build_nmt_command, lines, 64)
        start_time = time.perf_counter()
        for line in lines[1 : WARM_SENTENCES + 1]:
            translator.translate([line])
        return Times(first_sentence, whole_file, time.perf_counter() - start_time)

    def build_opennmt_command(source: Path, batch_size: int) -> list[object]:
        return build_peer_translate_command(
            list_peer_checkpoints()[-1], source, "-beam_size", 5, "-batch_size", batch_size
        )

    toolkits: dict[str, Callable[[], Times]] = {
        "nmt-core": measure_nmt_times,
        "OpenNMT-py": partial(measure_peer_times, build_opennmt_command, pieces),
        "Marian": partial(measure_peer_times, prepare_marian(), pieces),
    }
    rounds = [
        {name: measure_times() for name, measure_times in toolkits.items()}
        for _ in range(arguments.rounds)
    ]
    costs = {}
    for name in toolkits:
        # Noise only adds time. The minimum of a difference would reward a slow start.
        best = Times(*map(min, zip(*(times[name] for times in rounds), strict=True)))
        cold = best.first_sentence
        warm = (best.sequential - cold * (name != "nmt-core")) / WARM_SENTENCES
        batched = (best.whole_file - cold) / (len(lines) - 1)
        costs[name] = batched, warm, cold
        ratios = map(truediv, costs[name], costs["nmt-core"], strict=True)
        print(f"{name}: {1 / batched:,.0f} sentences/s, {warm:.4f} s warm, {cold:.2f} s cold")
        print("    time relative to nmt-core:", *(f"{ratio:.1f}x" for ratio in ratios))


if __name__ == "__main__":
    main()
