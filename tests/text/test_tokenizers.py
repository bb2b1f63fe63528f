import logging
import random
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from nmt_core.config.options import TextConfig
from nmt_core.errors import UserError
from nmt_core.text.cleaning import clean_text
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import FIRST_ORDINARY, FIRST_PLACEHOLDER, PLACEHOLDERS, UNK
from nmt_core.text.vocabulary import learn_tokenizers

SOURCES = ["The cat sleeps.", "Where is the cat?", "the dog , in 2024 , sleeps ."] * 3
TARGETS = ["Le chat dort.", "Où est le chat\u202f?", "l' automne , en 2024 , est doux ."] * 3
SEEDED = settings(derandomize=True, deadline=None, max_examples=150)
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\ufdee\ufdef"))


def create_tokenizers(sources=SOURCES, targets=TARGETS, **options):
    return learn_tokenizers(sources, targets, TextConfig(**options))


@pytest.fixture(scope="module")
def subword_tokenizer():
    return create_tokenizers().source


@SEEDED
@given(text=TEXTS)
@example(text="<EOS> <GO> <unk> <PAD> <0x0A> ab@@ c ▁ ▁d▁")
@example(text="Quoi\u202f? 1\u00a0000 m² ™ ﬁn ① हिन्दी العربية 中文 🙂")
def test_subword_encoding_round_trips(subword_tokenizer, text):
    [ids] = subword_tokenizer.encode([text])
    assert subword_tokenizer.decode(ids) == clean_text(text, TextConfig())
    assert all(id_ >= FIRST_PLACEHOLDER for id_ in ids)


@SEEDED
@given(text=TEXTS, kind=st.sampled_from(["word", "character"]))
@example(text="l' automne , états-unis . l'été, «\u00a0c'est (3,5) <EOS>\u00a0»…", kind="word")
def test_word_and_character_encoding_round_trips_training_text(text, kind):
    text = clean_text(text.translate(dict.fromkeys(map(ord, PLACEHOLDERS))), TextConfig())
    tokenizer = create_tokenizers([text], [text], tokenizer=kind).source
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text


@SEEDED
@given(data=st.data())
def test_any_ids_decode_to_one_line_of_valid_text(subword_tokenizer, data):
    text = subword_tokenizer.decode(data.draw(st.lists(st.integers(0, subword_tokenizer.size - 1))))
    assert len(text.encode().decode().splitlines()) <= 1
    assert "\ufffd" not in text


def test_default_cleaning_changes_only_composition_and_whitespace():
    assert clean_text(" E\u0301te\u0301\t\r²™\u2028 ١٢\u00a0! ", TextConfig()) == "Été ²™ ١٢\u00a0!"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("lowercase", "l'été\a, 2x हिन्दी!"),
        ("strip_punctuation", "LÉté\a 2x हिन्दी"),
        ("printable_only", "L'Été, 2x हिन्दी!"),
        ("fold_accents", "L'Ete\a, 2x हिन्दी!"),
        ("alphabetic_only", "हिन्दी!"),
    ],
)
def test_clean_text_applies_enabled_step(step, expected):
    assert clean_text("L'Été\a, 2x हिन्दी!", TextConfig(**{step: True})) == expected


def test_placeholders_have_reserved_ids_and_control_bytes_are_banned(subword_tokenizer):
    ids = subword_tokenizer.encode(["".join(PLACEHOLDERS)])[0]
    assert ids[1:] == list(range(FIRST_PLACEHOLDER, FIRST_ORDINARY))
    assert "<0x0A>" in subword_tokenizer.get_pieces(subword_tokenizer.banned_ids)
    assert min(subword_tokenizer.banned_ids) >= FIRST_ORDINARY


def test_word_tokenizer_separates_punctuation_and_maps_rare_words_to_unk():
    tokenizer = create_tokenizers([*SOURCES, "hapax"], tokenizer="word", min_count=2).source
    attached, apart, rare = tokenizer.encode(["cat?", "cat ,", "the hapax."])
    assert attached[0] == apart[0]
    assert rare[1] == UNK
    assert tokenizer.decode(rare) == "the <unk>."


def test_vocabulary_size_is_reduced_if_too_large_and_rejected_if_too_small(caplog, capfd):
    with caplog.at_level(logging.INFO, "nmt_core"):
        logging.getLogger("nmt_core").addHandler(caplog.handler)
        assert create_tokenizers(vocabulary_size=30_000).source.size < 1000
        logging.getLogger("nmt_core").removeHandler(caplog.handler)
    assert "too small for --vocabulary-size 30000" in caplog.text
    assert "trainer" not in capfd.readouterr().err
    with pytest.raises(UserError, match="at least"):
        create_tokenizers(vocabulary_size=100)


def test_large_alphabet_enlarges_vocabulary_or_uses_byte_fallback():
    alphabet = [chr(0x4E00 + index) for index in range(2500)]
    lines = ["".join(random.Random(seed).sample(alphabet, 2500)) for seed in range(2)]
    lines = [line[start : start + 20] for line in lines for start in range(0, 2500, 20)]
    assert set(alphabet) <= set(create_tokenizers(lines).source.tokens)
    small = create_tokenizers(lines, vocabulary_size=500).source
    assert small.size <= 500
    assert small.decode(small.encode(lines[:1])[0]) == lines[0]


@pytest.mark.parametrize("kind", ["subword", "word", "character"])
@pytest.mark.parametrize("joint", [True, False])
def test_vocabulary_is_deterministic_and_keeps_ids_when_saved_and_extended(tmp_path, kind, joint):
    first = create_tokenizers(tokenizer=kind, joint_vocabulary=joint, lowercase=True)
    assert (
        first.models
        == create_tokenizers(tokenizer=kind, joint_vocabulary=joint, lowercase=True).models
    )
    assert (first.source.tokens == first.target.tokens) == joint
    first.save(tmp_path)
    loaded = Tokenizers.load(tmp_path)
    assert loaded.target.encode(["LE CHAT"]) == first.target.encode(["le chat"])

    new = ["вирус заразен"] * 5
    extended = learn_tokenizers(new, new, TextConfig(vocabulary_size=2000), known=loaded)
    assert extended.target.tokens[: first.target.size] == first.target.tokens
    assert extended.target.encode(TARGETS) == first.target.encode(TARGETS)
    unchanged = learn_tokenizers(
        new, new, TextConfig(vocabulary_size=first.target.size), known=extended
    )
    assert unchanged.models == extended.models
    [ids] = extended.target.encode(["ВИРУС"])
    assert min(ids) >= first.target.size
    assert extended.target.decode(ids) == "вирус"


def test_load_rejects_corrupt_model(tmp_path):
    create_tokenizers().save(tmp_path)
    (tmp_path / "joint.model").write_bytes(b"not a model")
    with pytest.raises(UserError, match=re.escape(str(tmp_path))):
        Tokenizers.load(tmp_path)
