"""Merges translations into an XLIFF file."""

import logging
from collections.abc import Iterator, Mapping, Sequence

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, are_compatible, format_language_tag
from nmt_core.formats.markup import Element, get_local_name
from nmt_core.formats.reading import RULES_VERSION, DropReason
from nmt_core.formats.xliff import (
    UNIT_NAMES,
    SegmentElements,
    extract_unit_pairs,
    find_segments,
    get_unit_languages,
    is_translatable,
)
from nmt_core.formats.xliff_segments import SegmentExtractor
from nmt_core.formats.xliff_states import (
    TRADOS_REVIEW_STATE,
    VERSION_1_REVIEW_STATE,
    get_unit_review_state,
    has_placeholder_state,
    is_locked,
)
from nmt_core.formats.xml_editor import set_attributes
from nmt_core.formats.xml_source import XmlSource, escape_text
from nmt_core.text.edits import Edit
from nmt_core.text.inline_codes import CODE_MARKER, Segment

log = logging.getLogger(__name__)


class XliffDocument:
    """A `BilingualDocument` that adds targets, marks them for review, and keeps the encoding.

    Of several <file> elements, only those in the languages of the model are filled.
    """

    def __init__(self, source: DocumentSource) -> None:
        self._source = source
        self._xml = XmlSource(source, "xliff", "an XLIFF file")
        self._root, self._editor = self._xml.root, self._xml.editor
        self._units: list[Element] = []  # those in the languages of the model
        self._segments_by_unit: dict[Element, list[SegmentElements]] = {}
        self._languages: dict[LanguagePair, bool] = {}  # True for those of the model
        for unit in self._root.iter(*(f"{{*}}{name}" for name in UNIT_NAMES)):
            languages = get_unit_languages(unit)
            is_selected = are_compatible(languages, source.model_languages)
            self._units += [unit] * is_selected
            if segments := _find_untranslated_segments(unit):
                self._languages[languages] = is_selected
                if is_selected:
                    self._segments_by_unit[unit] = segments
        self._sources = dict(self._extract_sources())

    def get_languages(self) -> list[LanguagePair]:
        return [pair for pair, selected in self._languages.items() if selected or not self._units]

    def extract_segments(self) -> list[Segment]:
        return list(self._sources.values())

    def list_translations(self) -> Iterator[tuple[Segment, Segment]]:
        for unit in self._units:
            if unit not in self._segments_by_unit or unit.find("{*}seg-source") is not None:
                for source, target, reason in extract_unit_pairs(unit, RULES_VERSION):
                    if not reason:
                        yield Segment.from_parts([source]), Segment.from_parts([target])

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        contents = {
            source: translation.serialize_parts(escape_text)
            for source, translation in zip(self._sources, translations, strict=True)
            if translation is not None
        }
        units = {
            unit: segments
            for unit, segments in self._segments_by_unit.items()
            if any(segment.source in contents for segment in segments)
        }
        edits = [edit for unit in units for edit in self._fill_unit(unit, units[unit], contents)]
        edits += self._declare_target_language(list(units))
        for (source_lang, target_lang), is_selected in self._languages.items():
            if not is_selected:
                log.warning(
                    "%s: the units from %s to %s are unchanged. Fill them with another "
                    "--model or --target-lang.",
                    *(self._source.path, source_lang, target_lang),
                )
        return self._xml.encode_with_edits(edits)

    def _extract_sources(self) -> Iterator[tuple[Element, Segment]]:
        """Yield each source element to translate, with its segment."""
        required = {s.source: None for each in self._segments_by_unit.values() for s in each}
        # In XLIFF 2, the <unit> that contains the <segment> is the scope of annotations.
        scopes = (u.getparent() if _is_version_2(u) else u for u in self._segments_by_unit)
        for scope in dict.fromkeys(scopes):
            extractor = SegmentExtractor(self._editor, scope)
            if scope in self._segments_by_unit:
                sources = [segment.source for segment in self._segments_by_unit[scope]]
            else:
                sources = scope.findall("*/{*}source")
            for source in sources:
                segment = extractor.extract_segment(source)
                has_text = segment.text.replace(CODE_MARKER, "").strip()
                if source in required and (has_text or is_translatable(scope)):
                    yield source, segment

    def _declare_target_language(self, units: list[Element]) -> Iterator[Edit]:
        """XLIFF 2 requires `trgLang` as soon as there is a target. In XLIFF 1.2 it is optional."""
        language = format_language_tag(self._source.model_languages[1])
        units = [unit for unit in units if not get_unit_languages(unit)[1]]
        if any(map(_is_version_2, units)):
            yield self._editor.replace_attributes(self._root, {"trgLang": language or "und"})
        elif language:
            for file in {file for unit in units for file in unit.iterancestors("{*}file")}:
                yield self._editor.replace_attributes(file, {"target-language": language})

    def _fill_unit(
        self, unit: Element, segments: Sequence[SegmentElements], contents: Mapping[Element, str]
    ) -> Iterator[Edit]:
        """Yield the edits that fill `segments`. `contents` has the target XML by source element."""
        editor, target = self._editor, unit.find("{*}target")
        target_state = {} if _is_version_2(unit) else VERSION_1_REVIEW_STATE
        yield editor.replace_attributes(unit, get_unit_review_state(unit))
        filled = [segment for segment in segments if segment.source in contents]
        for segment in filled:
            if segment.trados_status is not None:
                yield editor.replace_attributes(segment.trados_status, TRADOS_REVIEW_STATE)
        source, segmented_source = filled[0].source, unit.find("{*}seg-source")
        marker_edits = [
            editor.replace_content(segment.target, contents[segment.source])
            for segment in filled
            if segment.target is not None and segment.target is not target
        ]
        if target is not None and (
            marker_edits or (get_local_name(source) == "mrk" and len(target))
        ):
            yield editor.replace_attributes(target, target_state)
            yield from marker_edits
            return
        if get_local_name(source) == "source":
            content = contents[source]
        else:
            # The target copies the structure of the segmented source.
            source = segmented_source
            edits = [editor.replace_content(s.source, contents.get(s.source, "")) for s in segments]
            offsets = editor.offsets[source]
            content = editor.apply_edits(edits, offsets.content_start, offsets.content_end)
        if target is not None:
            yield editor.replace_content(target, content, target_state)
            return
        start, _, _, end = editor.offsets[source if segmented_source is None else segmented_source]
        name = f"{source.prefix}:target" if source.prefix else "target"
        start_tag = set_attributes(f"<{name}>", target_state)
        yield Edit(end, end, f"{editor.get_whitespace_before(start)}{start_tag}{content}</{name}>")


def _is_version_2(unit: Element) -> bool:
    return get_local_name(unit) == "segment"


def _find_untranslated_segments(unit: Element) -> list[SegmentElements]:
    # In XLIFF 2, an annotation can make part of an untranslatable unit translatable.
    if is_locked(unit) or not (_is_version_2(unit) or is_translatable(unit)):
        return []
    return [segment for segment in find_segments(unit) if _needs_translation(unit, segment)]


def _needs_translation(unit: Element, segment: SegmentElements) -> bool:
    source, target, drop_reason, status = segment
    if is_locked(status) or not (len(source) or (source.text or "").strip()):
        return False
    # A target that differs from its source is an existing translation, regardless of its state.
    target_words = [] if target is None else "".join(target.itertext()).split()
    if not target_words:
        return drop_reason is DropReason.UNTRANSLATED
    return has_placeholder_state(unit) and target_words == "".join(source.itertext()).split()
