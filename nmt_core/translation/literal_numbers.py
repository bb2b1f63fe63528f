"""Restores numbers for word and character models, which read digits instead of placeholders."""

import re
from collections import Counter

from nmt_core.inference.engine import LoadedModel
from nmt_core.text.edits import Edit
from nmt_core.text.number_formatting import convert_digits_to_ascii, format_span
from nmt_core.text.scanner import WORD_KINDS, TypedSpan, scan_spans
from nmt_core.text.span_patterns import NUMERAL
from nmt_core.text.tokens import SPECIAL_TOKENS, UNK


def is_literal_number(span: TypedSpan) -> bool:
    """Return whether `span` stays in the input of a model without placeholders."""
    return span.kind in WORD_KINDS and any(map(str.isdecimal, span.text))


def restore_numbers(source: str, target: str, model: LoadedModel) -> tuple[list[Edit], list[Edit]]:
    """Return the edits of `target`, and the source numbers that must be placed by attention.

    The numbers that `target` lacks replace its wrong numbers or its <unk> tokens, if there are
    equally many. Otherwise only out-of-vocabulary numbers are placed, since the model can have
    spelled the others as words. They have their offsets in `source` and their formatted text.
    """
    source_spans = list(filter(is_literal_number, scan_spans(source, model.source_lang)))
    if not source_spans:
        return [], []
    target_spans = list(filter(is_literal_number, scan_spans(target, model.target_lang)))
    missing = [
        Edit(span.start, span.end, format_span(span, model.source_lang, model.target_lang))
        for span in _subtract_numbers(source_spans, target_spans)
    ]
    ranges = [span[:2] for span in _subtract_numbers(target_spans, source_spans)]
    ranges = ranges or [match.span() for match in re.finditer(SPECIAL_TOKENS[UNK], target)]
    if len(ranges) == len(missing) and len(target_spans) <= len(source_spans):
        return [Edit(*each, number.text) for each, number in zip(ranges, missing, strict=True)], []
    encoded = model.tokenizers.source.encode([source[start:end] for start, end, _ in missing])
    return [], [number for number, ids in zip(missing, encoded, strict=True) if UNK in ids]


def _subtract_numbers(spans: list[TypedSpan], others: list[TypedSpan]) -> list[TypedSpan]:
    """Return the `spans` whose digits `others` lack. "2:30" has the digits of "2 h 30"."""
    available = _count_numerals(", ".join(span.text for span in others))
    missing = []
    for span in spans:
        if (required := _count_numerals(span.text)) <= available:
            available -= required
        else:
            missing.append(span)
    return missing


def _count_numerals(text: str) -> Counter[str]:
    numerals = re.findall(NUMERAL, convert_digits_to_ascii(text), re.VERBOSE)
    return Counter(re.sub(r"\D", "", numeral) for numeral in numerals)
