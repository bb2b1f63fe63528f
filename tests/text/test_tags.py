import pytest

from nmt_core.config.options import TextConfig
from nmt_core.text.tokens import BACK_TRANSLATION_TAG
from nmt_core.text.vocabulary import add_tags, learn_tokenizers

TAGS = ["<tag:en:fr>", BACK_TRANSLATION_TAG]
# Frequent enough for a tokenizer to learn the spelling of a tag as a token, if it could.
LINES = [f"{tag} a cat{tag}{tag} {tag}" for tag in TAGS] * 20 + TAGS * 20


@pytest.mark.parametrize("joint_vocabulary", [True, False])
@pytest.mark.parametrize("kind", ["subword", "word", "character"])
def test_tag_is_never_encoded_decoded_or_generated(kind, joint_vocabulary):
    config = TextConfig(tokenizer=kind, joint_vocabulary=joint_vocabulary)
    plain = learn_tokenizers(LINES, LINES, config)
    tagged = add_tags(plain, TAGS)
    source, first_id = tagged.source, plain.source.size
    assert plain.source.tag_ids == {}
    assert source.tag_ids == {TAGS[0]: first_id, TAGS[1]: first_id + 1}
    assert source.encode(LINES) == plain.source.encode(LINES)
    assert list(map(source.decode, source.encode_tagged(LINES, TAGS[0]))) == LINES
    assert source.ordinary_tokens == plain.source.ordinary_tokens
    assert set(tagged.target.banned_ids) >= set(range(first_id, tagged.target.size))
    assert add_tags(tagged, TAGS).models == tagged.models


@pytest.mark.parametrize("kind", ["subword", "word"])
def test_vocabulary_extension_keeps_tags(kind):
    tagged = add_tags(learn_tokenizers(LINES, LINES, TextConfig(tokenizer=kind)), TAGS)
    lines = ["zebra zoo"] * 9
    config = TextConfig(vocabulary_size=tagged.source.size + 20)
    extended = learn_tokenizers(lines, lines, config, known=tagged).source
    assert extended.size > tagged.source.size
    assert extended.tag_ids == tagged.source.tag_ids
    assert extended.encode(TAGS) == tagged.source.encode(TAGS)
