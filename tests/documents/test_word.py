import io
import random
import shutil
import subprocess
import zipfile
from collections import Counter

import pytest
from lxml import etree

from nmt_core.errors import UserError
from nmt_core.formats.word_package import MAX_XML_NODES
from tests.documents.markup_translators import (
    create_hostile_translator,
    extract_texts,
    generate_words,
    translate_content,
    uppercase_segments,
)
from tests.translation.doubles import make_scripted_translator

WORD_NAMESPACE = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
NAMESPACES = (
    f'xmlns:w="{WORD_NAMESPACE}" xmlns:r="{RELATIONSHIPS}" xmlns:v="urn:schemas-microsoft-com:vml"'
)
CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"
PACKAGE_NAMESPACE = "http://schemas.openxmlformats.org/package/2006"
REVISION = 'w:id="9" w:author="A"'


def create_run(text, properties=""):
    properties = properties and f"<w:rPr>{properties}</w:rPr>"
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def create_paragraph(*children):
    return "<w:p>{}</w:p>".format("".join(c if c[0] == "<" else create_run(c) for c in children))


def create_field(instruction, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{name}"/></w:r>' for name in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{result}{end}"


def create_text_box(content):
    return (
        '<w:r><w:pict><v:shape style="width:200pt;height:50pt"><v:textbox><w:txbxContent>'
        f"{content}</w:txbxContent></v:textbox></v:shape></w:pict></w:r>"
    )


def create_relationships(targets):
    entries = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONSHIPS}/{name}" Target="{target}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{PACKAGE_NAMESPACE}/relationships">{entries}</Relationships>'


def create_archive(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_docx(body, prolog="", **parts):
    """`parts` has the content of the header, the footer or the footnotes."""
    roots = {"header": "hdr", "footer": "ftr", "footnotes": "footnotes", "document": "document"}
    targets = {name: f"{name}.xml" for name in parts}
    parts["document"] = f"<w:body>{body}</w:body>"
    overrides = "".join(
        f'<Override PartName="/word/{name}.xml" '
        f'ContentType="{CONTENT_TYPE.format(name.replace("document", "document.main"))}"/>'
        for name in parts
    )
    members = {
        f"word/{name}.xml": f"{prolog}<w:{roots[name]} {NAMESPACES}>{content}</w:{roots[name]}>"
        for name, content in parts.items()
    }
    return create_archive(
        {
            "[Content_Types].xml": f'<Types xmlns="{PACKAGE_NAMESPACE}/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.'
            f'relationships+xml"/>{overrides}</Types>',
            "_rels/.rels": create_relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": create_relationships(targets),
            **members,
        }
    )


def read_body(content):
    return etree.fromstring(zipfile.ZipFile(io.BytesIO(content)).read("word/document.xml"))[0]


DELETION = f"<w:del {REVISION}><w:r><w:delText>old </w:delText></w:r></w:del>"
PAGE_FIELD = create_field("PAGE", create_run("iv"))
FOOTNOTE_REFERENCE = '<w:r><w:footnoteReference w:id="2"/></w:r>'
TEMPLATES = (
    *('<w:hyperlink w:anchor="a">{}</w:hyperlink>', f"<w:ins {REVISION}>{{}}</w:ins>"),
    *(DELETION + "{}", PAGE_FIELD + "{}", FOOTNOTE_REFERENCE + "{}", "<w:r><w:tab/></w:r>{}"),
    '<w:bookmarkStart w:id="1" w:name="a"/>{}<w:bookmarkEnd w:id="1"/>',
    "<w:sdt><w:sdtPr/><w:sdtContent>{}</w:sdtContent></w:sdt>",
    create_field("HYPERLINK a", "{}"),
    create_text_box("<w:p>{}</w:p>"),
)


def generate_runs(generator, depth=2):
    return "".join(
        generator.choice(TEMPLATES).format(generate_runs(generator, depth - 1))
        if depth and generator.random() < 0.5
        else create_run(generate_words(generator) + " ", generator.choice(["", "<w:b/>", "<w:i/>"]))
        for _ in range(generator.randint(1, 3))
    )


def generate_docx(seed):
    generator = random.Random(seed)
    return create_docx("".join(create_paragraph("a ", generate_runs(generator)) for _ in range(3)))


def describe_structure(content):
    """Count each element other than text runs with its ancestors and the depth of open fields."""
    structure, field_depth = Counter(), 0
    for element in read_body(content).iter():
        name = etree.QName(element).localname
        if name not in {"r", "t", "rPr", "b", "i"}:
            ancestors = tuple(ancestor.tag for ancestor in element.iterancestors())
            structure[name, ancestors, str(element.attrib), element.text, field_depth] += 1
        field_depth += ("begin" in element.values()) - ("end" in element.values())
    return structure


def test_generated_documents_keep_their_structure():
    for seed in range(40):
        document = generate_docx(seed)
        assert translate_content(document, "docx", list) == document
        for translator in (create_hostile_translator(seed), uppercase_segments):
            output = translate_content(document, "docx", translator)
            assert output != document
            assert describe_structure(output) == describe_structure(document), seed
        texts = ["".join(read_body(each).itertext("{*}t")) for each in (document, output)]
        assert texts[0].upper().split() == texts[1].upper().split()
        assert "house" not in texts[1]


def test_pipeline_output_keeps_the_structure():
    translator = make_scripted_translator(lambda text: " ".join(text.split()[::-1]))
    for document in map(generate_docx, range(10)):
        output = translate_content(document, "docx", translator.translate_segments)
        assert output != document
        assert describe_structure(output) == describe_structure(document)


@pytest.mark.parametrize(
    ("children", "expected"),
    [
        (["Op", "<w:proofErr/>", create_run("en", '<w:lang w:val="en-GB"/>'), " it"], ["Open it"]),
        (["Open the ", create_run("red", "<w:b/>"), " door"], ["Open the |red| door"]),
        (["do", '<w:bookmarkStart w:id="0"/><w:bookmarkEnd w:id="0"/>', "or"], ["door"]),
        (["the ", DELETION, "door"], ["the door"]),
        (["Page ", PAGE_FIELD, " of it"], ["Page | of it"]),
        (["See ", create_field("HYPERLINK a", create_run("this")), "."], ["See |this|."]),
        ([create_field("TOC", create_run("a") + "</w:p><w:p>" + create_run("b"))], ["a", "b"]),
        (["a", create_field("IF", create_run("b") + "</w:p><w:p>" + create_run("c")), "d"], "ad"),
        (["<w:r><w:t>a</w:t><w:br/><w:t>b</w:t></w:r>"], ["a", "b"]),
        (["Run ", create_run("make", '<w:rStyle w:val="VerbatimChar"/>')], ["Run |"]),
        ([f"<w:del>{create_text_box(create_paragraph('a'))}</w:del>"], []),
        (['<w:r><w:drawing><v:docPr name="a" descr="A cat"/></w:drawing></w:r>'], ["A cat"]),
    ],
)
def test_segments_are_whole_sentences_of_translatable_text(children, expected):
    assert extract_texts(create_docx(create_paragraph(*children)), "docx") == list(expected)


def test_translated_runs_keep_their_formatting_and_get_the_target_language():
    change = f"<w:rPrChange {REVISION}/>"
    body = create_paragraph("the ", create_run("red", f"<w:b/>{change}"), " door")
    output = translate_content(create_docx(body), "docx", uppercase_segments, ("en", "fr"))
    language = '<w:lang w:val="fr"/>'
    expected = create_paragraph(
        create_run("THE ", language),
        create_run("RED", f"<w:b/>{language}{change}"),
        create_run(" DOOR", language),
    )
    assert etree.tostring(read_body(output)) == etree.tostring(read_body(create_docx(expected)))


@pytest.mark.parametrize(
    ("create_content", "message"),
    [
        (lambda: b"\xd0\xcf\x11\xe0", "not a valid Word document"),
        (lambda: create_archive({"a.txt": ""}), r"no \[Content_Types\].xml"),
        (lambda: create_archive({"[Content_Types].xml": "<Types/>"}), "no main document part"),
        (lambda: create_archive({"a": ""}, zipfile.ZIP_BZIP2), "other than Deflate"),
        (lambda: create_docx("<w:p>"), "not a valid Word document"),
        (lambda: create_docx("&a;", '<!DOCTYPE a [<!ENTITY a "b">]>'), "type declaration"),
        (lambda: create_docx("<a/>" * MAX_XML_NODES), "XML tags and attributes"),
        (lambda: create_docx(" " * 51_000_000), "expands to more than 200 times"),
        (lambda: create_archive({f"{n:5000}": "" for n in range(500)}), "zip directory"),
    ],
)
def test_invalid_or_oversized_package_is_rejected(create_content, message):
    with pytest.raises(UserError, match=message):
        translate_content(create_content(), "docx", list)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice Writer")
def test_libreoffice_reads_the_translation_of_every_story(tmp_path):
    link = TEMPLATES[0].format(create_run("link"))
    insertion = TEMPLATES[1].format(create_run("new"))
    document = create_docx(
        create_paragraph(
            "a ", create_run("bold ", "<w:b/>"), link, " &lt;b&gt;", FOOTNOTE_REFERENCE
        )
        + create_paragraph("the ", DELETION, insertion, create_text_box(create_paragraph("box")))
        + f"<w:tbl><w:tr><w:tc>{create_paragraph('cell')}</w:tc></w:tr></w:tbl><w:p/><w:sectPr>"
        '<w:headerReference w:type="default" r:id="header"/>'
        '<w:footerReference w:type="default" r:id="footer"/></w:sectPr>',
        header=create_paragraph("header"),
        footer=create_paragraph("page ", PAGE_FIELD, " here"),
        footnotes='<w:footnote w:type="separator" w:id="0"><w:p/></w:footnote>'
        '<w:footnote w:type="continuationSeparator" w:id="1"><w:p/></w:footnote>'
        f'<w:footnote w:id="2">{create_paragraph("note")}</w:footnote>',
    )
    path = tmp_path / "output.docx"
    path.write_bytes(translate_content(document, "docx", uppercase_segments, ("en", "fr")))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "fodt", "--outdir", tmp_path, path]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    root = etree.parse(tmp_path / "output.fodt")
    for space in root.iter("{*}s"):
        space.text = " "
    expected = {
        "header": "HEADER",
        "footer": "PAGE 1 HERE",
        "note-body": "NOTE",
        "table-cell": "CELL",
        "custom-shape": "BOX",
        "a": "LINK",
    }
    texts = {name: "".join(root.find(f".//{{*}}{name}").itertext()).strip() for name in expected}
    assert texts == expected
    text = "".join(root.getroot().itertext())
    assert "A BOLD LINK <B>" in text and "old" in text
    assert len(root.findall(".//{*}changed-region")) == 2


@pytest.mark.parametrize(
    ("languages", "value", "attribute"), [(("en", "ar"), "1", "bidi"), (("ar", "en"), "0", "val")]
)
def test_text_direction_becomes_that_of_the_target(languages, value, attribute):
    properties = '<w:pPr><w:keepNext/><w:jc w:val="center"/></w:pPr>'
    content = create_docx(create_paragraph(properties, create_run("a", "<w:b/><w:lang/>")))
    output = translate_content(content, "docx", uppercase_segments, languages)
    with zipfile.ZipFile(io.BytesIO(output)) as archive:
        assert (
            f'<w:pPr><w:keepNext/><w:bidi w:val="{value}"/><w:jc w:val="center"/></w:pPr><w:r>'
            f'<w:rPr><w:b/><w:rtl w:val="{value}"/><w:lang w:{attribute}="{languages[1]}"/></w:rPr>'
        ) in archive.read("word/document.xml").decode()
