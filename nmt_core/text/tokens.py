"""The reserved tokens. Except for tags, they have the same IDs in every vocabulary."""

PAD, UNK, GO, EOS = range(4)
SPECIAL_TOKENS = ("<PAD>", "<unk>", "<GO>", "<EOS>")

# A placeholder replaces a span that is copied from the source to the translation. Unicode reserves
# these noncharacters for internal use. Their IDs follow the special tokens, in this order.
PLACEHOLDERS = tuple(chr(0xFDD0 + index) for index in range(8))
FIRST_PLACEHOLDER = len(SPECIAL_TOKENS)
FIRST_ORDINARY = FIRST_PLACEHOLDER + len(PLACEHOLDERS)

# A tag precedes the tokens of a source. Tags are appended to a vocabulary, so their IDs vary.
# No tokenizer joins "<" and a letter into one token, so only tags start with this prefix.
TAG_PREFIX = "<tag:"
BACK_TRANSLATION_TAG = f"{TAG_PREFIX}back-translated>"
