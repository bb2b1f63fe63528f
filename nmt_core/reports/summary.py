"""Summarizes a run or an export without importing TensorFlow."""

import math
from pathlib import Path
from typing import NamedTuple

from nmt_core.artifacts.exports import has_current_graph, is_export, read_export_record
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory, load_tokenizers
from nmt_core.config.options import ModelConfig


class ModelSummary(NamedTuple):
    model: ModelConfig
    shapes: dict[str, tuple[int, ...]]  # by checkpoint key
    properties: dict[str, str]

    def count_parameters(self, prefix: str = "") -> int:
        """Return the total size of the weights whose checkpoint key starts with `prefix`."""
        return sum(
            math.prod(shape) for name, shape in self.shapes.items() if name.startswith(prefix)
        )


def summarize_model(path: Path) -> ModelSummary:
    """Return the architecture, weight shapes and status of the run or export at `path`."""
    if is_export(path):
        export = read_export_record(path)
        properties = _describe_card(path, export.card) | {
            "export": f"{export.kind}, {export.precision}"
        }
        return ModelSummary(export.model, export.parameters, properties)
    run = RunDirectory(path)
    record, (best, weights) = run.read_record(), run.load_best_weights()
    progress = run.checkpoints.list_newest_first()[0].progress
    score = "" if best.progress.score is None else f", dev chrF {best.progress.score:.2f}"
    properties = _describe_card(path, record.card) | {
        "state": "finished" if progress.finished else "unfinished; `nmt train` resumes it",
        "trained": f"{progress.step:,} steps, {progress.epoch} complete epochs, "
        f"{progress.target_tokens:,} target tokens, {progress.seconds / 60:.1f} minutes",
        "skipped updates": str(progress.skipped_update_count),
        "best model": f"step {best.progress.step:,}{score}",
        "export": "current" if has_current_graph(run) else "missing or outdated",
    }
    return ModelSummary(
        record.config.model, {name: w.shape for name, w in weights.items()}, properties
    )


def _describe_card(path: Path, card: ModelCard) -> dict[str, str]:
    source, target, config = load_tokenizers(path, card)
    sizes = f"{source.size:,} joint" if source is target else f"{source.size:,} and {target.size:,}"
    return {
        "languages": ", ".join(
            " to ".join(code or "unspecified" for code in direction)
            for direction in card.split_directions()
        ),
        "vocabulary": f"{sizes} {config.tokenizer}s",
    }
