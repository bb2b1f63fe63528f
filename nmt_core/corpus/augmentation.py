"""Data augmentation of training pairs, as a pure function of the seed and their position."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmt_core.corpus import pair_transforms as transforms
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.corpus_profile import CorpusProfile, TextPair
from nmt_core.corpus.store import PairStore
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import EOS, PAD

type Transform = Callable[[TextPair, CorpusProfile, Random], TextPair]


class ScheduledTransform(NamedTuple):
    transform: Transform
    probability: float  # per pair


# In order of application.
SCHEDULE = (
    ScheduledTransform(transforms.extract_clause, 0.06),
    ScheduledTransform(transforms.repeat_term, 0.05),
    ScheduledTransform(transforms.build_list, 0.005),
    ScheduledTransform(transforms.append_pair, 0.008),
    ScheduledTransform(transforms.substitute_names, 0.18),
    ScheduledTransform(transforms.remove_final_punctuation, 0.03),
    ScheduledTransform(transforms.lowercase_initials, 0.01),
    ScheduledTransform(transforms.vary_typography, 0.25),
    ScheduledTransform(transforms.add_quotation_marks, 0.02),
    ScheduledTransform(transforms.convert_to_sentence_case, 0.015),
    ScheduledTransform(transforms.emphasize_words, 0.02),
    ScheduledTransform(transforms.convert_to_title_case, 0.024),
    ScheduledTransform(transforms.convert_to_uppercase, 0.009),
    ScheduledTransform(transforms.insert_placeholder, 0.015),
    ScheduledTransform(transforms.rotate_placeholders, 0.1),
)
_NEEDS_RENUMBERING = {transforms.extract_clause, transforms.insert_placeholder}
# An augmented side has at most MAX_GROWTH_FACTOR * length + MAX_GROWTH_TOKENS tokens, where length
# is that of the longer original side.
MAX_GROWTH_FACTOR, MAX_GROWTH_TOKENS = 3, 8


class Augmenter:
    def __init__(
        self,
        tokenizers: Tokenizers,
        store: PairStore,
        rate: float = 1.0,
        output_mask: NDArray[np.bool_] | None = None,
    ) -> None:
        """`rate` scales the frequency of every transform, and 0 disables augmentation.

        So does a word or character vocabulary, whose models have no placeholders and would read
        new spellings as <unk>. A row stays unchanged if its new target would have a token outside
        `output_mask` [V], the tokens of the training softmax.
        """
        self._tokenizers, self._rate, self._output_mask = tokenizers, rate, output_mask
        is_enabled = rate > 0 and tokenizers.config.tokenizer == "subword"
        self._profile = CorpusProfile(tokenizers, store) if is_enabled else None

    def augment_batch(
        self, batch: Batch, seed: int, position: int, max_width: int | None = None
    ) -> Batch:
        """Return a batch with the same row count and `pair_count`. `batch` is not modified.

        `position` is the number of pairs before `batch` in the run.
        A row stays unchanged if either side, with <EOS>, would exceed `max_width` tokens.
        """
        if self._profile is None:
            return batch
        rng = Random(f"{seed}:{position}")
        row_transforms = self._sample_transforms(batch.pair_count, rng)
        lengths = np.maximum(*(np.count_nonzero(ids != PAD, axis=1) for ids in batch))
        width_limits = (lengths * MAX_GROWTH_FACTOR + MAX_GROWTH_TOKENS).clip(max=max_width)
        source_tokenizer, target_tokenizer, _ = self._tokenizers
        source_rows, target_rows = {}, {}
        for row, selected in row_transforms.items():
            pair = original = TextPair(
                source_tokenizer.decode(batch.source[row].tolist()),
                target_tokenizer.decode(batch.target[row].tolist()),
            )
            for transform in selected:
                previous, pair = pair, transform(pair, self._profile, rng)
                if transform in _NEEDS_RENUMBERING and pair != previous:
                    pair = transforms.renumber_placeholders(pair, previous)
            if pair == original:
                continue
            source_ids = source_tokenizer.encode([pair.source])[0]
            target_ids = [*target_tokenizer.encode([pair.target])[0], EOS]
            if self._output_mask is not None and not self._output_mask[target_ids].all():
                continue
            width_limit = width_limits[row]
            if 0 < len(source_ids) <= width_limit and 1 < len(target_ids) <= width_limit:
                source_rows[row], target_rows[row] = source_ids, target_ids
        return Batch(
            _replace_rows(batch.source, source_rows), _replace_rows(batch.target, target_rows)
        )

    def _sample_transforms(self, row_count: int, rng: Random) -> dict[int, list[Transform]]:
        row_transforms: dict[int, list[Transform]] = {}
        for transform, probability in SCHEDULE:
            selected_count = rng.binomialvariate(row_count, min(1.0, probability * self._rate))
            for row in rng.sample(range(row_count), selected_count):
                row_transforms.setdefault(row, []).append(transform)
        return row_transforms


def _replace_rows(ids: NDArray[np.int32], rows: dict[int, list[int]]) -> NDArray[np.int32]:
    width = max([ids.shape[1], *map(len, rows.values())])
    result = np.full((len(ids), width), PAD, np.int32)
    result[:, : ids.shape[1]] = ids
    for row, row_ids in rows.items():
        result[row] = row_ids + [PAD] * (width - len(row_ids))
    return result
