import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource, is_document, parse_document
from nmt_core.formats.messages import translate_messages
from nmt_core.formats.registry import FORMATS
from nmt_core.text.inline_codes import CODE_MARKER, CodeKind, InlineCode, Segment
from tests.documents.markup_translators import fill_document
from tests.translation.doubles import make_scripted_translator


def uppercase_words(segments):
    """A fake translator that keeps placeholders and inline codes in their positions."""
    pattern = r"(<[^>]*>|%\(\w+\)\w|%\w|\{\w*\})|[a-z]"
    return [
        Segment(re.sub(pattern, lambda m: m[1] or m[0].upper(), s.text), s.inline_codes)
        for s in segments
    ]


def reverse_words(segments):
    """A fake translator that also reverses the word order, with the codes in each word."""
    translations = []
    for segment in uppercase_words(segments):
        parts = segment.split_at_ranges(match.span() for match in re.finditer(" ", segment.text))
        translations.append(Segment.from_parts(reversed(parts)))
    return translations


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("%(a)s of {b}", "{b} OF %(a)s"),
        ("%d files in %s", "%d IN FILES %s"),
        ("<b>very bold</b> text", "<b>BOLD VERY</b> TEXT"),
        ("<b>bold</b> text", "TEXT <b>BOLD</b>"),
        ("\n one two\n\tthree \n", "\n TWO ONE\n\tTHREE \n"),
        ("{n, plural, =1 {a cat} other {# cats}}", "{n, plural, =1 {CAT A} other {# CATS}}"),
        ("{n, select, a {cat} other {{n} cats}}", "{n, select, a {CAT} other {{n} CATS}}"),
        ("{n, select, a: {cat}} by {name}", "{n, select, a: {CAT}} BY {name}"),
    ],
)
def test_placeholders_are_reordered_only_if_the_message_stays_valid(message, expected):
    assert translate_messages([Segment(message)], reverse_words) == [Segment(expected)]


HEADER = r"""# A comment.
msgid ""
msgstr ""
"Project-Id-Version: demo 1\n"
"PO-Revision-Date: 2024-01-01 00:00+0000\n"
"Last-Translator: none\n"
"Language-Team: none\n"
"Language: pl\n"
"MIME-Version: 1.0\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Content-Transfer-Encoding: 8bit\n"
"Plural-Forms: nplurals=3; plural=(n==1 ? 0 : n<5 ? 1 : 2);\n"


msgid "oddly "
  "wrapped"
msgstr   "gotów"

#, fuzzy
msgid "guess"
msgstr "może"

"""
EMPTY = r"""#: main.c:1
#, c-format
msgid "%d file in %s\n"
msgid_plural "%d files in %s\n"
msgstr[0] ""
msgstr[1] ""

msgctxt "menu"
msgid "say \"hi\""
msgstr ""
"""
FILLED = r"""#: main.c:1
#, fuzzy, c-format
msgid "%d file in %s\n"
msgid_plural "%d files in %s\n"
msgstr[0] "%d IN FILE %s\n"
msgstr[1] "%d IN FILES %s\n"
msgstr[2] "%d IN FILES %s\n"

#, fuzzy
msgctxt "menu"
msgid "say \"hi\""
msgstr "\"HI\" SAY"
"""
OBSOLETE = '\n#~ msgid "old"\n#~ msgstr ""\n'


@pytest.mark.parametrize(("line_ending", "charset"), [("\n", "UTF-8"), ("\r\n", "ISO-8859-2")])
def test_po_filling_only_adds_fuzzy_translations(tmp_path, line_ending, charset):
    path = tmp_path / "pl.po"
    text = (HEADER + EMPTY + OBSOLETE).replace("UTF-8", charset)
    path.write_bytes(text.replace("\n", line_ending).encode(charset))
    expected = (HEADER + FILLED + OBSOLETE).replace("\n", line_ending)
    assert fill_document(path, reverse_words).decode() == expected


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_filled_po_passes_msgfmt_with_fuzzy_entries(tmp_path):
    path = tmp_path / "pl.po"
    path.write_text(HEADER + EMPTY, encoding="utf-8")
    path.write_bytes(fill_document(path, reverse_words))
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "pl.mo", path]
    assert subprocess.run(command).returncode == 0


VERSION_1 = """<?xml version='1.0'?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl">
<!-- é --><file source-language='en' target-language="fr"><body>
<trans-unit id="done"  ><source>it&apos;s</source><target><![CDATA[c'est]]></target></trans-unit>
<trans-unit id="fixed" translate="no"><source>name</source></trans-unit>
<trans-unit id="a">{}</trans-unit></body></file></xliff>
"""
VERSION_2 = """<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"
trgLang="fr"><file id="f"><unit id="a">{}</unit></file></xliff>"""
REVIEW = 'state="needs-review-translation"'
NESTED = '<g id="1">{} &amp; <g id="2"><x id="3" equiv-text="a>b"/></g></g><ph id="4">br</ph>'
SEGMENTED = '<source>a b</source><seg-source><g id="1">{}</g></seg-source>'.format(
    '<mrk mtype="seg" mid="1">a</mrk> <mrk mtype="seg" mid="2">b</mrk>'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("template", "prefix", "before", "after"),
    [
        (
            VERSION_1,
            f"\n  <source>{NESTED.format('red')}</source>",
            "<note/>",
            f"\n  <target {REVIEW}>{NESTED.format('RED')}</target><note/>",
        ),
        (VERSION_1, "<source>a</source>", "<target />", f"<target {REVIEW}>A</target>"),
        (
            VERSION_1,
            "<source>a</source>",
            "<target state='new'>a</target>",
            f"<target {REVIEW}>A</target>",
        ),
        (
            VERSION_1,
            SEGMENTED,
            '<target><mrk mtype="seg" mid="1">un</mrk> <mrk mtype="seg" mid="2"/></target>'
            '<sdl:seg-defs><sdl:seg id="2"/></sdl:seg-defs>',
            f'<target {REVIEW}><mrk mtype="seg" mid="1">un</mrk> <mrk mtype="seg" mid="2">B</mrk>'
            '</target><sdl:seg-defs><sdl:seg id="2" conf="Draft" origin="mt"/></sdl:seg-defs>',
        ),
        (
            VERSION_1,
            SEGMENTED,
            "",
            f'<target {REVIEW}><g id="1"><mrk mtype="seg" mid="1">A</mrk> '
            '<mrk mtype="seg" mid="2">B</mrk></g></target>',
        ),
        (
            VERSION_2,
            "",
            '<segment state="initial"><source><pc id="1">a</pc></source></segment>',
            '<segment state="translated" subState="nmt:needs-review"><source><pc id="1">a</pc>'
            '</source><target><pc id="1">A</pc></target></segment>',
        ),
    ],
    ids=["absent", "empty", "copied", "trados", "segmented", "version-2"],
)
def test_xliff_filling_only_adds_targets_marked_for_review(
    tmp_path, template, prefix, before, after, encoding
):
    path = tmp_path / "fr.xlf"
    path.write_bytes(template.format(prefix + before).encode(encoding))
    filled = fill_document(path, uppercase_words)
    assert filled == template.format(prefix + after).encode(encoding)

    path.write_bytes(filled)
    assert fill_document(path, uppercase_words) == filled
    dropped = Counter()
    list(read_pairs([path], ReadingConfig(), dropped))
    assert dropped["fuzzy"]


def write_xliff(directory, source):
    path = directory / "fr.xlf"
    path.write_text(VERSION_1.format(f"<source>{source}</source>"), encoding="utf-8")
    return path


def test_xliff_markup_is_extracted_as_inline_codes(tmp_path):
    path = write_xliff(tmp_path, '<g id="1">a</g>\n &lt;inline0&gt; <ph id="2">br</ph>')
    document = parse_document(DocumentSource.from_path(path), "xliff")
    codes = (
        InlineCode('<g id="1">', CodeKind.OPENING, 0),
        InlineCode("</g>", CodeKind.CLOSING, 0),
        InlineCode('<ph id="2">br</ph>'),
    )
    assert document.get_languages() == [("en", "fr")]
    assert document.extract_segments() == [
        Segment("|a| <inline0> |".replace("|", CODE_MARKER), codes)
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('<g id="1">red</g> car <x id="2"/>', '<x id="2"/> CAR <g id="1">RED</g>'),
        ('<g id="1">dark red</g> car', '<g id="1">RED DARK</g> CAR'),
        ('<g id="1">a</g> &lt;inline0/&gt;', '&lt;inline0/&gt; <g id="1">A</g>'),
    ],
    ids=["reordered", "invalid-nesting", "literal-tag"],
)
def test_xliff_inline_codes_move_only_if_the_xml_stays_valid(tmp_path, source, expected):
    content = fill_document(write_xliff(tmp_path, source), reverse_words).decode()
    assert f"<target {REVIEW}>{expected}</target>" in content


@pytest.mark.parametrize("suffix", FORMATS["po"].suffixes + FORMATS["xliff"].suffixes)
def test_document_in_another_language_is_rejected(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    content = HEADER + EMPTY if ".po" in suffix else VERSION_1.format("<source>a</source>")
    path.write_text(content, encoding="utf-8")
    with pytest.raises(UserError, match=r"target language (pl|fr), but the model's is de"):
        fill_document(path, uppercase_words, model_languages=("en", "de"))


def test_documents_are_detected_by_suffix():
    assert is_document(Path("a.PO")) and is_document(Path("a.sdlxliff"))
    assert not is_document(Path("a.txt"))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("caf&eacute; R&amp;D 2.5 %s", "%s 2,5 R&amp;D café"),
        (
            "{n, plural,\n one {# cat}\n other {# cats}}",
            "{n, plural,\n one {cat #}\n other {cats #}}",
        ),
    ],
)
def test_message_is_translated_whole_through_the_pipeline(message, expected):
    translator = make_scripted_translator(lambda text: " ".join(text.split()[::-1]))
    assert translate_messages([Segment(message)], translator.translate_segments) == [
        Segment(expected)
    ]
