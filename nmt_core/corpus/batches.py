"""Length-bucketed training batches, as a function of the seed and the epoch."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nmt_core.config.options import Config, TrainingConfig
from nmt_core.corpus.buckets import Bucket, find_bucket_indices, fit_buckets, round_up_to_bucket
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.corpus.store import IntArray, PairStore, SequenceStore
from nmt_core.text.tokens import EOS, PAD

# Pairs are augmented and sorted by length within a pool, so that resuming prepares only one pool.
MAX_POOL_PAIRS = 200_000
# Preparing a pool delays its first batch, so augmented pools are smaller, as is a run's first.
AUGMENTED_POOL_BATCHES, FIRST_POOL_BATCHES = 512, 32
AUGMENTATION_CHUNK_PAIRS = 1024
LENGTH_SAMPLE_PAIRS = 100_000

# (pairs, the number of pairs before them in the run) -> as many augmented pairs
type AugmentFunction = Callable[[Batch, int], Batch]


class Batch(NamedTuple):
    """Token IDs padded with <PAD>. Each target ends in <EOS>. Trailing rows may be all padding."""

    source: NDArray[np.int32]  # [N, S]
    target: NDArray[np.int32]  # [N, T]

    @property
    def pair_count(self) -> int:
        """The number of rows that hold a pair."""
        return int(np.count_nonzero(self.target[:, 0] != PAD))

    @property
    def target_token_count(self) -> int:
        """The number of target tokens, including <EOS>."""
        return int(np.count_nonzero(self.target != PAD))

    def pad_to_shape(self, row_count: int, min_width: ArrayLike = 0) -> Batch:
        """Pad to `row_count` rows and at least `min_width` columns: one value, or one per side."""

        def pad_side(ids: NDArray[np.int32], length: int) -> NDArray[np.int32]:
            padding = (0, row_count - len(ids)), (0, max(0, length - ids.shape[1]))
            return np.pad(ids, padding, constant_values=PAD)

        return Batch(*map(pad_side, self, np.broadcast_to(min_width, 2), strict=True))

    def pad_rows(self, multiple: int) -> Batch:
        """Return the batch with a row count that is a multiple of `multiple`."""
        missing_count = -len(self.source) % multiple
        return self.pad_to_shape(len(self.source) + missing_count) if missing_count else self

    def split_rows(self, part_count: int) -> list[Batch]:
        """Distribute the rows round-robin over `part_count` batches of equal shape."""
        source, target = self.pad_rows(part_count)
        return [
            Batch(source[index::part_count], target[index::part_count])
            for index in range(part_count)
        ]


class BatchPlan:
    """The deterministic batch order of every epoch. An epoch has `epoch_pairs` pairs."""

    def __init__(
        self,
        store: PairStore,
        corpus_sizes: Sequence[int],
        weights: Sequence[float],
        config: TrainingConfig,
    ) -> None:
        """`store` concatenates corpora of `corpus_sizes` pairs.

        `weights` gives the number of passes over each corpus per epoch. If empty, each is 1.
        """
        self._store = store
        self._config = config
        self._corpus_sizes = corpus_sizes
        self._sample_counts = [
            int(np.ceil(size * weight))
            for size, weight in zip(corpus_sizes, weights or [1] * len(corpus_sizes), strict=True)
        ]
        self.epoch_pairs = sum(self._sample_counts)

    @classmethod
    def from_corpus(cls, corpus: PreparedCorpus, config: Config) -> Self:
        """Return the plan for the training split of `corpus`."""
        return cls(corpus.train, corpus.corpus_sizes, config.selection.weights, config.training)

    @cached_property
    def buckets(self) -> list[Bucket]:
        """The shapes of the batches, by increasing length. Most hold no pair of the corpus."""
        return fit_buckets(*self._sample_lengths, self.epoch_pairs, self._config)

    def iterate_batches(
        self,
        epoch: int,
        pair_offset: int,
        augment: AugmentFunction | None = None,
        pad_to_buckets: bool = False,
    ) -> Iterator[Batch]:
        """Yield batches endlessly, starting after the first `pair_offset` pairs of `epoch`.

        Args:
            epoch: The number of completed epochs.
            pair_offset: The number of pairs of `epoch` to skip.
            augment: Applied before pairs are grouped by length, so it widens no batch.
            pad_to_buckets: Whether each batch has the shape of one of `buckets`. Otherwise it is
                as wide as its longest pair. The pairs in a batch are the same in both cases.
        """
        while True:
            for store, indices, bucket in self._iterate_groups(epoch, pair_offset, augment):
                batch, (row_count, *widths) = _gather_pairs(store, indices), bucket
                if pad_to_buckets:
                    yield batch.pad_to_shape(row_count, widths)
                else:
                    yield batch.pad_to_shape(min(round_up_to_bucket(len(indices)), row_count))
            epoch, pair_offset = epoch + 1, 0

    def prefetch_batches(self, batches: Iterator[Batch]) -> Generator[Batch]:
        """Yield the endless `batches`, which a thread builds ahead until the result is closed.

        The thread is half a pool ahead, which gives it the time to prepare the next pool.
        """
        yield next(batches)  # The thread would compete with the tracing of the first step.
        depth = min(AUGMENTED_POOL_BATCHES, self.epoch_pairs // self._mean_batch_pairs) // 2
        executor = ThreadPoolExecutor(1, "prefetch")
        try:
            futures = deque(executor.submit(next, batches) for _ in range(depth + 1))
            while True:
                futures.append(executor.submit(next, batches))
                yield futures.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)

    @cached_property
    def _sample_lengths(self) -> tuple[IntArray, IntArray]:
        """The source lengths and the target lengths, with <EOS>, of a sample of an epoch."""
        fraction = min(1, LENGTH_SAMPLE_PAIRS / self.epoch_pairs)
        bounds = itertools.pairwise(itertools.accumulate(self._corpus_sizes, initial=0))
        indices = np.concatenate(
            [
                np.linspace(start, stop - 1, round(count * fraction), dtype=np.int64)
                for (start, stop), count in zip(bounds, self._sample_counts, strict=True)
            ]
        )
        return self._store.source.lengths[indices], self._store.target.lengths[indices] + 1

    @cached_property
    def _mean_batch_pairs(self) -> int:
        mean_length = np.maximum(*self._sample_lengths).mean()
        return self._config.batch_sentences or int(np.ceil(self._config.batch_tokens / mean_length))

    def _iterate_groups(
        self, epoch: int, pair_offset: int, augment: AugmentFunction | None
    ) -> Iterator[tuple[PairStore, IntArray, Bucket]]:
        """Yield the store, the pair indices and the bucket of each remaining batch of `epoch`."""
        order = self._shuffle_indices(np.random.default_rng([self._config.seed, epoch]))
        for pool_index, (start, stop) in enumerate(itertools.pairwise(self._split_epoch(epoch))):
            if stop <= pair_offset:
                continue
            store, pool = self._store, order[start:stop]
            if augment:
                store = _augment_pairs(store, pool, augment, epoch * self.epoch_pairs + start)
                pool = np.arange(len(pool))
            groups = self._group_by_length(store, pool)
            generator = np.random.default_rng([self._config.seed, epoch, pool_index + 1])
            skip_count = pair_offset - start
            for index in generator.permutation(len(groups)):
                indices, bucket = groups[index]
                # The offset is inside a batch if a release with other batches saved the checkpoint.
                if skip_count < len(indices):
                    yield store, indices[max(skip_count, 0) :], bucket
                skip_count -= len(indices)

    def _split_epoch(self, epoch: int) -> list[int]:
        """Return the offset of each pool in `epoch`, followed by `epoch_pairs`."""
        pool_pairs, start = MAX_POOL_PAIRS, 0
        if self._config.augmentation:
            pool_pairs = min(pool_pairs, AUGMENTED_POOL_BATCHES * self._mean_batch_pairs)
        if not epoch and self.epoch_pairs > pool_pairs:
            start = min(pool_pairs, FIRST_POOL_BATCHES * self._mean_batch_pairs)
        pool_count = -(-(self.epoch_pairs - start) // pool_pairs)
        return sorted(
            {0, *np.linspace(start, self.epoch_pairs, pool_count + 1).round().astype(int)}
        )

    def _shuffle_indices(self, generator: np.random.Generator) -> IntArray:
        order = np.empty(self.epoch_pairs, np.int32)
        corpus_start = order_start = 0
        for size, sample_count in zip(self._corpus_sizes, self._sample_counts, strict=True):
            indices = np.arange(corpus_start, corpus_start + size, dtype=np.int32)
            if size and sample_count % size:
                generator.shuffle(indices)  # A fractional pass samples different pairs each epoch.
            order[order_start : order_start + sample_count] = np.resize(indices, sample_count)
            corpus_start, order_start = corpus_start + size, order_start + sample_count
        generator.shuffle(order)
        return order

    def _group_by_length(self, store: PairStore, pool: IntArray) -> list[tuple[IntArray, Bucket]]:
        """Split `pool` into batches. The last batch of a bucket is filled from the next shorter."""
        source_lengths, target_lengths = store.source.lengths[pool], store.target.lengths[pool] + 1
        bucket_lengths = np.array(self.buckets)[:, 1:]
        bucket_indices = find_bucket_indices(bucket_lengths, source_lengths, target_lengths)
        scaled_lengths = source_lengths * (target_lengths.sum() / source_lengths.sum())
        max_lengths = np.maximum(np.ceil(scaled_lengths), target_lengths)
        # The last key alternates its sign, to minimize padding in a batch of two lengths.
        differences = (scaled_lengths - target_lengths) * (-1) ** (max_lengths % 2)
        order = np.lexsort((differences, -max_lengths, -bucket_indices))
        groups, start = [], 0
        while start < len(order):
            bucket = self.buckets[bucket_indices[order[start]]]
            groups.append((pool[order[start : start + bucket.row_count]], bucket))
            start += bucket.row_count
        return groups


def _gather_pairs(store: PairStore, indices: IntArray) -> Batch:
    target_lengths = store.target.lengths[indices]
    source = store.source.gather_padded(indices, int(store.source.lengths[indices].max()))
    target = store.target.gather_padded(indices, int(target_lengths.max()) + 1)
    target[np.arange(len(indices)), target_lengths] = EOS
    return Batch(source, target)


def _augment_pairs(
    store: PairStore, indices: IntArray, augment: AugmentFunction, position: int
) -> PairStore:
    """Return a store of the augmented pairs at `indices`, which follow `position` pairs."""
    sides: tuple[list[tuple[IntArray, IntArray]], ...] = ([], [])
    for start in range(0, len(indices), AUGMENTATION_CHUNK_PAIRS):
        chunk = _gather_pairs(store, indices[start : start + AUGMENTATION_CHUNK_PAIRS])
        for side, ids in zip(sides, augment(chunk, int(position + start)), strict=True):
            is_stored = (ids != PAD) & (ids != EOS)
            side.append((ids[is_stored], is_stored.sum(1)))
    arrays = (map(np.concatenate, zip(*side, strict=True)) for side in sides)
    return PairStore(
        *(SequenceStore(ids, lengths, lengths.cumsum() - lengths) for ids, lengths in arrays)
    )
