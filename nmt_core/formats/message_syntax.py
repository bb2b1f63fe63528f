"""The syntax within software messages: placeholders, ICU quoting, date patterns and shortcuts."""

import re

from nmt_core.text.inline_codes import CODE_MARKER, InlineCode, Segment
from nmt_core.text.normalization import normalize_source
from nmt_core.text.scanner import MARKUP_KINDS, create_inline_code, scan_spans
from nmt_core.text.sentences import Range

_PRINTF_FIELD_OR_CODE = re.compile(
    rf"{CODE_MARKER}|%%|%(?:\(\w+\)|\d+\$)?[-+#0-9.*]{{0,10}}(?:hh?|ll?|[Lzjt])?[A-Za-z@]"
)
# The scanner of the text pipeline does not recognize these, or only a part of them.
_FRAMEWORK_PLACEHOLDER = re.compile(
    r"""(?x)
      \$t\( (?:[^()]|\([^()]{0,200}\)){1,500}+ \)               # i18next nesting
    | \$[A-Za-z0-9_@]{1,50}\$ | \$[1-9](?![\w]|[.,]\d)          # Chrome, MediaWiki
    | %<\w{1,50}> [-+\#0-9.]{0,10} [A-Za-z]                     # Ruby
    | (?<![%\d]) %(?:Ln|n|L\d\d?|[1-9]\d) (?![\w$]|\.\d)        # Qt
    | (?<!\w) @(?:\.[a-z]{1,20})?: (?:[\w-]++(?:\.[\w-]++)*+|\([\w.-]++\))  # Vue I18n link
    | (?<![^\s("'«“]) :[a-z][A-Za-z0-9_]++ (?!:)                # Laravel
    | '[{}]++' | (?<![\w']) (?P<quote>''?) \{[^{}]{0,100}\} (?P=quote)      # ICU quoting
    """
)
_MASKED_PLACEHOLDER_ID = "placeholder"
_DOUBLED_APOSTROPHE = re.compile(r"(?<=[^\W\d_])''(?=[^\W_]|\{)")
_INNER_APOSTROPHE = re.compile(r"(?<=[^\W\d_])'(?=[^\W_])")

# The fields of Unicode LDML, Qt, .NET and Moment.js, and their quoted literals.
_DATE_FIELD = (
    r"y{1,4}+|Y{2,4}+|M{1,5}+|L{3,4}+|Do|d{1,4}+|D{1,4}+|E{1,5}+|c{3,4}+|[Hhmsk]{1,2}+|S{1,3}+"
)
_DATE_PATTERN = re.compile(
    rf"""(?x) (?= .*? (?: yy|YY|MM|LLL|dd|DD|EEE|HH|hh|:mm|:ss | \bM/d\b | \bd/M\b ) )
    (?: (?:{_DATE_FIELD}|T(?=[Hh]))++ (?![a-z]) | (?<![A-Za-z]) (?:[aAGt]|tt|AP|ap) \b
      | [zZX]{{1,5}}+ \b | '[^']*+' | \[[^]]*+\] | [\W\d_年月日時时分秒년월일] )++"""
)
# strftime with the literals of ISO 8601, and the single letters of PHP and Django.
_LETTER_DATE_PATTERN = re.compile(
    r"(?:%[-_0^:]?[A-Za-z][TZ]?|[^\w%])++|(?=.*[A-Z])(?:[dDjlNSFmMnYyaAgGhHisPT]\b\W*+){2,}+"
)
_MAX_DATE_PATTERN_CHARACTERS = 80
_KEY_SEQUENCE = re.compile(r"(?i)(?:(?:(?:Ctrl|Alt|Shift|Meta|Cmd)\+)++\S++ ?)++")


def find_placeholders(segment: Segment) -> dict[Range, InlineCode]:
    """Return the inline codes, format fields and other markup of `segment`, in order."""
    codes = iter(segment.inline_codes)
    candidates = {
        match.span(): next(codes) if match[0] == CODE_MARKER else InlineCode(match[0])
        for match in _PRINTF_FIELD_OR_CODE.finditer(segment.text)
    }
    for match in _FRAMEWORK_PLACEHOLDER.finditer(segment.text):
        if CODE_MARKER not in match[0]:
            candidates[match.span()] = InlineCode(match[0], pair_id=_MASKED_PLACEHOLDER_ID)
    for span in scan_spans(segment.text.replace(CODE_MARKER, " ")):  # A code ends a URL.
        # A reference such as &eacute; is text, which translation decodes.
        if span.kind in MARKUP_KINDS and normalize_source(span.text) == span.text:
            candidates[span.start, span.end] = create_inline_code(span)
    placeholders, previous_end = {}, 0
    for start, end in sorted(candidates, key=lambda each: (each[0], -each[1])):
        if start >= previous_end:
            placeholders[start, end], previous_end = candidates[start, end], end
    return placeholders


def split_at_placeholders(segment: Segment) -> list[Segment]:
    """Return the text at the even indices, alternating with the placeholders."""
    return segment.split_at_ranges(find_placeholders(segment))


def is_copied(line: str) -> bool:
    """Return whether `line` is a date pattern or a key sequence, whose letters are not words."""
    return len(line) <= _MAX_DATE_PATTERN_CHARACTERS and any(
        pattern.fullmatch(line) for pattern in (_DATE_PATTERN, _LETTER_DATE_PATTERN, _KEY_SEQUENCE)
    )


def mask_syntax(source: Segment) -> Segment:
    """Return the model input: framework placeholders become inline codes, and `''` becomes `'`."""
    if _FRAMEWORK_PLACEHOLDER.search(source.text):
        codes = {
            text_range: code
            for text_range, code in find_placeholders(source).items()
            if _is_masked_placeholder(code)
        }
        parts: list[Segment | InlineCode] = list(source.split_at_ranges(codes))
        parts[1::2] = codes.values()
        source = Segment.from_parts(parts)
    return Segment(_DOUBLED_APOSTROPHE.sub("'", source.text), source.inline_codes)


def unmask_syntax(source: Segment, translation: Segment) -> Segment:
    """Invert `mask_syntax`, and keep the apostrophes of `translation` from quoting ICU syntax.

    In ICU, "d'{name}" is literal text. In Java, every ASCII apostrophe starts a quotation.
    U+2019 is an apostrophe in every dialect.
    """
    if "'" in translation.text:
        parts = split_at_placeholders(translation)
        quoting_indices = {
            index - 1
            for index in range(1, len(parts), 2)
            if parts[index - 1].text.endswith("'") and parts[index].text[0] in "{}#"
        }
        if quoting_indices or re.search(r"''|\{\d", source.text):
            for index in range(0, len(parts), 2):
                text = _INNER_APOSTROPHE.sub("’", parts[index].text)
                parts[index] = Segment(f"{text[:-1]}’" if index in quoting_indices else text)
            translation = Segment.from_parts(parts)
    return Segment.from_parts(
        part.markup if isinstance(part, InlineCode) and _is_masked_placeholder(part) else part
        for part in translation.iterate_parts()
    )


def _is_masked_placeholder(code: InlineCode) -> bool:
    return code.pair_id == _MASKED_PLACEHOLDER_ID
