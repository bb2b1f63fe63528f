import re
from collections import Counter
from itertools import islice
from random import Random

import numpy as np
import pytest

from nmt_core.config.options import TextConfig, TrainingConfig
from nmt_core.corpus import pair_transforms as transforms
from nmt_core.corpus.augmentation import SCHEDULE, Augmenter
from nmt_core.corpus.batches import BatchPlan
from nmt_core.corpus.corpus_profile import CorpusProfile, TextPair
from nmt_core.corpus.store import PairStore, SequenceStore
from nmt_core.text.pair_masking import mask_pair
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER, PAD, PLACEHOLDERS, UNK
from nmt_core.text.vocabulary import learn_tokenizers

NAMES = ["Ingrid", "Oskar", "Ulrike"]
# The target language spells each word of the source with other letters, and keeps the names.
CIPHER = str.maketrans("bdfaeBDFAE", "mnpyiMNPYI")


def generate_pairs():
    rng = Random(0)
    words = ["".join(rng.choices("bdfae", k=5)) for _ in range(300)]
    sources = list(words)
    for _ in range(1500):
        parts = rng.choices(words, k=rng.randint(3, 9))
        parts[0] = parts[0].capitalize() + rng.choice(["", ","])
        parts[2] = rng.choice([parts[2], f'"{parts[2]}"', "25", "{}"])
        sources.append(" ".join(parts) + ".")
    pairs = [(source, source.translate(CIPHER), rng.choice(NAMES)) for source in sources]
    return [(source.format(name), target.format(name)) for source, target, name in pairs]


def build_corpus(pairs, **options):
    tokenizers = learn_tokenizers(*zip(*pairs, strict=True), TextConfig(**options))
    sides = []
    masked = zip(*(mask_pair(*pair) for pair in pairs), strict=True)
    for tokenizer, lines in zip(tokenizers[:2], masked, strict=True):
        rows = tokenizer.encode(lines)
        lengths = np.array(list(map(len, rows)), np.int32)
        sides.append(SequenceStore(np.concatenate(rows), lengths, np.cumsum(lengths) - lengths))
    return tokenizers, PairStore(*sides)


def generate_batches(store, count):
    plan = BatchPlan(store, [len(store)], (), TrainingConfig(batch_tokens=512))
    return list(islice(plan.iterate_batches(0, 0), count))


def list_placeholders(ids):
    return sorted(each for each in ids.tolist() if FIRST_PLACEHOLDER <= each < FIRST_ORDINARY)


@pytest.fixture(scope="module")
def corpus():
    return build_corpus(generate_pairs())


@pytest.fixture(scope="module")
def profile(corpus):
    return CorpusProfile(*corpus)


def test_result_depends_only_on_batch_seed_and_step(corpus):
    steps = list(enumerate(generate_batches(corpus[1], 30)))
    first, second = Augmenter(*corpus), Augmenter(*corpus)
    expected = [first.augment_batch(batch, 1, step) for step, batch in steps]
    reversed_results = [second.augment_batch(batch, 1, step) for step, batch in steps[::-1]]
    np.testing.assert_equal(reversed_results[::-1], expected)
    np.testing.assert_equal([batch for _, batch in steps], generate_batches(corpus[1], 30))
    other_seed = [first.augment_batch(batch, 2, step) for step, batch in steps]
    assert [each.source.tolist() for each in other_seed] != [e.source.tolist() for e in expected]


@pytest.mark.parametrize("margin", [0, 4, 100])
def test_augmented_batch_is_well_formed(corpus, margin):
    augmenter, counts = Augmenter(*corpus, rate=5), Counter()
    for step, batch in enumerate(generate_batches(corpus[1], 100)):
        max_width = max(ids.shape[1] for ids in batch) + margin
        result = augmenter.augment_batch(batch, 0, step, max_width)
        assert result.pair_count == batch.pair_count
        for ids in result:
            assert len(ids) == len(batch.source) and ids.shape[1] <= max_width
            assert ids.dtype == np.int32 and UNK not in ids
        for source, target in islice(zip(*result, strict=True), batch.pair_count):
            assert source[0] != PAD and target[target != PAD][-1] == EOS
            placeholders = list_placeholders(source)
            assert placeholders == list_placeholders(target) == sorted(set(placeholders))
            counts.update(placeholders)
    assert len(counts) == len(PLACEHOLDERS) and min(counts.values()) > 10


@pytest.mark.parametrize(
    "transform", [each.transform for each in SCHEDULE], ids=lambda each: each.__name__
)
def test_transform_keeps_the_target_a_translation_of_the_source(profile, transform):
    def list_words(text):
        return re.findall(r"[\w\ufdd0-\ufdd7]+", text.lower().translate(CIPHER))

    rng = Random(0)
    pairs = [profile.decode_pair(index) for index in range(0, profile.pair_count, 3)]
    changed = [result for pair in pairs if (result := transform(pair, profile, rng)) != pair]
    assert len(changed) > 20
    for source, target in changed:
        assert list_words(source) == list_words(target)


def test_substituted_names_are_novel_and_equal_on_both_sides(profile):
    rng, pair = Random(0), TextPair("I saw Ingrid.", "Je vis Ingrid.")
    results = [transforms.substitute_names(pair, profile, rng) for _ in range(100)]
    assert all(source[6:] == target[7:] for source, target in results)
    assert len(set(results)) > 80


def test_inserted_placeholder_is_renumbered_in_source_order():
    original, inserted, expected = (
        TextPair(*[template.format(*PLACEHOLDERS)] * 2)
        for template in ("{0} has {7}", "{1} {0} has {7}", "{0} {1} has {7}")
    )
    assert transforms.renumber_placeholders(inserted, original) == expected


def test_lowercase_corpus_gets_no_capitals():
    tokenizers, store = build_corpus([(a.lower(), b.lower()) for a, b in generate_pairs()])
    augmenter = Augmenter(tokenizers, store, rate=10)
    for step, batch in enumerate(generate_batches(store, 30)):
        for ids in augmenter.augment_batch(batch, 0, step):
            text = tokenizers.source.decode(ids.ravel().tolist())
            assert text == text.lower()


@pytest.mark.parametrize(("tokenizer", "rate"), [("word", 1), ("character", 1), ("subword", 0)])
def test_disabled_augmenter_returns_its_input(tokenizer, rate):
    tokenizers, store = build_corpus(generate_pairs()[:400], tokenizer=tokenizer)
    (batch,) = generate_batches(store, 1)
    assert Augmenter(tokenizers, store, rate).augment_batch(batch, 0, 0) is batch
