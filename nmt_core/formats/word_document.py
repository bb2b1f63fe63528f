"""Word documents (.docx)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.languages import LanguagePair, find_changed_direction, format_language_tag
from nmt_core.formats.markup import Element, get_local_name, qualify_name
from nmt_core.formats.text_blocks import Role, TextBlock, Token, create_blocks, merge_tokens
from nmt_core.formats.word_languages import TargetLanguage
from nmt_core.formats.word_package import WordPackage
from nmt_core.formats.word_paragraphs import (
    Item,
    flatten_container,
    get_attribute,
    has_code_style,
    is_data_control,
    is_text_field,
    rebuild_paragraph,
)
from nmt_core.text.inline_codes import Segment

_STORY_TAGS = ("{*}txbxContent", "{*}footnote", "{*}endnote", "{*}comment")


class _Paragraph(NamedTuple):
    part_name: str
    items: list[Item]
    blocks: list[TextBlock]  # with indices of `items` as offsets


class _Description(NamedTuple):
    """The alternative text of a drawing."""

    part_name: str
    element: Element
    attribute_name: str
    block: TextBlock


class WordDocument:
    """A `DocumentFormat` that rebuilds the translated paragraphs, and copies everything else."""

    def __init__(self, source: DocumentSource) -> None:
        self._package = WordPackage(source)
        self._language = TargetLanguage(
            format_language_tag(source.model_languages[1]),
            find_changed_direction(source.model_languages),
        )
        parts = self._package.parts.items()
        self._paragraphs = [each for part in parts for each in _read_paragraphs(*part)]
        self._descriptions = [
            _Description(part_name, element, name, block)
            for part_name, root in parts
            for element in root.iter("{*}docPr")
            if not _is_untranslatable(element)
            for name in ("title", "descr")
            for block in create_blocks([Token(0, 0, Role.TEXT, element.get(name, ""))])
        ]

    def get_languages(self) -> list[LanguagePair]:
        return []  # The proofing language of a file is often only its author's default.

    def extract_segments(self) -> list[Segment]:
        segments = [block.segment for paragraph in self._paragraphs for block in paragraph.blocks]
        return segments + [description.block.segment for description in self._descriptions]

    def merge_translations(self, translations: Sequence[Segment | None]) -> bytes:
        results = iter(translations)
        changed_names = set()
        for part_name, items, blocks in self._paragraphs:
            content: list[str | Item] = []
            index = 0
            for block in blocks:
                if parts := block.resolve_parts(next(results)):
                    content += items[index : block.start]
                    for part in parts:
                        content += [part] if isinstance(part, str) else items[part.start : part.end]
                    index = block.end
            if content:
                rebuild_paragraph(content + items[index:], self._language)
                changed_names.add(part_name)
        for (part_name, element, name, block), result in zip(
            self._descriptions, results, strict=True
        ):
            if parts := block.resolve_parts(result):
                element.set(name, "".join(map(str, parts)))
                changed_names.add(part_name)
        return self._package.write_package({n: self._package.parts[n] for n in changed_names})


@dataclass(slots=True)
class _Field:
    instruction: str = ""
    is_in_text: bool = False  # The current position is in a result that is translated.


def _read_paragraphs(part_name: str, root: Element) -> Iterator[_Paragraph]:
    # A field can span paragraphs, but does not extend into a text box or a note.
    fields_by_story: defaultdict[Element, list[_Field]] = defaultdict(list)
    for paragraph in root.iter(qualify_name(root, "p")):
        items = flatten_container(paragraph)
        fields = fields_by_story[next(paragraph.iterancestors(*_STORY_TAGS), root)]
        blocks = list(create_blocks(_merge_fields(items, fields)))
        if blocks and not has_code_style(paragraph) and not _is_untranslatable(paragraph):
            yield _Paragraph(part_name, items, blocks)


def _is_untranslatable(element: Element) -> bool:
    """Return whether `element` is within a tracked deletion or a data-bound content control."""
    return any(
        get_local_name(ancestor) != "sdt" or is_data_control(ancestor)
        for ancestor in element.iterancestors("{*}del", "{*}moveFrom", "{*}sdt")
    )


def _create_tokens(items: list[Item]) -> Iterator[Token]:
    """Yield a token per item within the paragraph. An empty bookmark is hidden."""
    for index, item in enumerate(items[1:-1], 1):
        neighbor = items[index + 1 if item.role is Role.OPENING else index - 1]
        is_empty = item.name.startswith("bookmark") and neighbor.name == item.name
        text = item.text if item.role is Role.TEXT else f"<{index}>"
        yield Token(index, index + 1, Role.HIDDEN if is_empty else item.role, text, item.name)


def _merge_fields(items: list[Item], fields: list[_Field]) -> Iterator[Token]:
    """Yield the tokens of `items`, with the code and the computed result of a field as one token.

    `fields` is the stack of open fields, which this function updates.
    """
    pending: list[Token] = []
    is_continued = any(not field.is_in_text for field in fields)
    for token in _create_tokens(items):
        character_type = _update_fields(items[token.start], fields)
        is_in_text = not fields or fields[-1].is_in_text
        if is_in_text and not pending and not is_continued:
            yield (
                token._replace(role=Role.CLOSING, name="field")
                if character_type == "end"
                else token
            )
            continue
        pending.append(token)
        if is_in_text:
            role = Role.OPENING if character_type == "separate" else Role.WORD
            merged = merge_tokens(pending, Role.BOUNDARY if is_continued else role, token.text)
            yield merged._replace(name="field")
            pending, is_continued = [], False


def _update_fields(item: Item, fields: list[_Field]) -> str:
    """Apply `item` to the stack `fields`, and return its `fldCharType` if it has one."""
    name = "" if item.element is None else get_local_name(item.element)
    if name == "instrText" and fields:
        fields[-1].instruction += item.element.text or ""
    character_type = get_attribute(item.element, "fldCharType") if name == "fldChar" else ""
    if character_type == "begin":
        fields.append(_Field())
    elif character_type == "separate" and fields:
        is_parent_in_text = len(fields) == 1 or fields[-2].is_in_text
        fields[-1].is_in_text = is_parent_in_text and is_text_field(fields[-1].instruction)
    elif character_type == "end" and fields:
        fields.pop()
    return character_type
