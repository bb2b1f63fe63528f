"""Selects the dev pairs that calibrate and validate an export."""

from itertools import accumulate, chain, zip_longest

from nmt_core.artifacts.run_directory import ModelCard
from nmt_core.corpus.prepared import PreparedCorpus

MAX_VALIDATION_PAIRS, MAX_VALIDATION_TOKENS = 1000, 5000  # for each direction


def encode_validation_pairs(
    corpus: PreparedCorpus, card: ModelCard
) -> tuple[list[list[int]], list[list[int]]]:
    """Return source IDs, with their tags, and target IDs. The directions alternate."""
    source_tokenizer, target_tokenizer, _ = corpus.tokenizers
    pairs_by_direction = []
    for direction, each in zip(corpus.directions, card.split_directions().values(), strict=True):
        pairs = corpus.read_dev_pairs(direction)[:MAX_VALIDATION_PAIRS]
        encoded = source_tokenizer.encode_tagged([pair.source for pair in pairs], each.source_tag)
        sources = [ids[: each.max_source_length] for ids in encoded]
        count = sum(total <= MAX_VALIDATION_TOKENS for total in accumulate(map(len, sources))) + 1
        targets = target_tokenizer.encode([pair.target for pair in pairs[:count]])
        pairs_by_direction.append(zip(sources[:count], targets, strict=True))
    rows = list(filter(None, chain.from_iterable(zip_longest(*pairs_by_direction))))
    return [source for source, _ in rows], [target for _, target in rows]
