"""Parsing and comparison of language codes."""

import re
from functools import lru_cache
from typing import NamedTuple

_UNSPECIFIED_LANGUAGES = ("und", "mul", "src", "tgt", "trg", "ll", "xx")
_MODIFIER_SCRIPTS = {"latin": "Latn", "cyrillic": "Cyrl"}  # as in gettext's sr@latin


class LanguageCode(NamedTuple):
    """A BCP 47 tag, POSIX locale or English language name. `str` gives its standard spelling."""

    subtags: tuple[str, ...]

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> LanguageCode:
        """Normalize the case and separators of `text`: `PT_br` becomes `pt-BR`."""
        language, *rest = re.split("[-_]", text.strip())
        subtags = (subtag.title() if len(subtag) == 4 else subtag.upper() for subtag in rest)
        return LanguageCode((language.lower(), *subtags))

    def __str__(self) -> str:
        return "-".join(self.subtags)

    @property
    def language(self) -> str:
        """The primary language subtag, without script, region or modifier."""
        return re.split("[.@]", self.subtags[0])[0]

    def covers(self, other: LanguageCode) -> bool:
        """Return whether `other` equals this code or extends it: `pt` covers `pt-BR`."""
        return other.subtags[: len(self.subtags)] == self.subtags

    def is_compatible_with(self, other: LanguageCode) -> bool:
        """Return False if the languages or the scripts are known to differ. Regions may differ."""
        pairs = [
            (self.resolve_language(), other.resolve_language()),
            (self.resolve_script(), other.resolve_script()),
        ]
        return all(first == second or not (first and second) for first, second in pairs)

    def resolve_language(self) -> str | None:
        """Return the canonical language subtag (`fr` for `fra` or `French`), or None if unknown."""
        from babel import Locale  # Its locale data is slow to load.
        from babel.core import get_global

        language = self.language
        if not re.fullmatch("[a-z]{2,3}", language):
            codes = {name.lower(): code for code, name in Locale("en").languages.items()}
            language = codes.get(language, "und")
        if language in _UNSPECIFIED_LANGUAGES:
            return None
        language = get_global("language_aliases").get(language, language).split("_")[0]
        return "no" if language == "nb" else language

    def resolve_script(self) -> str | None:
        """Return the ISO 15924 script that the code states, or that a Chinese region implies."""
        from babel import Locale
        from babel.core import get_global

        if not (language := self.resolve_language()):
            return None
        subtags = re.split("[-.@]", str(self).lower())[1:]
        for subtag in subtags:
            script = _MODIFIER_SCRIPTS.get(subtag, subtag.title())
            if len(script) == 4 and script in Locale("en").scripts:
                return script
        if subtags and language == "zh":
            likely_tag = get_global("likely_subtags").get(f"zh_{subtags[0].upper()}", "zh_Hans")
            return str(likely_tag.split("_")[1])
        return None
