"""Android string resources."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import count

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, format_language_tag
from nmt_core.formats.markup import Element
from nmt_core.formats.plurals import list_missing_categories, select_singular_source
from nmt_core.formats.xml_editor import set_attributes
from nmt_core.formats.xml_source import XmlSource, escape_text
from nmt_core.text.edits import Edit
from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment

# One path with predicates: the union of several paths takes quadratic time in libxml2.
_STRING_ELEMENTS = (
    "descendant::*[self::string or "
    "self::item[@type='string' or parent::plurals or parent::string-array]]"
    "[not(ancestor-or-self::*[@translatable='false'] or ancestor::string or ancestor::item)]"
)
_LOCALE_ATTRIBUTE = "{http://schemas.android.com/tools}locale"
_RESOURCE_REFERENCE = re.compile(r"\s*[@?]\S+\s*")
# Splits well-formed content. The tree lacks its comments, CDATA sections and entity references.
_XML_MARKUP = re.compile(
    r"""(?sx) ( <!\[CDATA\[.*?]]> | <!--.*?--> | <\?.*?\?> | <(?:[^>"']|"[^"]*"|'[^']*')*+>
    | &(?!\#|(?:amp|lt|gt|quot|apos);)[^;]++; )"""
)
_CDATA_SECTION = re.compile(r"(?s)\s*<!\[CDATA\[((?:(?!]]>).)*+)]]>\s*")
_PLACEHOLDER_TAG = re.compile(r"</?[\w.-]+:g[\s>]")  # xliff:g
_STRING_TOKEN = re.compile(r'(?sa)\\u[0-9A-Fa-f]{4}|\\.?|"|\s+|[^\\"\s]+')
_CHARACTERS_BY_ESCAPE = {"\\n": "\n", "\\t": "\t"}
_ESCAPES = {"\n": "\\n", "\t": "\\t", **{character: "\\" + character for character in "\\'\"@?"}}
# A leading @ or ? starts a reference. Whitespace is collapsed, and trimmed at both ends.
_SPECIAL_CHARACTER = re.compile(r"""[\\'"\x00-\x1f]|\A[ @?]|(?<= ) | \Z|[^\S ]""")


class AndroidDocument:
    """A `DocumentFormat` that translates strings, plurals and string arrays."""

    def __init__(self, source: DocumentSource) -> None:
        source.check_size()
        self._xml = XmlSource(source, "resources", "an Android resource file")
        self._target_lang = format_language_tag(source.model_languages[1])
        self._segments_by_element = {
            element: _parse_string(self._get_content(element))
            for element in self._xml.root.xpath(_STRING_ELEMENTS)
            if not _RESOURCE_REFERENCE.fullmatch("".join(element.itertext()))
        }
        self._added_categories: dict[Element, list[str]] = {}  # by the item that they copy
        for plurals in self._xml.root.iterfind("plurals"):
            self._adapt_plurals({item.get("quantity"): item for item in plurals})

    def get_languages(self) -> list[LanguagePair]:
        return [(self._xml.root.get(_LOCALE_ATTRIBUTE), None)]

    def extract_segments(self) -> list[Segment]:
        return list(self._segments_by_element.values())

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        rows = zip(self._segments_by_element.items(), translations, strict=True)
        edits = [
            self._replace_string(element, source, translation)
            for (element, source), translation in rows
            if translation
        ]
        root = self._xml.root
        if self._target_lang and _LOCALE_ATTRIBUTE in root.attrib:
            name = root.xpath("name(@*[local-name()='locale'])")
            edits.append(self._xml.editor.replace_attributes(root, {name: self._target_lang}))
        return self._xml.encode_with_edits(edits)

    def _get_content(self, element: Element) -> str:
        _, start, end, _ = self._xml.editor.offsets[element]
        return self._xml.editor.get_text(start, end)

    def _adapt_plurals(self, items: dict[str, Element]) -> None:
        """`items` are the children of one <plurals>, by quantity."""
        segments, one, other = self._segments_by_element, items.get("one"), items.get("other")
        if other in segments:
            self._added_categories[other] = list_missing_categories(items, self._target_lang)
            if one in segments:
                segments[one] = select_singular_source(
                    segments[one], segments[other], self._target_lang
                )

    def _replace_string(self, element: Element, source: Segment, translation: Segment) -> Edit:
        editor, content = self._xml.editor, self._get_content(element)
        start, content_start, content_end, end = editor.offsets[element]
        if translation != source:
            is_cdata, content = _CDATA_SECTION.fullmatch(content), _serialize_string(translation)
            if is_cdata:
                content = f"<![CDATA[{html.unescape(content).replace(']]>', ']]]]><![CDATA[>')}]]>"
        start_tag = editor.get_text(start, content_start)
        added_tags = [
            set_attributes(start_tag, {"quantity": category})
            for category in self._added_categories.get(element, ())
        ]
        items = (
            tag + content + editor.get_text(content_end, end) for tag in (*added_tags, start_tag)
        )
        return Edit(start, end, editor.get_whitespace_before(start).join(items))


def _parse_string(content: str) -> Segment:
    """Decode the XML `content` of a string as aapt2 does. Its markup becomes inline codes."""
    parts: list[str | InlineCode] = []
    is_quoted, trim_end = False, False
    # aapt2 trims only a string that has no style tags.
    xml_parts = list(_iterate_xml_parts(content))
    is_styled = any(_is_style_tag(part) for part in xml_parts)
    for part in xml_parts:
        if isinstance(part, InlineCode):
            parts.append(part)
            is_quoted, trim_end = is_quoted and not _is_style_tag(part), False
            continue
        for token in _STRING_TOKEN.findall(part):
            trim_end = not is_quoted and token[0] in " \t\r\n"
            if token == '"':
                is_quoted = not is_quoted
            elif trim_end:
                parts += [" "] * bool(parts or is_styled)
            elif token[0] == "\\":
                escaped = chr(int(token[2:], 16)) if len(token) == 6 else token[1:]
                parts.append(_CHARACTERS_BY_ESCAPE.get(token, escaped))
            else:
                parts.append(token)
    segment = Segment.from_parts(parts[:-1] if trim_end and not is_styled else parts)
    # Combine the surrogate pairs of \u escapes.
    text = segment.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _merge_placeholders(Segment(text, segment.inline_codes))


def _iterate_xml_parts(content: str) -> Iterator[str | InlineCode]:
    """Yield each maximal run of character data, and the markup between the runs."""
    open_ids: list[int] = []
    pair_ids, text = count(), ""
    for index, token in enumerate(_XML_MARKUP.split(content)):
        if index % 2 == 0:
            text += html.unescape(token)
        elif token.startswith("<![CDATA["):
            text += token[9:-3]
        else:
            yield text
            text = ""
            if token.startswith(("&", "<!", "<?")) or token.endswith("/>"):
                yield InlineCode(token)
            elif token.startswith("</"):
                yield InlineCode(token, CodeKind.CLOSING, open_ids.pop())
            else:
                open_ids.append(next(pair_ids))
                yield InlineCode(token, CodeKind.OPENING, open_ids[-1])
    yield text


def _is_style_tag(part: str | InlineCode) -> bool:
    return (
        isinstance(part, InlineCode)
        and part.kind is not CodeKind.STANDALONE
        and not _PLACEHOLDER_TAG.match(part.markup)
    )


def _merge_placeholders(segment: Segment) -> Segment:
    """Replace each xliff:g element, with its content, by one standalone code."""
    parts: list[str | InlineCode] = []
    start, pair_id = None, None
    for part in segment.iterate_parts():
        parts.append(part)
        if isinstance(part, str) or part.kind is CodeKind.STANDALONE or _is_style_tag(part):
            continue
        if start is None:
            start, pair_id = len(parts) - 1, part.pair_id
        elif part.pair_id == pair_id:
            element = Segment.from_parts(parts[start:])
            # A field such as %s takes its argument by position, so it must not be reordered.
            is_positional = re.search(r"%(?!%|\d+\$)", element.text.replace("%%", ""))
            parts[start:] = [InlineCode(_serialize_string(element), is_ordered=bool(is_positional))]
            start = None
    return Segment.from_parts(parts)


def _serialize_string(segment: Segment) -> str:
    text = _SPECIAL_CHARACTER.sub(
        lambda match: _ESCAPES.get(match[0], f"\\u{ord(match[0]):04X}"), segment.text
    )
    return Segment(text, segment.inline_codes).serialize_parts(escape_text)
