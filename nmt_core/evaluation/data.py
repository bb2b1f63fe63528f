"""Reads evaluation data from files or from memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.inputs import CorpusInput, parse_corpus_input
from nmt_core.corpus.readers import open_corpus, resolve_languages
from nmt_core.errors import raise_user_error_if
from nmt_core.formats.languages import LanguagePair
from nmt_core.formats.reading import ReadOptions, ReadStatistics
from nmt_core.text.cleaning import normalize_text

type EvaluationData = CorpusInput


class EvaluationSet(NamedTuple):
    pairs: list[tuple[str, str]]  # the rows that have both sides
    row_mask: list[bool]  # whether each row is in `pairs`
    languages: LanguagePair
    paths: list[Path]  # empty for in-memory pairs

    def format_lines(self, translations: list[str]) -> str:
        """Return one line for each row: its entry in `translations`, or empty if it has none."""
        lines = map(normalize_text, translations)
        return "".join(f"{next(lines) if is_pair else ''}\n" for is_pair in self.row_mask)


def open_rows(
    data: EvaluationData, config: ReadingConfig
) -> tuple[Iterator[tuple[str, str]], ReadStatistics]:
    """Return the stripped (source, target) rows of `data`, including those with an empty side.

    The statistics have the languages of `data` once the iterator has been consumed.
    """
    parsed = parse_corpus_input(data, "data")
    if isinstance(parsed, list) and parsed:
        return open_corpus(parsed, ReadOptions(config))
    rows = () if isinstance(parsed, list) else parsed
    stripped = ((source.strip(), target.strip()) for source, target in rows)
    return (row[::-1] if config.swap else row for row in stripped), ReadStatistics()


def read_test_set(data: EvaluationData, config: ReadingConfig) -> EvaluationSet:
    """Read all of `data`, or raise `UserError` if it has no pair to evaluate."""
    parsed = parse_corpus_input(data, "data")
    paths = parsed if isinstance(parsed, list) else []
    iterator, statistics = open_rows(parsed, config)
    rows = list(iterator)
    pairs = list(filter(all, rows))
    raise_user_error_if(
        not pairs, f"{paths[0] if paths else 'data'} has no pairs with both a source and a target."
    )
    return EvaluationSet(pairs, list(map(all, rows)), resolve_languages(statistics, config), paths)
