"""Sets the proofing language and the text direction of translated WordprocessingML."""

from typing import NamedTuple

from lxml import etree

from nmt_core.formats.languages import get_text_direction
from nmt_core.formats.markup import Element, get_local_name, qualify_name

# The schema fixes the order of properties. These are the last ones of a run and of a paragraph.
_PROPERTY_ORDER = {
    "rPr": ("rtl", "cs", "em", "lang", "eastAsianLayout", "specVanish", "oMath", "rPrChange"),
    "pPr": (
        *("bidi", "adjustRightInd", "snapToGrid", "spacing", "ind", "contextualSpacing"),
        *("mirrorIndents", "suppressOverlap", "jc", "textDirection", "textAlignment"),
        *("textboxTightWrap", "outlineLvl", "divId", "cnfStyle", "rPr", "sectPr", "pPrChange"),
    ),
}


class TargetLanguage(NamedTuple):
    tag: str | None
    changed_direction: str | None  # "ltr" or "rtl", if the source's direction differs

    def apply_to_paragraph(self, paragraph: Element) -> None:
        if self.changed_direction:
            _set_property(paragraph, "pPr", "bidi", "val", self._format_direction())

    def apply_to_run(self, run: Element) -> None:
        if self.changed_direction:
            _set_property(run, "rPr", "rtl", "val", self._format_direction())
        if self.tag:
            attribute = "bidi" if get_text_direction(self.tag) == "rtl" else "val"
            _set_property(run, "rPr", "lang", attribute, self.tag)

    def _format_direction(self) -> str:
        return "1" if self.changed_direction == "rtl" else "0"


def _set_property(parent: Element, group: str, name: str, attribute: str, value: str) -> None:
    """Set `attribute` of the property `name`. `group` is the element that has the properties."""
    if (properties := parent.find(qualify_name(parent, group))) is None:
        parent.insert(0, properties := etree.SubElement(parent, qualify_name(parent, group)))
    if (element := properties.find(qualify_name(parent, name))) is None:
        element = etree.SubElement(properties, qualify_name(parent, name))
        later_names = _PROPERTY_ORDER[group][_PROPERTY_ORDER[group].index(name) + 1 :]
        for sibling in properties:
            sibling_name = get_local_name(sibling)
            if sibling_name in later_names or sibling.tag != qualify_name(parent, sibling_name):
                sibling.addprevious(element)
                break
    element.set(qualify_name(parent, attribute), value)
