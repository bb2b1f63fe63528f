"""YAML message files, as in Rails and Symfony."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import yaml
from yaml.emitter import Emitter
from yaml.reader import Reader
from yaml.resolver import Resolver

from nmt_core.errors import UserError
from nmt_core.fileio.reading import create_yaml_error
from nmt_core.formats.message_files import (
    MAX_NESTING_DEPTH,
    PLURAL_KEY,
    MessageFile,
    PluralKey,
    StringValue,
    create_depth_error,
    get_whitespace_before,
)

_STRING_TAG = "tag:yaml.org,2002:str"
_NODE_PROPERTIES = re.compile(r"(?:[&!]\S*+(?:\s|#.*+)*+)*+")  # the anchor and the tag
# Plain scalars that are strings to PyYAML, but not to Ruby or to a YAML 1.2 parser.
_OTHER_NON_STRING = re.compile(r"(?i)[yn]|yes|no|on|off|true|false|null|:.*|[-+.]?\d[\w.,+-]*")
# Rails stores these settings among the messages.
_SETTING_PATH = re.compile(
    r"\.(?:date\.order|format\.round_mode|i18n\.(?:plural|transliterate)\..*)$"
)
_FOLDED_LINE = re.compile(r"(?m)^[^ \t\n].*\n(?=\n*+[^ \t\n])")


@dataclass
class _Collection:
    is_mapping: bool
    is_in_key: bool
    is_flow: bool
    start: int
    child_count: int = 0
    last_key: str = ""
    last_key_start: int = 0


class YamlDocument(MessageFile):
    """Translates string values. Keys, comments, anchors and, if possible, scalar styles stay."""

    def _parse_content(self, text: str) -> tuple[list[StringValue], list[StringValue]]:
        messages, root_keys, has_root_message = [], [], False
        try:
            for event, stack, is_key in self._iterate_scalars(text):
                keys = [each.last_key for each in stack if each.is_mapping]
                if is_key and len(keys) == 1:
                    root_keys.append(_create_value(text, event))
                elif not is_key and _is_string(event) and not _SETTING_PATH.search(".".join(keys)):
                    plural_key = _create_plural_key(text, stack[-1]) if stack else None
                    messages.append(_create_value(text, event)._replace(plural_key=plural_key))
                    has_root_message = has_root_message or len(keys) < 2
        except yaml.YAMLError as error:
            raise create_yaml_error(self._source.path, error) from None
        # Rails puts all messages under their locale, and loads them as that whatever the file name.
        has_locale_root = not has_root_message and any(
            self._is_source_locale(key.text) for key in root_keys
        )
        if has_locale_root and len({key.text for key in root_keys}) > 1:
            names = ", ".join(key.text for key in root_keys[:10])
            raise UserError(
                f"{self._source.path} has the top-level keys {names}, of which one is the source "
                "locale. Give a file that contains only that locale."
            )
        return messages, root_keys if has_locale_root else []

    def _iterate_scalars(
        self, text: str
    ) -> Iterator[tuple[yaml.ScalarEvent, list[_Collection], bool]]:
        """Yield each scalar, its ancestors and whether it is a key. Aliases are not expanded."""
        stack: list[_Collection] = []
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
            if not isinstance(event, yaml.NodeEvent):
                continue
            assert event.start_mark
            is_key, start = False, event.start_mark.index
            if stack:
                parent = stack[-1]
                parent.child_count += 1
                if is_key := parent.is_mapping and parent.child_count % 2 == 1:
                    parent.last_key, parent.last_key_start = getattr(event, "value", ""), start
                is_key = is_key or parent.is_in_key
            if isinstance(event, yaml.ScalarEvent):
                yield event, stack, is_key
            elif isinstance(event, yaml.CollectionStartEvent):
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                stack.append(_Collection(is_mapping, is_key, bool(event.flow_style), start))
                if len(stack) > MAX_NESTING_DEPTH:
                    raise create_depth_error(self._source)


def _is_string(event: yaml.ScalarEvent) -> bool:
    if not event.value.strip() or event.tag not in (None, "!", _STRING_TAG):
        return False
    return bool(event.style or event.tag) or _is_plain_string(event.value)


def _is_plain_string(text: str) -> bool:
    """Return whether `text`, without quotes, is read as a string."""
    tag = Resolver().resolve(yaml.ScalarNode, text, (True, False))
    return tag == _STRING_TAG and not _OTHER_NON_STRING.fullmatch(text)


def _create_value(text: str, event: yaml.ScalarEvent) -> StringValue:
    assert event.start_mark and event.end_mark
    start, end = event.start_mark.index, event.end_mark.index
    if properties := _NODE_PROPERTIES.match(text, start, end):
        start = properties.end()
    if event.style in ("|", ">"):
        serialize = partial(_serialize_block_scalar, text[start:end], event.value)
    else:
        serialize = partial(_serialize_flow_scalar, event.style or "")
    return StringValue(start, end, event.value, serialize)


def _create_plural_key(text: str, parent: _Collection) -> PluralKey | None:
    match, start = PLURAL_KEY.fullmatch(parent.last_key), parent.last_key_start
    if match is None:
        return None

    def serialize_entry(category: str, message: str) -> str:
        indentation = re.findall(r"(?:\r\n?|\n)? *\Z", get_whitespace_before(text, start))[0]
        if parent.is_flow:
            separator = f",{indentation}"
        else:  # The entry may follow a dash, or start the file.
            column = start - text.rfind("\n", 0, start) - 1
            separator = indentation if indentation.strip(" ") else "\n" + " " * column
        key = _serialize_flow_scalar("", match[1] + category)
        return f"{key}: {_serialize_flow_scalar('"', message)}{separator}"

    return PluralKey(start, (parent.start, match[1]), match[2], serialize_entry)


def _serialize_flow_scalar(style: str, text: str) -> str:
    """Return `text` on one line, in `style` if that can represent it, or else in double quotes."""
    analysis = Emitter(io.StringIO(), allow_unicode=True).analyze_scalar(text)
    if not analysis.multiline:
        if not style and analysis.allow_flow_plain and _is_plain_string(text):
            return text
        if style == "'" and analysis.allow_single_quoted:
            return "'" + text.replace("'", "''") + "'"
    return yaml.dump(text, default_style='"', allow_unicode=True, width=float("inf")).rstrip()


def _serialize_block_scalar(original: str, source: str, text: str) -> str:
    """Return the block scalar `original`, whose value is `source`, with the value `text`."""
    header, line_ending, body = re.split(r"(\r\n?|\n)", original, maxsplit=1)
    # A block scalar has no escape sequences.
    text = Reader.NON_PRINTABLE.sub("", re.sub("[\r\x85\u2028\u2029]", " ", text))
    leading_whitespace = source[: len(source) - len(source.lstrip())]
    text = leading_whitespace + (text.strip() or source.strip())
    if header.startswith(">"):
        text = _FOLDED_LINE.sub("\\g<0>\n", text)
    indentation = " " * (_get_indentation(body) - _get_indentation(source))
    lines = [line and indentation + line for line in text.split("\n")]
    return line_ending.join([header, *lines]) + body[len(body.rstrip()) :]


def _get_indentation(text: str) -> int:
    """Count the leading spaces of the first line that is not blank."""
    line = next(filter(str.strip, text.splitlines()))
    return len(line) - len(line.lstrip(" "))
