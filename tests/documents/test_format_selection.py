from pathlib import PurePath

import pytest

from nmt_core.errors import UserError
from nmt_core.formats.documents import is_document, select_format
from nmt_core.formats.prose import translate_prose
from nmt_core.formats.registry import DOCUMENT_FORMATS, load_document_parser
from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment


def test_every_registered_document_class_loads():
    assert all(callable(load_document_parser(name)) for name in DOCUMENT_FORMATS)


def test_format_name_overrides_the_suffix():
    assert select_format(PurePath("a.HTM")) == "html"
    assert select_format(PurePath("a.html"), "markdown") == "markdown"
    with pytest.raises(UserError, match="--format cannot be 'csv'"):
        select_format(PurePath("a.html"), "csv")
    with pytest.raises(UserError, match="does not have the suffix"):
        select_format(PurePath("a.zip"))


@pytest.mark.parametrize(("content", "expected"), [("<!DOCTYPE TS><TS/>", True), ("Ahee", False)])
def test_ts_file_is_a_document_only_if_it_is_xml(tmp_path, content, expected):
    (tmp_path / "a.ts").write_text(content)
    assert is_document(tmp_path / "a.ts") is expected


def test_prose_is_translated_in_fragments_if_a_code_leaves_its_pair():
    opening, closing = InlineCode("<a>", CodeKind.OPENING), InlineCode("</a>", CodeKind.CLOSING)
    image = InlineCode("<img>")
    invalid = Segment.from_parts([image, opening, "x", closing])

    def translate(segments):
        return [invalid if each.inline_codes else Segment(each.text.upper()) for each in segments]

    source = Segment.from_parts(["a %s ", opening, image, " b", closing])
    expected = Segment.from_parts(["A %S ", opening, image, " B", closing])
    assert translate_prose([source], translate) == [expected]
