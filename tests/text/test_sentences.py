import pytest

from nmt_core.text.sentences import find_split_offset, split_sentences


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Dr. Smith left at 5 p.m. on Monday.", "Why?", "Nobody knows!"]),
        ("en-GB", ["hello there.", "how are you?"]),
        ("en", ["a man in st . louis , mo . waves ."]),
        ("en", ['"Why?" he asked.']),
        ("fr", ["M. Dupont est là.", "Oui !"]),
        ("zh", ["你好。", "我很好！"]),
        ("hi", ["यह घर है।", "वह कौन है?"]),
        (None, ["So am I.", "It costs 3.50 here."]),
    ],
)
def test_split_sentences_finds_boundaries(language, sentences):
    text = "  ".join(sentences)
    assert [text[start:end] for start, end in split_sentences(text, language)] == sentences


@pytest.mark.parametrize(
    "parts",
    [
        ("one two, three; ", "four five six, seven"),
        ("Yes, one two three four five ", "because six seven"),
        ("one two ", "six ten"),
        ("一二三，", "四五六七八九"),
        ("abc", "def"),
    ],
)
def test_split_offset_is_strongest_boundary_near_middle(parts):
    assert find_split_offset("".join(parts)) == len(parts[0])
