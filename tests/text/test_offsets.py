import pytest

from nmt_core.text.offsets import map_token_offsets
from nmt_core.text.sentences import FILLER
from nmt_core.text.tokenizers import TokenOffsets
from tests.translation.doubles import learn_test_tokenizers


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
def test_tokenizer_returns_one_offset_per_token(kind):
    tokenizer, line = learn_test_tokenizers(kind).source, "Tom  sees мир, the cat."
    text, offsets = tokenizer.tokenize_with_offsets(line)
    assert text.strip() == "Tom sees мир, the cat."
    assert len(offsets) == len(tokenizer.encode([line])[0])
    word_offsets = map_token_offsets(TokenOffsets(text, offsets), line)
    assert {0, 5, 10, 13, 15, 19, 22} <= set(word_offsets)


def test_byte_tokens_share_the_offset_of_their_character():
    tokenizer = learn_test_tokenizers("subword").target
    ids = tokenizer.encode(["ми"])[0]
    assert tokenizer.decode_with_offsets(ids) == (" ми", [0, 1, 1, 2, 2])


@pytest.mark.parametrize(
    ("surfaces", "text", "expected"),
    [
        (["The", " cat", "."], "THE   CAT", [0, 6, 8]),
        (["a", "...", " b"], "a… b", [0, 1, 3]),
        (["a", " cat"], f"{FILLER * 3}a{FILLER * 40} cat", [3, 45]),
        (["ete", " la"], "été, là", [0, 5]),
        (["see", " it"], f"see {'1' * 50} it", [0, 55]),
        (["a"], "", [0]),
    ],
)
def test_offsets_are_mapped_across_normalization(surfaces, text, expected):
    assert map_token_offsets(TokenOffsets.from_surfaces(surfaces), text) == expected
