import random
import re

import pysubs2
import pytest

from nmt_core.errors import UserError
from nmt_core.text.inline_codes import CODE_MARKER
from tests.documents.message_doubles import (
    create_lookup_translator,
    create_text,
    reverse_words,
    translate_content,
    translate_to_syntax,
    uppercase_segments,
)

CODE = CODE_MARKER


def build_subtitles(*cues, format_name="srt", pause_seconds=0):
    blocks = ["WEBVTT\n"] * (format_name == "vtt")
    for index, text in enumerate(cues):
        start = index * (1 + pause_seconds)
        timing = f"00:00:{start:02},000 --> 00:00:{start + 1:02},000"
        timing = timing.replace(",", ".") if format_name == "vtt" else timing
        blocks.append(f"{index + 1}\n{timing}\n{text}\n")
    return "\n".join(blocks)


@pytest.mark.parametrize(
    ("cues", "translations", "expected"),
    [
        (
            ["<i>I don't know\nwhere he lives.</i>"],
            {"I don't know where he lives.": "Je ne sais pas où il habite."},
            ["<i>Je ne sais pas\noù il habite.</i>"],
        ),
        (
            ["I gave the book to", "Tom yesterday.", "Good."],
            {
                "I gave the book to Tom yesterday.": "Hier, j'ai donné le livre à Tom.",
                "Good.": "Bien.",
            },
            ["Hier, j'ai donné le", "livre à Tom.", "Bien."],
        ),
        (
            ["- Where is he\n- <i>He left.</i>", "{\\an8}[DOOR]\nGo\nTOM: Yes."],
            {"Where is he": "Où", "He left.": "Parti.", "DOOR": "PORTE", "Go": "Va"}
            | {"TOM: Yes.": "TOM : Oui."},
            ["- Où\n- <i>Parti.</i>", "{\\an8}[PORTE]\nVa\nTOM : Oui."],
        ),
        (
            ["Chapter one", "Ask Mr.\nSmith."],
            {"Chapter one": "Chapitre un", "Ask Mr. Smith.": "Demande à Smith."},
            ["Chapitre un", "Demande à\nSmith."],
        ),
        (["<i>Are you</i>\n<i>well?</i>"], {"Are you well?": "Bien ?"}, ["<i>Bien ?</i><i></i>"]),
        (["Thank", "you."], {"Thank you.": "Merci."}, ["Merci.", "Merci."]),
        (["I see\na cat."], {"I see a cat.": "我看见一只猫。"}, ["我看见\n一只猫。"]),
        (["我看见\n一只猫。"], {"我看见一只猫。": "I see a cat."}, ["I see\na cat."]),
        (
            ["I <b>see</b> it", "all the time."],
            {f"I {CODE}see{CODE} it all the time.": f"Je {CODE}le vois bien{CODE}."},
            ["Je <b>le vois</b>", "<b>bien</b>."],
        ),
        (["Text."], {"Text.": "<b>a --> {\\b1}\n\nc"}, ["‹b>a → ｛\\b1} c"]),
    ],
)
def test_sentence_is_translated_whole_and_distributed(cues, translations, expected):
    output = translate_content(
        build_subtitles(*cues), "srt", create_lookup_translator(translations)
    )
    assert output == build_subtitles(*expected)


def test_long_pause_ends_a_sentence():
    content = build_subtitles("a b", "c d.", pause_seconds=5)
    assert translate_content(content, "srt", reverse_words) == content.replace(
        "a b", "b a"
    ).replace("c d.", "d. c")


WEBVTT = """\
WEBVTT - title
Language: {}

STYLE
::cue {{ color: red }}

NOTE a comment
of two lines

intro
00:01.000 --> 00:02.000 align:start line:0
<v Tom>{} &amp; <c.loud>{}</c>!</v>

NOTE another

00:02.000 --> 00:03.000
{}<00:02.500> {}.

00:03.000 --> 00:04.000
thumbnails.jpg#xywh=0,0,1,1
"""


def test_webvtt_keeps_notes_styles_identifiers_and_settings():
    output = translate_content(
        WEBVTT.format("en", *"abcd"), "vtt", uppercase_segments, ("en", "fr")
    )
    assert output == WEBVTT.format("fr", *"ABCD")


def test_srt_with_missing_and_extra_blank_lines():
    template = "1\n0:0:1,0 --> 0:0:2,0\n{}.\n2\n00:00:02.000 -> 00:00:03.000\n\n{}.\n \n{}.\n"
    output = translate_content(template.format(*"abc"), "srt", uppercase_segments)
    assert output == template.format(*"ABC")


def test_legacy_encoding_becomes_utf_8():
    content = build_subtitles("café").encode("cp1252")
    output = translate_content(
        content, "srt", create_lookup_translator({"café": "кафе"}), encoding="cp1252"
    )
    assert output.decode() == build_subtitles("кафе")


@pytest.mark.parametrize("format_name", ["srt", "vtt"])
@pytest.mark.parametrize("seed", range(25))
def test_random_subtitles_keep_their_cues(format_name, seed):
    generator = random.Random(seed)
    templates = ("{}", "{}", "{}.", "- {}?", "<i>{}</i>", "[{}]", "a <b>{}</b> b", "♪ {} ♪")

    def create_line():
        text = create_text(generator).replace("<", "&lt;" if format_name == "vtt" else "≤")
        return generator.choice(templates).format(text)

    cues = ["\n".join(create_line() for _ in range(generator.randint(1, 2))) for _ in range(12)]
    text = build_subtitles(*cues, format_name=format_name)
    encoding = generator.choice(["utf-8", "utf-8-sig", "utf-16"])
    content = text.replace("\n", generator.choice(["\n", "\r\n"])).encode(encoding)
    assert translate_content(content, format_name, list) == content
    expected_times = [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(text)]
    for translate in (reverse_words, translate_to_syntax):
        output = translate_content(content, format_name, translate).decode(encoding)
        output = output.replace("\r\n", "\n")
        events = pysubs2.SSAFile.from_string(output, keep_html_tags=True)
        assert [(event.start, event.end) for event in events] == expected_times
        assert output.count("-->") == len(cues) and output.count("\n\n") == text.count("\n\n")
        for event, cue in zip(events, cues, strict=True):
            assert event.text and event.text.count(r"\N") <= cue.count("\n")
            tags = re.findall(r"< */? *[A-Za-z][^>]*>", event.text)
            assert set(tags) <= {"<i>", "</i>", "<b>", "</b>"}
            assert 2 * sum("/" in tag for tag in tags) == len(tags)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Plain text.\n", "has no cue timing"),
        ("1\n00:01,000 --> soon\nA\n", "line 2, has the invalid"),
    ],
)
def test_invalid_subtitles_are_rejected(content, message):
    with pytest.raises(UserError, match=message):
        translate_content(content, "srt", list)
