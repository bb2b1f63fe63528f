"""Loads a translator for each direction of the served models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nmt_core.artifacts.exports import is_export, read_export_record
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.errors import raise_user_error_if
from nmt_core.inference.engine import EngineName
from nmt_core.inference.loading import find_models
from nmt_core.text.directions import Direction
from nmt_core.translation.memory_loading import open_pairs_by_direction
from nmt_core.translation.translator import Translator


def load_translators(
    model_paths: Sequence[Path],
    engine: EngineName | None = None,
    glossary_paths: Sequence[Path] = (),
    memory_paths: Sequence[Path] = (),
    **search_options: Any,
) -> list[Translator]:
    """Return a translator for each direction of the models, in order.

    The models that share a direction form an ensemble. Each glossary and each memory applies to
    the directions that it has.
    """
    paths_by_direction = _group_models(find_models(model_paths))
    directions_by_paths: dict[tuple[Path, ...], list[Direction]] = {}
    for direction, paths in paths_by_direction.items():
        directions_by_paths.setdefault(tuple(paths), []).append(direction)

    def select_files(paths: Sequence[Path], flag: str, directions: list[Direction]) -> list[Path]:
        if len(paths_by_direction) == 1:
            return list(paths)
        return [
            path
            for path in paths
            if open_pairs_by_direction(path, list(paths_by_direction), flag).keys() & directions
        ]

    translators: dict[Direction, Translator] = {}
    for ensemble_paths, directions in directions_by_paths.items():
        translator = Translator.load(
            ensemble_paths,
            engine,
            select_files(glossary_paths, "--glossary", directions),
            memory=select_files(memory_paths, "--memory", directions),
            **search_options,
        )
        translators |= {each: translator.with_direction(*each) for each in directions}
    return [translators[direction] for direction in paths_by_direction]


def _group_models(paths: Sequence[Path]) -> dict[Direction, list[Path]]:
    groups: dict[Direction, list[Path]] = {}
    for path in paths:
        record = read_export_record(path) if is_export(path) else RunDirectory(path).read_record()
        for direction in record.card.split_directions():
            groups.setdefault(direction, []).append(path)
    for direction, (path, *_) in groups.items():
        raise_user_error_if(
            len(groups) > 1 and not all(direction),
            f"--model {path} does not record its languages, so requests cannot select it among "
            "several. Serve it alone, or train it with --source-lang and --target-lang.",
        )
    return groups
