"""Estimates lexical translation probabilities with IBM Model 1, for the shortlist."""

import numpy as np

from nmt_core.corpus.store import IntArray, PairStore
from nmt_core.inference.shortlist import Lexicon
from nmt_core.text.tokens import PAD

ENTRIES_PER_TOKEN = 64
MAX_PAIRS = 500_000
# A link joins a source and a target position of one sentence pair. This bounds time and memory.
MAX_LINKS = 20_000_000
EM_ITERATIONS, MAX_BLOCKS = 5, 100
MIN_PROBABILITY = 1e-4


def learn_lexicon(
    store: PairStore, source_vocabulary_size: int, target_vocabulary_size: int
) -> Lexicon:
    """Run expectation-maximization on a seeded sample of the sentence pairs in `store`."""
    rng = np.random.default_rng(0)
    pair_indices = rng.choice(len(store), min(len(store), MAX_PAIRS), replace=False)
    link_counts = store.source.lengths[pair_indices] * store.target.lengths[pair_indices]
    pair_indices = pair_indices[: max(1, int(np.searchsorted(np.cumsum(link_counts), MAX_LINKS)))]
    entry_keys, link_blocks = _index_links(store, pair_indices, target_vocabulary_size)
    source_ids, target_ids = (
        ids.astype(np.int32) for ids in np.divmod(entry_keys, target_vocabulary_size)
    )
    del entry_keys

    probabilities = np.ones(len(source_ids), np.float32)  # P(target | source) of each entry
    for _ in range(EM_ITERATIONS):
        counts = np.zeros_like(probabilities)
        probabilities[source_ids == PAD] = 0
        for links in link_blocks:
            link_probabilities = probabilities[links]
            posteriors = link_probabilities / link_probabilities.sum(1, keepdims=True)
            np.add.at(counts, links.ravel(), posteriors.ravel())
        source_counts = np.bincount(source_ids, counts).astype(np.float32).clip(1e-20)
        probabilities = counts / source_counts[source_ids]

    # Rank each source token's entries by descending probability, and keep the top ones.
    entries = np.flatnonzero(probabilities > MIN_PROBABILITY)
    entries = entries[np.lexsort((-probabilities[entries], source_ids[entries]))]
    ranks = np.arange(len(entries)) - np.searchsorted(source_ids[entries], source_ids[entries])
    entries, ranks = entries[ranks < ENTRIES_PER_TOKEN], ranks[ranks < ENTRIES_PER_TOKEN]
    shape = source_vocabulary_size, ENTRIES_PER_TOKEN
    target_counts = np.bincount(target_ids, counts, target_vocabulary_size)
    lexicon = Lexicon(
        target_ids=np.full(shape, PAD, np.min_scalar_type(target_vocabulary_size)),
        probabilities=np.zeros(shape, np.float16),
        frequencies=(target_counts / counts.sum()).astype(np.float32),
    )
    lexicon.target_ids[source_ids[entries], ranks] = target_ids[entries]
    lexicon.probabilities[source_ids[entries], ranks] = probabilities[entries]
    return lexicon


def _index_links(
    store: PairStore, pair_indices: IntArray, target_vocabulary_size: int
) -> tuple[IntArray, list[IntArray]]:
    """Link each target token to each source position of its sentence pair.

    Returns:
        The sorted unique keys `source_id * target_vocabulary_size + target_id`, and blocks
        [target tokens, source positions] of indices into those keys.
    """
    blocks = []
    sorted_indices = pair_indices[np.argsort(store.source.lengths[pair_indices])]
    for indices in np.array_split(sorted_indices, min(MAX_BLOCKS, len(pair_indices))):
        source_ids = store.source.gather_padded(indices, int(store.source.lengths[indices].max()))
        target_ids = store.target.gather_padded(indices, int(store.target.lengths[indices].max()))
        rows, columns = np.nonzero(target_ids != PAD)
        source_offsets = source_ids[rows].astype(np.int64) * target_vocabulary_size
        keys = source_offsets + target_ids[rows, columns, None]
        block_keys, links = np.unique(keys, return_inverse=True)
        blocks.append((block_keys, links.reshape(keys.shape).astype(np.int32)))
    entry_keys = np.concatenate([block_keys for block_keys, _ in blocks])
    entry_keys.sort()
    entry_keys = entry_keys[np.r_[True, entry_keys[1:] != entry_keys[:-1]]]
    for block_keys, links in blocks:
        links[:] = np.searchsorted(entry_keys, block_keys)[links]
    return entry_keys, [links for _, links in blocks]
