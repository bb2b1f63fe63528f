"""Normalization and postprocessing do not change text that follows the corpus orthography."""

import random

import pytest

from nmt_core.config.options import TextConfig
from nmt_core.text.names import learn_known_words
from nmt_core.text.orthography import Orthography, learn_orthography
from nmt_core.text.vocabulary import learn_tokenizers
from tests.translation.doubles import learn_test_tokenizers, make_scripted_translator

LATIN = "abcdefghiklmnoprstu"
CHEROKEE = "ᎠᎡᎢᎣᎤᎦᎧᎨᎩᎪᎭᎮᎯᎳᎵᏂᏏᏓᏲ"
GEORGIAN = "აბგდევზთიკლმნოპრსტუ"
STORED_ORTHOGRAPHY = Orthography(capitalizes_sentences=True, sentence_terminator=".")


def generate_sentences(alphabet, seed=0):
    generator = random.Random(seed)
    words = ["".join(generator.choices(alphabet, k=generator.randint(2, 5))) for _ in range(40)]
    return [" ".join(generator.choices(words, k=4)) + "." for _ in range(200)]


ENGLISH = [line.capitalize() for line in generate_sentences(LATIN, seed=1)]
CORPORA = {
    "cherokee": generate_sentences(CHEROKEE),
    "uppercase_latin": generate_sentences(LATIN.upper()),
    "georgian": generate_sentences(GEORGIAN),
    "chinese_with_acronyms": [
        template.format(line.replace(" ", ""))
        for line in generate_sentences("我你他喜欢看球赛的是在")[:50]
        for template in ["NBA{}", "我看NBA{}", "我用iphone{}", "他{}"]
    ],
}


def create_translator(sources, targets, orthography, translation, **text_options):
    tokenizers = learn_tokenizers(sources, targets, TextConfig(**text_options))
    return make_scripted_translator(
        lambda _: translation, orthography=orthography, tokenizers=tokenizers
    )


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("name", CORPORA)
def test_corpus_text_is_not_rewritten(name, is_stored):
    sources = list(dict.fromkeys(CORPORA[name]))
    if is_stored and name == "georgian":  # With this card, it is a minority script of the corpus.
        orthography, translation = STORED_ORTHOGRAPHY, ENGLISH[0].lower()
    else:
        orthography, translation = (
            STORED_ORTHOGRAPHY if is_stored else learn_orthography(sources),
            ENGLISH[0],
        )
    translator = create_translator(sources, ENGLISH, orthography, translation)
    translations = translator.translate(sources)
    assert sorted(translator.model.engine.source_texts) == sorted(sources)
    assert set(translations) == {translation}


@pytest.mark.parametrize("tokenizer", ["word", "character"])
def test_stored_cherokee_model_is_recognized_with_any_tokenizer(tokenizer):
    sources = CORPORA["cherokee"]
    translator = create_translator(
        sources, ENGLISH, STORED_ORTHOGRAPHY, ENGLISH[0], tokenizer=tokenizer
    )
    assert translator.translate(sources[:1]) == ENGLISH[:1]
    assert translator.model.engine.source_texts == sources[:1]


def test_common_uppercase_headings_are_kept_and_lowercase_input_is_capitalized():
    sources = ENGLISH + [line.upper() for line in ENGLISH[:20]]
    translator = create_translator(sources, ENGLISH, learn_orthography(sources), ENGLISH[0])
    translator.translate([ENGLISH[0].upper(), ENGLISH[1].lower()])
    assert translator.model.engine.source_texts == [ENGLISH[0].upper(), ENGLISH[1]]


@pytest.mark.parametrize("name", ["cherokee", "uppercase_latin"])
def test_uppercase_target_keeps_its_first_letter(name):
    targets = CORPORA[name]
    translator = create_translator(ENGLISH, targets, STORED_ORTHOGRAPHY, targets[0])
    assert translator.translate([ENGLISH[0].lower(), ENGLISH[1].upper()]) == [targets[0]] * 2
    assert translator.model.engine.source_texts == ENGLISH[:2]


def test_words_of_an_uppercase_corpus_are_not_names():
    text = "\n".join(f"{word} ES UN NOMBRE." for word in ["ZELDA", "ORSON", "QUENTIN"])
    assert learn_known_words(text, text, learn_test_tokenizers("subword").source) is None
