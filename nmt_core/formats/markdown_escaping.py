"""Escapes translated text so that Markdown reads it as text."""

import html
import re
from collections.abc import Sequence

from nmt_core.formats.markdown_tokens import EMPHASIS_NAMES
from nmt_core.formats.text_blocks import Part, Role, Token

_INLINE_SYNTAX = re.compile(
    r"""[\\`*[\]~] | (?<![^\W_])_ | _(?![^\W_]) | (?<![^\s#])\#(?=\#*+\s*+$)
    | \{(?=[{%#.:]) | :(?=//) | (?<=\bwww)\.""",
    re.VERBOSE,
)
_HTML_SYNTAX = re.compile(r"<(?!\s)|&(?=#?\w+;)")
# The character to escape is the last one of the match.
_BLOCK_MARKER = re.compile(r"\s*(?:[-+#>=:!]|\d+[.)](?=\s|$))")
_WORD_JOINER = "&#8288;"


def escape_parts(parts: Sequence[Part], source: str, *, is_strict: bool) -> list[Part]:
    """Return `parts`, which replace the Markdown `source`, with their text escaped.

    Without `is_strict`, a character that `source` has unescaped stays so where that is usually
    safe, and a delimiter may be next to a character that disables it.
    """
    texts, tokens = _separate_parts(parts)
    neighbors = list(zip([None, *tokens], texts, [*tokens, None], strict=True))
    is_strict = is_strict or any(_has_intraword_strikethrough(*each) for each in neighbors)
    symbols = {}
    if is_strict or "\\$" in source:  # A dialect without math cannot escape a dollar sign.
        symbols[ord("$")] = "\\$"
    if is_strict or source.count("|") == source.count("\\|"):  # This may be a table cell.
        symbols[ord("|")] = "&#124;"
    escaped: list[Part] = []
    for previous, unescaped, following in neighbors:
        prefix, text, suffix = "", unescaped, ""
        if is_strict:
            prefix, text, suffix = _encode_ends(previous, text, following)
        text = _INLINE_SYNTAX.sub(r"\\\g<0>", text)
        text = _HTML_SYNTAX.sub(lambda match: html.escape(match[0]), text).translate(symbols)
        marker = None if previous or prefix else _BLOCK_MARKER.match(text)
        # A marker that the source also has is in a heading or a cell, where it is text.
        if marker and (is_strict or not source.startswith(marker[0])):
            text = f"{marker[0][:-1]}\\{text[marker.end() - 1 :]}"
        elif previous and previous.text.endswith("]") and text.startswith("("):
            text = f"\\{text}"  # It would start a link destination.
        escaped += filter(None, (prefix + text + suffix, following))
    return escaped


def _has_intraword_strikethrough(
    previous: Token | None, text: str, following: Token | None
) -> bool:
    """Parsers disagree about whether such a delimiter is valid, so parsing cannot verify it."""
    sides = (previous, Role.CLOSING, text[:1]), (following, Role.OPENING, text[-1:])
    return any(
        token and (token.name, token.role) == ("Strikethrough", role) and neighbor.isalnum()
        for token, role, neighbor in sides
    )


def _encode_ends(
    previous: Token | None, text: str, following: Token | None
) -> tuple[str, str, str]:
    """Return `text` as a prefix, a middle and a suffix. The ends are character references or empty.

    A reference counts as punctuation, which lets any delimiter next to it open or close.
    """
    is_after_opening = previous is not None and previous.role is Role.OPENING
    is_before_closing = following is not None and following.role is Role.CLOSING
    prefix = suffix = ""
    if not text and following and is_after_opening == is_before_closing:
        prefix = _WORD_JOINER
    if text[:1].strip() and not is_after_opening and (previous or not text[0].isalnum()):
        prefix, text = f"&#{ord(text[0])};", text[1:]
    if text[-1:].strip() and not is_before_closing and (following or text[-1] == "!"):
        suffix, text = f"&#{ord(text[-1])};", text[:-1]
    return prefix, text, suffix


def _separate_parts(parts: Sequence[Part]) -> tuple[list[str], list[Token]]:
    """Return the tokens and the texts around them, without whitespace just inside emphasis."""
    texts, tokens = [""], []
    for part in parts:
        if isinstance(part, str):
            texts[-1] += part
        else:
            tokens.append(part)
            texts.append("")
    for index, token in enumerate(tokens):
        if token.name in EMPHASIS_NAMES and token.role is Role.CLOSING:
            stripped = texts[index].rstrip()
            texts[index : index + 2] = stripped, texts[index][len(stripped) :] + texts[index + 1]
    for index, token in reversed(list(enumerate(tokens))):
        if token.name in EMPHASIS_NAMES and token.role is Role.OPENING:
            stripped = texts[index + 1].lstrip()
            texts[index] += texts[index + 1].removesuffix(stripped)
            texts[index + 1] = stripped
    texts[0] = texts[0].lstrip(" ")
    texts[-1] = texts[-1].rstrip(" ")
    return texts, tokens
