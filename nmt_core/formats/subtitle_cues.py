"""Finds the cues of an SRT or WebVTT file, and the translatable range of each of their lines."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from nmt_core.errors import UserError
from nmt_core.text.sentences import trim_range

# Paired tags, then the markup that has no partner: timestamps, SSA overrides and ruby text.
PAIRED_TAG = re.compile(r"</?(b|i|u|s|c|v|lang|ruby|font|span|em|strong)(?:[\s.][^<>]*+)?>", re.I)
MARKUP = re.compile(
    rf"<rt>[^<>]*+</rt>|{PAIRED_TAG.pattern}|</?\w[^<>\s]*+>|\{{\\[^{{}}]*+\}}|\\(?-i:[Nh])", re.I
)

_LINE = re.compile(r"([^\r\n]*+)(?:\r*\n|\r|\Z)")
_TIMESTAMP = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,3}))?"
_TIMING = re.compile(rf"\s*+-?{_TIMESTAMP}\s*+[-–—]++\s?>\s*+-?{_TIMESTAMP}")
_METADATA = re.compile(r'\s*+(?:\{\s*+(?:"|\Z)|\S+#xywh=)')  # JSON, or a thumbnail reference
_TURN_MARKER = re.compile(r"[-‐–—](?!\d)|>>|&gt;&gt;|[♪♫]|#(?=\s)")
_PREFIX = re.compile(rf"(?i)(?:\s|&lrm;|&rlm;|{_TURN_MARKER.pattern}|{MARKUP.pattern})*+")
_SUFFIX_CHARACTERS = " \t♪♫"


class Line(NamedTuple):
    """The offsets in the file of a line of a cue, and of its text without the markup around it."""

    start: int
    text_start: int
    text_end: int
    end: int
    starts_turn: bool  # It has a dialogue dash or a similar marker, or is a sound description.
    is_description: bool  # It is enclosed in brackets, which are outside of the text.


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    lines: list[Line]


def parse_cues(text: str, path: Path, is_webvtt: bool) -> list[Cue]:
    """Return the cues of `text`. Numbers, identifiers, notes and style blocks are skipped."""
    lines = list(_LINE.finditer(text))
    timings = {
        index: match for index, line in enumerate(lines) if (match := _TIMING.match(line[1]))
    }
    for index, line in enumerate(lines):
        if index not in timings and "-->" in line[1] and re.search(r"\d:\d", line[1]):
            raise UserError(
                f"{path}, line {index + 1}, has the invalid timing {line[1][:80]!r}. "
                "Write it as in 00:00:01,000 --> 00:00:03,500, with periods in WebVTT."
            )
    if not timings and not is_webvtt and text.strip():
        raise UserError(
            f"{path} has no cue timing, such as 00:00:01,000 --> 00:00:03,500. "
            "If it is not an SRT or WebVTT file, name its format with --format."
        )
    cues = []
    for index, next_index in pairwise([*timings, len(lines)]):
        payload = lines[index + 1 : next_index]
        if is_webvtt:  # The payload ends at the first empty line, or at the next identifier.
            payload = payload[: next((i for i, line in enumerate(payload) if not line[1]), None)]
        if (
            index + len(payload) + 1 in timings
            and payload
            and (_is_cue_number(payload[-1][1]) or (len(payload) > 1 and payload[-2][1].isspace()))
        ):
            payload.pop()
        if not (payload and _METADATA.match(payload[0][1])):
            times = timings[index].groups()
            cue_lines = [line for each in payload for line in _parse_line(text, *each.span(1))]
            cues.append(
                Cue(_convert_to_seconds(times[:4]), _convert_to_seconds(times[4:]), cue_lines)
            )
    return cues


def _is_cue_number(line: str) -> bool:
    return line.strip().lstrip("\ufeff").isdecimal()


def _convert_to_seconds(fields: tuple[str | None, ...]) -> float:
    hours, minutes, seconds, milliseconds = (int(field or 0) for field in fields)
    return 3600 * hours + 60 * minutes + seconds + milliseconds / 1000


def _parse_line(text: str, start: int, end: int) -> Iterator[Line]:
    """Yield the line at `start` to `end`, unless it has only markup and whitespace."""
    prefix = _PREFIX.match(text, start, end)
    assert prefix
    text_start = prefix.end()
    visible = MARKUP.sub(lambda match: " " * len(match[0]), text[text_start:end])
    visible = visible.rstrip().rstrip(_SUFFIX_CHARACTERS)
    text_end = text_start + len(visible)
    if is_description := bool(re.fullmatch(r"\[[^][]*+]|\([^()]*+\)", visible)):
        text_start, text_end = trim_range(text, text_start + 1, text_end - 1)
    if text_start < text_end:
        starts_turn = is_description or bool(_TURN_MARKER.search(MARKUP.sub("", prefix[0])))
        yield Line(start, text_start, text_end, end, starts_turn, is_description)
