"""Target tokens per second of the reference recipe and of its peers, on the same subwords.

python -m benchmarks.training_speed multi30k/train.en multi30k/train.de
"""

import argparse
import re
import shutil
from pathlib import Path
from statistics import median
from string import Template

from benchmarks.environments import (
    PEER_CONFIG_DIRECTORY,
    WORK_DIRECTORY,
    get_peer_executable,
    write_pieces,
)
from benchmarks.measurement import NMT_COMMAND, PRECISIONS, measure_command
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.corpus.prepared import PreparedCorpus

# Each toolkit reports its rate every 20 steps. The median excludes the warm-up.
NMT_STEPS, PEER_STEPS = 240, 100
RATE_PATTERNS = {
    "eole": r"\d+/\s*(\d+) tok/s",
    "opennmt-py": r"\d+/\s*(\d+) tok/s",
    "opennmt-tf": r"\(\d+ source, (\d+) target\)",
}
BF16_PEERS = {"eole"}


def measure_nmt_rate(directory: Path, recipe: str | None, precision: str) -> float:
    run = directory / f"{recipe or 'defaults'}-{precision}"
    shutil.rmtree(run, ignore_errors=True)
    options = "--max-steps", NMT_STEPS, "--log-every", 20, "--precision", precision
    recipe_options = ("--recipe", recipe) if recipe else ()
    measurement = measure_command(
        *NMT_COMMAND, "train", directory / "corpus", "--out", run, *options, *recipe_options
    )
    rows = read_metrics(run / "metrics.jsonl")
    rate = median(row["tokens_per_second"] for row in rows if "loss" in row)
    print(
        f"nmt-core, {run.name}: {rate:,.0f} tokens/s, {measurement.megabytes:,.0f} MB, "
        f"step 20 after {rows[0]['seconds']:.0f} s, dev loss {rows[-1]['dev_loss']:.4f}"
    )
    return rate


def prepare_peer_training(
    peer: str, directory: Path, steps: int, precision: str = "fp32"
) -> list[object]:
    template = Template((PEER_CONFIG_DIRECTORY / f"{peer}.yaml").read_text())
    (directory / "peer.yaml").write_text(template.substitute(steps=steps, precision=precision))
    shutil.rmtree(directory / f"{peer}-run", ignore_errors=True)
    if peer == "eole":
        return [get_peer_executable(peer, "eole"), "train", "-config", "peer.yaml"]
    if peer == "opennmt-py":
        return [get_peer_executable(peer, "onmt_train"), "-config", "peer.yaml"]
    model = PEER_CONFIG_DIRECTORY / "opennmt_tf_model.py"
    return [
        get_peer_executable(peer, "onmt-main"),
        "--model",
        model,
        "--config",
        "peer.yaml",
        "train",
    ]


def measure_peer_rate(peer: str, directory: Path, precision: str) -> float:
    measurement = measure_command(
        *prepare_peer_training(peer, directory, PEER_STEPS, precision), cwd=directory
    )
    reports = re.findall(RATE_PATTERNS[peer], measurement.stdout + measurement.stderr)
    return median(map(int, reports[1:]))


def prepare_corpus(directory: Path, data: list[Path], *options: object) -> Path:
    """Write the corpus into `directory`, in nmt-core's format and in the peers' formats."""
    measure_command(
        *NMT_COMMAND,
        "prepare",
        *data,
        "--out",
        directory / "corpus",
        "--vocabulary-size",
        6000,
        "--overwrite",
        *options,
    )
    write_pieces(PreparedCorpus.open(directory / "corpus"), directory)
    return directory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--peers", nargs="*", choices=RATE_PATTERNS, default=["eole", "opennmt-tf"])
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS)
    parser.add_argument("--recipe", default="reference", help="empty for the defaults")
    arguments = parser.parse_args()
    directory = prepare_corpus(WORK_DIRECTORY / "training", arguments.data)
    nmt_rates = {}
    for precision in arguments.precisions:
        nmt_rates[precision] = measure_nmt_rate(directory, arguments.recipe or None, precision)
        for peer in arguments.peers:
            if precision == "fp32" or peer in BF16_PEERS:
                rate = measure_peer_rate(peer, directory, precision)
                ratios = ", ".join(f"{nmt_rates[name] / rate:.2f}x in {name}" for name in nmt_rates)
                print(f"{peer}, {precision}: {rate:,.0f} tokens/s; nmt-core is {ratios}")


if __name__ == "__main__":
    main()
