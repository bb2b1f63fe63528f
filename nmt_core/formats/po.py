"""Gettext PO catalogs, as a corpus and as a document to fill."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from translate.storage import pypo

from nmt_core.fileio.reading import MAX_WHOLE_FILE_BYTES, read_bytes
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, complete_languages, format_language_tag
from nmt_core.formats.plurals import create_counted_singular
from nmt_core.formats.po_catalog import Catalog, get_forms
from nmt_core.formats.po_directives import MessageForm, list_formats
from nmt_core.formats.reading import ReaderItem, ReadOptions, TranslationUnit, extract_pairs
from nmt_core.text.inline_codes import Segment
from nmt_core.text.number_formatting import load_locale

MAX_CATALOG_LINES = 2_000_000
MAX_MESSAGE_IDS = 250_000  # An entry takes about 4 kB of memory.
_BYTE_ESCAPES_RULES_VERSION = 3  # The first `RULES_VERSION` that decodes them.
# By GNOME's and KDE's conventions, these entries name the translators.
_CREDIT_KEYS = (
    *("translator-credits", "translator_credits"),
    *("NAME OF TRANSLATORS", "EMAIL OF TRANSLATORS"),
)


def read_po(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield one pair per entry, or two for an entry with plural forms."""
    decodes_escapes = options.rules_version >= _BYTE_ESCAPES_RULES_VERSION
    catalog = Catalog(read_bytes(path), path, options.config.encoding, decodes_escapes)
    source_lang, target_lang = complete_languages(catalog.languages, options.config)

    def read_units() -> Iterator[TranslationUnit]:
        for source, target, reason in catalog.iterate_pairs():
            yield TranslationUnit({source_lang: source, target_lang: target}, reason)

    return extract_pairs(path, read_units, options.config)


class _EmptyEntry(NamedTuple):
    unit: Any
    forms: list[MessageForm]  # the distinct sources to translate
    form_indices: list[int]  # the index in `forms` for each msgstr


class PoDocument:
    """A `BilingualDocument` that fills empty entries, flags them as fuzzy, and writes UTF-8."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size(MAX_WHOLE_FILE_BYTES, MAX_CATALOG_LINES)
        source.check_limit(source.content.count(b"msgid"), MAX_MESSAGE_IDS, "message IDs")
        self._source = source
        self._catalog = catalog = Catalog(source.content, source.path, source.encoding)
        units = [
            unit
            for unit in catalog.entries
            if not (unit.isobsolete() or any(get_forms(unit.target)))
            and not {str(unit.source), unit.getcontext()}.intersection(_CREDIT_KEYS)
        ]
        self._header_updates = self._complete_header()
        self._entries = list(map(self._select_forms, units))

    def get_languages(self) -> list[LanguagePair]:
        return [self._catalog.languages]

    def extract_segments(self) -> list[Segment]:
        return [each for entry in self._entries for form in entry.forms for each in form.segments]

    def count_entry_segments(self) -> list[int]:
        return [sum(len(form.segments) for form in entry.forms) for entry in self._entries]

    def list_translations(self) -> Iterator[tuple[Segment, Segment]]:
        for source, target, reason in self._catalog.iterate_pairs():
            if not reason:
                yield Segment.from_parts([source]), Segment.from_parts([target])

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        catalog, remaining = self._catalog, iter(translations)
        starts = [unit.line_number - 1 for unit in catalog.store.units]
        ends_by_start = dict(pairwise([*starts, len(catalog.lines)]))
        replacements: dict[int, list[str]] = {}  # the new lines of an entry, by its first line
        for unit, forms, form_indices in self._entries:
            groups = [list(islice(remaining, len(form.segments))) for form in forms]
            if all(map(all, groups)):
                rows = zip(forms, groups, strict=True)
                texts = [form.join_translations(list(filter(None, group))) for form, group in rows]
                start = unit.line_number - 1
                replacements[start] = _fill_entry(
                    catalog.lines[start : ends_by_start[start]],
                    [texts[index] for index in form_indices],
                    unit,
                )
        if not replacements:
            return self._source.content
        lines: list[str] = []
        if self._header_updates:
            header = catalog.store.header()
            if header is None:
                lines = [*_update_header(['msgid ""', 'msgstr ""'], {}, self._header_updates), ""]
            else:
                start = header.line_number - 1
                old_lines = catalog.lines[start : ends_by_start[start]]
                replacements[start] = _update_header(
                    old_lines, catalog.header, self._header_updates
                )
        offset = 0
        for start in sorted(replacements):
            lines += catalog.lines[offset:start] + replacements[start]
            offset = ends_by_start[start]
        lines += catalog.lines[offset:]
        text = self._source._replace(encoding=catalog.encoding).decode_content().text
        line_ending = "\r\n" if re.match(r"[^\n]*\r\n", text) else "\n"
        return (line_ending.join(lines) + line_ending * text.endswith(("\n", "\r"))).encode()

    def _complete_header(self) -> dict[str, str]:
        """Return the header fields that a filled catalog needs, and apply its plural rule."""
        catalog, updates = self._catalog, {}
        language = format_language_tag(catalog.languages[1])
        if not language and (language := format_language_tag(self._source.model_languages[1])):
            updates["Language"] = language.replace("-", "_")
        if not re.search("(?i)charset=utf-8", catalog.header.get("Content-Type", "")):
            updates["Content-Type"] = "text/plain; charset=UTF-8"
        has_plurals = any(unit.hasplural() for unit in catalog.entries)
        if catalog.form_count is None and (has_plurals or "Plural-Forms" in catalog.header):
            from babel.messages.plurals import get_plural

            rule = get_plural(load_locale(language) or "en")
            catalog.set_plural_forms(rule.num_plurals, rule.plural_expr)
            updates["Plural-Forms"] = rule.plural_forms
        return updates

    def _select_forms(self, unit: Any) -> _EmptyEntry:
        formats = list_formats(unit.typecomments)
        singular, *plurals = (MessageForm(text, formats) for text in get_forms(unit.source))
        if not plurals:
            return _EmptyEntry(unit, [singular], [0])
        plural, form_indices = plurals[0], self._catalog.form_indices
        form_count, singular_index = self._catalog.form_count or 2, form_indices[1]
        if singular_index == form_indices[2]:
            return _EmptyEntry(unit, [plural], [0] * form_count)
        # The form for 1 is also used for 21 in Russian and for 0 in French.
        is_only_for_one = form_indices.count(singular_index) == 1
        if not _can_use_singular(singular, plural, is_only_for_one, formats):
            one, other = Segment.from_parts([singular.text]), Segment.from_parts([plural.text])
            counted = create_counted_singular(one, other, plural.list_directives())
            singular = MessageForm(counted.text, formats)
            if singular.list_directives() != plural.list_directives():
                singular = plural
        indices = [int(index != singular_index) for index in range(form_count)]
        return _EmptyEntry(unit, [singular, plural], indices)


def _can_use_singular(
    singular: MessageForm, plural: MessageForm, is_only_for_one: bool, formats: list[str]
) -> bool:
    """Return whether a translation of `singular` accepts the arguments of `plural`."""
    own, expected = singular.list_directives(), plural.list_directives()
    if Counter(own) == Counter(expected):
        return True
    # Python rejects an unused positional argument, and printf cannot skip one.
    is_positional = any(re.match(r"%[^(]", directive) for directive in expected)
    is_strict = is_positional and (own or "python" in formats)
    return is_only_for_one and not is_strict and set(own) <= set(expected)


def _fill_entry(lines: list[str], texts: list[str], unit: Any) -> list[str]:
    """Return the `lines` of the empty entry `unit` with the fuzzy flag, and `texts` as msgstr."""
    keywords = [f"msgstr[{i}]" for i in range(len(texts))] if unit.hasplural() else ["msgstr"]
    wrapper = pypo.PoWrapper(-1) if unit.hastypecomment("no-wrap") else None
    target_lines = []
    for keyword, text in zip(keywords, texts, strict=True):
        first_line, *other_lines = pypo.quoteforpo(text, wrapper) or ['""']
        target_lines += [f"{keyword} {first_line}", *other_lines]
    start, end = _find_target_lines(lines)
    lines = lines[:start] + target_lines + lines[end:]
    if not unit.isfuzzy():
        # Flags precede the previous source (#|), and gettext reads only the last line of them.
        flag_indices = [index for index in range(start) if lines[index].lstrip().startswith("#,")]
        if flag_indices:
            lines[flag_indices[-1]] = lines[flag_indices[-1]].replace("#,", "#, fuzzy,", 1)
        else:
            lines.insert(_find_line(lines, r"\s*(#\||msg)"), "#, fuzzy")
    return lines


def _update_header(lines: list[str], fields: dict[str, str], updates: dict[str, str]) -> list[str]:
    """Return the `lines` of a header that has `fields`, with `updates` applied."""
    start, end = _find_target_lines(lines)
    field_lines = [f'"{pypo.escapeforpo(f"{k}: {v}\n")}"' for k, v in (fields | updates).items()]
    return [*lines[:start], 'msgstr ""', *field_lines, *lines[end:]]


def _find_target_lines(lines: list[str]) -> tuple[int, int]:
    """Return the range of the msgstr lines of one entry. It is empty if they are missing."""
    end = 1 + max(i for i, line in enumerate(lines) if line.lstrip().startswith(("msg", '"')))
    return min(_find_line(lines, r"\s*msgstr"), end), end


def _find_line(lines: list[str], pattern: str) -> int:
    return next((i for i, line in enumerate(lines) if re.match(pattern, line)), len(lines))
