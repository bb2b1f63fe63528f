"""Glossary terms as search constraints, and the fallback to masking."""

import pytest

from nmt_core.decoding.term_automaton import Context
from nmt_core.translation.terminology import ELISION_PENALTY, INFLECTION_PENALTY
from nmt_core.translation.translator import Translator
from tests.translation.doubles import make_scripted_translator


def record_constraints(line, glossary, output, **options):
    """Return the model, and the constraints that follow the unconstrained translation `output`."""
    model, rows = make_scripted_translator(lambda _: output).model, []
    search = model.engine.search

    def record_search(sources, *arguments, terms=()):
        rows.extend(terms)
        return search(sources, *arguments)

    model.engine.search, model.engine.enforces_terms = record_search, True
    Translator(model, glossary, **options).translate(line)
    return model, rows


def get_penalties(model, term, context):
    forms = sorted(term.forms, key=lambda form: -form.penalty)
    decode = model.tokenizers.target.decode
    return {decode(form.token_ids): form.penalty for form in forms if form.context == context}


@pytest.mark.parametrize(
    ("line", "output", "options"),
    [
        ("Tom sees a cat.", "Tom voit un chat.", {}),
        ("The car is big.", "La voiture est grande.", {}),
        ("Big!", "Gros !", {}),
        ("The car is big.", "La voiture est grosse.", {"temperature": 1.0}),
    ],
    ids=["no term", "inflected", "only a term", "sampling"],
)
def test_constrained_search_is_skipped(line, output, options):
    assert record_constraints(line, {"big": "grand"}, output, **options)[1] == []


def test_term_has_its_source_tokens_and_elision():
    glossary = {"car": "auto", "dog": "toutou"}
    model, (row,) = record_constraints("My <b>car</b> sees the dog.", glossary, "Rien.")
    (source,) = model.tokenizers.source.encode(["My car sees the dog."])
    words = [model.tokenizers.source.decode(source[i] for i in t.source_indices) for t in row.terms]
    assert words == ["car", "dog"]
    penalties = [
        get_penalties(model, term, context)[glossary[word]]
        for term, word in zip(row.terms, words, strict=True)
        for context in (Context.ELIDABLE_WORD, Context.APOSTROPHE)
    ]
    assert penalties == [ELISION_PENALTY, 0, 0, ELISION_PENALTY]
    assert model.tokenizers.target.encode(["la"])[0][0] in row.elidable_ids


def test_inflection_in_unconstrained_translation_has_no_penalty():
    glossary = {"big": "grand", "car": "auto"}
    model, (row,) = record_constraints("The big car stops.", glossary, "La grande voiture.")
    expected = dict.fromkeys(["grands", "grandes"], INFLECTION_PENALTY) | {"grand": 0, "grande": 0}
    assert get_penalties(model, row.terms[0], Context.WORD) == expected


def test_later_glossary_overrides_earlier_one(tmp_path):
    (path := tmp_path / "terms.tsv").write_text("dog\tchien\ncat\tchat\n")
    translator = make_scripted_translator(glossary=[path, {"cat": "minou"}])
    assert translator.translate("a dog, a cat") == ["a chien, a minou"]


@pytest.mark.parametrize(
    ("term", "line"),
    [
        ("Sit down. Wait here.", "Tom sees. {} Tom goes."),
        ("red car, blue car", "Tom sees my dog and my cat and a {} and my dog and my cat too"),
        ("car", "Tom sees my <b>{}</b> here"),
    ],
)
def test_term_is_found_across_boundaries(term, line):
    translator = make_scripted_translator(glossary={term: "truc"}, max_source_length=12)
    assert translator.translate(line.format(term)) == [line.format("truc")]


@pytest.mark.slow
def test_trained_model_writes_terms_with_greedy_search(tiny_run):
    glossary = {"cat": "félin", "small": "B-52", "car": "chaise à porteurs"}
    translator = Translator.load(tiny_run, "tensorflow", glossary, beam=1)
    lines = ["The cat is small.", "I like my car.", "Where is the cat?", "Tom is here."]
    translations = translator.translate(lines)
    for line, translation in zip(lines, translations, strict=True):
        assert all(glossary[term] in translation for term in glossary if term in line)
    assert translations == [translator.translate(line)[0] for line in lines]
