"""The model card and the vocabulary do not disclose rare words of the corpus."""

import json
from pathlib import Path

import pytest

import nmt_core
from nmt_core.config.options import TextConfig
from nmt_core.text.names import learn_known_words
from nmt_core.text.vocabulary import learn_tokenizers
from tests.translation.doubles import learn_test_tokenizers

COPIED_NAMES = ["Zelda", "Orson", "Quentin", "Ulrike"]


@pytest.mark.parametrize("repeat_count", [1, 9])
def test_known_words_omit_a_surname_of_one_sentence(repeat_count):
    sources = [f"{name} visits Switzerland." for name in COPIED_NAMES] + ["We like Switzerland."]
    targets = [f"{name} visite la Suisse." for name in COPIED_NAMES] + ["Nous aimons la Suisse."]
    sources += ["Mrs Wojcikowska is ill."] * repeat_count
    targets += ["Madame est malade."] * repeat_count
    tokenizer = learn_test_tokenizers("subword").source
    assert learn_known_words("\n".join(sources), "\n".join(targets), tokenizer) == "switzerland"


@pytest.mark.parametrize("joint_vocabulary", [False, True])
def test_surname_of_one_pair_is_not_a_subword(joint_vocabulary):
    sources = ["the cat sleeps"] * 3 + ["Wojcikowska sleeps", "Wojciech jokes a week"]
    targets = ["le chat dort"] * 3 + ["Wojcikowska dort", "il plaisante"]
    tokenizer = learn_tokenizers(
        sources, targets, TextConfig(joint_vocabulary=joint_vocabulary)
    ).source
    assert not [token for token in tokenizer.tokens if "kows" in token]
    assert tokenizer.get_pieces(tokenizer.encode(["the cat sleeps"])[0]) == [
        "▁the",
        "▁cat",
        "▁sleeps",
    ]
    assert tokenizer.decode(tokenizer.encode(["Wojcikowska"])[0]) == "Wojcikowska"


def test_built_in_model_lists_only_frequent_words():
    path = Path(nmt_core.__file__).parent / "pretrained" / "en-fr" / "export.json"
    words = json.loads(path.read_bytes())["card"]["habits"]["known_words"].split()
    assert "ukulele" not in words  # It is in one training source.
    assert "abandon" in words
