"""JSON message files: nested or flat, ARB, Chrome extensions and FormatJS."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from nmt_core.errors import UserError
from nmt_core.fileio.reading import SURROGATE
from nmt_core.formats.message_files import (
    MAX_NESTING_DEPTH,
    PLURAL_KEY,
    MessageFile,
    PluralKey,
    StringValue,
    create_depth_error,
    get_whitespace_before,
)

type KeyPath = tuple[str | int, ...]

# An unterminated token extends to the end of the text, which keeps the search linear.
_STRING_OR_COMMENT = re.compile(r'(?s)"(?:[^"\\]++|\\.)*+"?|//[^\r\n]*+|/\*.*?(?:\*/|\Z)')
_CHROME_KEYS = {"message", "description", "placeholders"}
_LOCALE_KEYS = ("locale", "lang", "language")


class _Members(list[tuple[str, Any]]):
    """The members of a JSON object in file order, including those with duplicate keys."""


class JsonDocument(MessageFile):
    """Translates string values. Keys, metadata, comments and formatting stay as they are."""

    def _parse_content(self, text: str) -> tuple[list[StringValue], list[StringValue]]:
        root = self._load(text)
        # `json` reports no offsets, but its strings are in the order of the string tokens.
        tokens = (match for match in _STRING_OR_COMMENT.finditer(text) if match[0][0] == '"')
        serialize = partial(_serialize_string, text.isascii() and "\\u" in text)
        strings = self._iterate_strings(root, (), _is_chrome_file(root))
        messages, locales, key_start = [], [], 0
        for (path, string), token in zip(strings, tokens, strict=True):
            if path is None:
                key_start = token.start()
            if path is None or SURROGATE.search(string):
                continue
            plural_key = _create_plural_key(text, key_start, path, serialize)
            value = StringValue(*token.span(), string, serialize, plural_key)
            top_key = path[0] if path else ""
            if path == ("@@locale",) or (
                len(path) == 1 and top_key in _LOCALE_KEYS and self._is_source_locale(string)
            ):
                locales.append(value)
            elif not str(top_key).startswith(("@", "$schema")):
                messages.append(value)
        return messages, locales

    def _load(self, text: str) -> Any:
        def blank_comment(match: re.Match[str]) -> str:
            is_comment = match[0].startswith("//") or re.fullmatch(r"(?s)/\*.*\*/", match[0])
            return re.sub(".", " ", match[0]) if is_comment else match[0]

        try:
            return json.loads(
                _STRING_OR_COMMENT.sub(blank_comment, text),
                object_pairs_hook=_Members,
                parse_int=float,  # `int` limits the number of digits.
            )
        except json.JSONDecodeError as error:
            raise UserError(
                f"{self._source.path}, line {error.lineno}, column {error.colno}, is not valid "
                f"JSON: {error.msg}. Give a file with one object or array of messages."
            ) from None
        except RecursionError:
            raise create_depth_error(self._source) from None

    def _iterate_strings(
        self, node: Any, path: KeyPath, is_chrome_file: bool
    ) -> Iterator[tuple[KeyPath | None, str]]:
        """Yield each string with its path, which is None for a key or for message metadata."""
        if len(path) > MAX_NESTING_DEPTH:
            raise create_depth_error(self._source)
        if isinstance(node, str):
            yield path, node
        elif isinstance(node, _Members):
            message_key = "message" if is_chrome_file and len(path) == 1 else "defaultMessage"
            has_metadata = any(key == message_key for key, _ in node)
            for key, child in node:
                yield None, key
                for child_path, text in self._iterate_strings(child, (*path, key), is_chrome_file):
                    yield None if has_metadata and key != message_key else child_path, text
        elif isinstance(node, list):
            for index, child in enumerate(node):
                yield from self._iterate_strings(child, (*path, index), is_chrome_file)


def _create_plural_key(
    text: str, start: int, path: KeyPath, serialize: Callable[[str], str]
) -> PluralKey | None:
    match = PLURAL_KEY.fullmatch(str(path[-1])) if path else None
    if match is None:
        return None

    def serialize_entry(category: str, message: str) -> str:
        whitespace = get_whitespace_before(text, start)
        return f"{serialize(match[1] + category)}: {serialize(message)},{whitespace}"

    return PluralKey(start, (path[:-1], match[1]), match[2], serialize_entry)


def _is_chrome_file(root: Any) -> bool:
    return isinstance(root, _Members) and all(
        isinstance(entry, _Members) and {"message"} <= dict(entry).keys() <= _CHROME_KEYS
        for _, entry in root
    )


def _serialize_string(ensure_ascii: bool, text: str) -> str:
    return json.dumps(text, ensure_ascii=ensure_ascii)
