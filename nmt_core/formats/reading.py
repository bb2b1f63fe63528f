"""The interface of corpus readers, and the logic that they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Self

from nmt_core.config.options import ReadingConfig
from nmt_core.fileio.reading import resolve_encoding
from nmt_core.formats.languages import UNDETERMINED_LANGUAGE, LanguagePair, select_languages

# The version of the rules that turn files into splits. A stored run or prepared corpus records
# its version, so that the same files give it the same splits again. Version 1 validates no
# layout, reads SGML as plain text, and holds out by source whatever the direction. Versions 1 and 2
# ignore the pairing of TMX and XLIFF codes, `<tu srclang>` and most XLIFF review states.
RULES_VERSION = 3


class Pair(NamedTuple):
    source: str
    target: str


class DropReason(StrEnum):
    """Why an entry of a corpus was dropped. The values are keys in the JSON report."""

    EMPTY = "empty"
    UNTRANSLATED = "untranslated"
    FUZZY = "fuzzy"
    OBSOLETE = "obsolete"
    OTHER_LANGUAGE = "other_language"
    EXTRA_CELLS = "extra_cells"
    TOO_LONG = "too_long"
    LENGTH_RATIO = "length_ratio"
    DUPLICATE = "duplicate"
    DEV_OVERLAP = "dev_overlap"


class ReadOptions(NamedTuple):
    config: ReadingConfig
    rules_version: int = RULES_VERSION


@dataclass
class ReadStatistics:
    """What one pass over a corpus found. `languages` is in file order, before any swap."""

    dropped: Counter[DropReason] = field(default_factory=Counter)
    languages: LanguagePair = (None, None)


@dataclass(frozen=True)
class DetectedLanguages:
    """The languages of the pairs that follow in the output of a reader. None if unknown."""

    source: str | None
    target: str | None

    @classmethod
    def from_codes(cls, codes: Iterable[str | None]) -> Self:
        return cls(*(None if code == UNDETERMINED_LANGUAGE else code for code in codes))


# A reader has no side effects. It yields each pair, or the reason for dropping it.
type ReaderItem = tuple[str, str] | DropReason | DetectedLanguages
type CorpusReader = Callable[[Path, ReadOptions], Iterator[ReaderItem]]


class TranslationUnit(NamedTuple):
    texts: dict[str, str]  # by language code, the source first
    drop_reason: DropReason | None = None


def extract_pairs(
    path: Path,
    read_units: Callable[[], Iterable[TranslationUnit]],
    config: ReadingConfig,
    known_codes: Iterable[str] | None = None,
) -> Iterator[ReaderItem]:
    """Yield the texts of each unit in the two languages that `config` selects.

    Without `known_codes`, a first pass collects the languages: `pt` must not select `pt-BR` if
    `pt-PT` occurs later.
    """
    codes = list(dict.fromkeys(known_codes or (c for unit in read_units() for c in unit.texts)))
    if not codes:
        return
    source, target = select_languages(path, codes, config)
    yield DetectedLanguages.from_codes((source, target))
    for texts, drop_reason in read_units():
        if source not in texts or target not in texts:
            yield DropReason.OTHER_LANGUAGE
        else:
            yield drop_reason or (texts[source], texts[target])


def migrate_reading(config: ReadingConfig, rules_version: int) -> ReadingConfig:
    """Return the options that now mean what `config` meant under `rules_version`."""
    if rules_version > 1 or not config.encoding:
        return config
    if config.encoding == "utf-8":  # Version 1 stored this for an unset option.
        return config.with_options({"encoding": None})
    if resolve_encoding(b"", config.encoding) in ("ascii", "iso8859-1"):
        return config.with_options({"encoding": "cp1252"})
    return config
