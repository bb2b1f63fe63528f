"""Fake translators and a seeded text generator for the HTML, Markdown and Word tests."""

import random
from pathlib import Path

from nmt_core.formats.documents import (
    DocumentSource,
    parse_document,
    select_format,
    translate_by_format,
)
from nmt_core.text.inline_codes import CODE_MARKER, CodeKind, Segment, compute_nesting

WORDS = ("red", "house", "The", "café", "日本語", "it's", "end.", "(a)", "😀x", "42", "100%")
SYNTAX = (
    *("<b>", "</p>", "<script>", "<!--", "-->", "&amp;", "&#60;", "&", "<", ">", '"', "'", "]]>"),
    *("*", "**", "_", "__", "`", "```", "~~", "~~~", "$", "$$", "|", "\\", "!", "#", "{#id}", ":"),
    *("[", "]", "[x](y)", "[ref]", "[ ]", "[^1]", "(z)", "-", "---", "===", "+", "1.", "2)", "\n"),
    *("\n\n", "    ", "\t", "\0", "\x1b", "<w:br/>", "<https://example.org>", "word", "é"),
)


def translate_content(content, format_name, translator, languages=(None, None), encoding=None):
    source = DocumentSource(content, Path(f"input.{format_name}"), encoding, languages)
    document = parse_document(source, format_name)
    translations = translate_by_format(
        document.extract_segments(), format_name, translator, languages[1]
    )
    return document.merge_translations(translations)


def fill_document(path, translator, model_languages=(None, None)):
    return translate_content(path.read_bytes(), select_format(path), translator, model_languages)


def extract_texts(content, format_name):
    """Return the text of each segment, with `|` for each inline code."""
    source = DocumentSource(content, Path("document"), None, ("en", "fr"))
    segments = parse_document(source, format_name).extract_segments()
    return [segment.text.replace(CODE_MARKER, "|") for segment in segments]


def uppercase_segments(segments):
    return [Segment(segment.text.upper(), segment.inline_codes) for segment in segments]


def create_hostile_translator(seed):
    """Return a translator that writes markup syntax as text, and shuffles sibling codes."""
    generator = random.Random(seed)

    def create_text():
        return "".join(generator.choices((*SYNTAX, *" " * 12), k=generator.randrange(4)))

    def translate_codes(codes, partners, start, end):
        siblings = []
        while start < end:
            last = partners.get(start, start)
            inner = translate_codes(codes, partners, start + 1, last) if last > start else []
            siblings.append([codes[start], *inner, codes[last]] if inner else [codes[start]])
            start = last + 1
        if all(len(each) > 1 or each[0].kind is CodeKind.STANDALONE for each in siblings):
            generator.shuffle(siblings)
        parts = [part for each in siblings for part in (*each, create_text())]
        return [create_text(), *(parts or [generator.choice(WORDS), create_text()])]

    def translate_segment(segment):
        codes = segment.inline_codes
        partners = compute_nesting(codes).partners
        return Segment.from_parts(translate_codes(codes, partners, 0, len(codes)))

    return lambda segments: list(map(translate_segment, segments))


def generate_words(generator):
    return " ".join(generator.choices(WORDS, k=generator.randint(1, 3)))
