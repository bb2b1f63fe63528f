"""Installs each peer toolkit in its own environment, and writes a prepared corpus for it."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from nmt_core.corpus.prepared import PreparedCorpus

WORK_DIRECTORY = Path(
    os.environ.get("NMT_BENCHMARK_WORK", Path(__file__).parent / "work")
).resolve()
PEER_CONFIG_DIRECTORY = Path(__file__).parent.resolve() / "peers"

# OpenNMT-tf needs TensorFlow 2.13, which has no build for a later Python.
PEER_PYTHON = "3.11"
MAKEFILE_UV = Path(__file__).parents[1] / ".venv-uv/bin/uv"  # used if PATH has no uv
TORCH = ["torch==2.13.0"]
# Each inner list is one call of `pip install`.
PIP_ARGUMENTS = {
    "eole": [TORCH, [*TORCH, "eole==0.6.4", "aiohttp"]],
    "opennmt-tf": [["tensorflow==2.13.1", "OpenNMT-tf==2.32.0", "numpy<2", "setuptools<70"]],
    "opennmt-py": [
        [*TORCH, "configargparse", "pyyaml", "sacrebleu", "pyonmttok", "rapidfuzz", "six"],
        ["pyahocorasick", "ctranslate2", "tensorboard", "fasttext-wheel", "spacy"],
        ["--no-deps", "OpenNMT-py==3.5.1"],  # It pins a torch that is no longer maintained.
    ],
    "marian": [["pymarian"]],
    "ctranslate2": [["ctranslate2==4.9.6"]],
}


def get_peer_executable(peer: str, name: str) -> str:
    """Return the path of the executable `name` of `peer`, which is installed on first use."""
    environment = WORK_DIRECTORY / "environments" / peer
    marker_path = environment / "installed"
    if not marker_path.exists():
        create_environment(environment)
        for arguments in PIP_ARGUMENTS[peer]:
            subprocess.run([environment / "bin/pip", "install", "--quiet", *arguments], check=True)
        marker_path.touch()
    return str(environment / "bin" / name)


def create_environment(directory: Path) -> None:
    """Create a virtual environment with pip. uv finds or downloads `PEER_PYTHON`."""
    uv = shutil.which("uv") or shutil.which(MAKEFILE_UV)
    if not uv:
        sys.exit(f"The peers need Python {PEER_PYTHON}, which uv provides. Run `make install`.")
    options = "--quiet", "--clear", "--seed", "--no-project", "--python", PEER_PYTHON
    subprocess.run([uv, "venv", *options, directory], check=True)


def format_pieces(tokens: Sequence[str], ids: Sequence[int]) -> str:
    return " ".join(tokens[token_id].replace("\u00a0", "<nbsp>") for token_id in ids)


def join_pieces(line: str) -> str:
    return line.replace(" ", "").replace("▁", " ").replace("<nbsp>", "\u00a0").strip()


def write_pieces(corpus: PreparedCorpus, directory: Path) -> None:
    """Write the encoded corpus and its vocabulary in the formats that the peers read."""
    directory.mkdir(parents=True, exist_ok=True)
    tokens = corpus.tokenizers.target.tokens
    counts = Counter(format_pieces(tokens, [token_id]) for token_id in range(4, len(tokens)))
    for name, side in ("source", corpus.train.source), ("target", corpus.train.target):
        lines = [format_pieces(tokens, side[index].tolist()) for index in range(len(side))]
        (directory / f"train.{name}").write_text("\n".join(lines) + "\n")
        counts.update(piece for line in lines for piece in line.split(" "))
    ranked_counts = counts.most_common()
    (directory / "vocab.tsv").write_text(
        "".join(f"{piece}\t{count}\n" for piece, count in ranked_counts)
    )
    pieces = ["<blank>", "<s>", "</s>", *(piece for piece, _ in ranked_counts)]
    (directory / "vocab.txt").write_text("\n".join(pieces) + "\n")
