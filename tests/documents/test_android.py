import random
import re
import shutil
import subprocess

import pytest

from nmt_core.errors import UserError
from tests.documents.message_doubles import (
    create_lookup_translator,
    create_syntax_text,
    create_text,
    reverse_words,
    translate_content,
    translate_to_syntax,
    uppercase_segments,
)


def build_resources(body):
    return (
        '<?xml version="1.0"?>\r\n<!DOCTYPE resources [<!ENTITY app "Demo">]>\r\n'
        f'<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">{body}</resources>'
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (r"it\'s\n\"a\" \\ b", r"IT\'S\n\"A\" \\ B"),
        ('"it\'s  a "', r"IT\'S \u0020A\u0020"),
        ("\n  two\n  lines\n", "TWO LINES"),
        (r"\u00e9 \ud83d\ude00&#160;&amp;", r"É 😀\u00A0&amp;"),
        (r"\?a b", r"\?A B"),
        ("a <b>b <i>c</i></b><!-- d --> &app;", "A <b>B <i>C</i></b><!-- d --> &app;"),
        ('a <xliff:g id="n">name</xliff:g>', 'A <xliff:g id="n">name</xliff:g>'),
        ('"a <xliff:g>it\'s</xliff:g>"', r"A <xliff:g>it\'s</xliff:g>"),
        ("<![CDATA[a <b>b</b> & c]]>", "<![CDATA[A <b>B</b> & C]]>"),
        ("a &lt;b>b&lt;/b>", "A &lt;b&gt;B&lt;/b&gt;"),
        ("@string/other", "@string/other"),
    ],
)
def test_string_keeps_its_escapes_and_markup(content, expected):
    content, expected = (
        build_resources(f'<string name="a">{s}</string>') for s in (content, expected)
    )
    assert translate_content(content, "android", list) == content
    assert translate_content(content, "android", uppercase_segments) == expected


def test_only_translatable_strings_change():
    template = build_resources(
        """<string name="a" translatable="false">key</string><string name="b"/>
        <plurals name="c"><item quantity="one">%d {0}</item><!-- cat --></plurals>
        <string-array name="d"><item>{0}</item><item>@string/a</item></string-array>
        <string-array name="e" translatable="false"><item>key</item></string-array>
        <style name="f"><item name="android:textStyle">bold</item></style>"""
    )
    assert translate_content(
        template.format("cat"), "android", uppercase_segments
    ) == template.format("CAT")


@pytest.mark.parametrize(
    ("first", "second", "is_reordered"), [("%1$s", "%2$d", True), ("%s", "%d", False)]
)
def test_only_numbered_arguments_are_reordered(first, second, is_reordered):
    content = f'<string name="a"><xliff:g>{first}</xliff:g> of <xliff:g>{second}</xliff:g></string>'
    output = translate_content(build_resources(content), "android", reverse_words)
    assert (output.index(first) > output.index(second)) == is_reordered


def test_declared_locale_becomes_the_target():
    template = '<resources xmlns:t="http://schemas.android.com/tools" t:locale="{}"/>'
    assert translate_content(
        template.format("en"), "android", list, ("en", "fr")
    ) == template.format("fr")


@pytest.mark.skipif(not shutil.which("aapt2"), reason="requires aapt2")
def test_aapt2_reads_the_translations_of_random_strings(tmp_path):
    generator = random.Random(0)
    texts = [f"Say {create_text(generator)}" for _ in range(200)]
    escaped = (re.sub("['\"]", r"\\\g<0>", text) for text in texts)
    contents = (
        f"<![CDATA[{text}]]>" if index % 2 else text.replace("&", "&amp;").replace("<", "&lt;")
        for index, text in enumerate(escaped)
    )
    body = "".join(f'<string name="s{i:03}">{text}</string>\n' for i, text in enumerate(contents))
    content = build_resources(body)
    assert translate_content(content, "android", list) == content
    path = tmp_path / "values" / "strings.xml"
    path.parent.mkdir()
    path.write_text(translate_content(content, "android", translate_to_syntax), "utf-8")
    subprocess.run(["aapt2", "compile", "-o", tmp_path, path], check=True)
    command = ["aapt2", "dump", "apc", tmp_path / "values_strings.arsc.flat"]
    dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    strings = sorted(re.findall(r'string/(s\d+)\n *\(\) "(.*)" src=', dump))
    assert [text for _, text in strings] == list(map(create_syntax_text, texts))


def test_translation_cannot_end_a_cdata_section():
    content = build_resources('<string name="a"><![CDATA[Text]]></string>')
    output = translate_content(content, "android", create_lookup_translator({"Text": "a]]>b"}))
    assert output == content.replace("Text", "a]]]]><![CDATA[>b")


ENTITIES = "".join(f'<!ENTITY e{i} "{f"&e{i - 1};" * 10}">' for i in range(1, 10))


@pytest.mark.parametrize(("format_name", "root"), [("android", "resources"), ("qt", "TS")])
@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("<project><{0}/></project>", "its root element is not"),
        ("import x from 'y';", "its root element is not"),
        ("<{0}><a></{0}>", "not well-formed"),
        ("<{0}>" + "<a>" * 5000, "not well-formed"),
        (f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><{{0}}>&e9;</{{0}}>', "not well-formed"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><{0}>&e;</{0}>', "not well-formed"),
        ("<{0}>" + "<a/>" * 1_000_000, "1,000,001 XML elements"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_xml_is_rejected(format_name, root, template, message):
    with pytest.raises(UserError, match=message):
        translate_content(template.format(root), format_name, list)
