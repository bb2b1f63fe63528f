"""Counts the test pairs that a run was trained on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nmt_core.artifacts.lineage import find_training_text, iterate_lineage
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.fileio.reading import read_lines
from nmt_core.text.cleaning import clean_text


class Overlap(NamedTuple):
    """The counts are None if no training text is available."""

    pair_count: int | None  # test pairs that are training pairs
    source_count: int | None  # test pairs whose source is a training source, with any target
    unchecked_models: list[Path]  # exports, and runs whose corpus is missing
    target_count: int | None = None  # likewise for targets, which monolingual text may contain


def count_overlap(models: Path | Sequence[Path], pairs: Sequence[tuple[str, str]]) -> Overlap:
    """Count `pairs` in the training text of `models` and the runs they were fine-tuned from."""
    paths = [models] if isinstance(models, Path) else models
    runs = [run for path in paths for run in iterate_lineage(RunDirectory(path))]
    text_paths = {run.path: find_training_text(run) for run in runs}
    unchecked_models = [path for path, files in text_paths.items() if files is None]
    if len(unchecked_models) == len(text_paths):
        return Overlap(None, None, unchecked_models)
    config = next(run for run in runs if run.exists()).read_record().config.text
    test_pairs = Counter(
        (clean_text(source, config), clean_text(target, config)) for source, target in pairs
    )
    test_sources, test_targets = map(Counter, zip(*test_pairs.elements(), strict=True))
    pair_count = source_count = target_count = 0
    for source_path, target_path in filter(None, text_paths.values()):
        for source, target in zip(read_lines(source_path), read_lines(target_path), strict=True):
            pair_count += test_pairs.pop((source, target), 0)
            source_count += test_sources.pop(source, 0)
            target_count += test_targets.pop(target, 0)
    return Overlap(pair_count, source_count, unchecked_models, target_count)
