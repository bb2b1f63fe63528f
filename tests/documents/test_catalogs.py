"""PO directives and headers, XLIFF and TMX inline elements and states, and their properties."""

import gettext
import io
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from babel.messages.pofile import read_po
from lxml import etree

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import open_corpus
from nmt_core.errors import UserError
from nmt_core.formats.documents import DocumentSource, parse_document, translate_by_format
from nmt_core.formats.reading import RULES_VERSION, ReadOptions
from nmt_core.text.inline_codes import CODE_MARKER, Segment

needs_msgfmt = pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")


def parse_catalog(text, format_name, target_lang="fr"):
    source = DocumentSource(text.encode(), Path("catalog"), None, ("en", target_lang))
    return parse_document(source, format_name)


def fill_catalog(text, format_name, translate=list, target_lang="fr"):
    document = parse_catalog(text, format_name, target_lang)
    translations = translate_by_format(document.extract_segments(), format_name, translate)
    return document.merge_translations(translations).decode()


def make_shuffling_translator(seed):
    """Return a translator that shuffles words and codes, and adds characters that need escapes."""
    generator = random.Random(seed)

    def shuffle_segment(segment):
        matches = re.finditer(f" |{CODE_MARKER}", segment.text)
        parts = segment.split_at_ranges(match.span() for match in matches)
        if generator.random() < 0.5:
            generator.shuffle(parts)
        extra = generator.choice(["", " l'été", ' "a" \\', " < & ]]>", " ~", " 5 %", " {"])
        return Segment.from_parts([*parts, extra])

    return lambda segments: list(map(shuffle_segment, segments))


def create_header(language="fr", plural_forms="nplurals=2; plural=(n > 1);", charset="UTF-8"):
    return (
        f'msgid ""\nmsgstr ""\n"Language: {language}\\n"\n'
        f'"Content-Type: text/plain; charset={charset}\\n"\n"Plural-Forms: {plural_forms}\\n"\n'
    )


def create_entry(source, plural=None, flag=None, context=None):
    lines = [f"#, {flag}-format"] * bool(flag) + [f'msgctxt "{context}"'] * bool(context)
    lines.append(f'msgid "{source}"')
    lines += (
        [f'msgid_plural "{plural}"', 'msgstr[0] ""', 'msgstr[1] ""'] if plural else ['msgstr ""']
    )
    return "\n" + "\n".join(lines) + "\n"


def compile_catalog(text):
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
    result = subprocess.run(command, input=text.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return gettext.GNUTranslations(io.BytesIO(result.stdout))


TEMPLATE_HEADER = create_header("", "nplurals=INTEGER; plural=EXPRESSION;", "CHARSET")
DIRECTIVES = [
    ("c", ["%s", "%<PRIu64>", "%'d", "% d", "%m", "%%", "%-5.2f"]),
    ("c", ["%2$.*1$f", "%3$s"]),
    ("python", ["%(red-car)s", "%(old house)d", "%%"]),
    ("python-brace", ["{count:>5}", "{a.b}", "{0}"]),
    ("qt", ["%L1", "%10", "%2"]),
    ("ruby", ["%<count>d", "%{name}"]),
    ("java", ["{0}", "{1,number,integer}", "it''s"]),
    ("java", ["{0}", "{1,choice,0#no cars|1#a car|1<{1} cars}"]),
    ("lisp", ["~D", "~A", "~%", "~5,2F"]),
    ("sh", ["$HOME", "${name}"]),
    ("boost", ["%1%", "%|2$5|"]),
    (None, ["\\\\", '\\"', "\\t", "\\n", "\\a", "é", "<b>bold</b>"]),
]


def create_random_catalog(seed):
    generator, entries = random.Random(seed), []
    for index in range(15 * len(DIRECTIVES)):
        flag, directives = DIRECTIVES[index % len(DIRECTIVES)]
        words = [*directives, *generator.choices(["red", "cars", "here"], k=3)]
        source = " ".join(["See", *generator.sample(words, len(words)), "now"])
        entries.append(create_entry(source, index % 3 == 0 and source + "s", flag, f"c{index}"))
    return TEMPLATE_HEADER + "".join(entries)


@needs_msgfmt
@pytest.mark.parametrize("target_lang", ["fr", "ru", "ja"])
def test_any_translation_of_a_template_passes_msgfmt(target_lang):
    translate = make_shuffling_translator(target_lang)
    text = fill_catalog(create_random_catalog(target_lang), "po", translate, target_lang)
    assert compile_catalog(text).info()["language"] == target_lang
    assert parse_catalog(text, "po", target_lang).extract_segments() == []
    assert fill_catalog(text, "po", translate, target_lang) == text


def test_identity_translation_of_a_po_file_adds_each_source_and_changes_nothing_else():
    template = create_random_catalog(0).replace(TEMPLATE_HEADER, create_header())
    text = fill_catalog(template, "po")
    messages = list(read_po(io.StringIO(text)))[1:]
    assert len(messages) == template.count("msgctxt")
    for message in messages:
        assert message.fuzzy and message.string == message.id
    emptied = re.sub(r'(?m)^(msgstr(?:\[\d\])?) ".*"\n(?:".*"\n)*', r'\1 ""\n', text)
    emptied = emptied.replace("#, fuzzy\n", "").replace(" fuzzy,", "")
    assert emptied.partition("\n\n")[2] == template.partition("\n\n")[2]


@needs_msgfmt
@pytest.mark.parametrize(
    ("language", "singular", "flag", "expected"),
    [
        ("ru", "one car", "c", {1: "%d car", 21: "%d car", 5: "%d cars"}),
        ("ru", "a single car", "c", {21: "%d cars"}),
        ("fr", "one car", None, {0: "%d car", 2: "%d cars"}),
        ("de", "one car", "c", {1: "one car", 0: "%d cars"}),
        ("de", "one car", "python", {1: "%d car"}),
        ("ja", "one car", "c", {1: "%d cars"}),
    ],
)
def test_plural_form_for_several_numbers_has_the_count(language, singular, flag, expected):
    template = TEMPLATE_HEADER + create_entry(singular, "%d cars", flag)
    catalog = compile_catalog(fill_catalog(template, "po", target_lang=language))
    assert {count: catalog.ngettext(singular, "", count) for count in expected} == expected


@needs_msgfmt
def test_po_without_a_header_gets_one_and_its_escapes_are_decoded():
    entries = ["caf\\303\\251", "\\033[1mred\\033[0m", "translator-credits"]
    catalog = compile_catalog(fill_catalog("".join(map(create_entry, entries)), "po"))
    assert catalog._catalog.keys() == {"", "café", "\033[1mred\033[0m"}
    assert all(source == target for source, target in catalog._catalog.items() if source)


def test_java_apostrophes_are_doubled():
    text = fill_catalog(
        create_entry("It''s me", flag="java"), "po", lambda _: [Segment("C'est moi")]
    )
    assert "msgstr \"C''est moi\"" in text


def create_version_1(units, languages='target-language="fr"'):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:q="MQXliff" '
        'xmlns:m="http://www.memsource.com/mxlf/2.0">'
        f'<file original="a" datatype="x-a" source-language="en" {languages}>'
        f"<body>{units}</body></file></xliff>"
    )


def create_version_2(units):
    return (
        '\n<xliff version="2.0" xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en">'
        f'<file id="f">{units}</file></xliff>'
    )


INLINE_ELEMENTS = {
    1: [
        '<g id="{0}">{1}</g>',
        '<bpt id="{0}">&lt;b&gt;</bpt>{1}<ept id="{0}">&lt;/b&gt;</ept>',
        '<bx id="{0}" rid="r{0}"/>{1}<ex id="e{0}" rid="r{0}"/>',
        '<x id="START_B{0}_1"/>{1}<x id="CLOSE_B{0}"/>',
        '<ph id="{0}">br</ph>{1}',
        '<mrk mtype="protected">KEEP &amp; {0}</mrk>{1}',
    ],
    2: [
        '<pc id="{0}">{1}</pc>',
        '<sc id="{0}"/>{1}<ec startRef="{0}"/>',
        '<mrk id="{0}" type="term">{1}</mrk>',
        '<sm id="{0}" type="term"/>{1}<em startRef="{0}"/>',
        '<ph id="{0}" canReorder="no" canCopy="no" canDelete="no"/>{1}',
        '<sm id="{0}" translate="no"/>KEEP <pc id="p{0}">KEEP</pc><em startRef="{0}"/>{1}',
    ],
}


def create_random_xliff(version, seed):
    generator, identifiers = random.Random(seed), iter(range(10**6))

    def create_content(depth):
        parts = [generator.choice(["red car", "a &amp; b", "&lt;3 café", "Tom's dog"])]
        for _ in range(generator.randint(0, depth)):
            template = generator.choice(INLINE_ELEMENTS[version])
            parts.append(template.format(next(identifiers), create_content(depth - 1)))
        return " ".join(generator.sample(parts, len(parts)))

    unit = '<trans-unit id="u{}">{}</trans-unit>\n'
    unit = unit if version == 1 else '<unit id="u{}"><segment>{}</segment></unit>\n'
    units = "".join(unit.format(i, f"<source>{create_content(2)}</source>") for i in range(100))
    return (create_version_1 if version == 1 else create_version_2)(units)


@pytest.mark.parametrize("version", [1, 2])
def test_identity_translation_of_xliff_adds_each_source_and_changes_nothing_else(version):
    text = create_random_xliff(version, 0)
    state = ' state="needs-review-translation"' * (version == 1)
    expected = re.sub("<source>(.*?)</source>", rf"\g<0><target{state}>\1</target>", text)
    expected = expected.replace('srcLang="en"', 'srcLang="en" trgLang="fr"')
    review_tag = '<segment state="translated" subState="nmt:needs-review">'
    assert fill_catalog(text, "xliff") == expected.replace("<segment>", review_tag)


@pytest.mark.parametrize("version", [1, 2])
def test_any_translation_of_xliff_keeps_its_inline_structure(version):
    def describe_structure(element):
        content = etree.tostring(element, with_tail=False).decode()
        codes = list(element.iterdescendants())
        open_ids = []
        for code in codes:  # Each closing marker ends the innermost open one.
            name, key = etree.QName(code).localname, code.get("rid") or code.get("id")
            if name in ("bpt", "bx", "sc", "sm"):
                open_ids.append(key)
            elif name in ("ept", "ex", "ec", "em"):
                assert open_ids.pop() == code.get("startRef", key)
        return (
            Counter((code.tag, *code.items()) for code in codes),
            [code.get("id") for code in codes if code.get("canReorder")],
            sorted(re.findall("KEEP.*?</(?:mrk|pc)>", content)),
        )

    text = fill_catalog(create_random_xliff(version, 1), "xliff", make_shuffling_translator(1))
    root = etree.fromstring(text)
    for source, target in zip(root.iter("{*}source"), root.iter("{*}target"), strict=True):
        assert describe_structure(source) == describe_structure(target)


@pytest.mark.parametrize(
    ("attributes", "source"),
    [
        *(("", template.format(1, "red")) for template in INLINE_ELEMENTS[1][:4]),
        *(("", template.format(1, "red")) for template in INLINE_ELEMENTS[2][:4]),
        ('m:confirmed="0"', "{b&gt;red&lt;b}"),
    ],
)
def test_each_kind_of_pair_is_extracted_as_a_pair(attributes, source):
    unit = f"<trans-unit {attributes}><source>{source} car</source></trans-unit>"
    [segment] = parse_catalog(create_version_1(unit), "xliff").extract_segments()
    opening, closing = segment.inline_codes
    assert segment.text == f"{CODE_MARKER}red{CODE_MARKER} car"
    assert (opening.kind, closing.kind, opening.pair_id) == ("opening", "closing", closing.pair_id)


def test_translate_annotations_apply_across_segments_and_override_the_unit():
    units = """<unit><segment><source>a <sm id="1" translate="no"/>b</source></segment>
    <segment><source>c<em startRef="1"/> d</source></segment></unit>
    <unit translate="no"><segment><source>e <mrk translate="yes">f</mrk></source></segment>
    <segment><source>g</source></segment></unit>"""
    segments = parse_catalog(create_version_2(units), "xliff").extract_segments()
    assert [each.text.replace(CODE_MARKER, "").strip() for each in segments] == ["a", "d", "f"]


@pytest.mark.parametrize(
    ("attributes", "target", "expected"),
    [
        ('approved="yes"', '<target state="final"/>', 'approved="no"'),
        ('q:status="NotStarted"', "<target>a</target>", 'q:status="PartiallyEdited"'),
        ('m:confirmed="1" m:locked="false"', "<target/>", 'm:confirmed="0" m:locked="false"'),
        ('id="1"', '<target state="needs-l10n">a</target>', 'id="1"'),
        ('q:locked="locked"', "<target/>", None),
        ('m:locked="true"', "", None),
        ('id="1"', "<target>a</target>", None),
    ],
)
def test_filled_unit_is_unconfirmed_and_locked_unit_is_unchanged(attributes, target, expected):
    template = create_version_1("<trans-unit {}><source>a</source>{}</trans-unit>")
    text = template.format(attributes, target)
    filled = template.format(expected, '<target state="needs-review-translation">b</target>')
    assert fill_catalog(text, "xliff", lambda _: [Segment("b")]) == (filled if expected else text)


def test_only_files_in_the_model_languages_are_filled():
    french = create_version_1("<trans-unit><source>a</source></trans-unit>", "")
    german = re.search("<file.*</file>", french)[0].replace("<file", '<file target-language="de"')
    text = fill_catalog(french.replace("</xliff>", f"{german}</xliff>"), "xliff")
    assert german in text and text.count("<target") == text.count('target-language="fr"') == 1


def test_segment_without_a_translation_stays_empty():
    markers = '<mrk mtype="seg" mid="1">{}</mrk><mrk mtype="seg" mid="2">{}</mrk>'
    unit = f"<source>ab</source><seg-source>{markers.format('a', 'b')}</seg-source>"
    text = create_version_1(f"<trans-unit>{unit}</trans-unit>")
    assert parse_catalog(text, "xliff").merge_translations([None, None]).decode() == text
    filled = parse_catalog(text, "xliff").merge_translations([None, Segment("c")]).decode()
    assert markers.format("", "c") in filled
    assert parse_catalog(filled, "xliff").extract_segments() == [Segment("a")]


def test_xliff_with_too_many_tags_is_rejected(monkeypatch):
    monkeypatch.setattr("nmt_core.formats.xml_source.MAX_NODE_COUNT", 100)
    with pytest.raises(UserError, match="XML elements and attributes"):
        parse_catalog(create_version_1("<group/>" * 100), "xliff")


def read_rows(path, text, rules_version=RULES_VERSION):
    path.write_text(text)
    return list(open_corpus([path], ReadOptions(ReadingConfig(), rules_version))[0])


@pytest.mark.parametrize(
    ("unit_attributes", "target_attributes"),
    [
        ('approved="no"', ""),
        ("", 'state-qualifier="mt-suggestion"'),
        ('q:status="PreTranslated"', ""),
        ('m:confirmed="0"', ""),
    ],
)
def test_draft_is_no_training_pair_except_in_stored_runs(
    tmp_path, unit_attributes, target_attributes
):
    text = create_version_1(
        f"<trans-unit {unit_attributes}><source>a</source>"
        f"<target {target_attributes}>b</target></trans-unit>"
    )
    assert read_rows(tmp_path / "a.mqxliff", text) == []
    assert read_rows(tmp_path / "a.mqxliff", text, rules_version=2) == [("a", "b")]


def test_paired_markers_have_one_number_on_both_sides(tmp_path):
    pair = '<sc id="1"/>{}<ec startRef="1"/>'
    source, target = f'{pair.format("a")} <ph id="2"/>', f'<ph id="2"/> {pair.format("b")}'
    unit = f"<unit><segment><source>{source}</source><target>{target}</target></segment></unit>"
    expected = [("<g1>a</g1> <x2/>", "<x2/> <g1>b</g1>")]
    assert read_rows(tmp_path / "a.xlf", create_version_2(unit)) == expected


def test_tmx_matches_codes_by_x_and_takes_the_source_from_its_units(tmp_path):
    pair = '<bpt i="{0}" x="{1}">{{\\b </bpt>{2}<ept i="{0}">}}</ept>'.format
    text = f"""<tmx><header srclang="*all*"/><body><tu srclang="en">
    <tuv xml:lang="fr"><seg>{pair(1, 2, "vin")} {pair(2, 1, "rouge")}</seg></tuv>
    <tuv xml:lang="en"><seg>{pair(1, 1, "red")} {pair(2, 2, "wine")}</seg></tuv>
    </tu></body></tmx>"""
    expected = [("<g2>red</g2> <g1>wine</g1>", "<g1>vin</g1> <g2>rouge</g2>")]
    assert read_rows(tmp_path / "a.tmx", text) == expected
    assert read_rows(tmp_path / "a.tmx", text, rules_version=2)[0][0].startswith("<x1/>vin<x2/>")
