"""Tab-separated text, CSV and Excel workbooks."""

import csv
import io
import logging
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from nmt_core.errors import UserError
from nmt_core.fileio.archives import check_expansion, open_zip
from nmt_core.fileio.reading import read_bytes, read_lines
from nmt_core.formats.columns import SAMPLE_ROWS, Row, Table
from nmt_core.formats.reading import DetectedLanguages, ReaderItem, ReadOptions

log = logging.getLogger(__name__)

# In order of preference: a comma is the most likely to be part of the text.
DELIMITERS = "\t;|,"
QUOTING_SAMPLE_CHARACTERS = 2_000_000
_QUOTED_CELL = re.compile('"((?:[^"\t]|"")*+)"')
_VALID_QUOTING = re.compile(f'(?:(?:{_QUOTED_CELL.pattern}|[^"\t\n]*+)[\t\n])*+')

type LineSource = Callable[[], Iterator[str]]


def read_tsv(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Read tab-separated text, which may be quoted as spreadsheet programs do."""
    open_lines = partial(read_lines, path, options.config.encoding)

    def split_lines() -> Iterator[Row]:
        return (line.split("\t") for line in open_lines())

    is_quoted = _has_spreadsheet_quotes(open_lines)
    read_rows = partial(_read_csv_rows, path, open_lines, "\t") if is_quoted else split_lines
    return Table(path, read_rows, options).read_pairs(is_delimited=True)


def _has_spreadsheet_quotes(open_lines: LineSource) -> bool:
    """Return whether all quotes are valid CSV quoting, and some cannot be literal text."""
    sample = io.StringIO()
    for line in open_lines():
        sample.write(f"{line}\n")
        if sample.tell() > QUOTING_SAMPLE_CHARACTERS:
            break
    text = sample.getvalue()
    if '"' not in text or not _VALID_QUOTING.fullmatch(text):
        return False
    quoted, unquoted = "".join(_QUOTED_CELL.findall(text)), _QUOTED_CELL.sub("", text)
    # Excel also quotes every cell that holds a comma.
    special_characters = '"\n' if "," in unquoted else '"\n,'
    return any(character in quoted for character in special_characters) or not unquoted.strip()


def read_csv(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Read CSV with the delimiter that gives the most rows of equal width."""
    open_lines = partial(read_lines, path, options.config.encoding)
    sample = list(islice(filter(str.strip, open_lines()), SAMPLE_ROWS))
    delimiter = max(DELIMITERS, key=partial(_count_equal_width_rows, sample))
    return Table(path, partial(_read_csv_rows, path, open_lines, delimiter), options).read_pairs(
        is_delimited=True
    )


def _read_csv_rows(path: Path, open_lines: LineSource, delimiter: str) -> Iterator[Row]:
    reader, line_number = _parse_csv(open_lines(), delimiter), 1
    try:
        for row in reader:
            if line_number > 1 or row[:1] != ["sep="]:  # Excel's delimiter declaration
                yield row
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line_number}, is not valid CSV: {error}. Enclose a cell that contains "
            'quotes in quotes, and double the inner ones, as in "He said ""no""."'
        ) from None


def _parse_csv(lines: Iterable[str], delimiter: str) -> Any:
    # Strip trailing spaces, which strict parsing would reject after a closing quote.
    terminated_lines = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    return csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _count_equal_width_rows(lines: list[str], delimiter: str) -> int:
    widths = Counter[int]()
    with suppress(csv.Error):
        for row in _parse_csv(lines, delimiter):
            widths[len(row)] += len(row) > 1
    return max(widths.values(), default=0)


def read_workbook(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Read the only sheet that contains a table, or else all sheets that have a header."""
    import openpyxl

    content = read_bytes(path)
    with _report_workbook_errors(path), open_zip(path, content) as archive:
        # The workbook may itself be compressed, so compare with the size of the outer file too.
        uncompressed_size = sum(member.file_size for member in archive.infolist())
        check_expansion(path, path.stat().st_size, uncompressed_size)
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which are unused.
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets = {
        sheet.title: Table(path, partial(_read_sheet_rows, path, sheet), options)
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
    }
    tables = {title: table for title, table in sheets.items() if table.width > 1} or sheets
    tables_with_header = {title: table for title, table in tables.items() if table.header}
    if len(tables) > 1 and not tables_with_header:
        raise UserError(
            f"{path} has the sheets {', '.join(tables)}. Add a header, such as Source and "
            "Target, to those that contain the corpus."
        )
    if len(tables) > 1:
        log.info(
            "Reading the sheets of %s that have a header: %s.", path, ", ".join(tables_with_header)
        )
    languages = set[DetectedLanguages]()
    for table in (tables_with_header or tables).values():
        for item in table.read_pairs():
            if isinstance(item, DetectedLanguages) and (item.source or item.target):
                languages.add(item)
            yield item
        if len(languages) > 1:
            raise UserError(
                f"The sheets of {path} ({', '.join(tables_with_header)}) differ in their "
                "languages or column order. Give --source-lang and --target-lang, or save "
                "one sheet as a separate file."
            )


def _read_sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs store a wrong size, which truncates the sheet.
    with _report_workbook_errors(path):
        for row in sheet.iter_rows(values_only=True):
            yield ["" if value is None else unescape(str(value)) for value in row]


@contextmanager
def _report_workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, OSError, LookupError, ValueError, SyntaxError) as error:
        raise UserError(
            f"Cannot read {path} as a workbook: {error}. Save it again as .xlsx, with no password."
        ) from None
