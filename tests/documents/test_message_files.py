import json
import random

import pytest
import yaml

from nmt_core.errors import UserError
from tests.documents.message_doubles import (
    create_lookup_translator,
    create_syntax_text,
    create_text,
    translate_content,
    translate_to_syntax,
    uppercase_segments,
)


def create_tree(generator, depth=0):
    kind = generator.randrange(6 if depth < 3 else 4) if depth else 5
    if kind < 3:
        lines = [f"Say {create_text(generator)}" for _ in range(kind + 1)]
        return generator.choice(["\n", "\n\n", "\n  "]).join(lines) + generator.choice(["", "\n"])
    if kind == 3:
        return generator.choice([None, True, 12, 1.5, "", "12", [], {}])
    children = [create_tree(generator, depth + 1) for _ in range(3)]
    return children if kind == 4 else {create_text(generator): child for child in children}


def map_lines(node, function):
    if isinstance(node, dict):
        return {key: map_lines(child, function) for key, child in node.items()}
    if isinstance(node, list):
        return [map_lines(child, function) for child in node]
    if not isinstance(node, str) or not node.startswith("Say"):
        return node
    lines = [(line, line.strip()) for line in node.split("\n")]
    return "\n".join(line and line.replace(text, function(text)) for line, text in lines)


@pytest.mark.parametrize("seed", range(30))
def test_json_keeps_its_structure(seed):
    generator = random.Random(seed)
    tree = create_tree(generator)
    text = json.dumps(tree, indent=generator.choice([None, 2, "\t"]), ensure_ascii=seed % 2)
    encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16"])
    content = text.replace("\n", generator.choice(["\n", "\r\n"])).encode(encoding)
    assert translate_content(content, "json", list) == content
    output = translate_content(content, "json", translate_to_syntax).decode(encoding)
    assert json.loads(output) == map_lines(tree, create_syntax_text)


@pytest.mark.parametrize("seed", range(60))
def test_yaml_keeps_its_structure(seed):
    generator = random.Random(seed)
    tree, style = create_tree(generator), [None, "'", '"', "|", ">"][seed % 5]
    content = yaml.dump(
        tree,
        default_style=style,
        default_flow_style=generator.random() < 0.2,
        line_break=generator.choice(["\n", "\r\n"]),
        width=30,
        allow_unicode=True,
    )
    assert translate_content(content, "yaml", list) == content
    expected = map_lines(tree, create_syntax_text)
    actual = yaml.safe_load(translate_content(content, "yaml", translate_to_syntax))
    if style in ("|", ">"):  # A block scalar has spaces for the Unicode line breaks.
        actual, expected = (
            repr(yaml.safe_load(yaml.dump(each))).replace("\\x85", " ").replace("\\u2028", " ")
            for each in (actual, expected)
        )
    assert actual == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '{"a": "x",/* "c" */ "a": ["y//z", 1.0e0] // d\n}',
            '{"a": "X",/* "c" */ "a": ["Y//Z", 1.0e0] // d\n}',
        ),
        (
            '{"@@locale": "en", "a": "x {n}", "@a": {"placeholders": {"n": {"type": "int"}}}}',
            '{"@@locale": "fr", "a": "X {n}", "@a": {"placeholders": {"n": {"type": "int"}}}}',
        ),
        (
            '{"a": {"message": "x $u$", "description": "y", "placeholders": {"u": "z"}}}',
            '{"a": {"message": "X $u$", "description": "y", "placeholders": {"u": "z"}}}',
        ),
        ('{"a": {"message": "x", "title": "y"}}', '{"a": {"message": "X", "title": "Y"}}'),
        (
            '{"a": {"defaultMessage": "x", "description": "y"}}',
            '{"a": {"defaultMessage": "X", "description": "y"}}',
        ),
        ('{"locale": "en-US", "lang": "tongue"}', '{"locale": "fr", "lang": "TONGUE"}'),
        ('["caf\\u00e9", "x\\ud800"]', '["CAF\\u00c9", "x\\ud800"]'),
        (
            '["{n, plural, one {# cat} other {# cats}}"]',
            '["{n, plural, one {# CAT} other {# CATS}}"]',
        ),
    ],
)
def test_json_metadata_is_not_translated(content, expected):
    assert translate_content(content, "json", uppercase_segments, ("en", "fr")) == expected


RAILS_FILE = """\
# 😀 comment
{locale}:
  base: &base
    title: &title {home}  # comment
    quoted: '{home}'
    tagged: !!str {home}
  page:
    <<: *base
    name: *title
    list: [{home}, "{home}"]
    literal: |+  # comment
      {home}
        {home}

    folded: >-
      {wrapped}
    ? [complex key]
    : :symbol
    flags: [yes, 1e3, 2024-01-31, ~, !ruby/regexp /a/]
  date:
    order: [year, month, day]
    formats: {{short: "%b %d"}}
"""


def test_yaml_keeps_comments_anchors_styles_and_settings():
    translate = create_lookup_translator({"Home": "Accueil", "Two lines": "Deux lignes"})
    content = RAILS_FILE.format(locale="en", home="Home", wrapped="Two\n      lines")
    expected = RAILS_FILE.format(locale="fr", home="Accueil", wrapped="Deux lignes")
    assert translate_content(content, "yaml", translate, ("en", "fr")) == expected


@pytest.mark.parametrize("output", ["No", "n", "1e3", ":a", "a : b", "a #b", "*a", "null"])
def test_yaml_quotes_a_translation_that_is_not_a_plain_string(output):
    translate = create_lookup_translator({"Text": output})
    assert translate_content("a: Text\n", "yaml", translate) == f'a: "{output}"\n'


def test_yaml_aliases_are_not_expanded():
    levels = "".join(f"k{i}: &k{i} [*k{i - 1}, *k{i - 1}]\n" for i in range(1, 60))
    assert (
        translate_content(f"k0: &k0 x\n{levels}", "yaml", uppercase_segments)
        == f"k0: &k0 X\n{levels}"
    )


def test_ampersand_in_a_web_message_is_not_an_accelerator():
    translate = create_lookup_translator({"Drag&drop": "Glisser"})
    assert translate_content('["Drag&drop"]', "json", translate) == '["Glisser"]'


@pytest.mark.parametrize(
    ("format_name", "content", "message"),
    [
        ("json", '{"a": "b",\n"c"}', "line 2, column 4, is not valid JSON"),
        ("json", '{"a": "b"} /* open', "is not valid JSON"),
        ("json", '{"@@locale": "de"}', "source language de"),
        ("json", "[" * 200 + "]" * 200, "more than 100 levels"),
        ("json", " " * 20_000_001, "limit for its format is 20,000,000"),
        ("yaml", "\n" * 1_000_001, "has 1,000,001 lines"),
        ("yaml", "a: b\nc: d: e", "line 2, is not valid YAML"),
        ("yaml", "[" * 200 + "]" * 200, "more than 100 levels"),
        ("yaml", "en: {a: b}\nde: {a: b}", "top-level keys en, de"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_is_rejected(format_name, content, message):
    with pytest.raises(UserError, match=message):
        translate_content(content, format_name, list, ("en", "fr"))
