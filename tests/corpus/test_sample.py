from pathlib import Path
from random import Random

from nmt_core.corpus.sample import sample_path
from tools.sample_corpus import grammar

DATA_DIRECTORY = Path(__file__).parents[2] / "data"


def test_sample_equals_generator_output():
    assert sample_path().read_text("utf-8") == grammar.generate_sample()


def test_data_directory_links_to_the_packaged_sample():
    assert (DATA_DIRECTORY / "sample.en-fr.txt").samefile(sample_path())
    # A job's snapshot omits symbolic links, so the package must have the regular file.
    assert not sample_path().is_symlink()


def test_demo_sentences_are_unseen_and_in_vocabulary():
    sample = grammar.generate_sample()
    for name in ("demo.en", "demo.fr"):
        for sentence in (DATA_DIRECTORY / name).read_text("utf-8").splitlines():
            assert sentence not in sample
            assert set(sentence.split()) <= set(sample.split())


def test_noun_phrases_have_agreement_and_elision():
    random = Random(0)
    phrases = (
        grammar.generate_noun_phrase(random, False, random.random() < 0.5) for _ in range(40_000)
    )
    french = dict(grammar.apply_orthography(phrase.english, phrase.french) for phrase in phrases)
    assert french["This old computer"] == "Ce vieil ordinateur"
    assert french["These old planes"] == "Ces vieux avions"
    assert french["This plane"] == "Cet avion"
    assert french["My white scarf"] == "Mon écharpe blanche"
    assert french["My small scarf"] == "Ma petite écharpe"
    assert french["The green plate"] == "L'assiette verte"
    assert french["Some beautiful boats"] == "De beaux bateaux"
