"""Selects the translation direction of a request."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from babel import Locale

from nmt_core.errors import raise_user_error_if
from nmt_core.formats.headings import shorten_code
from nmt_core.server.batching import RequestBatcher
from nmt_core.server.detection import Detection, detect_language
from nmt_core.server.scheduling import ScheduledEngine
from nmt_core.text.directions import Direction, match_directions
from nmt_core.text.language_codes import LanguageCode
from nmt_core.translation.translator import Translator

# What /languages lists for a model that does not record its languages.
UNKNOWN_SOURCE, UNKNOWN_TARGET = "source", "target"


class ServedDirection(NamedTuple):
    languages: Direction
    translator: Translator
    batcher: RequestBatcher

    @property
    def source(self) -> str:
        return shorten_code(self.languages.source_lang or UNKNOWN_SOURCE)

    @property
    def target(self) -> str:
        return shorten_code(self.languages.target_lang or UNKNOWN_TARGET)


class DirectionTable:
    """The directions of `translators`, in order. It installs a `ScheduledEngine` in each."""

    def __init__(self, translators: Iterable[Translator]) -> None:
        self._directions: dict[Direction, ServedDirection] = {}
        for each in translators:
            languages = Direction(each.model.source_lang, each.model.target_lang)
            each.model = each.model._replace(engine=ScheduledEngine(each.model.engine))
            self._directions[languages] = ServedDirection(languages, each, RequestBatcher(each))
        self.default = next(iter(self._directions.values()))
        self.language_codes = list(
            dict.fromkeys(
                code for each in self._directions.values() for code in (each.source, each.target)
            )
        )

    def find_directions(self, source: str, target: str | None) -> list[ServedDirection]:
        """Return the direction from `source` into `target`, or one for each source if "auto".

        Of several that match equally, as when `target` is None, the first is selected.
        """
        requested = Direction(*(None if code == "auto" else code for code in (source, target)))
        by_source: dict[str, ServedDirection] = {}
        for languages in match_directions(list(self._directions), requested):
            by_source.setdefault(self._directions[languages].source, self._directions[languages])
        supported = (f"{each.source} into {each.target}" for each in self._directions.values())
        raise_user_error_if(
            not by_source,
            f"This server translates {', '.join(supported)} only, got source={source!r} and "
            f"target={target!r}.",
        )
        return list(by_source.values())[: None if source == "auto" else 1]

    def describe_languages(self) -> list[dict[str, Any]]:
        """Return the response of `/languages`."""
        directions = self._directions.values()
        return [
            describe_language(code)
            | {"targets": [each.target for each in directions if each.source == code]}
            for code in self.language_codes
        ]


def detect_direction(
    candidates: Sequence[ServedDirection], texts: Iterable[str]
) -> tuple[ServedDirection, Detection]:
    """Return the one of `candidates` whose source language is the most probable for `texts`."""
    by_source = {direction.source: direction for direction in candidates}
    detection = detect_language(texts, by_source)
    return by_source[detection.language], detection


def describe_language(code: str) -> dict[str, str]:
    """Return the code and the English name of a language, with its script and region if given."""
    english, language = Locale("en"), LanguageCode.parse(code)
    name = english.languages.get(language.language, code)
    qualifiers = [
        english.scripts.get(subtag) or english.territories.get(subtag, subtag)
        for subtag in language.subtags[1:]
    ]
    return {"code": code, "name": f"{name} ({', '.join(qualifiers)})" if qualifiers else name}
