import pytest

from nmt_core.text.glossary import Glossary

GLOSSARY = Glossary(
    [("key", "clé"), ("key ring", "trousseau"), ("IT", "DSI"), ("C++", "C++"), ("钥匙", "clé")]
)


def find_terms(text):
    return [
        (text[start:end], translation) for start, end, translation, *_ in GLOSSARY.find_terms(text)
    ]


def test_longest_whole_word_term_matches():
    assert find_terms("a monkey's key  ring, C++ 我的钥匙呢") == [
        ("key  ring", "trousseau"),
        ("C++", "C++"),
        ("钥匙", "clé"),
    ]


def test_only_lowercase_terms_match_case_insensitively():
    assert find_terms("Key, it, IT") == [("Key", "Clé"), ("IT", "DSI")]


def test_term_that_is_its_own_translation_keeps_the_source_spelling():
    terms = Glossary([("covid-19", "covid-19")]).find_terms("COVID-19 or Covid-19")
    assert [term.translation for term in terms] == ["COVID-19", "Covid-19"]


def test_is_satisfied_counts_term_occurrences():
    assert GLOSSARY.is_satisfied("key for key", "Clé pour clé")
    assert not GLOSSARY.is_satisfied("key for key", "clé pour clément")


@pytest.mark.parametrize(
    ("entry", "language", "word", "expected"),
    [
        ("contagieux", "fr", "contagieuses", True),
        ("contagieux", "fr-CA", "Contagieuse", True),
        ("contagieux", None, "contagieuse", False),
        ("contagieux", "fi", "contagieuse", False),
        ("épidémie", "fr", "épidémique", False),
        ("contagioso", "es", "contagiosas", True),
        ("ansteckend", "de", "ansteckenden", True),
        ("term", "de", "terme", False),
        ("PowerPoint", "fr", "PowerPoints", False),
    ],
)
def test_regular_inflection_satisfies_term(entry, language, word, expected):
    assert Glossary([("term", entry)]).is_satisfied("a term", word, language) == expected
