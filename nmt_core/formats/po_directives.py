"""The format directives that the flags of a PO entry declare, such as `c-format`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from nmt_core.text.edits import split_at_ranges
from nmt_core.text.inline_codes import InlineCode, Segment
from nmt_core.text.scanner import SpanKind, scan_spans

_PRINTF = r"""
    % (?: \d+\$ | \([^()]*\) )? [-+\#0'I ]* (?: \*(?:\d+\$)? | \d+ )? (?: \.(?:\*(?:\d+\$)?|\d*) )?
    (?: <PRI\w+> | (?:hh?|ll?|[LjzZt])? [A-Za-z@%] )"""
_BRACES = r"\{\{ | \}\} | \{ [^{}]* (?: \{[^{}]*\} [^{}]* )* \}"
_LISP = r"~ (?: [-+\d,\#vV]* (?:'.[-+\d,\#vV]*)* ) [:@]* (?: /[^/]*/ | [\s\S] )"
# By the flag's name without "-format". The flags that are not listed use variants of printf.
_PATTERNS = {
    "python-brace": _BRACES,
    "csharp": _BRACES,
    "c++": _BRACES,
    "rust": _BRACES,
    "perl-brace": r"\{\w+\}",
    "java": r"'[{}][^']*' | \{[^{}]*\}",
    "java-printf": r"% (?:\d+\$|<)? [-\#+ 0,(]* \d* (?:\.\d+)? [tT]? [A-Za-z%]",
    "qt": r"%L?\d\d?",
    "qt-plural": r"%L?n",
    "kde": r"%\d+",
    "kde-kuit": r"%\d+",
    "smalltalk": r"%[\d%]",
    "ycp": r"%[\d%]",
    "boost": rf"%\d+% | %\|[^|]*\| | {_PRINTF}",
    "ruby": rf"%[-+\#0 \d.]* (?: \{{\w+\}} | <\w+>[-+\#0 \d.]*[A-Za-z] ) | {_PRINTF}",
    "object-pascal": r"% (?:[\d*]*:)? -? [\d*]* (?:\.[\d*]+)? [A-Za-z%]",
    "gcc-internal": rf"%[<>'] | %(?:\d+\$)?[q+\#]+(?:ll?|w)?[A-Za-z] | {_PRINTF}",
    "sh": r"\$\w+ | \$\{\w+\}",
    "lisp": _LISP,
    "scheme": _LISP,
}
# Terminal escape sequences and control characters other than whitespace, in any entry.
_CONTROL = r"\x1b\[[\d;]*[A-Za-z] | [\x00-\x08\x0b\x0c\x0e-\x1f]"
_FIELD_KINDS = (SpanKind.FIELD, SpanKind.NUMERIC_FIELD)
_CHOICE_START = re.compile(r"\{\d+\s*,\s*choice\s*,[^#<≤]*[#<≤]")
_CHOICE_TOKEN = re.compile(r"\{[^{}]*\}|(\|[^#<≤|]*[#<≤]|\})")


class MessageForm:
    """One msgid or msgid_plural as segments, with the directives of `formats` as inline codes."""

    def __init__(self, text: str, formats: Iterable[str]) -> None:
        self.text, self._formats = text, tuple(formats)
        is_java = "java" in self._formats
        # Translatable text at the even indices, and choice syntax at the odd ones.
        self._parts = split_at_ranges(text, _find_choice_syntax(text) if is_java else ())
        self.segments = list(map(self._extract_segment, self._parts[::2]))

    def list_directives(self) -> list[str]:
        """Return the directives that take an argument. Without flags, those of any syntax."""
        if self._formats:
            fields = _compile_pattern(self._formats).findall(self.text)
        else:
            fields = [span.text for span in scan_spans(self.text) if span.kind in _FIELD_KINDS]
        return [field for field in fields if field[0].isprintable() and field != "%%"]

    def join_translations(self, translations: Sequence[Segment]) -> str:
        """Return the translated form, given the translation of each of `segments`."""
        parts = list(self._parts)
        parts[::2] = [each.serialize_parts(self._escape_text) for each in translations]
        return "".join(parts)

    def _extract_segment(self, text: str) -> Segment:
        # A field that the scanner finds stays text, so that the model knows if it is a number.
        known_ranges = {span[:2] for span in scan_spans(text) if span.kind in _FIELD_KINDS}
        matches = _compile_pattern(self._formats).finditer(text)
        parts = split_at_ranges(text, (m.span() for m in matches if m.span() not in known_ranges))
        if "java" in self._formats:
            parts[::2] = [part.replace("''", "'") for part in parts[::2]]
        return Segment.from_parts(
            InlineCode(part, is_ordered=part[0] in "~\x1b") if index % 2 else part
            for index, part in enumerate(parts)
        )

    def _escape_text(self, text: str) -> str:
        if "java" in self._formats:
            # Java parses the branch of a choice once or twice, so no escape is safe there.
            if len(self._parts) > 1:
                return re.sub("'+", "’", text).replace("|", "/").replace("#", "№")
            return re.sub("''?", "''", text)
        return text.replace("~", "~~") if {"lisp", "scheme"} & set(self._formats) else text


def list_formats(flag_comments: Iterable[str]) -> list[str]:
    """Return the formats that the `#,` comments of an entry declare: `c` for `c-format`."""
    flags = re.findall(r"(?<![^\s,])(?:possible-)?([\w+-]+)-format\b", " ".join(flag_comments))
    return [flag for flag in flags if not flag.startswith(("no-", "impossible-"))]


@cache
def _compile_pattern(formats: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join([*(_PATTERNS.get(f, _PRINTF) for f in formats), _CONTROL]), re.X)


def _find_choice_syntax(text: str) -> Iterator[tuple[int, int]]:
    """Yield the ranges around the branches of each `{0,choice,0#none|1#one}`."""
    offset = 0
    while start := _CHOICE_START.search(text, offset):
        yield start.span()
        offset = start.end()
        for token in _CHOICE_TOKEN.finditer(text, offset):
            offset = token.end()
            if token[1]:
                yield token.span()
            if token[1] == "}":
                break
