"""The encoded corpus: flat, memory-mapped files of token IDs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nmt_core.text.tokens import PAD

IntArray = NDArray[np.integer[Any]]


class EncodedSequences(NamedTuple):
    ids: IntArray  # [sum(lengths)], concatenated
    lengths: IntArray  # [N]

    def prepend_ids(self, prefix: Sequence[int]) -> EncodedSequences:
        """Return the sequences with `prefix` at the start of each."""
        offsets = np.repeat(np.cumsum(self.lengths) - self.lengths, len(prefix))
        ids = np.insert(self.ids, offsets, np.tile(prefix, len(self.lengths)))
        return EncodedSequences(ids, self.lengths + len(prefix))


def get_id_dtype(vocabulary_size: int) -> DTypeLike:
    return np.uint16 if vocabulary_size <= 1 << 16 else np.int32


class SequenceStore:
    """The token ID sequences of one side of a corpus, without <GO> or <EOS>."""

    def __init__(self, ids: IntArray, lengths: IntArray, starts: IntArray) -> None:
        """Sequence `i` is `ids[starts[i] : starts[i] + lengths[i]]`."""
        self._ids = ids
        self.lengths = lengths
        self._starts = starts

    @classmethod
    def open(cls, path_stem: Path, vocabulary_size: int) -> SequenceStore:
        """Memory-map the files `path_stem`.ids, .lengths and .starts."""

        def map_file(suffix: str, dtype: DTypeLike) -> IntArray:
            # Indexing an ndarray view is several times faster than indexing the np.memmap.
            return np.asarray(np.memmap(path_stem.with_suffix(suffix), dtype, mode="r"))

        return cls(
            map_file(".ids", get_id_dtype(vocabulary_size)),
            map_file(".lengths", np.int32),
            map_file(".starts", np.int64),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        start = self._starts[index]
        return self._ids[start : start + self.lengths[index]].astype(np.int32)

    def select_ranges(self, ranges: Sequence[slice], prefix_length: int = 0) -> SequenceStore:
        """Return the sequences in `ranges`, without their first `prefix_length` tokens.

        The result shares the IDs of this store, all of which `count_tokens` counts.
        """
        lengths, starts = (
            np.concatenate([values[rows] for rows in ranges])
            for values in (self.lengths, self._starts)
        )
        return SequenceStore(self._ids, lengths - prefix_length, starts + prefix_length)

    def count_tokens(self, vocabulary_size: int) -> NDArray[np.int64]:
        """Return the frequency of each token ID, with shape [vocabulary_size]."""
        blocks = np.array_split(self._ids, len(self._ids) // 10_000_000 + 1)
        return np.sum([np.bincount(block, minlength=vocabulary_size) for block in blocks], axis=0)

    def gather_padded(self, indices: ArrayLike, width: int) -> NDArray[np.int32]:
        """Return the sequences at `indices` [N], padded with <PAD> or truncated to [N, width]."""
        rows, columns = np.asarray(indices, np.int64)[:, None], np.arange(width)
        ids = self._ids.take(self._starts[rows] + columns, mode="clip").astype(np.int32)
        ids[columns >= self.lengths[rows]] = PAD
        return ids


class PairStore:
    """Aligned source and target sequences."""

    def __init__(self, source: SequenceStore, target: SequenceStore) -> None:
        self.source = source
        self.target = target

    def __len__(self) -> int:
        return len(self.source)


class SequenceWriter:
    """Appends sequences to the files that `SequenceStore.open` maps."""

    def __init__(self, path_stem: Path, vocabulary_size: int) -> None:
        self._path_stem = path_stem
        self._id_dtype = get_id_dtype(vocabulary_size)
        self._token_count = 0

    def append_sequences(self, sequences: EncodedSequences) -> None:
        ids, lengths = sequences
        starts = self._token_count + np.cumsum(lengths, dtype=np.int64) - lengths
        for suffix, values in (
            (".ids", ids.astype(self._id_dtype)),
            (".lengths", lengths.astype(np.int32)),
            (".starts", starts),
        ):
            with self._path_stem.with_suffix(suffix).open("ab") as file:
                file.write(values.tobytes())
        self._token_count += len(ids)
