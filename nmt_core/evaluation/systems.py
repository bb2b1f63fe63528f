"""The systems that `evaluate` compares: models, and translations that another program made."""

import os
import reprlib
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from nmt_core.artifacts.exports import is_export, list_model_files
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.corpus.inputs import PathInput
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.evaluation.data import EvaluationSet
from nmt_core.fileio.reading import read_lines
from nmt_core.inference.engine import EngineName
from nmt_core.inference.loading import find_models, load_network
from nmt_core.translation.glossary_loading import GlossarySource
from nmt_core.translation.translator import Translator

type ModelInput = PathInput | Sequence[PathInput] | Translator
type HypothesesInput = PathInput | Iterable[str]


class ModelSystem(NamedTuple):
    translator: Translator
    model_paths: list[Path]  # of each ensemble member; empty for a loaded translator without one

    def get_translations(self, sources: list[str], search_options: dict[str, Any]) -> list[str]:
        return self.translator.translate(sources, **search_options)

    def compute_loss_means(self, sources: list[str], references: list[str]) -> dict[str, float]:
        """Return the per-token loss and accuracy, which only a single run directory provides."""
        if len(self.model_paths) != 1 or is_export(self.model_paths[0]):
            return {}
        model = self.translator.model
        source_ids = model.tokenizers.source.encode_tagged(sources, model.source_tag)
        target_ids = model.tokenizers.target.encode(references)
        network = load_network(RunDirectory(self.model_paths[0]))
        return network.compute_totals(source_ids, target_ids).compute_means()

    def list_input_files(self) -> list[Path]:
        return [file for path in self.model_paths for file in list_model_files(path)]


class FixedSystem(NamedTuple):
    translations: list[str]
    path: Path | None

    def get_translations(self, sources: list[str], search_options: dict[str, Any]) -> list[str]:
        return self.translations

    def list_input_files(self) -> list[Path]:
        return [self.path] if self.path else []


def load_model_system(
    model: ModelInput | None,
    engine: EngineName | None,
    glossary: GlossarySource | None,
    test_set: EvaluationSet,
) -> ModelSystem:
    """Load `model`. If it has several directions, select that of `test_set`."""
    if isinstance(model, Translator):
        raise_user_error_if(
            engine or glossary,
            f"engine={engine!r} and glossary={glossary!r} cannot apply to a loaded Translator. "
            "Pass them to Translator.load.",
        )
        translator, paths = model, [model.model.path] if model.model.path else []
    else:
        paths = find_models(model)
        translator = Translator.load(paths, engine, glossary)
    # The languages of an ordinary model are not checked, since a test set may name related ones.
    if translator.model.cards_by_direction:
        translator = translator.with_direction(*test_set.languages)
    return ModelSystem(translator, paths)


def read_hypotheses(hypotheses: HypothesesInput, flag: str, test_set: EvaluationSet) -> FixedSystem:
    """Read the translations of `test_set.pairs`.

    `hypotheses` has one translation for each row, or for each of those pairs. `flag` is the name of
    the argument in error messages.
    """
    path = Path(hypotheses) if isinstance(hypotheses, str | os.PathLike) else None
    lines = list(read_lines(path)) if path else _list_strings(hypotheses, flag)
    pair_count, row_mask = len(test_set.pairs), test_set.row_mask
    if len(lines) == len(row_mask):
        return FixedSystem(list(compress(lines, row_mask)), path)
    with_empty_rows = f", or {len(row_mask):,} with the empty rows" * (not all(row_mask))
    raise_user_error_if(
        len(lines) != pair_count,
        f"{flag}{f' {path}' if path else ''} has {len(lines):,} lines, but the test set has "
        f"{pair_count:,} pairs{with_empty_rows}. Give one translation per pair, in the same order.",
    )
    return FixedSystem(lines, path)


def _list_strings(hypotheses: object, flag: str) -> list[str]:
    if isinstance(hypotheses, Iterable):
        lines = list(hypotheses)
        if all(isinstance(line, str) for line in lines):
            return lines
    raise UserError(
        f"{flag} cannot be {reprlib.repr(hypotheses)}. Give a path or a list of translations."
    )
