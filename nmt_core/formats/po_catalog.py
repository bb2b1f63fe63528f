"""Parses gettext PO catalogs."""

import gettext
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from translate.storage import poparser, pypo

from nmt_core.errors import UserError
from nmt_core.fileio.reading import decode_lines, resolve_encoding
from nmt_core.formats.languages import LanguagePair
from nmt_core.formats.reading import DropReason

MAX_PLURAL_FORMS = 10
_CHARSET = re.compile(rb'^"Content-Type:[^"]*charset=\s*([\w.-]+)', re.MULTILINE | re.IGNORECASE)
_NON_ASCII_ESCAPES = re.compile(r"\\\\|((?:\\[23][0-7]{2}|\\x[89a-fA-F][0-9a-fA-F])+)")


class Catalog:
    """The lines of a PO file, and the header and entries parsed from them."""

    def __init__(
        self, content: bytes, path: Path, encoding: str | None, decodes_escapes: bool = True
    ) -> None:
        self.path = path
        self.encoding = resolve_encoding(content, encoding, _CHARSET.search(content))
        self.lines = list(decode_lines(io.BytesIO(content), str(path), self.encoding))
        lines = map(self._decode_escapes, self.lines) if decodes_escapes else self.lines
        self.store = pypo.pofile(noheader=True)
        try:
            if stripped_lines := [f"{line.strip()}\n" for line in lines]:
                state = poparser.PoParseState(stripped_lines, self.store.create_unit)
                poparser.parse_units(state, self.store)
        except ValueError as error:
            raise UserError(f"{path} is not a valid PO file. {error}.") from None
        self.entries: list[Any] = [
            entry for entry in self.store.units if not entry.isheader() and entry.source
        ]
        self.header: dict[str, str] = self.store.parseheader()
        self.languages: LanguagePair = (
            self.header.get("X-Source-Language"),
            self.header.get("Language"),
        )
        form_count, expression = self.store.getheaderplural()
        self.set_plural_forms(form_count, expression or "n != 1")

    def set_plural_forms(self, form_count: str | int | None, expression: str) -> None:
        """Set `form_count`, and `form_indices`, which has the form of each number up to 1000."""
        try:
            self.form_count = min(int(form_count), MAX_PLURAL_FORMS) if form_count else None
            self.form_indices = list(map(gettext.c2py(expression), range(1001)))
        except ValueError, ArithmeticError:
            raise UserError(
                f"{self.path} has an invalid Plural-Forms header: nplurals={form_count}; "
                f"plural={expression}. Correct the header."
            ) from None

    def iterate_pairs(self) -> Iterator[tuple[str, str, DropReason | None]]:
        """Yield one pair per entry, or two for plural forms, with any reason not to use it."""
        for entry in self.entries:
            targets = dict(enumerate(get_forms(entry.target)))
            reason = DropReason.FUZZY if entry.isfuzzy() else None
            reason = DropReason.OBSOLETE if entry.isobsolete() else reason
            indices = self.form_indices[1:3] if entry.hasplural() else [0]
            for source, index in zip(get_forms(entry.source), indices, strict=True):
                target = targets.get(index, "")
                yield source, target, reason or (None if target else DropReason.UNTRANSLATED)

    def _decode_escapes(self, line: str) -> str:
        """Decode escaped non-ASCII bytes, of which the parser would keep the digits."""

        def decode_match(match: re.Match[str]) -> str:
            if not match[1]:
                return match[0]
            content = match[1].encode().decode("unicode_escape").encode("latin-1")
            return content.decode(self.encoding, "replace")

        return _NON_ASCII_ESCAPES.sub(decode_match, line) if "\\" in line else line


def get_forms(text: Any) -> list[str]:
    """Return the plural forms of an entry's source or target, or its only form."""
    return [str(form) for form in getattr(text, "strings", [text])]
