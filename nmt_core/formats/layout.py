"""Validates the layout of a corpus: the content of its files and columns, and their alignment."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import islice, zip_longest
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.fileio.reading import get_content_suffix, read_lines
from nmt_core.formats.headings import parse_heading
from nmt_core.formats.reading import ReadOptions
from nmt_core.formats.registry import CORPUS_SUFFIXES
from nmt_core.formats.shifts import ShiftDetector

SAMPLE_LINES = 200
# The fraction of sampled lines or cells that must match a pattern.
MIN_MATCH_FRACTION = 0.8
# Automatically aligned corpora have some short shifted ranges, which are only noise.
MAX_SHIFTED_FRACTION = 0.01
MAX_SHIFTED_RANGE_ROWS = 1000

# These may also contain lines of one language: .ts is the code of Tsonga.
_AMBIGUOUS_SUFFIXES = {".csv", ".ts", ".xml"}
_BILINGUAL_ROOT_ELEMENT = re.compile(r"(?:<[?!][^<>]*>\s*)*<(?:TS|dataset)[\s>]")
LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(?:[-_][A-Za-z0-9]{2,4})*|[A-Z]{2}(?:-[A-Z]{2})?")
# Examples: menu.file.open, ERR_NOT_FOUND, errors/404.
_KEY = re.compile(r"(?=.*[A-Za-z])(?=.*\w[._/:#]+\w)[!-~]+", re.ASCII)
_WORD = re.compile(r"[\w.:/#-]+", re.ASCII)
_LETTER = re.compile(r"[^\W\d_]")
# In prose, a space follows a comma or a semicolon, except within a number.
_PROSE_DELIMITER = re.compile(r"[,;](?=\s)|(?<=\d),(?=\d)")


class ColumnKind(Enum):
    LANGUAGE_CODE = auto()
    KEY = auto()
    LABEL = auto()  # few distinct values, such as a domain or a part of speech
    WORD = auto()  # single ASCII words, which may be terms or keys
    TEXT = auto()


def classify_column(cells: Sequence[str]) -> ColumnKind:
    """Return the kind of a column, from the stripped cells of its first rows."""
    values = [cell[:200] for cell in cells if cell]

    def matches_most_values(pattern: re.Pattern[str]) -> bool:
        match_count = sum(bool(pattern.fullmatch(value)) for value in values)
        return match_count >= MIN_MATCH_FRACTION * len(values)

    if len(values) < 2:
        return ColumnKind.TEXT
    if 2 * len(set(values)) <= len(values) + 1:
        if matches_most_values(LANGUAGE_CODE) and any(
            parse_heading(value).language for value in values
        ):
            return ColumnKind.LANGUAGE_CODE
        return ColumnKind.KEY if matches_most_values(_KEY) else ColumnKind.LABEL
    if matches_most_values(_KEY):
        return ColumnKind.KEY
    return ColumnKind.WORD if matches_most_values(_WORD) else ColumnKind.TEXT


def check_aligned_files(paths: Sequence[Path], options: ReadOptions) -> None:
    """Raise `UserError` unless the two files differ and each contains one language."""
    encoding = options.config.encoding
    # A pipe can be read only once.
    files = [path for path in paths if path.is_file() and options.rules_version > 1]
    for path in paths:
        if get_content_suffix(path) in CORPUS_SUFFIXES - _AMBIGUOUS_SUFFIXES or (
            path in files
            and (_is_bilingual_xml(path, encoding) or _is_bilingual_table(path, encoding))
        ):
            raise UserError(
                f"{path} contains both languages, but two files are read as aligned lines. "
                "Add a second corpus with --also."
            )
    if len(files) == 2:
        rows = zip_longest(*(read_lines(path, encoding) for path in files), fillvalue="")
        if all(source.strip() == target.strip() for source, target in rows):
            raise UserError(
                f"{paths[0]} and {paths[1]} have the same content, but two files are read as a "
                "source and its translation. Give one file for each language, and add a second "
                "corpus with --also."
            )


def check_shifts(paths: Sequence[Path], detector: ShiftDetector) -> None:
    """Raise `UserError` if much of what `detector` observed is paired with a neighboring row."""
    shifts = detector.find_shifts()
    row_counts = [shift.row_count for shift in shifts]
    max_row_count = max(row_counts, default=0)
    if sum(row_counts) <= MAX_SHIFTED_FRACTION * detector.row_count and (
        max_row_count <= MAX_SHIFTED_RANGE_ROWS
    ):
        return
    start_row, row_count, offset = next(s for s in shifts if 10 * s.row_count >= max_row_count)
    unit = "line" if len(paths) == 2 else "row"
    distance = f"{abs(offset)} {unit}{'s' if abs(offset) > 1 else ''}"
    raise UserError(
        f"The sides of {' and '.join(map(str, paths))} are misaligned from about {unit} "
        f"{start_row + 1}: for about {row_count:,} {unit}s, sentence lengths match the target "
        f"{distance} {'below' if offset > 0 else 'above'} each source. Correct the missing or "
        f"extra {unit} there, or add --accept-misaligned to use the pairs as they are."
    )


def _is_bilingual_xml(path: Path, encoding: str | None) -> bool:
    """Return whether `path` starts like a Qt catalog or a WMT test set."""
    return bool(_BILINGUAL_ROOT_ELEMENT.match(" ".join(islice(read_lines(path, encoding), 5))))


def _is_bilingual_table(path: Path, encoding: str | None) -> bool:
    """Return whether most lines have the same number, at least 2, of cells with letters."""
    lines = list(islice(filter(str.strip, read_lines(path, encoding)), SAMPLE_LINES))
    if get_content_suffix(path) != ".csv":
        lines = [_PROSE_DELIMITER.sub(" ", line) for line in lines]
    tables = [[line.split("\t") for line in lines]]
    for delimiter in ",;|":
        with suppress(csv.Error):
            tables.append(list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    for rows in tables:
        widths = Counter(sum(bool(_LETTER.search(cell)) for cell in row) for row in rows)
        # Compare with the line count: an unclosed quote merges all later lines into one row.
        if any(w > 1 and count >= MIN_MATCH_FRACTION * len(lines) for w, count in widths.items()):
            return True
    return False
