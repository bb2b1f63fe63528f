import pytest

from nmt_core.errors import UserError
from nmt_core.text.directions import Direction, select_direction

CODES = ["en fr", "fr en", "en pt-BR", "en pt-PT", "es hch", "es zh-Hans"]
DIRECTIONS = [Direction(*codes.split()) for codes in CODES]


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        (("en", "fr"), ("en", "fr")),
        (("fr", None), ("fr", "en")),
        ((None, "hch"), ("es", "hch")),
        (("EN_us", "pt_br"), ("en", "pt-BR")),
        (("eng", "French"), ("en", "fr")),
        ((None, "zh-CN"), ("es", "zh-Hans")),
    ],
)
def test_codes_select_one_direction(requested, expected):
    assert select_direction(DIRECTIONS, Direction(*requested)) == expected


@pytest.mark.parametrize(
    ("requested", "problem"),
    [
        ((None, None), "several directions"),
        (("en", "pt"), "several directions from en to pt"),
        (("fr", "hch"), "no direction from fr to hch"),
        (("fr", "nonsense"), "no direction from fr to nonsense"),
        ((None, "zh-TW"), "no direction to zh-TW"),
    ],
)
def test_error_lists_the_directions(requested, problem):
    with pytest.raises(UserError, match=rf"has {problem}\. .*: en to fr, fr to en, en to pt-BR"):
        select_direction(DIRECTIONS, Direction(*requested))


def test_unknown_language_matches_any_code():
    assert select_direction([Direction(None, "fr")], Direction("de", "fr")) == (None, "fr")
