"""Maps token offsets between two forms of a text that differ by normalization."""

from bisect import bisect_left
from difflib import SequenceMatcher

from nmt_core.text.orthography import ASCII_REPLACEMENTS
from nmt_core.text.sentences import FILLER
from nmt_core.text.tokenizers import TokenOffsets

_FOLD_PUNCTUATION = str.maketrans(
    {character: plain for character, plain in ASCII_REPLACEMENTS.items() if len(plain) == 1}
)


def map_token_offsets(tokens: TokenOffsets, text: str) -> list[int]:
    """Return the offset in `text` of each token's first character other than whitespace.

    `tokens.text` and `text` may differ in case, spacing, punctuation and deleted characters.
    """
    old_characters, old_offsets = _fold_text(tokens.text)
    new_characters, new_offsets = _fold_text(text)
    indices = [bisect_left(old_offsets, offset) for offset in tokens.offsets]
    if not (old_characters.startswith(new_characters) or new_characters.startswith(old_characters)):
        index_map = _diff_characters(old_characters, new_characters)
        indices = [index_map[index] for index in indices]
    new_offsets = new_offsets or [0]
    return [new_offsets[min(index, len(new_offsets) - 1)] for index in indices]


def _fold_text(text: str) -> tuple[str, list[int]]:
    """Return `text` in lowercase without whitespace, and the offset of each remaining character."""
    offsets = [
        offset
        for offset, character in enumerate(text)
        if character != FILLER and not character.isspace()
    ]
    characters = "".join(text[offset].lower()[0] for offset in offsets)
    return characters.translate(_FOLD_PUNCTUATION), offsets


def _diff_characters(old: str, new: str) -> list[int]:
    """Return the index in `new` that corresponds to each index of `old`, and to its end."""
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    indices = [
        min(new_start + index, max(new_start, new_end - 1))
        for _, old_start, old_end, new_start, new_end in opcodes
        for index in range(old_end - old_start)
    ]
    return [*indices, len(new)]
