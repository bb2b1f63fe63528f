"""Qt Linguist catalogs (.ts)."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from translate.lang.data import qt_plural_tags

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, complete_languages, format_language_tag
from nmt_core.formats.markup import Element
from nmt_core.formats.reading import (
    DropReason,
    ReaderItem,
    ReadOptions,
    TranslationUnit,
    extract_pairs,
)
from nmt_core.formats.xml_source import XmlSource, escape_text
from nmt_core.text.edits import Edit
from nmt_core.text.inline_codes import Segment
from nmt_core.text.language_codes import LanguageCode

_REVIEW_STATE = {"type": "unfinished"}
_QUOTE_ENTITIES = {'"': "&quot;", "'": "&apos;"}  # as lupdate writes them
# Qt writes the characters that XML cannot represent as <byte value="x1b"/>.
_CONTROL_CHARACTER = re.compile("([\x01-\x08\x0b\x0c\x0e-\x1f])")
_BYTE_VALUE = re.compile(r"x([0-9A-Fa-f]{1,2})|([0-9]{1,3})")


class QtDocument:
    """A `BilingualDocument` that fills empty translations and leaves them unfinished."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size()
        self._xml = XmlSource(source, "TS", "a Qt Linguist catalog")
        root = self._xml.root
        self.languages: LanguagePair = root.get("sourcelanguage"), root.get("language")
        self._target_lang = root.get("language") or format_language_tag(source.model_languages[1])
        self._line_ending = "\r\n" if re.match(rb"[^\n]*\r\0*\n", source.content) else "\n"
        self.messages: list[Element] = root.xpath(
            "descendant::message[source][not(ancestor::message)]"
        )
        self._empty_messages = [
            message
            for message in self.messages
            if _get_drop_reason(message) is DropReason.UNTRANSLATED and _get_source(message).strip()
        ]

    def get_languages(self) -> list[LanguagePair]:
        return [self.languages]

    def list_translations(self) -> Iterator[tuple[Segment, Segment]]:
        for message in self.messages:
            if not _get_drop_reason(message) and message.get("numerus") != "yes":
                source, target = _get_source(message), _get_target(message)
                yield Segment.from_parts([source]), Segment.from_parts([target])

    def extract_segments(self) -> list[Segment]:
        return [Segment.from_parts([_get_source(message)]) for message in self._empty_messages]

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        edits = [
            self._fill_message(message, _serialize_text(translation.text, self._line_ending))
            for message, translation in zip(self._empty_messages, translations, strict=True)
            if translation
        ]
        # lrelease takes the plural rules from this attribute.
        if edits and self._target_lang and not self.languages[1]:
            language = self._target_lang.replace("-", "_")
            edits.append(
                self._xml.editor.replace_attributes(self._xml.root, {"language": language})
            )
        return self._xml.encode_with_edits(edits)

    def _fill_message(self, message: Element, content: str) -> Edit:
        editor, translation = self._xml.editor, message.find("translation")
        if message.get("numerus") == "yes":
            content = self._create_numerus_forms(message, content)
        if translation is not None:
            variants = {"variants": "no"} if translation.get("variants") else {}
            return editor.replace_content(translation, content, _REVIEW_STATE | variants)
        start, _, _, end = editor.offsets[message[-1]]
        element = f'<translation type="unfinished">{content}</translation>'
        return Edit(end, end, editor.get_whitespace_before(start) + element)

    def _create_numerus_forms(self, message: Element, content: str) -> str:
        """Repeat `content` for each plural form of the language: Qt has one source for all."""
        editor, forms = self._xml.editor, message.findall("translation/numerusform")
        language = LanguageCode.parse(self._target_lang or "").language
        form_count = len(qt_plural_tags.get(language, forms)) or 2
        closing_indentation = editor.get_whitespace_before(editor.offsets[message[-1]].start)
        indentation = closing_indentation and closing_indentation + "    "
        return (
            form_count * f"{indentation}<numerusform>{content}</numerusform>" + closing_indentation
        )


def read_qt(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield one pair per finished message."""
    document = QtDocument(DocumentSource.from_path(path, options.config.encoding))
    source_lang, target_lang = complete_languages(document.languages, options.config)

    def read_units() -> Iterator[TranslationUnit]:
        for message in document.messages:
            texts = {source_lang: _get_source(message), target_lang: _get_target(message)}
            yield TranslationUnit(texts, _get_drop_reason(message))

    return extract_pairs(path, read_units, options.config, (source_lang, target_lang))


def _get_drop_reason(message: Element) -> DropReason | None:
    state = message.xpath("string(translation/@type)")
    if state in ("obsolete", "vanished"):
        return DropReason.OBSOLETE
    if not _get_target(message):
        return DropReason.UNTRANSLATED
    return DropReason.FUZZY if state == "unfinished" else None


def _get_source(message: Element) -> str:
    return _extract_text(message.find("source"))


def _get_target(message: Element) -> str:
    """Return the longest length variant of the last form that has text, usually the plural."""
    forms = message.findall("translation/numerusform") or message.findall("translation")
    texts = (_extract_text(next(form.iter("lengthvariant"), form)) for form in reversed(forms))
    return next(filter(str.strip, texts), "")


def _extract_text(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if value := _BYTE_VALUE.fullmatch(child.get("value", "")):
            parts.append(chr(int(value[1], 16) if value[1] else int(value[2])))
        parts += [*child.itertext(), child.tail or ""]
    return "".join(parts)


def _serialize_text(text: str, line_ending: str) -> str:
    return "".join(
        f'<byte value="x{ord(part):x}"/>' if index % 2 else escape_text(part, _QUOTE_ENTITIES)
        for index, part in enumerate(_CONTROL_CHARACTER.split(text))
    ).replace("\n", line_ending)
