"""Unknown punctuation and names are masked in the model input, and restored in the output."""

import unicodedata
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_core import Translator
from nmt_core.text.glossary import Glossary
from nmt_core.text.names import learn_known_words
from nmt_core.text.orthography import Orthography, learn_known_punctuation
from nmt_core.text.punctuation import PunctuationSpans, find_unknown_punctuation
from tests.translation.doubles import learn_test_tokenizers, make_scripted_translator
from tests.translation.test_translator import (
    PLACEHOLDER_0,
    PLACEHOLDER_1,
    QUANTITY_0,
    SEEDED,
    reverse_words,
    translate_line,
)

ORTHOGRAPHY = Orthography(
    character_replacements={"’": "'", "—": "-"},
    known_punctuation=learn_known_punctuation(["Well, isn't it well-made?", "Yes."], stride=1),
    known_words="switzerland",
)


def get_model_inputs(line, orthography=ORTHOGRAPHY):
    translator = make_scripted_translator(orthography=orthography)
    assert translate_line(translator, line) == line
    return translator.model.engine.source_texts


@pytest.mark.parametrize(
    ("line", "expected_inputs"),
    [
        *[
            (f"{mark} the cat", ["the cat"])
            for mark in ("-", "•", "##", "2)", "12)", "(a)", "- [x]")
        ],
        ("the cat :)", ["the cat"]),
        ("the cat: the dog | the car", ["the cat", "the dog", "the car"]),
        ("the cat &amp; the dog", ["the cat", "the dog"]),
        ("the cat.</i>", [f"the cat.{PLACEHOLDER_0}"]),
        ("the cat—the dog", ["the cat", "the dog"]),
        ('"the cat sees', ["the cat sees"]),
        ('the (**big**) cat sees "my dog".', ["the big cat sees my dog."]),
        ("see [the cat](https://a.org/b), Tom", ["see the cat, Tom"]),
        ("see <b>the cat</b>, Tom", ["see the cat, Tom"]),
        *[
            (f"see {word}, Tom", [f"see {PLACEHOLDER_0}, Tom"])
            for word in ("#topic", "read_me.txt", "C++", "f(x)", "{a}/{b}")
        ],
        ("the cats' car at 7:45", [f"the cats' car at {PLACEHOLDER_0}"]),
    ],
)
def test_unknown_punctuation_is_masked(line, expected_inputs):
    assert get_model_inputs(line) == expected_inputs


def test_escaped_conjunction_ends_a_sentence_without_the_punctuation_rule():
    translator = make_scripted_translator(orthography=Orthography())
    assert translator.translate(["Tom &amp; Mary"]) == ["Tom &amp; Mary"]
    assert translator.model.engine.source_texts == ["Tom", "Mary"]


def test_punctuation_is_masked_only_in_unknown_patterns():
    orthography = Orthography(
        known_punctuation=learn_known_punctuation(["- a cat (big): 5%"], stride=1)
    )
    assert get_model_inputs("- the (big) cat: 10%", orthography) == [
        f"- the (big) cat: {QUANTITY_0}%"
    ]
    assert get_model_inputs("the cat:dog", orthography) == [f"the {PLACEHOLDER_0}"]


def test_punctuation_is_known_above_absolute_sentence_count():
    sample = ["Go!"] * 10 + ["Go."] * 4990
    assert [learn_known_punctuation(sample, stride) for stride in (1, 100)] == [(".",), ("!", ".")]


def test_punctuation_does_not_attach_to_unspaced_script():
    assert find_unknown_punctuation("你好＃世界（很大）", (), {}) == PunctuationSpans(
        [(5, 8)], [(2, 3)], []
    )


def test_brackets_move_with_enclosed_words():
    assert (
        translate_line(
            make_scripted_translator(reverse_words, orthography=ORTHOGRAPHY), "Tom (my dog) sees"
        )
        == "sees (dog my) Tom"
    )


@pytest.mark.parametrize("script", [reverse_words, lambda _: "Tom voit le chat"])
def test_enclosing_punctuation_moves_with_placeholder(script):
    text = translate_line(
        make_scripted_translator(script, orthography=ORTHOGRAPHY), 'Tom sees "<b>%s</b>" here'
    )
    assert '"<b>%s</b>"' in text


def test_retry_preserves_multi_sentence_quotation():
    translator = make_scripted_translator(orthography=ORTHOGRAPHY, glossary={"big": "gros"})
    line = 'Tom sees "the big cats. The dog" sees.'
    assert translate_line(translator, line) == line.replace("big", "gros")
    assert translator.model.engine.source_texts[-1] == f"Tom sees the {PLACEHOLDER_0} cats."


@pytest.mark.parametrize("name", ["Siobhan", "Prof. Jean-Luc Picard", "NASA", "iPhone", "Zoë"])
def test_unknown_name_is_copied(name):
    assert get_model_inputs(f"Tom sees {name}'s cat") == [f"Tom sees {PLACEHOLDER_0}'s cat"]


def test_sentence_initial_word_with_known_stem_is_not_masked():
    expected_inputs = get_model_inputs("Switzers see Switzers here. Friendships end. Siobhan sees.")
    assert set(expected_inputs) == {
        f"Switzers see {PLACEHOLDER_0} here.",
        "Friendships end.",
        f"{PLACEHOLDER_0} sees.",
    }


def test_name_next_to_placeholder_is_copied():
    assert get_model_inputs("Tom sees Siobhan %s") == [f"Tom sees {PLACEHOLDER_0} {PLACEHOLDER_1}"]


@pytest.mark.parametrize("word", ["Switzerland", "SWITZERLAND", "Switzer\xadland", "Cat"])
def test_known_word_is_not_masked(word):
    assert get_model_inputs(f"Tom sees {word}") == [f"Tom sees {word}"]


def test_glossary_takes_precedence_over_copying():
    glossary = Glossary([("Siobhan", "Chivonne"), ("R&D", "recherche"), ("мир", "paix")])
    translator = make_scripted_translator(orthography=ORTHOGRAPHY, glossary=glossary)
    assert (
        translate_line(translator, "Siobhan sees R&D and мир") == "Chivonne sees recherche and paix"
    )


def test_name_masking_requires_copied_names_in_corpus():
    tokenizer = learn_test_tokenizers("subword").source
    english = "Zelda visits Switzerland.\nOrson visits Bruges.\nQuentin visits the quay."
    french = "Zelda visite la Suisse.\nOrson visite Bruges.\nQuentin visite le quai."
    russian = "Зельда посещает Швейцарию.\nОрсон посещает Брюгге.\nКвентин посещает причал."
    english += "".join(f"\nOrson visits Switzerland ({year})." for year in range(4))
    french += "\nOrson visite la Suisse." * 4
    assert learn_known_words(english, french, tokenizer) == "switzerland visits"
    assert learn_known_words(english, russian, tokenizer) is None


def test_merge_with_base_unites_known_punctuation_and_words():
    tuned = Orthography(known_punctuation=(":",), known_words="vaccine")
    assert tuned.merge_with_base(
        Orthography(known_punctuation=("?",), known_words="zebra")
    ) == Orthography(known_punctuation=(":", "?"), known_words="vaccine zebra")
    assert tuned.merge_with_base(Orthography()) == Orthography()


UNKNOWN_PUNCTUATION = list('()[]*"#|:/•')
text_parts = st.lists(
    st.sampled_from([*UNKNOWN_PUNCTUATION, " ", " ", "cat", "Zelda", "3", ". ", "%s", "😀"])
)
scripts = st.sampled_from([str, reverse_words, lambda _: "Non.", lambda text: f"{text} {text}"])


@SEEDED
@given(text_parts, scripts)
def test_unknown_punctuation_is_preserved_for_any_model_output(parts, script):
    def count_punctuation(text):
        return Counter(character for character in text if character in UNKNOWN_PUNCTUATION)

    line = "".join(parts)
    text = translate_line(
        make_scripted_translator(script, orthography=ORTHOGRAPHY, max_source_length=10), line
    )
    assert count_punctuation(text) == count_punctuation(line)
    assert text.count("Zelda") >= line.split().count("Zelda")
    assert "Cn" not in map(unicodedata.category, text)


@SEEDED
@given(text_parts, text_parts, text_parts, text_parts, scripts)
def test_markup_mixed_with_brackets_stays_well_formed(first, second, third, fourth, script):
    line = "{}<b>{}<i>{}</i>{}</b>".format(*map("".join, (first, second, third, fourth)))
    root = ElementTree.fromstring(
        f"<r>{translate_line(make_scripted_translator(script, orthography=ORTHOGRAPHY), line)}</r>"
    )
    assert sorted(element.tag for element in root.iter()) == ["b", "i", "r"]


@pytest.mark.parametrize("unit", ["(a ", "(a) ", "*", "a_", "Zelda ", "[a](", "#a ", "- "])
def test_long_line_of_punctuation_is_preserved(unit):
    line = unit * (30_000 // len(unit))
    assert sorted(
        translate_line(make_scripted_translator(orthography=ORTHOGRAPHY), line).replace(" ", "")
    ) == sorted(line.replace(" ", ""))


def test_trained_run_masks_unknown_punctuation(tiny_run):
    plain, list_item = Translator.load(tiny_run).translate(
        ["The cat is small.", "- The cat is small."]
    )
    assert list_item == f"- {plain}"


def test_built_in_model_preserves_markdown_emphasis():
    line = "- My name is **Siobhan**."
    assert Translator.load().translate(line)[0].endswith(" **Siobhan**.")
