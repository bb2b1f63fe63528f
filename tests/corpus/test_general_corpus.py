from random import Random

from num2words import num2words

from tools.general_corpus import NUMBERS, select_rare_word_pairs, substitute_number_words


def test_selection_prefers_rare_words_that_can_be_learned():
    common = [("the motion is adopted", "la motion est adoptée")] * 20_000
    rare = [("wolves roam northern forests", "les loups hantent les forêts")] * 10
    unique = [("xylem phloem cambium lignin", "xylème phloème cambium lignine")]
    loose = [("wolves roam northern forests", "des loups")]
    selected = select_rare_word_pairs([*common, *rare, *unique, *loose], 8, Random(0))
    assert selected == rare[:8]


def test_number_word_is_substituted_on_both_sides():
    pairs = [
        ("I have twenty-two cats.", "J'ai vingt-deux chats."),
        ("Wait two weeks.", "Attends quinze jours."),
        ("Two and two are four.", "Deux et deux font quatre."),
    ]
    expected = {
        (f"I have {num2words(number)} cats.", f"J'ai {num2words(number, lang='fr')} chats.")
        for number in NUMBERS
    }
    assert set(substitute_number_words(pairs, 2000, Random(0))) == expected
