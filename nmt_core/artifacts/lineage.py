"""The runs whose corpora a model was trained on."""

from collections.abc import Iterator
from pathlib import Path

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.corpus.prepared import get_text_paths


def iterate_lineage(run: RunDirectory) -> Iterator[RunDirectory]:
    """Yield `run`, the run of its `--init-from`, and so on.

    The last one does not exist as a run if it is an export or was deleted.
    """
    visited: set[Path] = set()
    while run.path.resolve() not in visited:
        visited.add(run.path.resolve())
        yield run
        if not run.exists() or not (base := run.read_record().init_from):
            return
        run = RunDirectory(Path(base))


def find_training_text(run: RunDirectory) -> list[Path] | None:
    """Return the source and target files that `run` trained on, or None if they are missing."""
    if not run.exists() or not run.has_corpus(record := run.read_record()):
        return None
    return get_text_paths(run.get_corpus_directory(record), "train")
