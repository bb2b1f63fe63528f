"""Parses XLIFF 1.2 and 2, including the segments of Trados .sdlxliff files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nmt_core.formats.inline_elements import PAIRED_CODES_RULES_VERSION, extract_corpus_text
from nmt_core.formats.languages import LanguagePair, complete_languages
from nmt_core.formats.markup import Element, extract_text, get_local_name, read_elements
from nmt_core.formats.reading import (
    DropReason,
    ReaderItem,
    ReadOptions,
    TranslationUnit,
    extract_pairs,
)
from nmt_core.formats.xliff_states import (
    UNCONFIRMED_TRADOS_STATUSES,
    UNTRANSLATED_STATES,
    is_unconfirmed,
)

UNIT_NAMES = ("trans-unit", "segment")


class SegmentElements(NamedTuple):
    source: Element
    target: Element | None
    drop_reason: DropReason | None  # UNTRANSLATED or FUZZY
    trados_status: Element | None = None


def read_xliff(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield one pair per segment."""

    def read_units() -> Iterator[TranslationUnit]:
        for unit in read_elements(path, options.config.encoding, *UNIT_NAMES):
            source_lang, target_lang = complete_languages(get_unit_languages(unit), options.config)
            pairs = list(extract_unit_pairs(unit, options.rules_version)) or [("", "", None)]
            for source, target, reason in pairs:
                yield TranslationUnit({source_lang: source, target_lang: target}, reason)

    return extract_pairs(path, read_units, options.config)


def extract_unit_pairs(
    unit: Element, rules_version: int
) -> Iterator[tuple[str, str, DropReason | None]]:
    """Yield the source, the target and any reason not to use them, for each segment of `unit`."""
    for source, target, reason, _ in find_segments(unit):
        if not is_translatable(unit):
            reason = DropReason.UNTRANSLATED
        elif not reason and rules_version >= PAIRED_CODES_RULES_VERSION and is_unconfirmed(unit):
            reason = DropReason.FUZZY
        code_numbers: dict[object, int] = {}
        source_text, target_text = (
            "" if side is None else extract_corpus_text(side, code_numbers, rules_version)
            for side in (source, target)
        )
        yield source_text, target_text, reason


def get_unit_languages(unit: Element) -> LanguagePair:
    """Return the languages in scope at `unit`. In XLIFF 1.2, each <file> declares its own."""
    return (
        _get_inherited(unit, "source-language") or _get_inherited(unit, "srcLang"),
        _get_inherited(unit, "target-language") or _get_inherited(unit, "trgLang"),
    )


def find_segments(unit: Element) -> list[SegmentElements]:
    """Return the segments of the <seg-source> of `unit`, or else the whole unit as one segment."""
    source, target = unit.find("{*}source"), unit.find("{*}target")
    source_markers = _find_segment_markers(unit.find("{*}seg-source"))
    target_markers = _find_segment_markers(target)
    if not source_markers or (not target_markers and not _is_blank(target)):
        if source is None:
            return []
        return [SegmentElements(source, target, _get_drop_reason(unit, target))]
    statuses = {status.get("id"): status for status in unit.iterfind("{*}seg-defs/{*}seg")}
    segments = []
    for marker_id, source_marker in source_markers.items():
        target_marker = target_markers.get(marker_id)
        # Trados escapes the space in the ID of a split segment as _x0020_.
        status = statuses.get(marker_id.replace("_x0020_", " "))
        reason = _get_drop_reason(unit, target_marker)
        if not reason and status is not None and status.get("conf") in UNCONFIRMED_TRADOS_STATUSES:
            reason = DropReason.FUZZY
        segments.append(SegmentElements(source_marker, target_marker, reason, status))
    return segments


def is_translatable(unit: Element) -> bool:
    return _get_inherited(unit, "translate") != "no"


def _find_segment_markers(parent: Element | None) -> dict[str, Element]:
    markers = [] if parent is None else parent.iter("{*}mrk")
    return {marker.get("mid", ""): marker for marker in markers if marker.get("mtype") == "seg"}


def _is_blank(element: Element | None) -> bool:
    return element is None or not extract_text(element, {}).strip()


def _get_drop_reason(unit: Element, translation: Element | None) -> DropReason | None:
    if _is_blank(translation):
        return DropReason.UNTRANSLATED
    state_element = unit if get_local_name(unit) == "segment" else unit.find("{*}target")
    state = state_element.get("state", "")
    if state in UNTRANSLATED_STATES:
        return DropReason.UNTRANSLATED
    return DropReason.FUZZY if "needs-" in state + state_element.get("subState", "") else None


def _get_inherited(element: Element, attribute: str) -> str | None:
    """Return `attribute` from `element` or from its nearest ancestor that sets it."""
    values = (node.get(attribute) for node in (element, *element.iterancestors()))
    return next(filter(None, values), None)
