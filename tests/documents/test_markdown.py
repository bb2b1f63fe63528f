import random
from collections import Counter

import pytest
from markdown_it import MarkdownIt

from nmt_core.errors import UserError
from nmt_core.formats.markdown_document import MAX_MARKDOWN_BYTES
from nmt_core.text.inline_codes import Segment
from tests.documents.markup_translators import (
    create_hostile_translator,
    extract_texts,
    generate_words,
    translate_content,
    uppercase_segments,
)
from tests.translation.doubles import make_scripted_translator

INLINE_TEMPLATES = (
    *("*{}*", "**{}**", "_{}_", "~~{}~~", '[{}](/url "title")', "![{}](a.png)", "[{}][ref]"),
    *("`a * b` {}", "[ref] {}", "[ref][] {}", "<https://example.org> {}", r"\* &amp; {}"),
    *("<b>{}</b>", "<kbd>Tab</kbd> {}", '{} <img alt="a cat" src=b>'),
)
BLOCK_TEMPLATES = (
    *("{}\n{}", "# {}\n## {} ##", "{}\n===\n{}", "- {}\n  {}", "1. {}\n   - {}", "> {}\n> {}"),
    *("{}  \n{}", "| {} | b |\n|---|:-:|\n| c | {} |", "{}\n```sh\n*a*\n```\n{}", "> - {}\\\n{}"),
    "<div align=center>\n<i>some</i> text\n</div>\n\n{}\n\n    code\n\n{}",
)


def generate_inline(generator):
    return " ".join(
        generator.choice((*INLINE_TEMPLATES, *["{}"] * 10)).format(generate_words(generator))
        for _ in range(generator.randint(1, 4))
    )


def generate_document(seed):
    generator = random.Random(seed)
    blocks = [
        template.format(generate_inline(generator), generate_inline(generator))
        for template in generator.choices(BLOCK_TEMPLATES, k=3)
    ]
    text = "\n\n".join([*blocks, "[ref]: /reference\n"])
    return text.replace("\n", generator.choice(["\n", "\r\n"])).encode()


def describe_structure(content):
    """Return the blocks and their inline markup, as a parser other than the product's sees them."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return [
        (
            block.type,
            block.content if block.type in {"fence", "code_block"} else None,
            Counter(
                (
                    each.type,
                    each.level,
                    str(each.attrs),
                    each.type == "code_inline" and each.content,
                )
                for each in block.children or []
                if each.type not in {"text", "softbreak"}
            ),
        )
        for block in parser.parse(content.decode())
    ]


def test_generated_documents_keep_their_structure(caplog):
    for seed in range(100):
        document = generate_document(seed)
        assert translate_content(document, "markdown", list) == document
        output = translate_content(document, "markdown", create_hostile_translator(seed))
        assert output != document
        assert describe_structure(output) == describe_structure(document), seed
    assert not caplog.records


def test_pipeline_output_keeps_the_structure():
    translator = make_scripted_translator(lambda text: " ".join(text.split()[::-1]))
    for document in map(generate_document, range(10)):
        output = translate_content(document, "markdown", translator.translate_segments)
        assert output != document
        assert describe_structure(output) == describe_structure(document)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("> Open the\n> **red** `door`.", ["Open the |red| |."]),
        ("a  \nb\\\nc", ["a", "b", "c"]),
        ("---\ntitle: a\n---\nb\n\n---\nc\n\n---\n", ["b", "c"]),
        ("+++\ntitle = 'a'\n+++\nb", ["b"]),
        ("See ![a *cat*](b.png) here", ["See | here", "a |cat|"]),
        ("<div translate=no>\n\na\n\n</div>\n\nb", ["b"]),
        ("Use the <code> tag\n\nb", ["Use the", "b"]),
        ("> <p>a\n> b</p>", ["a b"]),
        (":::tip\na {{ b_c }} $x_1$\n:::\n\n> [!NOTE]\n> d", ["a | |", "d"]),
        ('!!! note "a"\n    b\n\nc\n: d', ["b", "c", "d"]),
        ("[![a](b)](c) [![d](e)](f)", ["a", "d"]),
    ],
)
def test_segments_are_whole_sentences_of_translatable_text(document, expected):
    assert extract_texts(document.encode(), "markdown") == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("\ufeff- [x] a\r\n  b\r\n\r\n```\r\nc\r\n```", "\ufeff- [x] A B\r\n\r\n```\r\nc\r\n```"),
        ("[é] and [é][]\n\n[é]: /b", "[É][é] AND [É][é]\n\n[é]: /b"),
        ("[a]\n\n![a]\n\n[a]: /b", "[A][a]\n\n![A][a]\n\n[a]: /b"),
        ("a[^n] b\n\n[^n]: c\n    d", "A[^n] B\n\n[^n]: C D"),
        ("| a \\| b | c |\n|-|-|", "| A &#124; B | C |\n|-|-|"),
        ("## 1. a {#b}\n\n1\\. c", "## 1. A {#b}\n\n1\\. C"),
        ("a https://b.org/c_d_ e :f: g@h.org", "A https://b.org/c_d\\_ E :f: g@h.org"),
        ("a_b costs $5 & \\<c\\> \\\\ \\*", "A_B COSTS $5 & &lt;C> \\\\ \\*"),
        ("---\rc: d\r---\ra\r\r    b\r", "---\rc: d\r---\rA\r\r    b\r"),
        ("", ""),
    ],
)
def test_only_text_changes(document, expected):
    assert translate_content(document.encode(), "markdown", uppercase_segments).decode() == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("le", " mot ", "final"), "le _mot_ final"),
        (("le ", "mot", "s"), "le _mot_&#115;"),
        (("# ", "mot", " www.a.org"), "\\# _mot_ www\\.a.org"),
    ],
)
def test_emphasis_survives_its_new_neighbors(texts, expected):
    def translate(segments):
        opening, closing = segments[0].inline_codes
        return [Segment.from_parts([texts[0], opening, texts[1], closing, texts[2]])]

    assert translate_content(b"a _b_ c", "markdown", translate).decode() == expected


def test_paragraph_keeps_its_source_if_markdown_cannot_express_the_translation(caplog):
    def translate(segments):
        first, second = segments
        outer, inner, *closing = second.inline_codes
        nested = Segment.from_parts([outer, inner, "x", *closing])
        return [*uppercase_segments([first]), nested]

    output = translate_content(b"a\n\nb *c *d* e*", "markdown", translate)
    assert output == b"A\n\nb *c *d* e*"
    assert "line 3: not translated" in caplog.text


def test_oversized_document_is_rejected():
    with pytest.raises(UserError, match="2,000,001 bytes, but the limit"):
        translate_content(b" " * (MAX_MARKDOWN_BYTES + 1), "markdown", list)


def test_linked_heading_keeps_its_anchor():
    def append_word(segments):
        return [Segment(f"{each.text} x", each.inline_codes) for each in segments]

    links = "[](#qa-tips) [](#use-1) [](#own) [](https://example.org/#other)\n\n[a]: a.md#use\n"
    content = f'# Q&A: `tips`\n## Use\n\nUse\n---\n# Other\n# <a id="own"></a>Own\n{links}'
    assert translate_content(content.encode(), "markdown", append_word).decode() == (
        '# <a id="qa-tips"></a>Q&A: `tips` x\n## <a id="use"></a>Use x\n\n<a id="use-1"></a>Use x\n'
        f'---\n# Other x\n# <a id="own"></a>Own x\n{links}'
    )
    assert translate_content(content.encode(), "markdown", list).decode() == content


@pytest.mark.parametrize(
    "content",
    ["*a* " * 250_000, "|a" * 999 + "\n" + "|-" * 999 + "\na" * 999],
    ids=["emphasis", "table"],
)
def test_too_many_nodes_are_rejected(content):
    with pytest.raises(UserError, match="lines, delimiters and cells"):
        extract_texts(content.encode(), "markdown")
