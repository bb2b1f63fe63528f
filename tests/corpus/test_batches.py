import threading
from collections import Counter
from contextlib import closing
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt_core.config.options import TrainingConfig
from nmt_core.corpus import batches
from nmt_core.corpus.batches import Batch, BatchPlan
from nmt_core.corpus.buckets import BUCKET_SIZES
from nmt_core.corpus.store import PairStore, SequenceStore
from nmt_core.text.tokens import EOS, PAD

FIRST_TOKEN_ID = 100


def build_numbered_store(pair_count, seed=0):
    """Return a store in which every token of pair n has the ID FIRST_TOKEN_ID + n."""
    return build_store(*np.random.default_rng(seed).integers(1, 30, (2, pair_count), np.int32))


def build_store(source_lengths, target_lengths):
    sides, pair_count = [], len(source_lengths)
    for lengths in source_lengths, target_lengths:
        ids = np.repeat(np.arange(pair_count) + FIRST_TOKEN_ID, lengths)
        sides.append(SequenceStore(ids, lengths, np.cumsum(lengths) - lengths))
    return PairStore(*sides)


def get_pair_indices(batch):
    return (batch.source[: batch.pair_count, 0] - FIRST_TOKEN_ID).tolist()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(1, 300), st.integers(1, 400), st.integers(20, 400), st.integers(0, 99), st.data()
)
def test_epoch_yields_each_pair_once_and_resumes_at_any_batch(
    pair_count, tokens, pool_size, seed, data
):
    store = build_numbered_store(pair_count, seed)
    plan = BatchPlan(store, [pair_count], (), TrainingConfig(seed=seed, batch_tokens=tokens))
    with patch.object(batches, "MAX_POOL_PAIRS", pool_size):
        epoch, pair_indices, stream = [], [], plan.iterate_batches(3, 0)
        while len(pair_indices) < pair_count:
            epoch.append(next(stream))
            pair_indices += get_pair_indices(epoch[-1])
        batch_offset = data.draw(st.integers(0, len(epoch) - 1))
        resumed = plan.iterate_batches(3, sum(batch.pair_count for batch in epoch[:batch_offset]))
        np.testing.assert_equal(
            list(islice(resumed, len(epoch) - batch_offset + 1)),
            [*epoch[batch_offset:], next(stream)],
        )

    assert sorted(pair_indices) == list(range(pair_count))
    for batch in epoch:
        assert len(batch.source) in BUCKET_SIZES
        for pair, source, target in zip(get_pair_indices(batch), *batch, strict=False):
            assert source[source != PAD].tolist() == store.source[pair].tolist()
            assert target[target != PAD].tolist() == [*store.target[pair], EOS]


def test_weights_oversample_or_subsample_each_corpus():
    plan = BatchPlan(
        build_numbered_store(60), [20, 40], (3, 0.25), TrainingConfig(batch_sentences=10)
    )
    epochs = [
        Counter(
            pair
            for batch in islice(plan.iterate_batches(epoch, 0), 7)
            for pair in get_pair_indices(batch)
        )
        for epoch in (0, 1)
    ]
    for counts in epochs:
        assert [counts[pair] for pair in range(20)] == [3] * 20 and len(counts) == 30
    assert epochs[0] != epochs[1]


def lengthen_sources(batch, position):
    """Double the source of one pair in ten."""
    rng = np.random.default_rng(position)
    source = np.pad(batch.source, [(0, 0), (0, batch.source.shape[1])])
    for row in np.flatnonzero(rng.random(len(source)) < 0.1):
        source[row, : 2 * np.count_nonzero(source[row])] = source[row, 0]
    return Batch(source, batch.target)


def take_epoch(plan, *arguments, pair_offset=0):
    stream, epoch = plan.iterate_batches(0, pair_offset, *arguments), []
    while pair_offset < plan.epoch_pairs:
        epoch.append(next(stream))
        pair_offset += epoch[-1].pair_count
    assert pair_offset == plan.epoch_pairs
    return epoch


def compute_padding_fraction(epoch):
    sides = [side for batch in epoch for side in batch]
    return 1 - sum(map(np.count_nonzero, sides)) / sum(side.size for side in sides)


@pytest.fixture(scope="module")
def prose_plan():
    """A corpus with the lengths of long sentences, whose translations are a fifth longer."""
    rng = np.random.default_rng(0)
    source_lengths = rng.gamma(3.5, 9, 20_000).clip(1, 150)
    target_lengths = source_lengths * rng.lognormal(0.18, 0.15, 20_000)
    store = build_store(source_lengths.astype(np.int32), np.ceil(target_lengths).astype(np.int32))
    return BatchPlan(store, [len(store)], (), TrainingConfig(batch_tokens=1024))


def test_compiled_shapes_are_few_with_under_15_percent_padding(prose_plan):
    epoch, unpadded_epoch = take_epoch(prose_plan, None, True), take_epoch(prose_plan)
    shapes = {(*batch.source.shape, batch.target.shape[1]) for batch in epoch}
    assert shapes <= set(prose_plan.buckets) and len(shapes) <= 20
    assert all(source_length < target_length for _, source_length, target_length in shapes)
    assert compute_padding_fraction(epoch) < 0.15
    assert list(map(get_pair_indices, epoch)) == list(map(get_pair_indices, unpadded_epoch))
    assert compute_padding_fraction(unpadded_epoch) < 0.05


def test_lengthened_pairs_are_batched_with_pairs_of_their_new_length(prose_plan):
    epoch = take_epoch(prose_plan, lengthen_sources)
    token_counts = [
        sum(np.count_nonzero(batch.source) for batch in each)
        for each in (epoch, take_epoch(prose_plan))
    ]
    assert token_counts[0] / token_counts[1] == pytest.approx(1.1, abs=0.01)
    assert compute_padding_fraction(epoch) < 0.06


@pytest.mark.parametrize("pair_offset", [1, 333, 1999])
def test_augmented_epoch_resumes_inside_a_batch(pair_offset, monkeypatch):
    monkeypatch.setattr(batches, "AUGMENTED_POOL_BATCHES", 40)
    plan = BatchPlan(build_numbered_store(2000), [2000], (), TrainingConfig(batch_tokens=200))

    def list_sources(offset):
        epoch = take_epoch(plan, lengthen_sources, pair_offset=offset)
        return [row[row != PAD].tolist() for batch in epoch for row in batch.source if row.any()]

    assert list_sources(pair_offset) == list_sources(0)[pair_offset:]


def test_prefetching_augments_on_a_thread_that_ends_on_close():
    plan = BatchPlan(build_numbered_store(100), [100], (), TrainingConfig(batch_sentences=10))
    threads = []

    def record_thread(batch, position):
        threads.append(threading.current_thread())
        return lengthen_sources(batch, position)

    with closing(plan.prefetch_batches(plan.iterate_batches(0, 0, record_thread))) as stream:
        actual = list(islice(stream, 35))
    np.testing.assert_equal(actual, list(islice(plan.iterate_batches(0, 0, lengthen_sources), 35)))
    assert len(threads) >= 4 and not any(thread.is_alive() for thread in threads[1:])
