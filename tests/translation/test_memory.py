import random

import pytest

from nmt_core.errors import UserError
from nmt_core.text.inline_codes import CodeKind, InlineCode, Segment
from nmt_core.translation.memory import FuzzyMatch, TranslationMemory
from nmt_core.translation.memory_loading import load_memories
from tests.translation.doubles import make_scripted_translator


@pytest.mark.parametrize(
    ("source", "target", "query", "expected"),
    [
        ("Save", "Enregistrer", "Save", "Enregistrer"),
        ("Save", "Enregistrer", " Save\n", " Enregistrer\n"),
        ("Save", "Enregistrer", "save", None),
        ("Save it", "Garde\n  ça", "Save  it", "Garde ça"),
        ("caf\u00e9", "bar", "cafe\u0301", "bar"),
        ("Save", "<g1>Enregistrer</g1>", "Save", "Enregistrer"),
        ("Page 1 of 5", "Sur 5, page 1", "Page 2 of 7", "Sur 7, page 2"),
        ("Add 2.5 kg", "Ajoutez 2,5 kg", "Add 1,250.5 kg", "Ajoutez 1\u202f250,5 kg"),
        ("Version 1.2", "Édition 1.2", "Version 3.14", "Édition 3.14"),
        ("Take 2 of 8", "Prenez-en deux sur 8", "Take 2 of 9", "Prenez-en deux sur 9"),
        ("Take 2 of 8", "Prenez-en deux sur 8", "Take 3 of 8", None),
        ("2 of 2", "2 sur 2", "3 of 4", None),
        ("On May 1", "Le 1er mai", "On May 2", None),
        ("0 files", "0 fichier", "5 files", None),
        ("{a} sees {b}", "{b} est vu par {a}", "%(x)s sees {y}", "{y} est vu par %(x)s"),
        ("%s and %s", "%s et %s", "{a} and {b}", "{a} et {b}"),
        ("Hi {a}", "Salut", "Hi {b}", None),
        ("Hi {a}", "Salut {a}", "Hi 5", None),
        (
            "A <g1>red</g1> car",
            "Une auto <g1>rouge</g1>",
            "A <b>red</b> car",
            "Une auto <b>rouge</b>",
        ),
    ],
)
def test_match_is_returned_with_its_variables_substituted(source, target, query, expected):
    assert TranslationMemory([(source, target)], ("en", "fr")).find_translation(query) == expected


def test_number_is_not_substituted_into_another_plural_form():
    pairs = [("2 files", "2 файла"), ("5 files", "5 файлов")]
    memory = TranslationMemory(pairs, ("en", "ru"))
    assert list(map(memory.find_translation, ["23 files", "11 files", "21 files"])) == [
        "23 файла",
        "11 файлов",
        None,
    ]


def test_inline_codes_replace_stored_tags():
    opening, closing = InlineCode("[", CodeKind.OPENING, 0), InlineCode("]", CodeKind.CLOSING, 0)
    memory = TranslationMemory([("<g1>red</g1> car", "auto <g1>rouge</g1>")])
    match = memory.find_segment(Segment.from_parts([opening, "red", closing, " car"]))
    assert match == Segment.from_parts(["auto ", opening, "rouge", closing])


def test_substitution_follows_any_order_of_the_stored_target():
    generator = random.Random(0)
    for _ in range(200):
        forms = generator.choices(["{}", "{{v{}}}", "%(v{})s", "<x{}/>"], k=generator.randint(1, 5))
        old, new = (
            list(map(str.format, forms, generator.sample(range(2, 900), len(forms)), strict=True))
            for _ in "ab"
        )
        order = generator.sample(range(len(forms)), len(forms))
        (source, target), (query, expected) = (
            (" and ".join(values), " et ".join(values[index] for index in order))
            for values in (old, new)
        )
        assert TranslationMemory([(source, target)]).find_translation(query) == expected


def test_fuzzy_match_is_the_most_similar_source():
    memory = TranslationMemory([("Open a file", "A"), ("Open the door", "B")])
    assert memory.find_fuzzy_match("Open the doors") == FuzzyMatch("Open the door", "B", 1 - 1 / 14)
    assert memory.find_fuzzy_match("Something else") is None


def test_stored_lines_and_sentences_do_not_reach_the_model():
    long_sentence = "We see " + "a big dog and " * 20 + "a cat."
    memory = {"Tom has 3 cats.": "Trois: 3.", long_sentence: "Long.", "a.org": "a.fr"}
    translator = make_scripted_translator(str.upper, memory=memory)
    lines = ["Tom has 4 cats.", "", f"Go away. {long_sentence} Tom has 5 cats.", "a.org"]
    assert translator.translate(lines) == ["Trois: 4.", "", "GO AWAY. Long. Trois: 5.", "a.fr"]
    assert translator.model.engine.source_texts == ["Go away."]
    assert translator.translate_in_detail(lines[0])[0][0].confidence == 1


def test_files_are_read_in_each_direction_and_later_ones_take_precedence(tmp_path):
    first, second, unlabeled = (tmp_path / name for name in ("a.csv", "b.jsonl", "c.tsv"))
    first.write_text("fr,en\nchat,cat\nchien,dog\n")
    second.write_text('{"en": "dog", "fr": "toutou"}\n')
    unlabeled.write_text("The dog sleeps.\tLe chien dort.\n")
    directions = [("en", "fr-CA"), ("fr", "en"), ("en", "de")]
    forward, backward, other = load_memories([first, second], directions).values()
    assert list(map(forward.find_translation, ["cat", "dog"])) == ["chat", "toutou"]
    assert (backward.find_translation("chien"), len(other)) == ("dog", 0)
    assert len(load_memories(unlabeled, directions[:1])[directions[0]]) == 1
    with pytest.raises(UserError, match="names no languages"):
        load_memories(unlabeled, directions)
    with pytest.raises(UserError, match=r"--memory .*a\.csv"):
        load_memories(first, [("en", "de")])
    with pytest.raises(UserError, match="type int"):
        load_memories(3, directions)
