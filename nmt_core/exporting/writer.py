"""Converts a run's best checkpoint to the files of an export."""

import hashlib
from pathlib import Path
from typing import Literal

from nmt_core.artifacts.exports import ExportRecord
from nmt_core.artifacts.records import FORMAT_VERSION
from nmt_core.artifacts.run_directory import RunDirectory, RunRecord, load_tokenizers
from nmt_core.config.options import SearchConfig
from nmt_core.exporting.onnx_model import ExportArtifacts, build_onnx
from nmt_core.exporting.saved_model import write_saved_model
from nmt_core.exporting.validation_data import encode_validation_pairs
from nmt_core.fileio.atomic import report_write_errors, write_file_atomically
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.runtime.tensorflow import use_tensorflow

MAX_SAVED_MODEL_PAIRS = 64  # of the dev pairs that validate it


@use_tensorflow()
def write_export_files(
    run: RunDirectory, record: RunRecord, directory: Path, kind: Literal["onnx", "savedmodel"]
) -> ExportRecord:
    """Write the tokenizers and the validated graph to `directory`, and return their record."""
    card, corpus = record.card, run.open_corpus(record)
    tokenizers = load_tokenizers(run.path, card)
    checkpoint, weights = run.load_best_weights()
    weights_checksum = checkpoint.get_weights_checksum()
    network = Network.from_weights(record, tokenizers, weights)

    sources, targets = encode_validation_pairs(corpus, card)

    with report_write_errors(directory):
        tokenizers.save(directory / "tokenizers")
    if kind == "onnx":
        files, precision, shortlist_breadth = build_onnx(
            network, tokenizers, card.length_ratio, corpus.train, sources, targets
        )
    else:
        config, sources = SearchConfig(beam=card.beam), sources[:MAX_SAVED_MODEL_PAIRS]
        write_saved_model(network, config, card.length_ratio, sources, directory)
        files, precision, shortlist_breadth = ExportArtifacts({}, "fp32", None)
    for name, content in files.items():
        write_file_atomically(directory / name, content)
    return ExportRecord(
        format=FORMAT_VERSION,
        kind=kind,
        card=card,
        weights_checksum=weights_checksum,
        model=record.config.model,
        parameters={name: weight.shape for name, weight in weights.items()},
        precision=precision,
        shortlist_breadth=shortlist_breadth,
        checksums={name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    )
