"""The per-chunk steps of preparation, which may run in worker processes: cleaning and encoding."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from nmt_core.config.options import SelectionConfig, TextConfig
from nmt_core.corpus.selection import STORED_SPLITS, Hashes, Split, SplitAssignments
from nmt_core.corpus.store import EncodedSequences, IntArray
from nmt_core.formats.reading import DropReason
from nmt_core.text.cleaning import clean_text
from nmt_core.text.pair_masking import mask_pair
from nmt_core.text.tokenizers import Tokenizer, Tokenizers

type ParallelLines = tuple[list[str], list[str]]  # sources and targets

CHUNK_CHARACTERS = 1_000_000
# Validation, scoring and a SavedModel read numbers as text, so one pair with digits in this many is
# not masked. The period is coprime with that of word masking, which uses the same hash.
UNMASKED_DIGITS_PERIOD = 3
_DIGIT = re.compile(r"\d")
# An upper bound on the mean token length, to drop overlong lines before tokenization.
MAX_CHARACTERS_PER_TOKEN = 32
# Added to the allowed length, since short pairs have any ratio: "Hi." and "Bonjour à tous !".
LENGTH_RATIO_MARGIN = 20
MAX_CACHED_WORDS = 200_000


class CleanedChunk(NamedTuple):
    content: bytes  # the source lines, then the target lines
    source_hashes: Hashes
    target_hashes: Hashes
    character_counts: IntArray  # by side
    dropped: Counter[DropReason]


class EncodedChunk(NamedTuple):
    texts: list[list[bytes]]  # by split, then by side
    pair_counts: list[int]  # by split
    train_sequences: list[EncodedSequences]  # by side
    too_long_count: int


def split_into_chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[ParallelLines]:
    """Group `pairs` into chunks of about `CHUNK_CHARACTERS` characters."""
    sources, targets, character_count = [], [], 0
    for source, target in pairs:
        sources.append(source)
        targets.append(target)
        character_count += len(source) + len(target)
        if character_count >= CHUNK_CHARACTERS:
            yield sources, targets
            sources, targets, character_count = [], [], 0
    if sources:
        yield sources, targets


def hash_lines(lines: Iterable[str]) -> Hashes:
    digests = [blake2b(line.encode(), digest_size=8).digest() for line in lines]
    return np.frombuffer(b"".join(digests), "<u8")


def combine_hashes(source_hashes: Hashes, target_hashes: Hashes) -> Hashes:
    # Multiplying by an odd constant is a bijection, and distinguishes a pair from its reverse.
    pair_hashes = source_hashes * np.uint64(0x9E3779B97F4A7C15)
    pair_hashes += target_hashes
    return pair_hashes


def clean_chunk(
    text_config: TextConfig, selection: SelectionConfig, chunk: ParallelLines
) -> CleanedChunk:
    """Clean `chunk`, and apply the filters that need neither other pairs nor a tokenizer."""
    sides = [[clean_text(line, text_config) for line in side] for side in chunk]
    character_counts = np.array([list(map(len, side)) for side in sides])  # [2, N]
    byte_counts = np.array([[len(line.encode()) for line in side] for side in sides])

    def exceeds_ratio(lengths: IntArray) -> NDArray[np.bool_]:
        return lengths.max(0) > selection.max_length_ratio * lengths.min(0) + LENGTH_RATIO_MARGIN

    max_characters = selection.max_length * MAX_CHARACTERS_PER_TOKEN
    drop_masks = {
        DropReason.EMPTY: character_counts.min(0) == 0,
        DropReason.TOO_LONG: character_counts.max(0) > max_characters,
        # Chinese is short in characters and Hindi is long in bytes, so both measures must agree.
        DropReason.LENGTH_RATIO: exceeds_ratio(character_counts) & exceeds_ratio(byte_counts),
    }
    keep_mask, dropped = np.ones(len(chunk[0]), bool), Counter[DropReason]()
    for reason, drop_mask in drop_masks.items():
        dropped[reason] = int((keep_mask & drop_mask).sum())
        keep_mask &= ~drop_mask
    sources, targets = (list(compress(side, keep_mask.tolist())) for side in sides)
    return CleanedChunk(
        encode_lines(sources + targets),
        hash_lines(sources),
        hash_lines(targets),
        character_counts[:, keep_mask].sum(1),
        dropped,
    )


def encode_lines(lines: Sequence[str]) -> bytes:
    """Return `lines` in UTF-8, each followed by a line feed."""
    return "\n".join([*lines, ""]).encode()


def load_chunk(path: Path, pair_mask: NDArray[np.bool_]) -> ParallelLines:
    """Return the pairs that `pair_mask` selects from a file that holds `CleanedChunk.content`."""
    lines, mask = path.read_bytes().decode().split("\n"), pair_mask.tolist()
    return list(compress(lines, mask)), list(compress(lines[len(mask) :], mask))


def encode_chunk(
    tokenizer_directory: Path,
    max_length: int,
    languages: Sequence[str | None],
    is_reversed: bool,
    task: tuple[Path, SplitAssignments],
) -> EncodedChunk:
    """Tokenize a cleaned chunk file, drop pairs over `max_length` tokens, and group by split.

    With `is_reversed`, the sides of the file are exchanged. `languages` are those of the result.
    """
    path, assignments = task
    sides = load_chunk(path, assignments != Split.DROPPED)
    sides = (sides[1], sides[0]) if is_reversed else sides
    assignments = assignments[assignments != Split.DROPPED]
    source_encoder, target_encoder, text_config = _load_encoders(tokenizer_directory)
    sources, targets = _mask_pairs(sides, text_config, languages)
    encoded = [source_encoder.encode(sources), target_encoder.encode(targets)]
    is_too_long = np.maximum(encoded[0].lengths, encoded[1].lengths) > max_length
    masks = [(assignments == split) & ~is_too_long for split in STORED_SPLITS]
    train_mask = masks[Split.TRAIN]
    return EncodedChunk(
        [[encode_lines(list(compress(side, mask.tolist()))) for side in sides] for mask in masks],
        [int(mask.sum()) for mask in masks],
        [
            EncodedSequences(ids[np.repeat(train_mask, lengths)], lengths[train_mask])
            for ids, lengths in encoded
        ],
        int(is_too_long.sum()),
    )


def _mask_pairs(
    sides: ParallelLines, config: TextConfig, languages: Sequence[str | None]
) -> ParallelLines:
    """Replace the spans that source and target share with placeholders."""
    if config.tokenizer != "subword":
        return sides
    pairs = [
        (source, target) if _keeps_digits(source) else mask_pair(source, target, *languages)
        for source, target in zip(*sides, strict=True)
    ]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _keeps_digits(source: str) -> bool:
    return bool(_DIGIT.search(source)) and crc32(source.encode()) % UNMASKED_DIGITS_PERIOD == 0


class _CachingEncoder(dict[str, bytes]):
    """Caches the token IDs of each word, which is exact because no token crosses a space."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def __missing__(self, word: str) -> bytes:
        if len(self) >= MAX_CACHED_WORDS:
            self.clear()
        ids = self[word] = array("i", self._tokenizer.encode_cleaned([word])[0]).tobytes()
        return ids

    def encode(self, lines: Sequence[str]) -> EncodedSequences:
        by_word = self._tokenizer.config.tokenizer != "character"
        rows = [
            b"".join(map(self.__getitem__, line.split(" ") if by_word else line)) for line in lines
        ]
        ids = np.frombuffer(b"".join(rows), np.int32)
        return EncodedSequences(ids, np.fromiter(map(len, rows), np.int32) // ids.itemsize)


@lru_cache(maxsize=1)
def _load_encoders(directory: Path) -> tuple[_CachingEncoder, _CachingEncoder, TextConfig]:
    source, target, config = Tokenizers.load(directory)
    return _CachingEncoder(source), _CachingEncoder(target), config
