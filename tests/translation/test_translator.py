import re
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt_core.errors import UserError
from nmt_core.text.glossary import Glossary
from nmt_core.text.tokens import PLACEHOLDERS
from nmt_core.translation.translator import MAX_LINE_CHARACTERS, Translator
from tests.translation.doubles import make_scripted_translator

PLACEHOLDER_0, PLACEHOLDER_1 = PLACEHOLDERS[:2]
QUANTITY_0 = PLACEHOLDERS[-1]
ANY_PLACEHOLDER = re.compile(f"[{''.join(PLACEHOLDERS)}]")
SPANS = ["https://a.org/x_(y)?q=1.2", "me@a.org", "%s", "%(n)d", "{name}", "<br/>", "<x/>", "😀"]
SEEDED = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def reverse_words(text):
    return " ".join(text.split()[::-1])


def translate_line(translator, line):
    (text,) = translator.translate([line])
    return text


def test_translate_preserves_line_order_and_blank_lines():
    lines = ["a cat", "", " \t ", "a\u2028dog\x85.\r", "42", "---", "the end"]
    expected = ["A CAT", "", "", "A DOG . ", "42", "---", "THE END"]
    assert make_scripted_translator(str.upper).translate(iter(lines)) == expected


def test_single_string_is_one_line():
    assert make_scripted_translator(str.upper).translate("a cat") == ["A CAT"]


def test_sentences_are_translated_separately_with_spacing_preserved():
    translator = make_scripted_translator(str.upper)
    assert translate_line(translator, "  Mr. Tom sees.   Does he?\tYes!\r\nNo ") == (
        "  MR. TOM SEES.   DOES HE?\tYES!\r\nNO "
    )
    assert translator.model.engine.source_texts == ["Mr. Tom sees.", "Does he?", "Yes!", "No"]


def test_space_is_inserted_between_sentences_from_unspaced_script():
    assert (
        translate_line(
            make_scripted_translator(lambda _: "Yes.", kind="character"), "你好。我很好。"
        )
        == "Yes. Yes."
    )


def test_long_sentence_is_split_at_comma_and_joined():
    translator = make_scripted_translator(
        lambda text: text.capitalize().rstrip(",.") + ".", max_source_length=13
    )
    line = "The cat sees the dog and the small house, but my sister does not want the red car."
    assert translate_line(translator, line) == line
    assert [part.split()[0] for part in translator.model.engine.source_texts] == ["The", "but"]


@pytest.mark.parametrize(
    "unit", ["the cat ", "x", "It is. ", "%s a", "<b>a ", "{", "!", "a.", "a@", "1,a"]
)
def test_long_line_is_split_into_short_inputs(unit):
    translator = make_scripted_translator()
    line = unit * (100_000 // len(unit))
    assert translate_line(translator, line).replace(" ", "") == line.replace(" ", "")
    assert max(map(len, translator.model.engine.source_texts), default=0) < 400


def test_line_over_limit_is_rejected_before_search():
    translator = make_scripted_translator()
    with pytest.raises(UserError, match=r"Line 2 .* 1,000,000"):
        translator.translate(["a cat", "a" * (MAX_LINE_CHARACTERS + 1)])
    assert not translator.model.engine.source_texts


@pytest.mark.parametrize(
    "span",
    [s for s in SPANS if s not in ("<br/>", "%(n)d")] + ["<EOS>", "Привет мир", PLACEHOLDER_0],
)
def test_span_is_masked_and_restored_at_placeholder(span):
    translator = make_scripted_translator(reverse_words)
    assert translate_line(translator, f"Tom sees {span} here") == f"here {span} sees Tom"
    assert translator.model.engine.source_texts == [f"Tom sees {PLACEHOLDER_0} here"]


@pytest.mark.parametrize("has_attention", [True, False])
def test_missing_placeholder_is_reinserted(has_attention):
    translator = make_scripted_translator(
        lambda text: text.replace(PLACEHOLDER_0, ""), has_attention=has_attention
    )
    assert (
        translate_line(translator, "Tom sees {name} and the dog.") == "Tom sees {name} and the dog."
    )


def test_missing_placeholder_is_inserted_before_final_punctuation():
    assert (
        translate_line(make_scripted_translator(lambda _: "Tom voit!"), "Tom sees the cat and %s.")
        == "Tom voit %s!"
    )


def test_opening_tag_excludes_preceding_comma():
    translator = make_scripted_translator(lambda _: "Tom, voit", has_attention=False)
    assert translate_line(translator, "Tom <b>my cat sees</b>") == "Tom, <b>voit</b>"


def test_leading_and_trailing_emoji_do_not_move():
    assert (
        translate_line(make_scripted_translator(reverse_words), "✅ Tom sees 😀 😀")
        == "✅ sees Tom 😀 😀"
    )


def test_spans_are_adjacent_only_if_adjacent_in_source():
    translator = make_scripted_translator(lambda _: f"Voir {PLACEHOLDER_0}{PLACEHOLDER_1}")
    assert translator.translate(["See %s or %x", "See %s%x"]) == ["Voir %s %x", "Voir %s%x"]


def test_duplicate_or_unassigned_placeholder_is_removed():
    translator = make_scripted_translator(
        lambda _: f"Tom {PLACEHOLDER_0} voit {PLACEHOLDER_0} {PLACEHOLDER_1}."
    )
    assert translate_line(translator, "Tom sees %s.") == "Tom %s voit."


@pytest.mark.parametrize("kind", ["word", "character"])
def test_model_without_placeholder_support_gets_no_placeholders(kind):
    translator = make_scripted_translator(kind=kind)
    assert translate_line(translator, "Tom sees %s and my dog.") == "Tom sees %s and my dog."
    assert translator.model.engine.source_texts == ["Tom sees and my dog."]


@SEEDED
@given(
    st.lists(st.sampled_from([*SPANS, "Tom", "sees", "the dog.", "Where,", "17"]), max_size=40),
    st.sampled_from(
        [str, reverse_words, lambda text: f"{text} {text}", lambda _: "Non.", lambda _: ""]
    ),
)
def test_each_span_occurs_once_for_any_model_output(words, script):
    text = translate_line(make_scripted_translator(script), " ".join(words))
    assert [text.count(span) for span in SPANS] == [words.count(span) for span in SPANS]
    assert text.count("17") >= words.count("17")
    assert not ANY_PLACEHOLDER.search(text)


@SEEDED
@given(st.text(), st.sampled_from(["subword", "word", "character"]))
def test_any_text_yields_one_line_with_valid_alignment_indices(text, kind):
    line = text.replace("\n", " ")
    [[best]] = make_scripted_translator(reverse_words, kind).translate_in_detail([line])
    assert len(best.text.splitlines()) <= 1
    for source, target in best.alignment:
        assert source < len(line.split()) and target < len(best.text.split())


def test_tags_move_with_enclosed_words():
    translator = make_scripted_translator(reverse_words)
    line = '<p><b>Tom</b> sees <a href="x.org">my <i>red</i></a> car</p><p>a dog</p>'
    assert translate_line(translator, line) == (
        '<p>car <a href="x.org"><i>red</i> my</a> sees <b>Tom</b></p><p>dog a</p>'
    )
    assert sorted(translator.model.engine.source_texts) == ["Tom sees my red car", "a dog"]


markup = st.recursive(
    st.sampled_from(["Tom ", "sees", " the dog. ", "Where is 3 ", "%s", " "]),
    lambda inner: st.builds(
        lambda name, parts: f"<{name}>{''.join(parts)}</{name}>",
        st.sampled_from("bip"),
        st.lists(inner, max_size=4),
    ),
    max_leaves=20,
)


@SEEDED
@given(st.lists(markup, max_size=4), st.sampled_from([str, reverse_words, lambda _: "Non."]))
def test_well_formed_markup_stays_well_formed(parts, script):
    def list_elements(text):
        return sorted(element.tag for element in ElementTree.fromstring(f"<r>{text}</r>").iter())

    line = "".join(parts)
    assert list_elements(
        translate_line(make_scripted_translator(script, max_source_length=10), line)
    ) == list_elements(line)


def test_glossary_term_is_masked_only_on_retry():
    glossary = Glossary([("car", "auto"), ("red car", "bolide"), ("dog", "chien")])
    translator = make_scripted_translator(
        lambda text: text.replace("dog", "chien"), glossary=glossary
    )
    lines = ["Cars see my red car.", "Car", "my dog", "see www.car.org"]
    assert translator.translate(lines) == ["Cars see my bolide.", "Auto", "my chien", lines[3]]
    assert f"my {PLACEHOLDER_0}" not in translator.model.engine.source_texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.txt", "\ufeffdog\tchien\r\n\r\ncat\tchat\r\n"),
        ("terms.tsv", '"dog"\t"chien"\n"cat"\t"chat"'),
        ("terms.csv", "dog,chien\ncat,chat\n"),
        ("terms.csv", "fr;en\nchien;dog\nchat;cat\n"),
    ],
)
def test_glossary_is_read_from_delimited_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    glossary = tmp_path / name
    assert (
        translate_line(make_scripted_translator(glossary=glossary), "a dog, a cat")
        == "a chien, a chat"
    )


def test_repetition_is_collapsed_unless_source_repeats():
    translator = make_scripted_translator(lambda _: "Tom voit" + " le chat" * 9)
    assert translate_line(translator, "Tom sees the cat") == "Tom voit le chat"
    assert translate_line(translator, "the cat the cat the cat the cat").count("chat") == 9


def test_short_repetition_in_long_sentence_is_collapsed():
    rest = "voit le chat et ma soeur veut une grande maison rouge"
    assert (
        translate_line(make_scripted_translator(lambda _: f"Tom Tom Tom Tom {rest}"), "Tom sees")
        == f"Tom {rest}"
    )


def test_truncation_logs_warning(caplog, monkeypatch):
    monkeypatch.setattr("nmt_core.translation.translator.log.handlers", [caplog.handler])
    make_scripted_translator(is_truncated=True).translate(["", "a cat", "a dog"])
    assert "Line 2 and 1 more" in caplog.text


def test_n_best_joins_sentences_rank_by_rank():
    translator = make_scripted_translator(
        lambda text: [text, text.upper()] if "cat" in text else [text]
    )
    [candidates] = translator.translate_in_detail(["A cat. A dog."], n_best=3)
    assert [each[:2] for each in candidates] == [("A cat. A dog.", -1.0), ("A CAT. A dog.", -1.5)]


def test_alignment_indices_refer_to_whole_line():
    [[best]] = make_scripted_translator(reverse_words).translate_in_detail(
        ["Tom sees {name}\nHugo <b>likes</b> hats"]
    )
    assert best.text == "{name} sees Tom\nhats <b>likes</b> Hugo"
    assert best.alignment == [(2, 0), (1, 1), (0, 2), (5, 3), (4, 4), (3, 5)]
    assert "{name}" in best.maps[0].source and len(best.maps) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"beams": 2}, "beams is not"), ({"beam": 0}, "--beam cannot"), ({"n_best": 6}, "--n-best")],
)
def test_translate_rejects_invalid_search_options(options, message):
    with pytest.raises(UserError, match=message):
        make_scripted_translator().translate(["a cat"], **options)


def test_duplicate_sentence_is_searched_once():
    translator = make_scripted_translator()
    lines = ["The cat is small.", "The dog is big.", "The cat is small."]
    assert translator.translate(lines) == lines
    assert translator.model.engine.source_texts == lines[:2]


def test_load_accepts_glossary_mapping():
    translator = Translator.load(glossary={"car": "bolide"})
    assert "bolide" in translate_line(translator, "I like my car.")


@pytest.mark.parametrize("glossary", [{"dog": 1}, {" ": "chien"}, {"dog": ""}, [1]])
def test_invalid_glossary_is_rejected(glossary):
    with pytest.raises(UserError, match=r"glossary (maps|has the type int)"):
        make_scripted_translator(glossary=glossary)
