"""Corpora with several directions or back-translated pairs."""

from collections import Counter

import numpy as np
import pytest

from nmt_core.config.options import Config, ReadingConfig
from nmt_core.corpus.batches import Batch
from nmt_core.corpus.prepare import compute_fingerprint, prepare
from nmt_core.corpus.readers import read_pairs
from nmt_core.corpus.reverse_pretraining import reverse_alternate_rows
from nmt_core.corpus.selection import Split
from nmt_core.corpus.tagged_augmentation import TaggedAugmenter
from nmt_core.errors import UserError
from nmt_core.text.tokens import BACK_TRANSLATION_TAG, EOS, PAD
from nmt_core.training.card import create_model_card
from nmt_core.training.corpus import create_augment_function, create_batch_plan
from tests.corpus.test_prepare import write_tsv
from tests.corpus.test_splits import generate_many_to_many_pairs
from tests.number_words import WORDS, write_number_corpus

DIRECTIONS = [("en", "fr"), ("fr", "en"), ("en", "deu"), ("deu", "en")]


def prepare_corpora(out, *corpora, dev=(), tokenizers=None, back_translated=(), **options):
    config = Config().with_options({"tokenizer": "word"} | options)
    sections = config.reading, config.selection, config.text
    return prepare(corpora, out, *sections, dev, tokenizers, back_translated=back_translated)


def collect_sentences(corpus, *splits):
    return {
        sentence
        for split in splits
        for direction in corpus.directions
        for pair in corpus.iterate_pairs(split, direction)
        for sentence in pair
    }


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    return [
        write_number_corpus(directory, ("en", "fr"), 400),
        write_number_corpus(directory, ("en", "deu"), 100),
    ]


@pytest.fixture(scope="module")
def corpus(inputs, tmp_path_factory):
    options = {"multilingual": True, "both_directions": True, "tokenizer": "subword"}
    return prepare_corpora(tmp_path_factory.mktemp("corpus"), *inputs, test_size=5, **options)


def test_each_source_starts_with_the_tag_of_its_direction(corpus):
    tokenizer, store = corpus.tokenizers.source, corpus.train
    assert corpus.directions == DIRECTIONS
    tags = [tokenizer.tokens[store.source[index][0]] for index in range(len(store))]
    assert tags == [
        f"<tag:{source}:{target}>"
        for source, target in DIRECTIONS
        for _ in corpus.iterate_pairs(Split.TRAIN, (source, target))
    ]
    assert not store.target.count_tokens(tokenizer.size)[list(tokenizer.tag_ids.values())].any()
    for direction in DIRECTIONS:
        selected = corpus.select_train(direction)
        actual = [selected.source[index].tolist() for index in range(len(selected))]
        expected = tokenizer.encode([s for s, _ in corpus.iterate_pairs(Split.TRAIN, direction)])
        assert np.mean([a == b for a, b in zip(actual, expected, strict=True)]) > 0.8  # unmasked


def test_reverse_direction_has_the_same_split(corpus):
    for direction in corpus.directions:
        for split in Split.TRAIN, Split.DEV, Split.TEST:
            pairs = list(corpus.iterate_pairs(split, direction))
            reversed_pairs = corpus.iterate_pairs(split, direction.reverse())
            assert pairs == [pair[::-1] for pair in reversed_pairs] != []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("both_directions", [False, True])
def test_no_held_out_sentence_is_trained_on_in_any_direction(tmp_path, seed, both_directions):
    pairs = generate_many_to_many_pairs(seed)
    chained = [(target, f"Katze {index}") for index, (_, target) in enumerate(pairs)]
    corpora = [write_tsv(tmp_path / name, rows) for name, rows in [("a", pairs), ("b", chained)]]
    options = {"multilingual": True, "directions": ["en:fr", "fr:de"], "dev_size": 6}
    corpus = prepare_corpora(
        tmp_path / "out", *corpora, test_size=6, both_directions=both_directions, **options
    )
    assert all(map(corpus.read_dev_pairs, corpus.directions))
    held_out = collect_sentences(corpus, Split.DEV, Split.TEST)
    assert not held_out & collect_sentences(corpus, Split.TRAIN)


def test_both_directions_holds_out_the_pairs_of_a_single_direction(inputs, tmp_path):
    single = prepare_corpora(tmp_path / "single", inputs[0], test_size=9)
    both = prepare_corpora(tmp_path / "both", inputs[0], test_size=9, both_directions=True)
    converted = prepare_corpora(tmp_path / "converted", [single.directory], both_directions=True)
    for corpus in both, converted:
        assert corpus.directions == DIRECTIONS[:2]
        assert corpus.read_dev_pairs() == single.read_dev_pairs()
        assert corpus.read_test_pairs() == single.read_test_pairs()


def test_dev_corpus_replaces_the_dev_split_of_its_languages(inputs, tmp_path):
    dev = write_number_corpus(tmp_path, ("en", "deu"), 7, seed=1)
    corpus = prepare_corpora(tmp_path / "out", *inputs, dev=dev, multilingual=True, dev_size=3)
    assert corpus.read_dev_pairs(("en", "deu")) == list(read_pairs(dev, ReadingConfig()))
    assert len(corpus.read_dev_pairs(("en", "fr"))) == 3
    with pytest.raises(UserError, match=r"from deu to en\. .*: en to fr, en to deu"):
        prepare_corpora(tmp_path / "other", *inputs, dev=dev[::-1], multilingual=True)


@pytest.mark.parametrize(("temperature", "weights"), [(1, []), (2, []), (1e9, []), (2, [1, 3])])
def test_temperature_sets_the_share_of_each_direction(corpus, temperature, weights):
    config = Config().with_options({"direction_temperature": temperature, "weights": weights})
    plan, counts = create_batch_plan(corpus, config), Counter()
    batches = plan.iterate_batches(0, 0)
    while counts.total() < plan.epoch_pairs:
        batch = next(batches)
        counts.update(batch.source[: batch.pair_count, 0].tolist())
    sizes = np.array(corpus.corpus_sizes) * np.repeat(weights or [1, 1], 2)
    shares = sizes ** (1 / temperature)
    actual = [counts[corpus.get_tag_ids(part)[0]] for part in corpus.parts if part.pair_counts[0]]
    assert actual == pytest.approx(sizes.sum() * shares / shares.sum(), abs=1)


def test_augmentation_keeps_the_tag_and_the_languages_of_each_row(corpus):
    augmenter, tokenizer = TaggedAugmenter(corpus, rate=3), corpus.tokenizers.source
    batches, changed_count = create_batch_plan(corpus, Config()).iterate_batches(0, 0), 0
    for index in range(12):
        batch = next(batches)
        result = augmenter.augment_batch(batch, 1, index, 200)
        assert (result.source[:, 0] == batch.source[:, 0]).all()
        for row in range(batch.pair_count):
            languages = tokenizer.tokens[batch.source[row, 0]][5:-1].split(":")
            texts = [tokenizer.decode(side[row].tolist()) for side in result]
            changed_count += texts[0] != tokenizer.decode(batch.source[row].tolist())
            for text, language in zip(texts, languages, strict=True):
                foreign = set().union(*WORDS.values()) - set(WORDS[language])
                assert not foreign & set(text.lower().split())
    assert changed_count > 20


def test_card_has_the_text_rules_of_each_direction(corpus):
    cards = create_model_card(corpus, 5, None).split_directions()
    assert list(cards) == DIRECTIONS
    assert [card.orthography.sentence_terminator for card in cards.values()] == ["", "", "", "."]


def test_language_codes_select_the_direction_of_a_prepared_directory(corpus):
    pairs = read_pairs([corpus.directory], ReadingConfig(source_lang="deu"))
    assert list(pairs) == corpus.read_test_pairs(("deu", "en"))
    with pytest.raises(UserError, match="several directions"):
        list(read_pairs([corpus.directory], ReadingConfig()))


def test_fine_tuning_corpus_of_one_direction_reuses_its_tag(corpus, inputs, tmp_path):
    languages = {"source_lang": "en-US", "target_lang": "deu"}
    tuned = prepare_corpora(tmp_path, inputs[1], tokenizers=corpus.tokenizers, **languages)
    assert tuned.tokenizers.models == corpus.tokenizers.models
    assert tuned.tokenizers.source.tokens[tuned.train.source[0][0]] == "<tag:en:deu>"


@pytest.mark.parametrize("both_directions", [False, True])
def test_back_translated_pairs_are_tagged_and_only_trained_on(inputs, tmp_path, both_directions):
    options = {"both_directions": both_directions, "tokenizer": "subword"}
    plain = prepare_corpora(tmp_path / "plain", inputs[0], **options)
    targets = [plain.read_dev_pairs()[0].target] + [f"un deux {index}" for index in range(500)]
    paths = [tmp_path / "sources.txt", tmp_path / "targets.txt"]
    paths[0].write_text("“ONE TWO”!\n" * len(targets), "utf-8")
    paths[1].write_text("\n".join(targets))
    options |= {"tokenizers": plain.tokenizers, "back_translated": paths, "weights": [2, 1]}
    corpus = prepare_corpora(tmp_path / "out", inputs[0], **options)
    assert corpus.corpus_sizes == [*plain.corpus_sizes, 500]
    assert corpus.read_dev_pairs() == plain.read_dev_pairs()
    assert corpus.fingerprint == compute_fingerprint(inputs[:1], (), paths) != plain.fingerprint
    expected_tags = ["<tag:en:fr>"] * both_directions + [BACK_TRANSLATION_TAG]
    tag_ids = corpus.train.source[len(plain.train)][: len(expected_tags)]
    assert corpus.tokenizers.source.get_pieces(tag_ids) == expected_tags
    card, plain_card = (create_model_card(each, 5, None) for each in (corpus, plain))
    assert card.orthography == plain_card.orthography
    assert card.length_ratio == plain_card.length_ratio
    batch = next(create_batch_plan(corpus, Config()).iterate_batches(0, 0))
    augmented = TaggedAugmenter(corpus, rate=5).augment_batch(batch, 1, 0, 200)
    np.testing.assert_equal(
        *((each.source == tag_ids[-1]).nonzero() for each in (batch, augmented))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"both_directions": True}, "Give --source-lang and --target-lang"),
        ({"multilingual": True}, "Give --directions"),
        ({"directions": ["en:fr"]}, "requires --multilingual"),
        ({"multilingual": True, "directions": ["en:fr", "en:de"]}, "2 values for 1 corpora"),
        ({"multilingual": True, "directions": ["en-fr"]}, "--directions cannot be"),
        ({"both_directions": True, "source_lang": "en", "target_lang": "EN"}, "two different"),
        ({"both_directions": True, "source_lang": "en", "target_lang": "a/b"}, "is not a code"),
        ({"both_directions": True, "joint_vocabulary": False}, "Omit --no-joint-vocabulary"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    paths = write_tsv(tmp_path / "pairs.tsv", generate_many_to_many_pairs(0))
    with pytest.raises(UserError, match=message):
        prepare_corpora(tmp_path / "out", paths, **options)


def test_directions_that_contradict_the_file_names_are_rejected(inputs, tmp_path):
    with pytest.raises(UserError, match="imply the direction en to deu"):
        prepare_corpora(tmp_path, inputs[1], multilingual=True, directions=["deu:en"])


def test_reverse_epochs_precede_the_forward_ones(inputs, tmp_path):
    corpus = prepare_corpora(tmp_path, inputs[0])
    config = Config().with_options({"reverse_epochs": 2})
    plan = create_batch_plan(corpus, config)
    batches = plan.iterate_batches(0, 0, create_augment_function(corpus, config, plan, None))
    english_ids, is_english = corpus.tokenizers.target.encode(WORDS["en"][:5]), []
    while len(is_english) < 3 * plan.epoch_pairs:
        batch = next(batches)
        is_english += np.isin(batch.target[: batch.pair_count], english_ids).any(1).tolist()
    assert np.reshape(is_english, (3, -1)).mean(1) == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_alternate_rows_are_reversed_unless_they_are_tagged():
    source = [[20, 21, 22], [23, PAD, PAD], [99, 24, PAD], [PAD] * 3]
    target = [[30, EOS, PAD], [31, 32, EOS], [33, EOS, PAD], [PAD] * 3]
    result = reverse_alternate_rows(Batch(np.int32(source), np.int32(target)), [99])
    assert result.source.tolist() == [[30, PAD], [23, PAD], [99, 24], [PAD] * 2]
    expected_targets = [[20, 21, 22, EOS], *([*row, PAD] for row in target[1:])]
    assert result.target.tolist() == expected_targets
