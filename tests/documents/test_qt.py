import random
import subprocess
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from lxml import etree

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource, parse_document
from nmt_core.text.inline_codes import Segment
from tests.documents.message_doubles import (
    create_syntax_text,
    create_text,
    translate_content,
    translate_to_syntax,
    uppercase_segments,
)

QT_TOOLS = Path("/usr/lib/qt6/bin")
CATALOG = """\
<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1" language="pl_PL">
<context>
    <name>Window</name>
    <message>
        <location filename="main.cpp" line="1"/>
        <source>&amp;Open &quot;%1&quot;<byte value="x1b"/></source>
        <translation type="unfinished">{}</translation>
    </message>
    <message numerus="yes">
        <source>%n file(s)</source>
        <translation type="unfinished">{}
        </translation>
    </message>
    <message><source>Yes</source><translation variants="yes">
        <lengthvariant>Tak</lengthvariant><lengthvariant>T</lengthvariant>
    </translation></message>
    <message><source>Draft</source><translation type="unfinished">Szkic</translation></message>
    <message><source>Old</source><translation type="vanished"></translation></message>
</context>
</TS>
"""
FORM = "\n            <numerusform>{}</numerusform>"
UNFILLED = CATALOG.format("", FORM.format(""))


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_only_empty_messages_are_filled(line_ending):
    label = '&amp;OPEN &quot;%1&quot;<byte value="x1b"/>'
    expected = CATALOG.format(label, 3 * FORM.format("%n FILE(S)")).replace("\n", line_ending)
    assert (
        translate_content(UNFILLED.replace("\n", line_ending), "qt", uppercase_segments) == expected
    )
    assert translate_content(expected, "qt", list) == expected


def test_missing_translation_and_language_are_added():
    content = "<TS><context><message><source>a</source></message></context></TS>"
    assert translate_content(content, "qt", uppercase_segments, ("en", "pt-BR")) == (
        '<TS language="pt_BR"><context><message><source>a</source>'
        '<translation type="unfinished">A</translation></message></context></TS>'
    )


def test_catalog_of_another_language_is_rejected():
    with pytest.raises(UserError, match="target language pl_PL"):
        translate_content(UNFILLED, "qt", list, ("en", "fr"))


def test_finished_messages_are_reusable_and_skipped_ones_stay_empty():
    document = parse_document(DocumentSource(UNFILLED.encode(), Path("a.ts")), "qt")
    assert list(document.list_translations()) == [(Segment("Yes"), Segment("Tak"))]
    assert document.merge_translations([None, None]).decode() == UNFILLED


def test_catalog_is_a_corpus(tmp_path):
    path, dropped = tmp_path / "a.ts", Counter()
    path.write_text(UNFILLED)
    assert list(read_pairs([path], ReadingConfig(), dropped)) == [("Yes", "Tak")]
    assert dropped == {"untranslated": 2, "fuzzy": 1, "obsolete": 1}


@pytest.mark.skipif(not (QT_TOOLS / "lrelease").exists(), reason="requires qt6-l10n-tools")
@pytest.mark.parametrize(("language", "form_count"), [("fr", 2), ("ru", 3), ("ar", 6), ("ja", 1)])
def test_lrelease_compiles_the_translations_of_random_messages(tmp_path, language, form_count):
    generator = random.Random(language)
    words = ("open", "café", "it's", "1 < 2", "&", '"so"')
    texts = [f"Say {index} {create_text(generator, words)}" for index in range(60)]
    messages = "".join(
        f'<message numerus="{"yes" if index % 2 else "no"}"><source>{escape(text)}</source>'
        '<translation type="unfinished"/></message>\n'
        for index, text in enumerate(texts)
    )
    content = f'<TS language="{language}"><context><name>A</name>{messages}</context></TS>'
    path = tmp_path / "a.ts"
    path.write_text(translate_content(content, "qt", translate_to_syntax), "utf-8")
    result = subprocess.run(
        [QT_TOOLS / "lrelease", path], capture_output=True, text=True, check=True
    )
    assert "60 unfinished" in result.stdout and "Removed plural forms" not in str(result)
    subprocess.run([QT_TOOLS / "lconvert", path.with_suffix(".qm"), "-o", path], check=True)
    compiled = {
        message.findtext("source"): [
            "".join(form.itertext()) for form in message.xpath("translation[not(*)]|*/numerusform")
        ]
        for message in etree.parse(path).iter("message")
    }
    assert compiled == {
        text: [create_syntax_text(text)] * (form_count if index % 2 else 1)
        for index, text in enumerate(texts)
    }
