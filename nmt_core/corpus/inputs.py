"""Parses a corpus argument of the Python API, which has either paths or in-memory pairs."""

import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, islice
from pathlib import Path

from nmt_core.errors import UserError

type PathInput = str | os.PathLike[str]
type CorpusInput = PathInput | Iterable[PathInput] | Iterable[Iterable[str]]


def parse_corpus_input(corpus: object, name: str) -> list[Path] | Iterator[tuple[str, str]]:
    """Return the paths in `corpus`, or a lazy iterator that validates and yields its pairs.

    An empty `corpus` gives an empty list. Error messages call the argument `name`.
    """
    if isinstance(corpus, str | os.PathLike):
        return [Path(corpus)]
    if not isinstance(corpus, Iterable):
        raise UserError(
            f"{name} cannot be {reprlib.repr(corpus)}. Give a path, a list of two paths, or a list "
            "of (source, target) pairs."
        )
    iterator = iter(corpus)
    first_items = list(islice(iterator, 3))
    if first_items and not isinstance(first_items[0], str | os.PathLike):
        items = enumerate(chain(first_items, iterator))
        return (_parse_pair(item, name, index) for index, item in items)
    paths = [_parse_path(item, name, index) for index, item in enumerate(first_items)]
    if len(paths) > 2:
        raise UserError(
            f"{name} must be one file or two aligned files, but starts with "
            f"{', '.join(map(str, paths))}. Give sentences as (source, target) pairs, and further "
            "training corpora with --also."
        )
    return paths


def _parse_path(item: object, name: str, index: int) -> Path:
    if isinstance(item, str | os.PathLike):
        return Path(item)
    raise UserError(
        f"{name}[{index}] must be a path, as {name}[0] is, got {reprlib.repr(item)}. "
        "Give either paths or (source, target) pairs."
    )


def _parse_pair(item: object, name: str, index: int) -> tuple[str, str]:
    if isinstance(item, Iterable) and not isinstance(item, str | Mapping | Set):
        match tuple(item):
            case str(source), str(target):
                return source, target
    raise UserError(
        f"{name}[{index}] must be a (source, target) pair of strings, got {reprlib.repr(item)}."
    )
