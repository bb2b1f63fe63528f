"""Shared training options, commands and assertions. Importing this does not load TensorFlow."""

import subprocess
import sys

import numpy as np

from nmt_core.artifacts.checkpoints import MODEL_ARCHIVE, TRAINING_ARCHIVE
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.artifacts.run_directory import RunDirectory

# One batch shape and one layer per side minimize compilation time. An epoch is 12 steps.
QUICK_OPTIONS = {
    "hidden_size": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "bidirectional": False,
    "max_pairs": 200,
    "dev_size": 8,
    "batch_sentences": 16,
    "log_every": 3,
    "validate_every": 10,
    "warmup_steps": 5,
}
NMT_COMMAND = [sys.executable, "-m", "nmt_core"]


def format_flags(options):
    arguments = []
    for name, value in options.items():
        name = name.replace("_", "-")
        arguments += {"True": [f"--{name}"], "False": [f"--no-{name}"]}.get(
            str(value), [f"--{name}", str(value)]
        )
    return arguments


def run_nmt(*arguments, **keywords):
    command = [*NMT_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **keywords)


def read_logged_values(run, key="loss"):
    return [(row["step"], row[key]) for row in read_metrics(run / "metrics.jsonl") if key in row]


def assert_same_training(first, second):
    assert read_logged_values(first) == read_logged_values(second)
    assert read_logged_values(first, "dev_chrf") == read_logged_values(second, "dev_chrf")
    first_checkpoint, second_checkpoint = (
        RunDirectory(run).checkpoints.list_newest_first()[0] for run in (first, second)
    )
    for archive in MODEL_ARCHIVE, TRAINING_ARCHIVE:
        np.testing.assert_equal(
            first_checkpoint.load_arrays(archive), second_checkpoint.load_arrays(archive)
        )


def read_file_contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
