"""Parses column headings such as `fr_FR`, `English`, `Source text` and `targetLang`."""

import re
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from nmt_core.formats.languages import normalize_code
from nmt_core.text.cleaning import normalize_text
from nmt_core.text.language_codes import LanguageCode


class Role(Enum):
    SOURCE = auto()
    TARGET = auto()
    SOURCE_LANGUAGE = auto()
    TARGET_LANGUAGE = auto()


_SOURCE_WORDS = ("source", "src", "original", "input", "from", "msgid", "quelle", "origen")
_TARGET_WORDS = (
    *("target", "tgt", "trg", "translation", "translated", "output", "to", "msgstr"),
    *("reference", "cible", "traduction", "ziel", "übersetzung", "traducción"),
)
_ROLES = dict.fromkeys(_SOURCE_WORDS, Role.SOURCE) | dict.fromkeys(_TARGET_WORDS, Role.TARGET)
_GENERIC_WORD = re.compile("(texte?|string|sentence|segment|word|phrase|term)s?")
_CODE = re.compile(r"([a-z]{2,3})((?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|[0-9]{3}))?)", re.IGNORECASE)
# Language names are recognized in these locales.
_NAME_LOCALES = ("en", "fr", "de", "es", "pt", "it", "nl", "ru", "ar", "zh", "ja")


class Heading(NamedTuple):
    role: Role | None = None
    language: str | None = None


def parse_heading(cell: str) -> Heading:
    """Return the role and the language that `cell` names. Both are None for ordinary text."""
    cell = normalize_text(cell).strip('"#: ')
    if len(cell) > 40 or cell.endswith((".", "!", "?", "。")):
        return Heading()
    if cell.lower() not in _ROLES and (code := _parse_code(cell)):
        return Heading(language=code)
    name, _, qualifier = cell.removesuffix(")").partition("(")
    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    role = next((_ROLES[word] for word in words if word in _ROLES), None)
    remainder = " ".join(
        word for word in words if word not in _ROLES and not _GENERIC_WORD.fullmatch(word)
    )
    if not remainder:
        return Heading(role, role and _parse_language(qualifier))
    if role and remainder in ("lang", "language", "locale"):
        return Heading(Role.SOURCE_LANGUAGE if role is Role.SOURCE else Role.TARGET_LANGUAGE)
    language = _parse_language(remainder)
    if language and qualifier:
        # "Portuguese (Brazil)" and "Portuguese (Portugal)" must remain distinct.
        qualifier_code = _parse_code(qualifier) or ""
        is_code = LanguageCode.parse(qualifier_code).language == language
        language = (
            qualifier_code
            if is_code
            else normalize_code(f"{language}-{_load_region_names().get(qualifier, qualifier)}")
        )
    return Heading(role, language) if language else Heading()


@lru_cache(maxsize=1024)
def shorten_code(code: str) -> str:
    """Return a language code with its two-letter language, if it has one: `en` for `eng`."""
    from babel.core import get_global

    language, *subtags = LanguageCode.parse(code).subtags
    alias = get_global("language_aliases").get(language, "")
    return "-".join([alias if len(language) == 3 and len(alias) == 2 else language, *subtags])


def _parse_language(words: str) -> str | None:
    return _parse_code(words.replace(" ", "-")) or _load_language_names().get(words.lower())


def _parse_code(text: str) -> str | None:
    from babel import Locale
    from babel.core import get_global

    match = _CODE.fullmatch(text)
    if not match:
        return None
    # Many three-letter codes are also words, so accept only aliases of two-letter codes.
    language = match[1].lower()
    if len(language) == 3:
        language = get_global("language_aliases").get(language, "")
    is_known = len(language) == 2 and language in Locale("en").languages
    return normalize_code(text) if is_known else None


@cache
def _load_language_names() -> dict[str, str]:
    from babel import Locale

    return {
        name.lower(): normalize_code(code)
        for locale in reversed(_NAME_LOCALES)
        for code, name in Locale(locale).languages.items()
        if len(code.split("_")[0]) == 2
    }


@cache
def _load_region_names() -> dict[str, str]:
    from babel import Locale

    return {name: code for code, name in Locale("en").territories.items()}
