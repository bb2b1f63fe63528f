"""Shared by JSON and YAML message files: string values that are replaced by offset."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, format_language_tag, matches_language
from nmt_core.formats.plurals import list_missing_categories, select_singular_source
from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.inline_codes import Segment
from nmt_core.text.language_codes import LanguageCode

MAX_NESTING_DEPTH = 100
MAX_COMMAS = 1_000_000  # With the line limit, this bounds the number of values.

PLURAL_KEY = re.compile(r"(?s)(.*_|)(zero|one|two|few|many|other)")
_LOCALE = re.compile(r"[a-z]{2,3}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3}|\d{3})){0,2}")


class PluralKey(NamedTuple):
    """The key of a message that names a plural category: `file_one` in i18next, `one` in Rails."""

    start: int  # the offset of the entry in the file
    group: Hashable  # equal for the forms of one message
    category: str
    # Returns an entry for a category and a text, with the separator that must follow it.
    serialize_entry: Callable[[str, str], str]


class StringValue(NamedTuple):
    """A string at the character offsets `start` to `end` of the file."""

    start: int
    end: int
    text: str
    serialize: Callable[[str], str]  # returns the replacement of the range for another text
    plural_key: PluralKey | None = None


class MessageFile(ABC):
    """A `DocumentFormat` whose messages are replaced by their translations."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size()
        source.check_limit(source.content.count(b","), MAX_COMMAS, "commas")
        self._source, self._decoded = source, source.decode_content()
        self._messages, self._locales = self._parse_content(self._decoded.text)
        self._target_lang = format_language_tag(source.model_languages[1])
        groups: defaultdict[Hashable, dict[str, int]] = defaultdict(dict)
        for index, message in enumerate(self._messages):
            if key := message.plural_key:
                groups[key.group][key.category] = index
        # The index in `_messages` of each form of a plural message, by category.
        self._plurals = [forms for forms in groups.values() if forms.keys() >= {"one", "other"}]

    @abstractmethod
    def _parse_content(self, text: str) -> tuple[list[StringValue], list[StringValue]]:
        """Return the messages, and the strings that declare their language."""

    def get_languages(self) -> list[LanguagePair]:
        return [(locale.text, None) for locale in self._locales]

    def extract_segments(self) -> list[Segment]:
        segments = [Segment.from_parts([message.text]) for message in self._messages]
        for forms in self._plurals:
            one, other = forms["one"], forms["other"]
            segments[one] = select_singular_source(
                segments[one], segments[other], self._target_lang
            )
        return segments

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        texts = [translation.text if translation else None for translation in translations]
        texts += [self._target_lang] * len(self._locales)
        edits = [
            Edit(value.start, value.end, value.serialize(text))
            for value, text in zip(self._messages + self._locales, texts, strict=True)
            if text and text != value.text
        ]
        edits += self._add_plural_forms(texts)
        return self._decoded.encode_unicode(apply_edits(self._decoded.text, sorted(edits)))

    def _add_plural_forms(self, texts: Sequence[str | None]) -> Iterator[Edit]:
        """Copy each form `other` to the categories that only the target language has."""
        for forms in self._plurals:
            key, text = self._messages[forms["other"]].plural_key, texts[forms["other"]]
            if key and text:
                categories = list_missing_categories(forms, self._target_lang)
                entries = "".join(key.serialize_entry(category, text) for category in categories)
                yield Edit(key.start, key.start, entries)

    def _is_source_locale(self, text: str) -> bool:
        """Return whether `text` is a locale of the model's source language, such as `en-GB`."""
        language = self._source.model_languages[0]
        language = language and LanguageCode.parse(language).resolve_language()
        return bool(_LOCALE.fullmatch(text)) and matches_language(language, text)


def get_whitespace_before(text: str, offset: int) -> str:
    prefix = text[max(0, offset - 500) : offset]
    return prefix[len(prefix.rstrip()) :]


def create_depth_error(source: DocumentSource) -> UserError:
    return UserError(
        f"{source.path} is nested more than {MAX_NESTING_DEPTH} levels deep. "
        "Check that it is a message file."
    )
