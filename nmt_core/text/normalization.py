"""Normalizes a source line before span detection, without changing the spans that are copied."""

import html
import re
import unicodedata
from html.entities import html5

from nmt_core.text.edits import split_at_ranges
from nmt_core.text.scanner import MARKUP_KINDS, SpanKind, TypedSpan, scan_spans
from nmt_core.text.span_patterns import DIRECTION_MARKS
from nmt_core.text.tokenizers import Tokenizer

# Latin and Armenian ligatures, and Arabic presentation forms.
_LIGATURES = "\ufb00-\ufb17\ufb50-\ufdc7\ufe70-\ufefc"
_TRIGGER = re.compile(f"[&{DIRECTION_MARKS}{_LIGATURES}]")
_REFERENCE = r"&(?:#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
_QUOTE_REFERENCES = ("&apos;", "&quot;")
_TEXT_KINDS = {SpanKind.NUMBER, SpanKind.TIME, SpanKind.ELLIPSIS, SpanKind.CHARACTER_REFERENCE}


def normalize_source(
    line: str, language: str | None = None, *, keep_quote_references: bool = False
) -> str:
    """Decode character references, expand ligatures, remove direction marks and apply NFC.

    References to ASCII characters other than quotation marks can be escapes, and are unchanged.
    A line in which normalization would create markup is returned unchanged.
    """
    if not _TRIGGER.search(line) and unicodedata.is_normalized("NFC", line):
        return line
    spans = scan_spans(line, language)
    parts = split_at_ranges(line, (span[:2] for span in spans if span.kind not in _TEXT_KINDS))
    parts[::2] = [_normalize_prose(part, keep_quote_references) for part in parts[::2]]
    normalized = "".join(parts)
    if normalized == line or _list_markup(scan_spans(normalized, language)) != _list_markup(spans):
        return line
    creates_reference = set(re.findall(_REFERENCE, normalized)) - set(re.findall(_REFERENCE, line))
    return line if creates_reference else normalized


def uses_quote_references(tokenizer: Tokenizer) -> bool:
    """Return whether the training corpus spelled all quotation marks as &apos; and &quot;."""
    characters = set("".join(tokenizer.tokens))
    return {"&", ";"} <= characters and characters.isdisjoint("'\"’“”")


def _normalize_prose(text: str, keep_quote_references: bool) -> str:
    def decode_reference(match: re.Match[str]) -> str:
        reference = match[0]
        if keep_quote_references and reference in _QUOTE_REFERENCES:
            return reference
        # html.unescape would decode the known prefix of an unknown name, as in "&notes;".
        decoded = html.unescape(reference) if reference[1] == "#" else html5.get(reference[1:], "")
        return decoded if decoded and all(map(_is_plain_text, decoded)) else reference

    text = re.sub(f"[{DIRECTION_MARKS}]", "", re.sub(_REFERENCE, decode_reference, text))
    text = re.sub(f"[{_LIGATURES}]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", text)


def _is_plain_text(character: str) -> bool:
    if character.isascii():
        return character in "'\""
    is_control = unicodedata.category(character) in {"Cc", "Cn", "Zl", "Zp"}
    return not is_control and character != "\N{REPLACEMENT CHARACTER}"


def _list_markup(spans: list[TypedSpan]) -> list[str]:
    kinds = MARKUP_KINDS - _TEXT_KINDS
    return [span.text for span in spans if span.kind in kinds]
