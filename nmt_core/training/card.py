"""Computes the model card: the corpus statistics that translation needs besides the weights."""

from itertools import islice

import numpy as np
from msgspec.structs import replace

from nmt_core.artifacts.run_directory import ModelCard, compute_tokenizer_checksum
from nmt_core.corpus.prepared import PreparedCorpus, get_text_paths
from nmt_core.corpus.selection import Split
from nmt_core.corpus.store import SequenceStore
from nmt_core.text.directions import Direction, match_directions
from nmt_core.text.names import MIN_SENTENCE_COUNT, learn_known_words
from nmt_core.text.orthography import Orthography, learn_known_punctuation, learn_orthography

SOURCE_SAMPLE_SIZE = 5000
WORD_SAMPLE_BYTES = 20_000_000  # of source text, in which words are counted


def create_model_card(corpus: PreparedCorpus, beam: int, base: ModelCard | None) -> ModelCard:
    """Return the card of `corpus` with the default `beam`, merged with `base` when fine-tuning."""
    cards = [
        _create_direction_card(corpus, direction, beam, _find_base_card(corpus, direction, base))
        for direction in corpus.directions
    ]
    length_ratio = max(card.length_ratio for card in cards)  # The directions share one engine.
    return ModelCard.join_directions([replace(card, length_ratio=length_ratio) for card in cards])


def _find_base_card(
    corpus: PreparedCorpus, direction: Direction, base: ModelCard | None
) -> ModelCard | None:
    """Return the card of the direction of `base` that `direction` continues, if there is one."""
    if base is None or not (base.other_cards or corpus.directions[1:]):
        return base
    cards = base.split_directions()
    return next(map(cards.get, match_directions(list(cards), direction)), None)


def _create_direction_card(
    corpus: PreparedCorpus, direction: Direction, beam: int, base: ModelCard | None
) -> ModelCard:
    store = corpus.select_train(direction)
    source_lengths, target_lengths = store.source.lengths, store.target.lengths
    max_source_length = int(
        np.quantile(source_lengths[:: len(source_lengths) // 1_000_000 + 1], 0.999)
    )
    orthography = _learn_corpus_orthography(corpus, direction, store.source)
    return ModelCard(
        source_lang=direction.source_lang or (base.source_lang if base else None),
        target_lang=direction.target_lang or (base.target_lang if base else None),
        max_source_length=max(max_source_length, base.max_source_length if base else 0),
        length_ratio=float(target_lengths.sum() / source_lengths.sum()),
        beam=beam,
        tokenizers_checksum=compute_tokenizer_checksum(corpus.tokenizers),
        orthography=orthography.merge_with_base(base.orthography) if base else orthography,
        source_tag=corpus.get_direction_tag(direction),
    )


def _learn_corpus_orthography(
    corpus: PreparedCorpus, direction: Direction, sources: SequenceStore
) -> Orthography:
    tokenizer, text = corpus.tokenizers.source, corpus.text
    stride = len(sources) // SOURCE_SAMPLE_SIZE + 1
    sample = [tokenizer.decode(sources[index].tolist()) for index in range(0, len(sources), stride)]
    orthography = learn_orthography(sample)
    # Masking needs placeholder tokens, and must not restore the punctuation that cleaning removes.
    if text.tokenizer != "subword" or text.strip_punctuation or text.alphabetic_only:
        return orthography
    orthography = replace(orthography, known_punctuation=learn_known_punctuation(sample, stride))
    file_size = get_text_paths(corpus.directory, "train")[0].stat().st_size
    stride = file_size * len(sources) // len(corpus.train) // WORD_SAMPLE_BYTES + 1
    pairs = islice(corpus.iterate_pairs(Split.TRAIN, direction), 0, None, stride)
    source_text, target_text = map("\n".join, zip(*pairs, strict=True))
    known_words = learn_known_words(source_text, target_text, tokenizer)
    return replace(orthography, known_words=known_words, known_words_min_count=MIN_SENTENCE_COUNT)
