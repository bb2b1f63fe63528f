"""Flattens a WordprocessingML paragraph into items, and rebuilds it with translated text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

from lxml import etree

from nmt_core.formats.markup import Element, get_local_name, qualify_name
from nmt_core.formats.text_blocks import Role
from nmt_core.formats.word_languages import TargetLanguage

_CONTAINER_NAMES = frozenset(
    {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo", "fldSimple"}
)
_PROPERTY_NAMES = frozenset({"pPr", "rPr", "smartTagPr", "customXmlPr", "fldData"})
_CACHE_NAMES = frozenset({"proofErr", "lastRenderedPageBreak"})  # Word recomputes these.
_CHARACTERS = {"noBreakHyphen": "\N{NON-BREAKING HYPHEN}", "softHyphen": ""}
_ROLES = {
    **dict.fromkeys(("tab", "ptab", "br", "cr", "oMathPara"), Role.BOUNDARY),
    **dict.fromkeys(("del", "moveFrom"), Role.HIDDEN),
    **dict.fromkeys(("t", "sym", "oMath", "ruby", "sdt", "fldSimple", "pgNum"), Role.WORD),
}
_RANGE_ROLES = {"Start": Role.OPENING, "End": Role.CLOSING}
# Runs that differ only in these properties are merged.
_IGNORED_PROPERTIES = frozenset({"lang", "noProof", "spacing", "kern"})
_CODE_STYLES = frozenset({"VerbatimChar", "SourceCode", "HTMLCode", "HTMLPreformatted"})
# The value of such a content control comes from a list or from another part.
_DATA_CONTROL_NAMES = frozenset({"dataBinding", "dropDownList", "comboBox", "date", "checkbox"})
_TEXT_FIELDS = frozenset({"HYPERLINK", "TOC"})  # Word computes the result of other fields.
_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class Item(NamedTuple):
    """A child of a paragraph, a child of one of its runs, or one side of a pair."""

    role: Role
    element: Element = None  # absent for a change of formatting
    run: Element = None  # the parent of `element`, or the run that has the formatting of a pair
    text: str = ""
    name: str = ""  # equal for the two sides of a pair
    is_scope: bool = False  # a container or a change of formatting


def get_attribute(element: Element, name: str) -> str:
    """Return the attribute `name` in the namespace of `element`, which differs in Strict files."""
    return str(element.get(qualify_name(element, name), ""))


def is_text_field(instruction: str) -> bool:
    return next(iter(instruction.upper().split()), "") in _TEXT_FIELDS


def is_data_control(element: Element) -> bool:
    return any(
        get_local_name(each) in _DATA_CONTROL_NAMES for each in element.iterfind("{*}sdtPr/*")
    )


def has_code_style(element: Element) -> bool:
    """Return whether the paragraph or run `element` has a style for source code."""
    styles = (
        style
        for properties in element.iterchildren("{*}pPr", "{*}rPr")
        for style in properties.iterchildren("{*}pStyle", "{*}rStyle")
    )
    return any(get_attribute(style, "val") in _CODE_STYLES for style in styles)


def flatten_container(container: Element) -> list[Item]:
    """Return the items of a paragraph or of a container in it, enclosed in a pair.

    The pair has the most frequent formatting. Text in other formatting is in a pair of its own.
    """
    items = [item for child in _list_content(container) for item in _flatten_child(child)]
    keys = _compute_format_keys(container, items)
    lengths: Counter[object] = Counter()
    runs: dict[object, Element] = {}
    for key, item in zip(keys, items, strict=True):
        if key is not None:
            lengths[key] += len(item.text)
            runs.setdefault(key, item.run)
    base_key = max(lengths, key=lengths.__getitem__, default=None)
    name = get_local_name(container)
    opening = Item(Role.OPENING, container, runs.get(base_key), name=name, is_scope=True)
    result = [opening]
    for key, group in groupby(zip(keys, items, strict=True), lambda pair: pair[0]):
        sequence = [item for _, item in group]
        if key is None or key == base_key:
            result += sequence
        else:
            formatting = Item(Role.OPENING, run=sequence[0].run, name="rPr", is_scope=True)
            result += [formatting, *sequence, formatting._replace(role=Role.CLOSING)]
    return [*result, opening._replace(role=Role.CLOSING)]


def rebuild_paragraph(parts: Iterable[str | Item], language: TargetLanguage) -> None:
    """Make `parts` the content of the paragraph that the first of them opens."""
    scopes: list[tuple[Element, Element]] = []  # each parent, and the run that formats its text
    last_run: Element = None
    last_source: Element = None
    for part in parts:
        if isinstance(part, str):
            _append_text(_append_run(*scopes[-1]), part, language)
        elif part.is_scope and part.role is Role.CLOSING:
            scopes.pop()
        elif part.is_scope and part.element is None:
            scopes.append((scopes[-1][0], part.run))
        elif part.is_scope:
            parent = _get_content_parent(part.element)
            for child in list(parent):
                if get_local_name(child) not in _PROPERTY_NAMES:
                    parent.remove(child)
            if scopes:
                scopes[-1][0].append(part.element)
            else:
                language.apply_to_paragraph(parent)
            # A container without text of its own inherits the formatting.
            scopes.append((parent, scopes[-1][1] if scopes and part.run is None else part.run))
        elif part.run is None:
            scopes[-1][0].append(part.element)
        else:
            parent = scopes[-1][0]
            if part.run is not last_source or next(reversed(parent), None) is not last_run:
                last_run, last_source = _append_run(parent, part.run), part.run
            last_run.append(part.element)


def _get_content_parent(container: Element) -> Element:
    return next(container.iterchildren("{*}sdtContent"), container)


def _list_content(container: Element) -> list[Element]:
    return [
        child
        for child in _get_content_parent(container)
        if (name := get_local_name(child)) not in _PROPERTY_NAMES and name not in _CACHE_NAMES
    ]


def _flatten_child(element: Element) -> Iterator[Item]:
    name = get_local_name(element)
    if name == "r":
        is_code = has_code_style(element)
        yield from (_create_run_item(child, element, is_code) for child in _list_content(element))
    elif _is_text_container(element):
        yield from flatten_container(element)
    elif suffix := next(filter(name.endswith, _RANGE_ROLES), None):  # bookmarks and comments
        pair_name = name.removesuffix(suffix) + get_attribute(element, "id")
        yield Item(_RANGE_ROLES[suffix], element, name=pair_name)
    else:
        yield Item(_ROLES.get(name, Role.OBJECT), element)


def _is_text_container(element: Element) -> bool:
    match get_local_name(element):
        case "fldSimple":
            return is_text_field(get_attribute(element, "instr"))
        case "sdt":
            return element.find("{*}sdtContent") is not None and not is_data_control(element)
        case name:
            return name in _CONTAINER_NAMES


def _create_run_item(element: Element, run: Element, is_code: bool) -> Item:
    name = get_local_name(element)
    text = (element.text or "") if name == "t" else _CHARACTERS.get(name)
    if text is None or is_code:
        return Item(_ROLES.get(name, Role.OBJECT), element, run)
    if len(text) > 2 and text.isspace():  # a blank in a form, or alignment
        return Item(Role.BOUNDARY, element, run)
    return Item(Role.TEXT, element, run, text)


def _compute_format_keys(container: Element, items: list[Item]) -> list[object]:
    """Return a key for the formatting of each item that is text directly in `container`."""
    parent = _get_content_parent(container)
    keys: list[object] = []
    for item in items:
        if item.role is not Role.TEXT or item.run.getparent() is not parent:
            keys.append(None)
        elif item.text in {"", " "} and keys and keys[-1] is not None:
            keys.append(keys[-1])
        else:
            keys.append(tuple(_iterate_properties(item.run)))
    return keys


def _iterate_properties(run: Element) -> Iterator[object]:
    for element in run.iterfind("{*}rPr//*"):
        name = get_local_name(element)
        attributes = sorted(pair for pair in element.items() if not pair[0].endswith("}hint"))
        if name not in _IGNORED_PROPERTIES and (attributes or name != "rFonts"):
            yield element.tag, *attributes


def _append_run(parent: Element, template: Element) -> Element:
    """Append to `parent` an empty run with the formatting of the run `template`, if given."""
    run = etree.SubElement(parent, qualify_name(parent, "r"))
    if template is not None:
        run.extend(map(deepcopy, template.iterchildren("{*}rPr")))
    return run


def _append_text(run: Element, text: str, language: TargetLanguage) -> None:
    language.apply_to_run(run)
    for index, fragment in enumerate(text.split(_CHARACTERS["noBreakHyphen"])):
        if index:
            etree.SubElement(run, qualify_name(run, "noBreakHyphen"))
        etree.SubElement(run, qualify_name(run, "t"), {_XML_SPACE: "preserve"}).text = fragment
