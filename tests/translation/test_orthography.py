import pytest
from msgspec.structs import replace

from nmt_core import Translator
from nmt_core.text.orthography import Orthography, learn_orthography
from tests.translation.doubles import make_scripted_translator

ORTHOGRAPHY = learn_orthography(["I don't know.", 'He said "no".', "Is it red?"])


@pytest.mark.parametrize(
    ("line", "expected_input", "expected"),
    [
        ("I don’t\u00a0know…", "I don't know.", "I don't know…"),
        ("the cat is small", "The cat is small.", "the cat is small"),
        ("where am i?", "Where am I?", "where am I?"),
        ("THE CAT IS SMALL!", "The cat is small!", "THE CAT IS SMALL!"),
        ("The Cat Is Very Small", "The cat is very small.", "The cat is very small"),
        ("Where is Mr. Red Cat?", "Where is Mr. Red Cat?", "Where is Mr. Red Cat?"),
        ("The cat:", "The cat.", "The cat:"),
        ("iPhone is new.", "iPhone is new.", "iPhone is new."),
        ("OPEN %s", "Open \ufdd0.", "OPEN %s"),
    ],
)
def test_input_is_normalized_and_output_style_is_restored(line, expected_input, expected):
    translator = make_scripted_translator(orthography=ORTHOGRAPHY)
    assert translator.translate([line]) == [expected]
    assert translator.model.engine.source_texts == [expected_input]


@pytest.mark.parametrize("disabled_rules", [(), ("capitals",)])
def test_case_is_normalized_for_corpus_with_lowercase_terms(disabled_rules):
    orthography = learn_orthography(["The cat is small.", "small cat"])
    translator = make_scripted_translator(
        orthography=replace(orthography, disabled_rules=disabled_rules)
    )
    lines = ["THE CAT IS SMALL.", "The Dog Is Very Small.", "small cat"]
    translator.translate(lines)
    expected = (
        lines if disabled_rules else ["The cat is small.", "The dog is very small.", lines[2]]
    )
    assert sorted(translator.model.engine.source_texts) == sorted(expected)


@pytest.mark.parametrize(
    ("line", "expected_input"),
    [("Small cat", "small cat"), ("The cat is small.",) * 2, ("small cat",) * 2],
)
def test_first_word_is_lowercased_if_that_saves_tokens(line, expected_input):
    orthography = learn_orthography(["The cat is small.", "small cat"])
    translator = make_scripted_translator(orthography=orthography)
    assert translator.translate([line]) == [line]
    assert translator.model.engine.source_texts == [expected_input]


def test_unterminated_line_gets_no_exclamation_mark():
    translator = make_scripted_translator(lambda _: "Ouvre !", orthography=ORTHOGRAPHY)
    assert translator.translate(["Open", "Open!"]) == ["Ouvre", "Ouvre !"]


def test_corpus_conventions_are_not_normalized():
    orthography = learn_orthography(["l’eau est “froide”", "Oui…"])
    assert (orthography.capitalizes_sentences, orthography.sentence_terminator) == (False, "")
    assert not orthography.character_replacements.keys() & set("’“”…")
    assert orthography.character_replacements["'"] == "’"
    assert learn_orthography(["你好。", "是吗？"]).sentence_terminator == "。"
    assert make_scripted_translator(orthography=Orthography()).translate(["a “b”"]) == ["a “b”"]


def test_export_applies_corpus_orthography(tiny_run):
    translator = Translator.load(tiny_run / "export")
    cased, lowercase = translator.translate(["The cat is small.", "the cat is small"])
    assert lowercase == cased.lower().removesuffix(".")
