"""Every key that format version 1 stores is still written, and read, under the same name."""

import json
import os

import msgspec
import numpy as np
import onnx
import pytest

from nmt_core import train
from nmt_core.artifacts.exports import ExportRecord
from nmt_core.artifacts.progress import decode_progress, encode_progress
from nmt_core.artifacts.run_directory import RunRecord
from nmt_core.corpus.prepared import CorpusManifest
from nmt_core.jobs.records import Job
from tests.helpers import run_nmt
from tests.models import ARCHITECTURES, build_small_model


def flatten_json(value, prefix=""):
    """Return the leaves of a JSON value by their key paths."""
    if not isinstance(value, dict):
        return {prefix: value}
    children = (flatten_json(child, f"{prefix}/{key}") for key, child in value.items())
    return {path: leaf for leaves in children for path, leaf in leaves.items()}


def read_keys(path):
    match path.suffix:
        case ".json":
            return set(flatten_json(json.loads(path.read_bytes())))
        case ".jsonl":
            return {key for line in path.read_text().splitlines() for key in json.loads(line)}
        case ".npz":
            return set(np.load(path))
        case ".onnx":
            graph = onnx.load(path).graph
            return {tensor.name for tensor in (*graph.input, *graph.output)}
    return set()


def collect_keys(directory):
    """Return (file name, key) for each key in `directory`, and (file name, "") for each file."""
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {(path.name, key) for path in files for key in {"", *read_keys(path)}}


@pytest.mark.parametrize(
    ("pattern", "record_type"),
    [
        ("run/run.json", RunRecord),
        ("export/export.json", ExportRecord),
        ("prepared/corpus.json", CorpusManifest),
        ("state/nmt-core/records/1/record.json", Job),
    ],
)
def test_record_round_trip_keeps_every_stored_value(stored, pattern, record_type):
    content = next(stored.glob(pattern)).read_bytes()
    rewritten = msgspec.json.encode(msgspec.json.decode(content, type=record_type))
    expected, actual = (flatten_json(json.loads(document)) for document in (content, rewritten))
    assert {key: actual.get(key, "missing") for key in expected} == expected


def test_progress_round_trip_keeps_exactly_the_stored_keys(stored):
    content = max(stored.glob("run/checkpoints/*/progress.json")).read_bytes()
    assert json.loads(encode_progress(decode_progress(content))) == json.loads(content)


@pytest.mark.slow
def test_new_run_writes_every_stored_key(stored):
    options = {"vocabulary_size": 420, "hidden_size": 24, "batch_tokens": 512, "dev_size": 20}
    train(stored / "corpus.txt", stored / "new", max_epochs=1, **options)
    assert collect_keys(stored / "run") - collect_keys(stored / "new") == set()


def test_new_job_writes_every_stored_key(stored):
    project = stored / "project"
    project.mkdir()
    environment = os.environ | {"XDG_STATE_HOME": str(stored / "new")}
    run_nmt("job", "run", "-f", "true", cwd=project, env=environment, check=True)
    expected, actual = (
        {(name, key) for name, key in collect_keys(stored / state) if name.endswith(".json")}
        for state in ("state", "new")
    )
    assert {key for _, key in expected - actual if not key.startswith("/replaceable/")} == set()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_checkpoint_keys_and_shapes_are_unchanged(stored, architecture):
    expected = json.loads((stored / "weight-shapes.json").read_text())[architecture]
    weights = build_small_model(**ARCHITECTURES[architecture]).get_weights()
    assert {key: list(weight.shape) for key, weight in weights.items()} == expected
