"""Masks the spans of a line that are copied to the translation instead of being translated."""

import html
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from nmt_core.inference.engine import LoadedModel
from nmt_core.text.edits import Edit, apply_edits
from nmt_core.text.glossary import Glossary
from nmt_core.text.inline_codes import CODE_MARKER, InlineCode, compute_nesting
from nmt_core.text.names import NameFinder
from nmt_core.text.number_formatting import format_span
from nmt_core.text.placeholders import QUANTITY_KINDS
from nmt_core.text.punctuation import TAG_MASK, find_unknown_punctuation
from nmt_core.text.scanner import (
    SEPARATOR_KINDS,
    WORD_KINDS,
    TypedSpan,
    create_inline_code,
    is_count_field,
    scan_spans,
)
from nmt_core.text.sentences import FILLER, Range
from nmt_core.translation.literal_numbers import is_literal_number

# The characters that an inline code occupies in a line. A single one would be masked as "X",
# which sentence splitting takes for an initial before a period.
CODE_SLOT = 2 * CODE_MARKER

_NON_LATIN = rf"[^\0-\u024f\s\u2000-\u20cf{FILLER}{TAG_MASK}]"
_NON_LATIN_RUN = rf"{_NON_LATIN}++(?:[ \u200d]{_NON_LATIN}++)*"


class Span(NamedTuple):
    start: int
    end: int
    text: str  # inserted into the translation
    partner: int | None = None  # for a paired tag, the start offset of the other tag
    is_quantity: bool = False  # selects the placeholder


class MaskedLine:
    """A line, its masked spans, and `masked_text` of equal length with the spans overwritten."""

    def __init__(self, line: str) -> None:
        self.line = self.masked_text = line
        self.spans: list[Span] = []

    def add_spans(self, spans: list[Span]) -> None:
        """Mask `spans`, each of which replaces the existing spans that it contains."""
        if spans:
            covered = {offset for span in spans for offset in range(span.start, span.end)}
            masks = map(self._select_mask, spans)
            self.masked_text = mask_ranges(self.masked_text, zip(spans, masks, strict=True))
            self.spans = sorted([span for span in self.spans if span.start not in covered] + spans)

    def add_disjoint_spans(self, spans: Iterable[Span]) -> None:
        """Mask those of `spans` that overlap no existing span."""
        self.add_spans(
            [
                span
                for span in spans
                if self.masked_text[span.start : span.end] == self.line[span.start : span.end]
                and FILLER not in self.masked_text[span.start : span.end + 1]
            ]
        )

    def merge_enclosing_tags(self) -> None:
        """Merge into one span a tag pair that is empty or encloses only a span: `<b>%s</b>`."""
        spans: list[Span] = []
        for span in self.spans:
            spans.append(span)
            if len(spans) >= 2 and spans[-2].partner == span.start == spans[-2].end:
                spans[-2:] = self.create_spans([(spans[-2].start, span.end)])
            elif len(spans) >= 3 and spans[-3].partner == span.start:
                opening, inner, closing = spans[-3:]
                if (opening.end, inner.end, inner.partner) == (inner.start, closing.start, None):
                    spans[-3:] = self.create_spans([(opening.start, closing.end)])
        if len(spans) < len(self.spans):
            self.add_spans(spans)

    def add_sentence_breaks(self, ranges: list[Range]) -> None:
        """End a sentence at each of `ranges`. Text between sentences is copied."""
        if not ranges:
            return
        self.masked_text = mask_ranges(self.masked_text, ((each, "\n\n") for each in ranges))
        covered = {offset for each in ranges for offset in range(*each)}
        self.spans = [span for span in self.spans if span.start not in covered]

    def create_spans(self, ranges: Iterable[Range]) -> list[Span]:
        """Return spans that copy `ranges` of the line, with the text of the spans within them."""
        spans = []
        for start, end in ranges:
            inner = self.spans[bisect_left(self.spans, (start,)) : bisect_left(self.spans, (end,))]
            edits = (Edit(span.start - start, span.end - start, span.text) for span in inner)
            text = apply_edits(self.line[start:end], edits)
            spans.append(Span(start, end, text, None, any(span.is_quantity for span in inner)))
        return spans

    def _select_mask(self, span: Span) -> str:
        """A number keeps its first digit: sentence splitting takes "X." for an initial."""
        if span.partner is not None:
            return 2 * TAG_MASK
        first_character = self.line[span.start]
        return (first_character if "0" <= first_character <= "9" else "X") + FILLER


class Masker:
    """Finds the spans to mask for `model`. Most terms of `glossary` are masked only on a retry."""

    def __init__(self, model: LoadedModel, glossary: Glossary | None) -> None:
        self._model, self._glossary = model, glossary
        self._tokenizer, self._orthography = model.tokenizers.source, model.orthography
        self._is_unknown_character = lru_cache(maxsize=10_000)(self._needs_byte_fallback)
        # Every finder calls this, usually with the same text.
        self._mask_terms_cached = lru_cache(maxsize=1)(self._mask_terms)
        self._find_names: Callable[[str], Iterable[Range]] = lambda _: ()
        if self._orthography.known_words is not None:
            self._find_names = NameFinder(self._orthography.known_words, self._tokenizer)

    def mask_line(self, line: str, inline_codes: Mapping[int, InlineCode]) -> MaskedLine:
        """Mask `line`. `inline_codes` has the code at the offset of each `CODE_SLOT`."""
        masked = MaskedLine(line)
        scanned_text = line.replace(CODE_MARKER, " ") if inline_codes else line
        typed_spans = scan_spans(scanned_text, self._model.source_lang)
        if typed_spans or inline_codes:
            masked.add_sentence_breaks(
                [span[:2] for span in typed_spans if span.kind in SEPARATOR_KINDS]
            )
            masked.add_spans(self._convert_spans(line, typed_spans, inline_codes))
        if self._model.supports_placeholders:
            masked.add_disjoint_spans(self._find_listed_names(masked.masked_text))
            self._mask_unknown_punctuation(masked)
            for find_ranges in self._find_names, self._find_unknown_scripts:
                ranges = find_ranges(self._mask_terms_cached(masked.masked_text))
                masked.add_disjoint_spans(masked.create_spans(ranges))
            masked.merge_enclosing_tags()
        return masked

    def mask_for_retry(self, line: str, spans: list[Span]) -> MaskedLine:
        """Mask glossary terms in addition to the `spans` that `mask_line` found."""
        masked = MaskedLine(line)
        masked.add_spans(spans)
        masked.add_disjoint_spans(self._find_terms(masked.masked_text))
        return masked

    def protect_terms(self, text: str) -> tuple[str, str]:
        """Return two copies of `text` in which no split is found within a glossary term.

        The first keeps each term's last character, which may end a sentence.
        """
        if not (terms := self._find_terms(text)):
            return text, text
        interiors = [(term.start + 1, term.end - 1) for term in terms if term.end - term.start > 2]
        return (
            mask_ranges(text, ((each, 2 * FILLER) for each in interiors)),
            mask_ranges(text, ((term, text[term.start] + FILLER) for term in terms)),
        )

    def _convert_spans(
        self, line: str, typed_spans: list[TypedSpan], inline_codes: Mapping[int, InlineCode]
    ) -> list[Span]:
        """Return the `typed_spans` to mask and the inline codes outside them, with partners."""
        model, entries = self._model, []
        for span in self._exclude_terms(line, typed_spans):
            if span.kind in SEPARATOR_KINDS or (
                not model.supports_placeholders and is_literal_number(span)
            ):
                continue
            # The scanned text has spaces where `line` has inline codes.
            original = span._replace(text=line[span.start : span.end])
            text = format_span(original, model.source_lang, model.target_lang)
            converted = Span(span.start, span.end, text, None, span.kind in QUANTITY_KINDS)
            entries.append((converted, create_inline_code(span)))
        covered = {offset for span in typed_spans for offset in range(span.start, span.end)}
        entries += [
            (
                Span(offset, offset + len(CODE_SLOT), CODE_SLOT, None, is_count_field(code.markup)),
                code,
            )
            for offset, code in inline_codes.items()
            if offset not in covered
        ]
        entries.sort(key=lambda entry: entry[0].start)
        spans = [span for span, _ in entries]
        for index, partner in compute_nesting([code for _, code in entries]).partners.items():
            spans[index] = spans[index]._replace(partner=spans[partner].start)
        return spans

    def _exclude_terms(self, line: str, spans: list[TypedSpan]) -> Iterator[TypedSpan]:
        """Leave to the glossary each number, unit or identifier that is within one of its terms."""
        covered = {offset for term in self._find_terms(line) for offset in range(*term[:2])}
        for span in spans:
            if span.kind in WORD_KINDS and covered.issuperset(range(span.start, span.end)):
                continue
            if span.unit_length and span.end - 1 in covered:
                value = span.text[: -span.unit_length]
                yield TypedSpan(span.start, span.start + len(value), value, span.kind)
            else:
                yield span

    def _mask_unknown_punctuation(self, masked: MaskedLine) -> None:
        known_punctuation = self._orthography.known_punctuation
        # The model would take the placeholder of " &amp; " for a noun, with or without the rule.
        escapes = _find_escaped_punctuation(masked)
        masked.add_sentence_breaks(
            [each for each, mark in escapes if mark not in (known_punctuation or ())]
        )
        if known_punctuation is None:
            return
        text = self._mask_terms_cached(masked.masked_text)
        # A tag is not a word, so the period of "her.</i>" is not within one.
        if tags := [span for span in masked.spans if span.text.startswith("<")]:
            text = mask_ranges(text, ((tag, 2 * TAG_MASK) for tag in tags))
        replacements = self._orthography.character_replacements
        if unknown := find_unknown_punctuation(text, known_punctuation, replacements):
            masked.add_sentence_breaks(unknown.breaks)
            masked.add_spans(masked.create_spans(unknown.words))
            masked.add_spans(
                [
                    Span(offset, offset + 1, masked.line[offset], partner)
                    for pair in unknown.pairs
                    for offset, partner in (pair, pair[::-1])
                ]
            )

    def _find_terms(self, text: str) -> list[Span]:
        terms = self._glossary.find_terms(text) if self._glossary else ()
        return [Span(term.start, term.end, term.translation) for term in terms]

    def _find_listed_names(self, text: str) -> Iterator[Span]:
        """Find the terms, such as COVID-19, that are their own translation and not plain words."""
        for term in self._glossary.find_terms(text) if self._glossary else ():
            if term.is_invariable and not term.translation[1:].islower():
                yield Span(term.start, term.end, term.translation)

    def _mask_terms(self, text: str) -> str:
        """Overwrite glossary terms with lowercase letters, so that no finder matches them."""
        terms = self._find_terms(text)
        return mask_ranges(text, ((term, "xx") for term in terms)) if terms else text

    def _find_unknown_scripts(self, text: str) -> list[Range]:
        """Find emoji and out-of-vocabulary scripts, for which the model would hallucinate."""
        if text.isascii() or not self._orthography.copy_unknown_scripts:
            return []
        return [
            run.span()
            for run in re.finditer(_NON_LATIN_RUN, text)
            if all(map(self._is_unknown_character, set(run[0]) - {" "}))
        ]

    def _needs_byte_fallback(self, character: str) -> bool:
        pieces = self._tokenizer.get_pieces(self._tokenizer.encode([character])[0])
        return any(piece.startswith("<0x") for piece in pieces)


def _find_escaped_punctuation(masked: MaskedLine) -> Iterator[tuple[Range, str]]:
    """Yield each reference that stands between spaces, such as " &amp; ", and its character."""
    for start, end, text, *_ in masked.spans:
        is_spaced = not (masked.line[start - 1 : start] + masked.line[end : end + 1]).strip()
        if is_spaced and len(character := html.unescape(text)) == 1 < len(text):
            yield (start, end), character


def mask_ranges(text: str, masks: Iterable[tuple[Span | Range, str]]) -> str:
    """Overwrite each range with the first character of its mask, padded with the second."""
    edits = (
        Edit(start, end, mask[0].ljust(end - start, mask[1])) for (start, end, *_), mask in masks
    )
    return apply_edits(text, sorted(edits))
