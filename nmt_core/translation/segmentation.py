"""Splits a line into sentences that are within the model's length and placeholder limits."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from nmt_core.inference.engine import LoadedModel
from nmt_core.text.glossary import Glossary
from nmt_core.text.inline_codes import InlineCode
from nmt_core.text.normalization import normalize_source, uses_quote_references
from nmt_core.text.orthography import SourceNormalizer
from nmt_core.text.placeholders import assign_placeholders
from nmt_core.text.punctuation import TAG_MASK
from nmt_core.text.sentences import FILLER, Range, find_split_offset, split_sentences, trim_range
from nmt_core.text.tokens import PLACEHOLDERS
from nmt_core.translation.masking import MaskedLine, Masker, Span, mask_ranges

_LETTER = re.compile(r"[^\W\d_]")
_ELLIPSIS = re.compile(r" ?(?:\.{3}|…)")
# A sentence slightly longer than the training sources translates better whole than split.
MAX_LENGTH_FACTOR = 1.25


class SourceSentence(NamedTuple):
    """One model input: a sentence, or part of a long one. Span offsets are relative to `start`."""

    start: int
    end: int
    masked_text: str  # of the original length: each span is a placeholder padded with FILLER
    spans: Sequence[Span]  # one per placeholder, in source order
    tags: Sequence[Span]  # paired tags, which are removed from the model input
    normalized_text: str  # the input of the tokenizer
    ids: list[int]  # empty if there is nothing to translate
    is_lowercased: bool  # the text is all uppercase, and `normalized_text` is not
    is_continuation: bool = False  # the sentence starts in the previous part
    is_unfinished: bool = False  # the sentence continues in the next part or in an ellipsis

    @property
    def spans_by_placeholder(self) -> dict[str, Span]:
        placeholders = assign_placeholders(span.is_quantity for span in self.spans)
        return dict(zip(placeholders, self.spans, strict=True))


class Segmenter:
    """Masks, splits, normalizes and tokenizes lines for `model`."""

    def __init__(self, model: LoadedModel, glossary: Glossary | None) -> None:
        self._model, self._masker = model, Masker(model, glossary)
        self._tokenizer = model.tokenizers.source
        self._max_length = max(int(model.max_source_length * MAX_LENGTH_FACTOR), 16)
        self._normalizer = SourceNormalizer(model.orthography, self._tokenizer, model.source_lang)

    def normalize_line(self, line: str) -> str:
        """Return the form of `line` that `split_line` expects, and that offsets refer to."""
        keep = "&" in line and self._uses_quote_references
        return normalize_source(line, self._model.source_lang, keep_quote_references=keep)

    def split_line(
        self, line: str, inline_codes: Mapping[int, InlineCode] | None = None
    ) -> list[SourceSentence]:
        """Return the sentences of `line`. The text between them needs no translation.

        `inline_codes` has the code at the offset of each `CODE_SLOT` in `line`.
        """
        return self._split_masked_line(self._masker.mask_line(line, inline_codes or {}))

    def split_for_retry(self, text: str, failed: SourceSentence) -> list[SourceSentence]:
        """Split `text`, the source of `failed`, with glossary terms masked too."""
        masked = self._masker.mask_for_retry(text, [*failed.spans, *failed.tags])
        if sentences := self._split_masked_line(masked):
            sentences[0] = sentences[0]._replace(is_continuation=failed.is_continuation)
            sentences[-1] = sentences[-1]._replace(is_unfinished=failed.is_unfinished)
        return sentences

    @cached_property
    def _uses_quote_references(self) -> bool:
        return uses_quote_references(self._tokenizer)

    def _split_masked_line(self, masked: MaskedLine) -> list[SourceSentence]:
        spans, masked_text = masked.spans, masked.masked_text.replace(TAG_MASK, " ")
        punctuated_text, masked_text = self._masker.protect_terms(masked_text)
        sentences: list[SourceSentence] = []
        for start, end in split_sentences(punctuated_text, self._model.source_lang):
            text_range = _trim_emoji(spans, masked_text, start, end) if spans else (start, end)
            is_unfinished = bool(_ELLIPSIS.match(masked.line, end))
            sentences += self._split_to_fit(
                masked.line, masked_text, spans, text_range, False, is_unfinished
            )
        return sentences

    def _split_to_fit(
        self,
        line: str,
        masked_text: str,
        spans: list[Span],
        text_range: Range,
        is_continuation: bool = False,
        is_unfinished: bool = False,
    ) -> Iterator[SourceSentence]:
        """Split `text_range` recursively until each part is within both limits."""
        start, end = text_range
        own_spans = _select_spans(spans, start, end) if spans else spans
        tag_count = sum(span.partner is not None for span in own_spans)
        if len(own_spans) - tag_count <= len(PLACEHOLDERS):
            sentence = self._encode(line, own_spans, text_range, is_continuation, is_unfinished)
            if len(sentence.ids) <= self._max_length:
                yield sentence
                return
        split_offset = find_split_offset(masked_text[start:end])
        if split_offset is None:  # a single character
            yield sentence
            return
        first = trim_range(masked_text, start, start + split_offset)
        second = trim_range(masked_text, start + split_offset, end)
        yield from self._split_to_fit(line, masked_text, spans, first, is_continuation, True)
        yield from self._split_to_fit(line, masked_text, spans, second, True, is_unfinished)

    def _encode(
        self,
        line: str,
        own_spans: list[Span],
        text_range: Range,
        is_continuation: bool,
        is_unfinished: bool,
    ) -> SourceSentence:
        start, end = text_range
        spans: list[Span] = []
        tags: list[Span] = []
        text = masked_text = line[start:end]
        if own_spans:
            start, end = min(start, own_spans[0].start), max(end, own_spans[-1].end)
            for span in own_spans:
                partner = None if span.partner is None else span.partner - start
                relative_span = span._replace(
                    start=span.start - start, end=span.end - start, partner=partner
                )
                (spans if partner is None else tags).append(relative_span)
            symbols = assign_placeholders(span.is_quantity for span in spans)
            if not self._model.supports_placeholders:
                symbols = [" "] * len(spans)
            masks = [(span, symbol + FILLER) for span, symbol in zip(spans, symbols, strict=True)]
            masked_text = mask_ranges(line[start:end], masks + [(tag, 2 * FILLER) for tag in tags])
            text = masked_text.replace(FILLER, "")
        # Text without letters is copied, except by a model that treats digits as words.
        is_translatable = _LETTER.search(text) or not (spans or self._model.supports_placeholders)
        normalized_text = self._normalizer(text, is_continuation) if is_translatable else ""
        return SourceSentence(
            start=start,
            end=end,
            masked_text=masked_text,
            spans=spans,
            tags=tags,
            normalized_text=normalized_text,
            ids=self._tokenizer.encode([normalized_text])[0],
            is_lowercased=self._normalizer.should_lowercase(text),
            is_continuation=is_continuation,
            is_unfinished=is_unfinished,
        )


def _trim_emoji(spans: list[Span], masked_text: str, start: int, end: int) -> Range:
    """Exclude leading and trailing emoji, whose placeholders the model would treat as nouns."""
    own_spans = _select_spans(spans, start, end)
    for span in own_spans[:1] + own_spans[-1:]:
        if unicodedata.category(span.text[0]) != "So":
            continue
        if span.start == start and span.end < end:
            start, end = trim_range(masked_text, span.end, end)
        elif start < span.start and span.end == end:
            start, end = trim_range(masked_text, start, span.start)
    return start, end


def _select_spans(spans: list[Span], start: int, end: int) -> list[Span]:
    """Return the spans in a range, and the adjacent tags whose partner is in the range."""
    first, last = bisect_left(spans, (start,)), bisect_left(spans, (end,))

    def has_partner_in_range(span: Span) -> bool:
        return span.partner is not None and start <= span.partner < end

    boundary = start
    while first and spans[first - 1].end == boundary and has_partner_in_range(spans[first - 1]):
        first, boundary = first - 1, spans[first - 1].start
    boundary = end
    while last < len(spans) and spans[last].start == boundary and has_partner_in_range(spans[last]):
        last, boundary = last + 1, spans[last].end
    return spans[first:last]
