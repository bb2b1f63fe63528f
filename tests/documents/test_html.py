import random
from collections import Counter

import pytest
import turbohtml

from nmt_core.errors import UserError
from nmt_core.formats.html_document import MAX_HTML_BYTES, MAX_HTML_TAGS
from tests.documents.markup_translators import (
    create_hostile_translator,
    extract_texts,
    generate_words,
    translate_content,
    uppercase_segments,
)
from tests.translation.doubles import make_scripted_translator

INLINE_TEMPLATES = (
    *("<b>{}</b>", "<I class=x>{}</I >", '<span title="a &quot;b">{}</span>', "{}<br>", "{}\r\n"),
    *("<code>x &lt; y</code>{}", "<img src=a.png alt=cat>{}", "{}<!-- note -->", "{} &amp; &#39;"),
    *("<span translate=no>name</span> {}", "<a href='/x?a=1&b=2'>link</a> {}", "{} < &nbsp;"),
)
BLOCK_TEMPLATES = (
    *("<p>{}</p>\n", "<p>{}", "<ul><li>{}<li>item</ul>", "<table><tr><td>{}<td>cell</table>"),
    *("<div>{}</span></div>", "<script>if (a<b) x = '<p>';</script>{}", "<pre> a\n b</pre>{}"),
)


def generate_inline(generator, depth=2):
    return " ".join(
        generator.choice(INLINE_TEMPLATES).format(generate_inline(generator, depth - 1))
        if depth and generator.random() < 0.5
        else generate_words(generator)
        for _ in range(generator.randint(1, 3))
    )


def generate_page(seed):
    generator = random.Random(seed)
    blocks = (
        each.format(generate_inline(generator)) for each in generator.choices(BLOCK_TEMPLATES, k=4)
    )
    head = generator.choice(["", "\ufeff<!DOCTYPE html>\n<title>A &lt; b</title>"])
    return (head + "".join(blocks)).encode()


def describe_structure(content):
    """Count each element with its ancestors, its attributes and any untranslatable text."""
    return Counter(
        (
            element.tag,
            tuple(getattr(ancestor, "tag", None) for ancestor in element.ancestors),
            str([(k, k in {"alt", "title"} or v) for k, v in element.attrs.items()]),
            (element.tag in {"code", "pre", "script"} or "translate" in element.attrs)
            and element.text,
        )
        for element in turbohtml.parse(content.decode("utf-8-sig")).iter_elements()
    )


def test_generated_pages_keep_their_structure():
    for seed in range(60):
        page = generate_page(seed)
        assert translate_content(page, "html", list, ("en", "fr")) == page
        output = translate_content(page, "html", create_hostile_translator(seed))
        assert output != page
        assert describe_structure(output) == describe_structure(page), seed


def test_pipeline_output_keeps_the_structure():
    translator = make_scripted_translator(lambda text: " ".join(text.split()[::-1]))
    for page in map(generate_page, range(10)):
        output = translate_content(page, "html", translator.translate_segments)
        assert output != page
        assert describe_structure(output) == describe_structure(page)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>\n Open the\r\n <b>red</b> door.\n</p>", ["Open the |red| door."]),
        ("<p><b><img src=a> Run <code>a <i>b</i></code></b><!-- c -->", ["Run |"]),
        ("<a href=a>Home</a> | <a href=b>About us</a>", ["Home", "About us"]),
        ("<p translate=no>a<p>b<ul><li class='x notranslate'>c<li>d</ul>", ["b", "d"]),
        ("<div translate=no>a <b translate=yes>b</b> <img alt=c></div>", ["b"]),
        ("<p><code>a<p>b</code> c", ["c"]),
        ("<html lang=en-GB>Say <i lang=de>hallo</i> <i lang=en>now</i>", ["Say | |now|"]),
        ("<template><p>a<code>b</code></template><noscript>c</noscript>", ["a|", "c"]),
        ("<textarea placeholder=a>b</textarea><svg><style>c</style></svg>", ["a"]),
        ("<input type=submit value=a><input type=submit name=n value=b><input value=c>", ["a"]),
        ("<meta name=description content=a><meta name=robots content=b><link title=c>", ["a"]),
        ("<script/>a</script>b", ["b"]),
        ("<?xml version='1.0'?><script/>a", ["a"]),
        ("Write &amp;eacute; for super<wbr>man", ["Write | for superman"]),
    ],
)
def test_segments_are_whole_sentences_of_translatable_text(page, expected):
    assert extract_texts(page.encode(), "html") == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            "<html lang=en>\r\n<p>\r\n a <a\r\n title='it&#39;s' href=x>b</a>\r\n</p>",
            "<html lang=\"fr\">\r\n<p>\r\n A <a\r\n title='IT&#39;S' href=x>B</a>\r\n</p>",
        ),
        ("a <code title=b>c</code> &lt;d&gt;", 'A <code title="B">c</code> &lt;D&gt;'),
        ('a &amp;eacute; <a href="b', 'A &amp;eacute; <a href="b'),
        ("<b>a <i>b</b> c</i> d", "<b>A <i>B</b> C</i> D"),
        ("", ""),
    ],
)
def test_only_text_and_language_change(page, expected):
    output = translate_content(page.encode(), "html", uppercase_segments, ("en", "fr"))
    assert output.decode() == expected


@pytest.mark.parametrize(
    ("label", "encoding", "expected"),
    [("ISO-8859-1", "cp1252", "“É” &#924;"), ("utf-8", "utf-16", "“É” \u039c")],
)
def test_encoding_is_preserved(label, encoding, expected):
    head = f"<meta charset={label}>"
    output = translate_content(f"{head}“é” µ".encode(encoding), "html", uppercase_segments)
    assert output == (head + expected).encode(encoding)


@pytest.mark.parametrize(
    ("character", "limit", "unit"), [(b" ", MAX_HTML_BYTES, "bytes"), (b"<", MAX_HTML_TAGS, "tags")]
)
def test_oversized_page_is_rejected(character, limit, unit):
    with pytest.raises(UserError, match=f"{limit + 1:,} {unit}, but the limit"):
        translate_content(character * (limit + 1), "html", list)


@pytest.mark.parametrize(
    ("languages", "content", "expected"),
    [
        (("en", "ara"), "<html><p>a", '<html dir="rtl"><p>A'),
        (("en", "he"), "<html lang=en dir=LTR>a", '<html lang="he" dir="rtl">A'),
        (("ar", "en"), "<p dir='rtl'>a<p dir=auto>b", "<p dir='ltr'>A<p dir=auto>B"),
        (("en", "ar"), "<p>a<p translate=no dir=ltr>b", "<p>A<p translate=no dir=ltr>b"),
        (("en", "fr"), "<html><p dir=rtl>a", "<html><p dir=rtl>A"),
    ],
)
def test_text_direction_becomes_that_of_the_target(languages, content, expected):
    output = translate_content(content.encode(), "html", uppercase_segments, languages)
    assert output.decode() == expected


def test_option_submits_its_source_text():
    content = b"<select><option> red\n car<option value=b>blue</option><option>1</select>"
    assert translate_content(content, "html", uppercase_segments) == (
        b'<select><option value="red car"> RED CAR<option value=b>BLUE</option><option>1</select>'
    )
