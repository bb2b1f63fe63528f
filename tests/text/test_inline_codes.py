import pytest

from nmt_core.text.inline_codes import (
    CODE_MARKER,
    InlineCode,
    Segment,
    compute_nesting,
    has_same_nesting,
)
from nmt_core.text.scanner import create_inline_code, scan_spans


def parse_codes(markup):
    return list(map(create_inline_code, scan_spans(markup)))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<a> <A> </a> </a>", {(0, 3), (1, 2)}),
        ("<a> <img> <x/> </a>", {(0, 3)}),
        ("<a> <b> </a> </b>", {(0, 2)}),
        ("</a> [ %s ](url) <a>", {(1, 3)}),
    ],
)
def test_compute_nesting_pairs_codes_without_overlap(markup, expected):
    partners = compute_nesting(parse_codes(markup)).partners
    assert {tuple(sorted(pair)) for pair in partners.items()} == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("<a> </a> <b> %s </b>", "<b> </b> %s <a> </a>", True),
        ("<a> </a> <b> </b>", "<a> <b> </b> </a>", False),
        ("<a> <b> </b> </a>", "<a> <b> </a> </b>", False),
        ("<a> </a>", "</a> <a>", False),
        ("</a> </b>", "</b> </a>", False),
        ("<a> </a> </b>", "<a> </b> </a>", False),
    ],
)
def test_has_same_nesting_allows_only_sibling_reordering(first, second, expected):
    assert has_same_nesting(parse_codes(first), parse_codes(second)) == expected


def test_split_segment_concatenates_to_original():
    first, second = parse_codes("<x/> <y/>")
    segment = Segment.from_parts(["a", first, "\nb", second])
    parts = segment.split_at_ranges([(2, 3)])
    assert [part.inline_codes for part in parts] == [(first,), (), (second,)]
    assert Segment.from_parts(parts) == segment


def test_literal_marker_becomes_a_code():
    parts = Segment.from_parts([f"a{CODE_MARKER}b"]).iterate_parts()
    assert list(parts) == ["a", InlineCode(CODE_MARKER), "b"]
    with pytest.raises(ValueError, match="1 code markers"):
        Segment(CODE_MARKER)
