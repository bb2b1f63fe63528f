"""Reads sentence pairs from any supported corpus."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.corpus.selection import Split
from nmt_core.errors import UserError
from nmt_core.fileio.reading import get_content_suffix, read_lines
from nmt_core.formats.languages import LanguagePair, matches_language
from nmt_core.formats.layout import check_aligned_files
from nmt_core.formats.reading import (
    DetectedLanguages,
    DropReason,
    Pair,
    ReaderItem,
    ReadOptions,
    ReadStatistics,
)
from nmt_core.formats.registry import load_reader
from nmt_core.formats.sgml import SGML_SUFFIXES, read_segments
from nmt_core.text.directions import Direction, select_direction

_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".numbers", ".docx", ".pdf", ".mo", ".tar", ".tgz")


def read_pairs(
    paths: Sequence[Path], config: ReadingConfig, dropped: Counter[str] | None = None
) -> Iterator[Pair]:
    """Yield the pairs of one file, two aligned files or a prepared directory's held-out split.

    Entries with an empty side, or that their format marks as unusable, are skipped. Their counts
    are added to `dropped`, by `DropReason`, when the iterator is exhausted or closed.
    """
    rows, statistics = open_corpus(paths, ReadOptions(config))
    try:
        yield from map(Pair._make, drop_empty_rows(rows, statistics.dropped))
    finally:
        if dropped is not None:
            dropped.update(statistics.dropped.elements())


def read_rows(paths: Sequence[Path], config: ReadingConfig) -> Iterator[tuple[str, str]]:
    """Like `read_pairs`, but also yield the rows that have an empty side."""
    return open_corpus(paths, ReadOptions(config))[0]


def open_corpus(
    paths: Sequence[Path], options: ReadOptions, split: Split | None = None
) -> tuple[Iterator[tuple[str, str]], ReadStatistics]:
    """Return a lazy iterator over the rows, and the statistics of the rows consumed from it.

    Rows are stripped, and may have an empty side. `split` selects the split of a prepared
    directory. It defaults to the test split, or to the dev split if there are no test pairs.
    """
    statistics, swap = ReadStatistics(), options.config.swap

    def iterate_rows() -> Iterator[tuple[str, str]]:
        for item in _read_items([Path(path) for path in paths], options, split):
            if isinstance(item, tuple):
                source, target = item
                yield (target.strip(), source.strip()) if swap else (source.strip(), target.strip())
            elif isinstance(item, DropReason):
                statistics.dropped[item] += 1
            else:
                statistics.languages = item.source, item.target

    return iterate_rows(), statistics


def drop_empty_rows(
    rows: Iterable[tuple[str, str]], dropped: Counter[DropReason]
) -> Iterator[tuple[str, str]]:
    """Yield the rows that have both sides, and count the others in `dropped`."""
    for source, target in rows:
        if source and target:
            yield source, target
        else:
            dropped[DropReason.EMPTY] += 1


def resolve_languages(statistics: ReadStatistics, config: ReadingConfig) -> LanguagePair:
    """Return the languages of the rows after any swap: the detected ones, else the configured."""
    source, target = statistics.languages[::-1] if config.swap else statistics.languages
    return source or config.source_lang, target or config.target_lang


def _read_items(
    paths: list[Path], options: ReadOptions, split: Split | None
) -> Iterator[ReaderItem]:
    if len(paths) == 2:
        check_aligned_files(paths, options)
        return chain([_infer_languages(paths, options.config)], _read_aligned(paths, options))
    if len(paths) != 1:
        raise UserError(
            f"A corpus is one file or two aligned files, not {len(paths)}. "
            "Add further corpora with --also."
        )
    [path] = paths
    if path.is_dir():
        return _read_prepared(PreparedCorpus.open(path), options.config, split)
    suffix = get_content_suffix(path)
    if suffix in SGML_SUFFIXES:
        raise UserError(f"{path} contains one language. Give two SGML files, the source first.")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UserError(
            f"{path} is in an unsupported corpus format ({suffix}). Give a tab-separated file, "
            "two aligned files, or a .csv, .xlsx, .jsonl, .parquet, .tmx, .xlf, .ts or .po file."
        )
    return load_reader(suffix)(path, options)


def _read_prepared(
    corpus: PreparedCorpus, config: ReadingConfig, split: Split | None
) -> Iterator[ReaderItem]:
    """Read the direction that `config` selects, which a single language pair does not need."""
    direction, requested = corpus.directions[0], Direction(config.source_lang, config.target_lang)
    has_several_pairs = any(set(other) != set(direction) for other in corpus.directions)
    if has_several_pairs or (corpus.directions[1:] and any(requested)):
        direction = select_direction(corpus.directions, requested, str(corpus.directory))
    if split is None:
        split = Split.TEST if corpus.report.test else Split.DEV
    return chain([DetectedLanguages(*direction)], corpus.iterate_pairs(split, direction))


def _read_side(path: Path, options: ReadOptions) -> Iterator[str]:
    is_sgml = get_content_suffix(path) in SGML_SUFFIXES and options.rules_version > 1
    return (read_segments if is_sgml else read_lines)(path, options.config.encoding)


def _read_aligned(paths: Sequence[Path], options: ReadOptions) -> Iterator[tuple[str, str]]:
    rows = zip_longest(_read_side(paths[0], options), _read_side(paths[1], options))
    for index, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        line_counts, longer_side, has_text = [index, index], 1 - row.index(None), False
        for unpaired_row in chain([row], rows):
            line_counts[longer_side] += 1
            has_text = has_text or any(unpaired_row)
        # Trailing blank lines in one file do not affect the alignment.
        if has_text:
            raise UserError(
                f"Line count mismatch: {paths[0]} has {line_counts[0]} lines but {paths[1]} has "
                f"{line_counts[1]}. Aligned files must have the same number of lines."
            )


def _infer_languages(paths: Sequence[Path], config: ReadingConfig) -> DetectedLanguages:
    """Take the languages from names such as train.en and train.de, unless `config` sets them."""
    first, second = (get_content_suffix(path)[1:] for path in paths)
    if first == second or not all(re.fullmatch("[a-z]{2}", code) for code in (first, second)):
        return DetectedLanguages(None, None)
    source, target = (second, first) if config.swap else (first, second)
    if matches_language(target, config.source_lang) or matches_language(source, config.target_lang):
        raise UserError(
            f"The suffixes of {paths[0]} and {paths[1]} imply the direction {source} to {target}, "
            "which contradicts --source-lang or --target-lang. Give the files in the other order."
        )
    if config.source_lang or config.target_lang:
        return DetectedLanguages(None, None)
    return DetectedLanguages(first, second)
