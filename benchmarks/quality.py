"""Greedy dev BLEU against training time, for nmt-core's defaults and OpenNMT-py.

python -m benchmarks.quality train.en train.de --dev val.en val.de --minutes 5

Both models are kept for `benchmarks.translation_speed`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.environments import WORK_DIRECTORY, format_pieces, get_peer_executable, join_pieces
from benchmarks.measurement import NMT_COMMAND, measure_command
from benchmarks.training_speed import prepare_corpus, prepare_peer_training
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.evaluation.metrics import compute_quality_scores

QUALITY_DIRECTORY = WORK_DIRECTORY / "quality"

Curve = dict[float, float]  # minutes -> BLEU


def measure_nmt_curve(data: list[Path], dev: list[Path], minutes: float) -> Curve:
    run = QUALITY_DIRECTORY / "defaults"
    shutil.rmtree(run, ignore_errors=True)
    measure_command(
        *NMT_COMMAND, "train", *data, "--dev", *dev, "--out", run, "--max-minutes", minutes
    )
    return read_curve(run)


def read_curve(run: Path) -> Curve:
    rows = read_metrics(run / "metrics.jsonl")
    return {row["seconds"] / 60: row["dev_bleu"] for row in rows if "dev_bleu" in row}


def list_peer_checkpoints() -> list[Path]:
    return sorted(
        QUALITY_DIRECTORY.glob("opennmt-py-run/*.pt"), key=lambda path: path.stat().st_mtime
    )


def build_peer_translate_command(model: Path, source: Path, *options: object) -> list[object]:
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for its own checkpoints
    files = "-model", model, "-src", source, "-output", QUALITY_DIRECTORY / "output"
    return [get_peer_executable("opennmt-py", "onmt_translate"), *files, *options]


def measure_peer_curve(minutes: float) -> Curve:
    command = list(map(str, prepare_peer_training("opennmt-py", QUALITY_DIRECTORY, steps=10**6)))
    start_time = time.time()
    with (QUALITY_DIRECTORY / "peer.log").open("w") as log:
        trainer = subprocess.Popen(command, cwd=QUALITY_DIRECTORY, stderr=log)
        with suppress(subprocess.TimeoutExpired):
            sys.exit(f"OpenNMT-py ended with status {trainer.wait(60 * minutes)}; see {log.name}.")
        trainer.kill()
    corpus = PreparedCorpus.open(QUALITY_DIRECTORY / "corpus")
    tokenizer, (sources, references) = (
        corpus.tokenizers.source,
        zip(*corpus.read_dev_pairs(), strict=True),
    )
    pieces = (format_pieces(tokenizer.tokens, ids) + "\n" for ids in tokenizer.encode(sources))
    (QUALITY_DIRECTORY / "dev.source").write_text("".join(pieces))
    curve = {}
    for model in list_peer_checkpoints():
        measure_command(
            *build_peer_translate_command(model, QUALITY_DIRECTORY / "dev.source", "-beam_size", 1)
        )
        translations = list(
            map(join_pieces, (QUALITY_DIRECTORY / "output").read_text().splitlines())
        )
        curve[(model.stat().st_mtime - start_time) / 60] = compute_quality_scores(
            translations, references
        ).bleu
    return curve


def plot_curves(curves: dict[str, Curve], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        print(
            name, *(f"{bleu:.1f} at {minute:.1f} min" for minute, bleu in curve.items()), sep="; "
        )
        axes.plot([0, *curve], [0, *curve.values()], "o-", label=name)
    axes.set(xlabel="minutes since the command", ylabel="dev BLEU, greedy")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--dev", nargs="+", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--run", type=Path, help="plot this finished run, and train no new one")
    parser.add_argument("--out", type=Path, default=Path("docs/pictures/quality.png"))
    arguments = parser.parse_args()
    data, dev, minutes = arguments.data, arguments.dev, arguments.minutes
    prepare_corpus(QUALITY_DIRECTORY, data, "--dev", *dev, "--test-size", 0)
    nmt_curve = (
        read_curve(arguments.run) if arguments.run else measure_nmt_curve(data, dev, minutes)
    )
    plot_curves({"nmt-core": nmt_curve, "OpenNMT-py": measure_peer_curve(minutes)}, arguments.out)


if __name__ == "__main__":
    main()
