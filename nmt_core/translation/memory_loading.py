"""Creates a translation memory for each direction of a model, from corpus files or mappings."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from nmt_core.config.options import ReadingConfig
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.formats.languages import LanguagePair, check_languages
from nmt_core.text.language_codes import LanguageCode
from nmt_core.translation.memory import TranslationMemory

type MemoryItem = str | os.PathLike[str] | Mapping[str, str]
type MemorySource = MemoryItem | Sequence[MemoryItem]


def load_memories(
    memory: MemorySource | None, directions: Sequence[LanguagePair]
) -> dict[LanguagePair, TranslationMemory]:
    """Return the entries of `memory` for each of `directions`. Later items take precedence."""
    memories = {direction: TranslationMemory(languages=direction) for direction in directions}
    items = memory if isinstance(memory, list | tuple) else [] if memory is None else [memory]
    for item in reversed(items):
        if isinstance(item, str | os.PathLike):
            for direction, pairs in open_pairs_by_direction(Path(item), directions).items():
                memories[direction].add_pairs(pairs)
            continue
        raise_user_error_if(
            not isinstance(item, Mapping)
            or not all(isinstance(text, str) for text in chain(item, item.values())),
            f"memory has an item of the type {type(item).__name__}. "
            "Pass file paths, or mappings from source strings to target strings.",
        )
        raise_user_error_if(
            len(memories) > 1,
            "memory is a mapping, which names no languages, but the model has "
            f"{len(memories)} directions. Pass a file that names its languages.",
        )
        memories[directions[0]].add_pairs(item.items())
    return memories


def open_pairs_by_direction(
    path: Path, directions: Sequence[LanguagePair], flag: str = "--memory"
) -> dict[LanguagePair, Iterator[tuple[str, str]]]:
    """Return the pairs of the corpus `path` for each of `directions` that it has.

    Raises:
        UserError: If it has none of them. `flag` names the option in the message.
    """
    readers, errors = {}, []
    for direction in directions:
        # A model of fr-FR or fra may use a file in fr.
        base_languages = (
            code and LanguageCode.parse(code).resolve_language() for code in direction
        )
        for source_lang, target_lang in dict.fromkeys([direction, tuple(base_languages)]):
            config = ReadingConfig(source_lang=source_lang, target_lang=target_lang)
            try:
                readers[direction] = _open_pairs(path, config, direction, len(directions))
                break
            except UserError as error:
                errors.append(error)
    if not readers:
        raise UserError(f"Cannot use {flag} {path}: {errors[0]}")
    return readers


def _open_pairs(
    path: Path, config: ReadingConfig, direction: LanguagePair, direction_count: int
) -> Iterator[tuple[str, str]]:
    """Return the pairs of `path`, after checking that it has some in `direction`."""
    from nmt_core.corpus.readers import drop_empty_rows, open_corpus
    from nmt_core.formats.reading import ReadOptions

    rows, statistics = open_corpus([path], ReadOptions(config))
    pairs = drop_empty_rows(rows, statistics.dropped)
    if (first_pair := next(pairs, None)) is None:
        raise UserError(f"{path} has no confirmed translations. Give a file that has some.")
    check_languages(path, statistics.languages, direction)
    raise_user_error_if(
        direction_count > 1 and not all(statistics.languages),
        f"{path} names no languages, but the model has {direction_count} directions. "
        "Add a header row with the two language codes.",
    )
    return chain([first_pair], pairs)
