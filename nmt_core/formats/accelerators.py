"""Removes the keyboard accelerator of a label before translation, and inserts it afterwards."""

import re
from typing import NamedTuple

from nmt_core.formats.message_syntax import split_at_placeholders
from nmt_core.text.inline_codes import Segment
from nmt_core.text.sentences import UNSPACED_SCRIPTS

MAX_LABEL_CHARACTERS = 80

# Qt, Windows and wxWidgets mark the key with "&", GTK with "_".
_MARKED_WORD = re.compile(r"(?<![\w&/\\=?-])([^\W_]*+)([&_])([^\W_]++)(?![&_;=/]|\(\)|\.\w)")
# Chinese, Japanese and Korean labels append the key, because it is not one of their letters.
_APPENDED_KEY = re.compile(r"\(([&_])(\w)\)")
_KEY_CHARACTER = re.compile(rf"[^\W\d_{UNSPACED_SCRIPTS}\uac00-\ud7af](?!\w*;)")


class Accelerator(NamedTuple):
    marker: str
    key: str


def remove_accelerator(label: Segment) -> tuple[Segment, Accelerator | None]:
    """Return `label` without its accelerator, and that accelerator, if it has exactly one."""
    if len(label.text) > MAX_LABEL_CHARACTERS or not {"&", "_"} & set(label.text):
        return label, None
    parts = split_at_placeholders(label)
    found = []
    for index, part in list(enumerate(parts))[::2]:
        if match := _APPENDED_KEY.search(part.text):
            found.append((index, match.span(), Accelerator(match[1], match[2])))
        else:
            found += [
                (index, match.span(2), Accelerator(match[2], match[3][0]))
                for match in _MARKED_WORD.finditer(part.text)
                if _is_accelerator(match, label.text)
            ]
    if len(found) != 1:
        return label, None
    [(index, (start, end), accelerator)] = found
    parts[index] = Segment(parts[index].text[:start] + parts[index].text[end:])
    return Segment.from_parts(parts), accelerator


def _is_accelerator(match: re.Match[str], label: str) -> bool:
    """Exclude "R&D", "Drag&Drop", identifiers such as "file_name", and "_emphasized text_"."""
    before, marker, after = match.groups()
    if before and not after.islower() and before + after != "OK":
        return False
    is_sentence = bool(re.search(r"\w\.\s*\Z", label))
    return marker == "&" or not (before.islower() or is_sentence or re.search(r"_(?!\w)", label))


def insert_accelerator(label: Segment, accelerator: Accelerator) -> Segment:
    """Mark the same key in `label`, or else a letter. ASCII letters and initials are preferred."""
    marker, key = accelerator
    parts = split_at_placeholders(label)
    candidates = []
    for index, part in list(enumerate(parts))[::2]:
        for match in _KEY_CHARACTER.finditer(part.text):
            letter, offset = match[0].lower(), match.start()
            previous = part.text[offset - 1 : offset]
            if previous != marker:  # Two markers in a row are an escape sequence.
                rank = letter != key.lower(), not letter.isascii(), previous.isalpha()
                candidates.append((rank, index, offset))
    if not candidates:
        offset = len(label.text.rstrip(" .…:："))
        text = f"{label.text[:offset]}({marker}{key.upper()}){label.text[offset:]}"
        return Segment(text, label.inline_codes)
    _, index, offset = min(candidates)
    parts[index] = Segment(parts[index].text[:offset] + marker + parts[index].text[offset:])
    return Segment.from_parts(parts)
