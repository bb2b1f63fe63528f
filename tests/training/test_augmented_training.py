"""Augmentation in the trainer. The tests of resuming run with it enabled."""

import numpy as np
import pytest

from nmt_core.artifacts.checkpoints import TRAINING_ARCHIVE
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.merging import merge_options
from nmt_core.config.recipes import list_recipe_names
from nmt_core.corpus.augmentation import Augmenter
from nmt_core.corpus.batches import BatchPlan
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER, PAD
from nmt_core.training.initialization import OUTPUT_MASK_KEY
from nmt_core.training.train_step import TrainStep
from tests.corpus.test_augmentation import build_corpus, generate_batches, generate_pairs


@pytest.mark.parametrize("recipe", list_recipe_names())
def test_recipe_disables_augmentation(recipe):
    assert merge_options(recipe, None, {})["augmentation"] == 0


def test_trainer_counts_augmented_tokens_that_are_all_in_the_softmax(
    train_quickly, tmp_path, monkeypatch
):
    batches, original_call = [], TrainStep.__call__

    def record_batch(self, batch, *arguments):
        batches.append(batch)
        return original_call(self, batch, *arguments)

    monkeypatch.setattr(TrainStep, "__call__", record_batch)
    run = RunDirectory(train_quickly(tmp_path / "run", augmentation=10, max_steps=8).run)
    checkpoint = run.checkpoints.list_newest_first()[0]
    output_mask = checkpoint.load_arrays(TRAINING_ARCHIVE)[OUTPUT_MASK_KEY]
    target_ids = np.concatenate([batch.target[batch.target != PAD] for batch in batches])
    assert output_mask[target_ids].all() and not output_mask.all()
    assert ((target_ids >= FIRST_PLACEHOLDER) & (target_ids < FIRST_ORDINARY)).any()
    assert checkpoint.progress.target_tokens == len(target_ids)
    plan = BatchPlan.from_corpus(run.open_corpus(), run.read_record().config)
    assert checkpoint.progress.epoch_pairs == sum(batch.pair_count for batch in batches)
    originals = [batch for _, batch in zip(batches, plan.iterate_batches(0, 0), strict=False)]
    assert len(target_ids) != sum(batch.target_token_count for batch in originals)


def test_augmenter_skips_targets_outside_the_output_mask():
    tokenizers, store = build_corpus(generate_pairs())
    output_mask = store.target.count_tokens(tokenizers.target.size) > 0
    output_mask[[PAD, EOS, *range(FIRST_PLACEHOLDER, FIRST_ORDINARY)]] = True
    batches = list(enumerate(generate_batches(store, 10)))
    for mask, expected in (None, False), (output_mask, True):
        augmenter = Augmenter(tokenizers, store, 5, mask)
        targets = [augmenter.augment_batch(batch, 0, step).target for step, batch in batches]
        assert all(output_mask[target].all() for target in targets) == expected
