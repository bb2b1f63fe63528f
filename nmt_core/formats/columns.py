"""Finds the header, the source column and the target column of a table."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import mode

from nmt_core.errors import UserError
from nmt_core.formats.headings import Heading, Role, parse_heading, shorten_code
from nmt_core.formats.languages import matches_language, normalize_code, select_languages
from nmt_core.formats.layout import LANGUAGE_CODE, ColumnKind, classify_column
from nmt_core.formats.reading import (
    DetectedLanguages,
    DropReason,
    ReaderItem,
    ReadOptions,
    TranslationUnit,
    extract_pairs,
)
from nmt_core.text.cleaning import normalize_text

log = logging.getLogger(__name__)

type Row = list[str]

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 10
_NON_SENTENCE = re.compile(r"CC[- ]BY.*|https?://\S+|[\W\d_]*|[A-Za-z_.:#-]*\d[\w.:#-]*")
_TATOEBA_NAME = re.compile(r"([a-z]{3})(?:\.txt|-eng\.zip)(?:\.\w+)?")
_ATTRIBUTION_PREFIX = "CC-BY "
_METADATA_KINDS = {ColumnKind.KEY, ColumnKind.LANGUAGE_CODE}
_UNIT_ROLES = (Role.SOURCE_LANGUAGE, Role.TARGET_LANGUAGE, Role.SOURCE, Role.TARGET)


class Table:
    """A table whose layout is inferred from its first `SAMPLE_ROWS` rows."""

    def __init__(
        self,
        path: Path,
        read_rows: Callable[[], Iterator[Row]],
        options: ReadOptions,
        header: Row | None = None,
    ) -> None:
        """Each call of `read_rows` starts at the first row. An empty `header` is detected."""
        self._path, self._read_rows, self._config = path, read_rows, options.config
        first_rows = list(islice(read_rows(), SAMPLE_ROWS))
        self._rules_version = options.rules_version
        self._body_start = 0
        self._kinds = _classify_columns(first_rows) if options.rules_version > 1 else {}
        self.header = header or self._find_header(first_rows)
        self._headings = [parse_heading(cell) for cell in self.header]
        body = filter(_get_width, islice(read_rows(), self._body_start, None))
        self._sample = list(islice(body, SAMPLE_ROWS))
        width_counts = Counter(width for width in map(_get_width, self._sample) if width > 1)
        modal_width = max(width_counts, key=lambda width: (width_counts[width], -width), default=0)
        self.width = max(modal_width, _get_width(self.header))

    def read_pairs(self, is_delimited: bool = False) -> Iterator[ReaderItem]:
        """Yield the pair of each row.

        If `is_delimited`, a row with extra cells has an unescaped delimiter, and is dropped.
        """
        if not self._sample:
            return
        if self.width < 2:
            raise UserError(
                f"{self._path} has only one column. Separate each sentence from its translation "
                "with a tab, use the suffix .csv for commas or semicolons, or give two aligned "
                "files, the source first."
            )
        if unit_columns := self._find_unit_columns():
            yield from extract_pairs(
                self._path, lambda: self._read_units(unit_columns), self._config
            )
            return
        (source, target), languages = self._select_columns()
        if languages:
            yield languages
        min_width = max(source, target) + 1
        max_width = max(self.width, min_width)
        for row in self._read_body(min_width):
            if is_delimited and len(row) > max_width and _get_width(row) > max_width:
                yield DropReason.EXTRA_CELLS
            else:
                yield row[source], row[target]

    def _read_body(self, min_width: int) -> Iterator[Row]:
        for row in islice(self._read_rows(), self._body_start, None):
            if row != self.header and any(map(str.strip, row)):
                yield row if len(row) >= min_width else row + [""] * min_width

    def _find_unit_columns(self) -> list[int]:
        """Return the columns of `_UNIT_ROLES` if each row names its own languages, else []."""
        if self._config.columns:
            return []
        if self.header:
            roles = [heading.role for heading in self._headings]
            is_complete = all(roles.count(role) == 1 for role in _UNIT_ROLES)
            return [roles.index(role) for role in _UNIT_ROLES] if is_complete else []
        codes = [column for column, kind in self._kinds.items() if kind is ColumnKind.LANGUAGE_CODE]
        texts = self._find_text_columns()
        return codes + texts if len(codes) == len(texts) == 2 else []

    def _read_units(self, columns: list[int]) -> Iterator[TranslationUnit]:
        convert_code = normalize_code if self.header else shorten_code
        for row in self._read_body(max(columns) + 1):
            source_lang, target_lang, *texts = (row[column] for column in columns)
            codes = map(convert_code, (source_lang, target_lang))
            yield TranslationUnit(
                {code: text for code, text in zip(codes, texts, strict=True) if code}
            )

    def _find_header(self, first_rows: list[Row]) -> Row:
        """Return the header, or [] if there is none, and start the body after it."""
        max_cell_count = 0  # of the rows since the last blank row
        nonblank_rows = ((index, row) for index, row in enumerate(first_rows) if _get_width(row))
        for index, row in islice(nonblank_rows, MAX_TITLE_ROWS):
            cell_count = sum(bool(cell.strip()) for cell in row)
            if index and not _get_width(first_rows[index - 1]):
                max_cell_count = 0
            if cell_count > max(max_cell_count, 1) and self._is_header(row):
                self._body_start = index + 1
                return row
            max_cell_count = max(max_cell_count, cell_count)
        return []

    def _is_header(self, row: Row) -> bool:
        if names := [name for name in self._config.columns if not name.isdecimal()]:
            return all(_normalize_name(name) in map(_normalize_name, row) for name in names)
        # A code in a column of codes is a value, not a heading.
        headings = [
            parse_heading(cell)
            for column, cell in enumerate(row[:SAMPLE_ROWS])
            if self._kinds.get(column) is not ColumnKind.LANGUAGE_CODE
            or not LANGUAGE_CODE.fullmatch(cell.strip())
        ]
        languages = {heading.language for heading in headings} - {None}
        roles = {heading.role for heading in headings} - {None}
        return (
            len(languages) > 1
            or len(roles) > 1
            or bool(languages and roles)
            or (_get_width(row) > 2 and _normalize_name(row[0]) in ("id", "key"))
        )

    def _select_columns(self) -> tuple[list[int], DetectedLanguages | None]:
        """Return the source and target column indices, and their languages if headings say."""
        config = self._config
        if config.columns:
            return self._attach_languages(self._resolve_columns_option())
        columns_by_language = self._find_language_columns()
        is_multilingual = len(columns_by_language) > 1
        roles = [heading.role for heading in self._headings]
        has_roles = roles.count(Role.SOURCE) == roles.count(Role.TARGET) == 1
        if has_roles and not (is_multilingual and (config.source_lang or config.target_lang)):
            return self._attach_languages([roles.index(Role.SOURCE), roles.index(Role.TARGET)])
        if is_multilingual:
            codes = select_languages(self._path, list(columns_by_language), config)
            return [columns_by_language[code] for code in codes], DetectedLanguages(*codes)
        return self._infer_columns_from_content(), self._detect_tatoeba_languages()

    def _detect_tatoeba_languages(self) -> DetectedLanguages | None:
        """A manythings.org file such as fra.txt has English, its own language and attributions."""
        match = _TATOEBA_NAME.fullmatch(self._path.name)
        has_attributions = all(row[-1].startswith(_ATTRIBUTION_PREFIX) for row in self._sample)
        if not (match and has_attributions) or self._rules_version < 3:
            return None
        from babel import Locale

        language = shorten_code(match[1])
        if language not in Locale("en").languages:  # a name such as dev.txt
            return None
        # A side that the options name is left to them, so that they can add a region.
        names = self._config.source_lang, self._config.target_lang
        first, second = names[::-1] if self._config.swap else names
        return DetectedLanguages(None if first else "en", None if second else language)

    def _infer_columns_from_content(self) -> list[int]:
        text_columns = self._find_text_columns()
        if len(text_columns) == 2:
            return text_columns
        first, second, third = (self._kinds.get(column) for column in range(3))
        has_metadata = {first, second} & _METADATA_KINDS
        if self.width == 2 and (first == second or not has_metadata):
            return [0, 1]
        if (
            self.width == 3
            and not has_metadata
            # Words such as "save" may be terms, or the keys of the two columns that follow.
            and (first is not ColumnKind.WORD or third is ColumnKind.LABEL)
            and not self.header
            and self._path.suffix.lower() not in (".csv", ".xlsx")
        ):
            log.info("Reading columns 1 and 2 of %s. Use --columns to choose others.", self._path)
            return [0, 1]
        raise UserError(
            f"{self._describe_columns()}. Choose the source and the target with --columns."
        )

    def _resolve_columns_option(self) -> list[int]:
        names = self._config.columns
        if len(names) != 2:
            raise UserError(
                f"--columns takes two names or numbers, but got {' '.join(names)}. "
                "Give the source, then the target."
            )
        columns = [self._find_column(name) for name in names]
        if columns[0] == columns[1]:
            raise UserError(
                f"--columns {' '.join(names)} selects column {columns[0] + 1} twice. "
                "Give the source, then the target."
            )
        return columns

    def _attach_languages(self, columns: list[int]) -> tuple[list[int], DetectedLanguages]:
        headings = dict(enumerate(self._headings))
        codes = (headings.get(column, Heading()).language for column in columns)
        return columns, DetectedLanguages(*codes)

    def _find_language_columns(self) -> dict[str, int]:
        candidates = [
            (heading.language, column)
            for column, heading in enumerate(self._headings)
            if heading.language
        ]
        # "ID" and "No" mean Indonesian and Norwegian only if requested, or in a two-column table.
        requested_codes = self._config.source_lang, self._config.target_lang
        unambiguous = [
            (code, column)
            for code, column in candidates
            if _normalize_name(self.header[column]) not in ("id", "no")
            or any(matches_language(requested, code) for requested in requested_codes)
        ]
        columns = unambiguous if len(unambiguous) > 1 or self.width > 2 else candidates
        if len(dict(columns)) < len(columns):
            raise UserError(
                f"{self._describe_columns()}, two of which have the same language. "
                "Choose the source and the target with --columns."
            )
        return dict(columns)

    def _find_text_columns(self) -> list[int]:
        return [column for column in range(self.width) if self._is_text_column(column)]

    def _is_text_column(self, column: int) -> bool:
        if self._kinds.get(column) in _METADATA_KINDS:
            return False
        cells = [row[column].strip() for row in self._sample if column < len(row)]
        return 2 * sum(not _NON_SENTENCE.fullmatch(cell[:100]) for cell in cells) > len(cells)

    def _find_column(self, name: str) -> int:
        header_names = [_normalize_name(cell) for cell in self.header]
        if header_names.count(_normalize_name(name)) == 1:
            return header_names.index(_normalize_name(name))
        if name.isdecimal() and 1 <= int(name) <= max(map(len, self._sample)):
            return int(name) - 1
        raise UserError(
            f"{self._describe_columns()}, and {name!r} does not identify one of them. "
            "Give --columns two headings, or two numbers counted from 1."
        )

    def _describe_columns(self) -> str:
        cells = self.header or max(self._sample[:MAX_TITLE_ROWS], key=_get_width)
        labels = (
            f"{number} ({normalize_text(cell)[:30]})" for number, cell in enumerate(cells[:40], 1)
        )
        return f"{self._path} has the columns {', '.join(labels)}"


def _classify_columns(first_rows: list[Row]) -> dict[int, ColumnKind]:
    """Classify by the rows of the most common width, which excludes titles and notes."""
    width = mode([width for width in map(_get_width, first_rows) if width > 1] or [0])
    rows = [row for row in first_rows if _get_width(row) == width]
    return {index: classify_column([row[index].strip() for row in rows]) for index in range(width)}


def _normalize_name(cell: str) -> str:
    return normalize_text(cell).casefold()


def _get_width(row: Row) -> int:
    """Count the cells of `row`, excluding trailing blank cells and Tatoeba attributions."""
    width = len(row)
    while width and (not row[width - 1].strip() or row[width - 1].startswith(_ATTRIBUTION_PREFIX)):
        width -= 1
    return width
