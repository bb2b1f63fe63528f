"""Creates a glossary from files and mappings."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from nmt_core.config.options import ReadingConfig
from nmt_core.errors import UserError
from nmt_core.inference.engine import LoadedModel
from nmt_core.text.glossary import Glossary

log = logging.getLogger(__name__)

type _SingleSource = str | os.PathLike[str] | Mapping[str, str] | Glossary
type GlossarySource = _SingleSource | Sequence[_SingleSource]


def load_glossary(glossary: GlossarySource | None, model: LoadedModel) -> Glossary | None:
    """Return `glossary` as a `Glossary`. The languages of `model` select the columns of a file.

    In a sequence of glossaries, a later one overrides the translations of an earlier one.
    """
    if glossary is None or isinstance(glossary, Glossary):
        return glossary
    sources = glossary if isinstance(glossary, list | tuple) else [glossary]
    entries = [entry for source in sources for entry in _load_entries(source, model)]
    return Glossary(entries) if entries else None


def _load_entries(glossary: object, model: LoadedModel) -> Iterable[tuple[str, str]]:
    if isinstance(glossary, Glossary):
        return glossary.entries
    if isinstance(glossary, str | os.PathLike):
        return _read_entries(Path(glossary), model)
    if not isinstance(glossary, Mapping):
        raise UserError(
            f"glossary has the type {type(glossary).__name__}. "
            "Pass a file path, a mapping from terms to translations, or a list of those."
        )
    for term, translation in glossary.items():
        if not all(isinstance(text, str) and text.strip() for text in (term, translation)):
            raise UserError(
                f"glossary maps {term!r} to {translation!r}. "
                "Use non-blank strings for terms and translations."
            )
    return glossary.items()


def _read_entries(path: Path, model: LoadedModel) -> list[tuple[str, str]]:
    from nmt_core.corpus.readers import read_pairs

    drop_counts: Counter[str] = Counter()
    config = ReadingConfig(source_lang=model.source_lang, target_lang=model.target_lang)
    # Some spreadsheet programs quote every cell of a tab-separated file.
    entries = [
        (term[1:-1], translation[1:-1])
        if term[0] == term[-1] == translation[0] == translation[-1] == '"'
        else (term, translation)
        for term, translation in read_pairs([path], config, drop_counts)
    ]
    if not entries:
        raise UserError(
            f"The glossary {path} has no terms. Put a term, a tab and its translation on each line."
        )
    for reason, count in drop_counts.items():
        log.warning("%s: skipped %d glossary entries (%s).", path, count, reason)
    return entries
