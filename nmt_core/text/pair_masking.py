"""Masks a training pair so that its source looks as it would in translation."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.number_formatting import convert_digits_to_ascii, load_locale, parse_time
from nmt_core.text.placeholders import QUANTITY_KINDS, assign_placeholders
from nmt_core.text.scanner import SEPARATOR_KINDS, SpanKind, TypedSpan, pair_tags, scan_spans
from nmt_core.text.sentences import Range
from nmt_core.text.span_patterns import NUMERAL
from nmt_core.text.tokens import PLACEHOLDERS

# Most corpora have few spans other than numbers. Words that both sides share stand in for them in
# one pair of this many, and the other pairs teach the translation of those words.
WORD_MASKING_PERIOD = 5
MAX_MASKED_WORDS = 3

_WORD = re.compile(r"\w{3,}")
_GROUP_SEPARATOR = re.compile(r"(?<=\d)[.,٬'’\s](?=\d{3}(?!\d))")
_NUMBER_VARIANTS = str.maketrans(",٫−–‑⁄", "..---/")
_HOUR_WORD = r"(?:h(?:eures?|oras?|rs)?|Uhr|uur|[点點时時])(?![^\W\d\u3000-\u9fff])"


class _SpanMatch(NamedTuple):
    source: Range
    target: Range
    is_quantity: bool


def mask_pair(
    source: str, target: str, source_language: str | None = None, target_language: str | None = None
) -> tuple[str, str]:
    """Replace each source span and its counterpart in the target with the same placeholder.

    A span with no counterpart, such as "10" translated as "dix", stays as text: masking it would
    teach the model to drop a placeholder or to guess its value.
    """
    source_spans = scan_spans(source, source_language)
    masks_words = zlib.crc32(source.encode(errors="replace")) % WORD_MASKING_PERIOD == 0
    if not (source_spans or masks_words):
        return source, target
    target_spans = scan_spans(target, target_language)
    source_edits, source_spans = _hide_spans(source_spans)
    target_edits, target_spans = _hide_spans(target_spans) if source_edits else ([], target_spans)

    matches = list(_match_spans(source, source_spans, target, target_spans, target_language))
    if masks_words and not (source_edits or target_edits):
        matches += _match_words(source, source_spans, target, target_spans, matches)
    matches = sorted(matches[: len(PLACEHOLDERS)])
    placeholders = assign_placeholders(match.is_quantity for match in matches)
    for match, placeholder in zip(matches, placeholders, strict=True):
        source_edits.append(Edit(*match.source, placeholder))
        target_edits.append(Edit(*match.target, placeholder))
    masked_source = _apply_edits(source, source_edits)
    masked_target = _apply_edits(target, target_edits)
    return (masked_source, masked_target) if masked_source and masked_target else (source, target)


def _apply_edits(text: str, edits: list[Edit]) -> str:
    return re.sub("  +", " ", apply_edits(text, sorted(edits))).strip() if edits else text


def _hide_spans(spans: list[TypedSpan]) -> tuple[list[Edit], list[TypedSpan]]:
    """Return the edits that remove paired tags and separators, and the remaining spans."""
    partners = pair_tags(spans)
    edits, remaining = [], []
    for span in spans:
        if span.kind in SEPARATOR_KINDS or span.start in partners or span.text in PLACEHOLDERS:
            edits.append(Edit(span.start, span.end, " " if span.kind in SEPARATOR_KINDS else ""))
        else:
            remaining.append(span)
    return edits, remaining


def _match_spans(
    source: str,
    source_spans: list[TypedSpan],
    target: str,
    target_spans: list[TypedSpan],
    target_language: str | None,
) -> Iterator[_SpanMatch]:
    """Yield the first unused counterpart of each source span that has one."""
    ranges_by_key: dict[str, list[Range]] = {}
    for span in target_spans:
        for key, target_range in _list_keys(span):
            ranges_by_key.setdefault(key, []).append(target_range)
    used_ranges: list[Range] = []
    for span in source_spans:
        candidates = ranges_by_key.get(_compute_key(span.text, span.kind), [])
        if span.kind is SpanKind.TIME:
            candidates = [*_find_times(span.text, target, target_language), *candidates]
        for start, end in candidates:
            if _is_disjoint((start, end), used_ranges):
                if span.text == "1" and not source[span.end : span.end + 1].isalpha():
                    # A model cannot see the value, so "1er mai" would teach it "15er mai".
                    end += len(re.split("[^a-zº]", target[end : end + 3])[0])
                used_ranges.append((start, end))
                yield _SpanMatch(span[:2], (start, end), span.kind in QUANTITY_KINDS)
                break
        if len(used_ranges) == len(PLACEHOLDERS):
            return


def _is_disjoint(candidate: Range, ranges: list[Range]) -> bool:
    return all(end <= candidate[0] or candidate[1] <= start for start, end in ranges)


def _compute_key(text: str, kind: SpanKind) -> str:
    """Return a key that is equal for one value in any locale, such as "1,250.5" and "1 250,5"."""
    if kind in {SpanKind.NUMBER, SpanKind.IDENTIFIER} and not text.isdigit():
        text = "".join(_GROUP_SEPARATOR.sub("", text).translate(_NUMBER_VARIANTS).split())
    return convert_digits_to_ascii(text).lower()


def _list_keys(span: TypedSpan) -> Iterator[tuple[str, Range]]:
    """A target number also matches in parts: "5 km" translates "5 kilometers"."""
    yield _compute_key(span.text, span.kind), span[:2]
    if span.kind is SpanKind.NUMBER and not span.text.isdecimal():
        value = span.text[: len(span.text) - span.unit_length]
        yield _compute_key(value, span.kind), (span.start, span.start + len(value))
        for numeral in re.finditer(NUMERAL, value, re.VERBOSE):
            offsets = span.start + numeral.start(), span.start + numeral.end()
            yield _compute_key(numeral[0], span.kind), offsets


def _find_times(source_time: str, target: str, language: str | None) -> Iterator[Range]:
    """Yield each expression of the time, with the words that its formatted value replaces."""
    time = parse_time(source_time)
    if time is None:
        return
    has_meridiem = "m" in source_time.lower()
    for match in _compile_time_pattern(language).finditer(target):
        hour, has_period = int(match["hour"]), bool(match["prefix"] or match["suffix"])
        if has_period and not has_meridiem:
            continue
        is_same_hour = hour == time.hour or (has_period and hour % 12 == time.hour % 12)
        if is_same_hour and int(match["minute"] or 0) == time.minute:
            yield match.span()


@lru_cache(maxsize=8)
def _compile_time_pattern(language: str | None) -> re.Pattern[str]:
    names = {"a.m.", "p.m.", "am", "pm"}
    if locale := load_locale(language):
        for periods in locale.day_periods["format"].values():
            names.update(name for name in periods.values() if len(name) > 1)
    names.update([name.replace("’", "'") for name in names])
    period = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))
    return re.compile(
        rf"""(?P<prefix>{period})? (?<![\d.,:]) (?P<hour>\d\d?) (?!\d)
        (?: (?:[:.]|\s?{_HOUR_WORD}\s?) (?P<minute>\d\d) (?!\d) 分? )? (?:\s?{_HOUR_WORD})?
        (?: \s? (?P<suffix>{period}) (?!\w) )?""",
        re.VERBOSE | re.IGNORECASE,
    )


def _match_words(
    source: str,
    source_spans: list[TypedSpan],
    target: str,
    target_spans: list[TypedSpan],
    span_matches: list[_SpanMatch],
) -> list[_SpanMatch]:
    """Match words that occur once on each side, outside all spans."""
    # Case is ignored because German capitalizes the nouns that it shares with English.
    shared = set(_WORD.findall(source.lower())).intersection(_WORD.findall(target.lower()))
    if not shared:
        return []
    source_words = [word for word in _WORD.finditer(source) if word[0].lower() in shared]
    target_words = [word for word in _WORD.finditer(target) if word[0].lower() in shared]
    counts = Counter(word[0].lower() for word in source_words + target_words)
    target_ranges = {word[0].lower(): word.span() for word in target_words}
    source_used = [span[:2] for span in source_spans]
    target_used = [span[:2] for span in target_spans] + [match.target for match in span_matches]
    matches = [
        _SpanMatch(word.span(), target_range, False)
        for word in source_words
        # Short lowercase words that two languages share seldom have the same meaning.
        if (len(word[0]) > 4 or not word[0].islower())
        and counts[word[0].lower()] == 2
        and (target_range := target_ranges.get(word[0].lower()))
        and _is_disjoint(word.span(), source_used)
        and _is_disjoint(target_range, target_used)
    ]
    return matches[:MAX_MASKED_WORDS]
