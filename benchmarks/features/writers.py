"""Writes pairs in each format that `nmt prepare` reads."""

import csv
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from translate.storage.po import pofile
from translate.storage.tmx import tmxfile
from translate.storage.xliff import xlifffile

Pairs = Sequence[tuple[str, str]]
Writer = Callable[[Path, Pairs], None]
LANGUAGE_CODES = "en", "fr"  # They only label the sides.


def write_tsv(path: Path, pairs: Pairs) -> None:
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs))


def write_csv(path: Path, pairs: Pairs) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([LANGUAGE_CODES, *pairs])


def write_workbook(path: Path, pairs: Pairs) -> None:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in (LANGUAGE_CODES, *pairs):
        sheet.append(row)
    workbook.save(path)


def write_json_lines(path: Path, pairs: Pairs) -> None:
    path.write_text(
        "".join(json.dumps(dict(zip(LANGUAGE_CODES, p, strict=True))) + "\n" for p in pairs)
    )


def write_tmx(path: Path, pairs: Pairs) -> None:
    store = tmxfile()
    for source, target in pairs:
        store.addtranslation(source, LANGUAGE_CODES[0], target, LANGUAGE_CODES[1])
    store.savefile(str(path))


def write_xliff(path: Path, pairs: Pairs, languages: tuple[str, str] = LANGUAGE_CODES) -> None:
    _write_units(xlifffile(sourcelanguage=languages[0], targetlanguage=languages[1]), path, pairs)


def write_po(path: Path, pairs: Pairs) -> None:
    _write_units(pofile(), path, pairs)


def _write_units(store: Any, path: Path, pairs: Pairs) -> None:
    for source, target in pairs:
        unit = store.addsourceunit(source)
        if target:
            unit.target = target
            unit.markfuzzy(False)
    store.savefile(str(path))


WRITERS: dict[str, Writer] = {
    "txt": write_tsv,
    "csv": write_csv,
    "xlsx": write_workbook,
    "jsonl": write_json_lines,
    "tmx": write_tmx,
    "xlf": write_xliff,
    "po": write_po,
}
