"""Converts attention between tokens into attention between the words of the actual texts."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from nmt_core.text.offsets import map_token_offsets
from nmt_core.text.sentences import UNSPACED_SCRIPTS
from nmt_core.text.tokenizers import SPACE_MARK, TokenOffsets
from nmt_core.translation.alignment import Weights
from nmt_core.translation.postprocessing import AttentionMap

MAX_SENTENCES = 6
# Matching tokens against a text takes quadratic time.
MAX_MATCHED_CHARACTERS = 3000

_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
_WORD = re.compile(r"[\S\xa0\u202f]+")  # No-break spaces are part of a word.
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED_SCRIPTS}]")


def merge_tokens_into_words(
    token_maps: Sequence[AttentionMap], source: str, target: str
) -> list[AttentionMap]:
    """Return a map between words of `source` and `target` for each of the first sentences.

    Tokens are not substrings of the texts, because the pipeline rewrites case, numbers and
    punctuation. A target word's weights are the mean over its tokens, so they sum to 1.
    """
    sides = zip(
        _group_tokens([each.source for each in token_maps], source),
        _group_tokens([each.target for each in token_maps], target),
        token_maps[:MAX_SENTENCES],
        strict=False,
    )
    return [
        AttentionMap(
            source_words,
            target_words,
            (rows @ token_map.weights @ columns.T / rows.sum(1, keepdims=True)).astype(np.float32),
        )
        for (source_words, columns), (target_words, rows), token_map in sides
    ]


def _group_tokens(sentences: list[list[str]], text: str) -> Iterator[tuple[list[str], Weights]]:
    """Yield each sentence's words in `text`, and the membership [words, tokens] of its tokens."""
    surfaces = _decode_surfaces([token for tokens in sentences for token in tokens])
    tokens = TokenOffsets.from_surfaces(surfaces)
    prefix = TokenOffsets(
        tokens.text[:MAX_MATCHED_CHARACTERS],
        [offset for offset in tokens.offsets if offset < MAX_MATCHED_CHARACTERS],
    )
    text = text[:MAX_MATCHED_CHARACTERS]
    offsets = map_token_offsets(prefix, text)
    # The token of a masked span, such as a tag, may contain spaces.
    inner_offsets = {
        inner_offset
        for offset, surface in zip(offsets, map(str.strip, surfaces), strict=False)
        if text.startswith(surface, offset)
        for inner_offset in range(offset + 1, offset + len(surface))
    }
    word_starts = sorted(
        {0}
        | {word.start() for word in _WORD.finditer(text)} - inner_offsets
        | {offset for offset in offsets if _UNSPACED_CHARACTER.match(text, offset)}
    )
    words = [text[start:end].strip() for start, end in pairwise([*word_starts, len(text)])]
    word_indices = np.searchsorted(word_starts, offsets, side="right") - 1
    for start, end in pairwise(accumulate(map(len, sentences), initial=0)):
        if end > len(offsets):
            return
        own_indices = np.unique(word_indices[start:end])
        membership = own_indices[:, None] == word_indices[start:end]
        yield [words[index] for index in own_indices], membership.astype(np.float32)


def _decode_surfaces(tokens: list[str]) -> list[str]:
    """Return the text of each token. A character of several byte tokens belongs to the last."""
    decode = codecs.getincrementaldecoder("utf-8")(errors="ignore").decode
    return [
        decode(bytes.fromhex(match[1]))
        if (match := _BYTE_TOKEN.fullmatch(token))
        else token.replace(SPACE_MARK, " ")
        for token in tokens
    ]
