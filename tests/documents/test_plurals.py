import json

import pytest
import yaml
from lxml import etree

from tests.documents.message_doubles import translate_content, uppercase_segments


def translate_into(language, content, format_name):
    return translate_content(content, format_name, uppercase_segments, ("en", language))


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", {"one": "ONE CAR", "other": "%d CARS"}),
        ("fr", {"one": "%d CAR", "other": "%d CARS"}),
        ("ru", {"one": "%d CAR"} | dict.fromkeys(["few", "many", "other"], "%d CARS")),
        (
            "ar",
            {"one": "ONE CAR"} | dict.fromkeys(["zero", "two", "few", "many", "other"], "%d CARS"),
        ),
    ],
)
def test_plural_gets_the_categories_of_the_target(language, expected):
    content = """<resources><plurals name="a">
      <item quantity="one">One car</item>
      <item quantity='other'>%d cars</item></plurals></resources>"""
    items = etree.fromstring(translate_into(language, content, "android")).iter("item")
    assert {item.get("quantity"): item.text for item in items} == expected

    content = '{"a_other": "%d cars", "a_one": "One car"}'
    output = json.loads(translate_into(language, content, "json"))
    assert output == {f"a_{category}": text for category, text in expected.items()}

    for template in ("a:\r\n  {}\r\n\r\n  {}\r\n", "a: {{{},{}}}", "a:\n- {1}\n  {0}"):
        content = template.format("one: One car", "other: '%d cars'")
        assert yaml.safe_load(translate_into(language, content, "yaml"))["a"] in (
            expected,
            [expected],
        )


def test_key_that_is_not_a_plural_form_gets_no_categories():
    content = '{"gender_other": "other", "gender_male": "male"}'
    assert len(json.loads(translate_into("ru", content, "json"))) == 2


@pytest.mark.parametrize(
    ("language", "branches", "is_restricted"),
    [
        ("ru", "one {a car} other {# cars}", True),
        ("fr", "other {{n} cars} one {a car}", True),
        ("de", "one {a car} other {# cars}", False),
        ("ru", "one {# car} other {# cars}", False),
        ("ru", "one {car} other {cars}", False),
        ("ru", "=1 {a car} one {a car} other {# cars}", False),
        ("ru", "offset:1 one {a car} other {# cars}", False),
    ],
)
def test_icu_singular_without_the_count_serves_only_one(language, branches, is_restricted):
    content = json.dumps([f"{{g, select, other {{{{n, plural, {branches}}}}}}}"])
    expected = content.replace("one {", "=1 {") if is_restricted else content
    assert translate_content(content, "json", list, ("en", language)) == expected
