"""Gives a run its own corpus, which later changes to the user's files do not affect."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from nmt_core.artifacts.run_directory import RunDirectory, compute_tokenizer_checksum
from nmt_core.config.merging import describe_differences, select_corpus_options
from nmt_core.config.options import Config, SelectionConfig
from nmt_core.corpus.batches import AugmentFunction, Batch, BatchPlan
from nmt_core.corpus.prepare import prepare
from nmt_core.corpus.prepared import (
    CORPUS_MANIFEST_FILE,
    CorpusManifest,
    PreparedCorpus,
    is_prepared,
)
from nmt_core.corpus.reverse_pretraining import reverse_alternate_rows
from nmt_core.corpus.tagged_augmentation import TaggedAugmenter
from nmt_core.errors import raise_user_error_if
from nmt_core.fileio.atomic import open_atomic
from nmt_core.formats.reading import RULES_VERSION
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.training.training_request import TrainingRequest

log = logging.getLogger(__name__)

# Where hard links fail, a larger prepared corpus is referenced instead of being copied.
MAX_COPIED_BYTES = 2**30
# The corpus options that do not affect the files of a prepared corpus.
SAMPLING_OPTIONS = ("weights", "direction_temperature")


def obtain_corpus(
    run: RunDirectory,
    request: TrainingRequest,
    config: Config,
    tokenizers: Tokenizers | None,
    rules_version: int = RULES_VERSION,
) -> PreparedCorpus:
    """Adopt a prepared DATA directory that matches the options and `tokenizers`, else prepare."""
    if directory := request.prepared_directory:
        corpus = PreparedCorpus.open(directory)
        prepared_config = Config(
            reading=corpus.reading, selection=corpus.selection, text=corpus.text
        )
        options = select_corpus_options(request.options)
        options = {name: options[name] for name in options if name not in SAMPLING_OPTIONS}
        if not describe_differences(prepared_config, options) and (
            not tokenizers
            or compute_tokenizer_checksum(tokenizers)
            == compute_tokenizer_checksum(corpus.tokenizers)
        ):
            return adopt_corpus(run, corpus, config.selection.weights)
    if not config.selection.weights and not run.exists():
        for path, *_ in request.corpora:
            check_weights_are_preserved(path)
    if not (
        config.reading.source_lang or config.reading.target_lang or config.selection.directions
    ):
        for path, *_ in request.corpora:
            _check_directions_are_preserved(path, config.selection)
    if directory:
        log.info("%s was prepared with other settings, so it is encoded again.", directory)
    _remove_run_corpus(run, request.paths)
    sections = config.reading, config.selection, config.text
    return prepare(
        request.corpora,
        run.corpus,
        *sections,
        request.dev_paths,
        tokenizers,
        back_translated=request.back_translated_paths,
        rules_version=rules_version,
    )


def adopt_corpus(
    run: RunDirectory, corpus: PreparedCorpus, weights: Sequence[float]
) -> PreparedCorpus:
    """Hard-link or copy the files of `corpus` into `run`, and return the corpus to train on.

    `prepare` replaces files by renaming, so the links keep the content that they have now.
    """
    corpus.check_weights(weights)
    if corpus.directory.resolve() == run.corpus.resolve():
        return PreparedCorpus.open(run.corpus)
    _remove_run_corpus(run, [corpus.directory])
    sizes = msgspec.json.decode(
        (corpus.directory / CORPUS_MANIFEST_FILE).read_bytes(), type=CorpusManifest
    ).file_sizes
    for name in (*sizes, CORPUS_MANIFEST_FILE):
        source, destination = corpus.directory / name, run.corpus / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            destination.hardlink_to(source.resolve())
        except OSError:
            if sum(sizes.values()) > MAX_COPIED_BYTES:
                shutil.rmtree(run.corpus)
                log.info(
                    "The run reads its corpus from %s, so keep that directory.", corpus.directory
                )
                return corpus
            with source.open("rb") as source_file, open_atomic(destination) as destination_file:
                shutil.copyfileobj(source_file, destination_file)
    return PreparedCorpus.open(run.corpus)


def create_batch_plan(corpus: PreparedCorpus, config: Config) -> BatchPlan:
    """Return the batch plan of `corpus`, with a weight for each of its parts."""
    weights = corpus.compute_weights(config.selection)
    return BatchPlan.from_corpus(corpus, config.with_options({"weights": weights}))


def create_augment_function(
    corpus: PreparedCorpus, config: Config, plan: BatchPlan, output_mask: NDArray[np.bool_] | None
) -> AugmentFunction:
    """Return the augmentation of `config`, which also reverses pairs during `reverse_epochs`."""
    training, tag_ids = config.training, corpus.tokenizers.source.tag_ids.values()
    augmenter = TaggedAugmenter(corpus, training.augmentation, output_mask)

    def augment_batch(batch: Batch, position: int) -> Batch:
        batch = augmenter.augment_batch(batch, training.seed, position, config.selection.max_length)
        is_pretraining = position < training.reverse_epochs * plan.epoch_pairs
        return reverse_alternate_rows(batch, tag_ids) if is_pretraining else batch

    return augment_batch


def _check_directions_are_preserved(path: Path, selection: SelectionConfig) -> None:
    """`prepare` reads one direction of a prepared directory."""
    directions = PreparedCorpus.open(path).directions if is_prepared(path) else []
    raise_user_error_if(
        len(directions) > 1 + selection.both_directions,
        f"{path} has several directions ({', '.join(map(str, directions))}), which are lost when "
        "it is encoded again for other options, --dev, --also or --init-from. Train on the "
        "original files, repeat --both-directions, or select one direction with --source-lang "
        "and --target-lang.",
    )


def check_weights_are_preserved(path: Path) -> None:
    """`prepare` reads a prepared directory as one corpus, whatever it was prepared from."""
    weights = PreparedCorpus.open(path).selection.weights if is_prepared(path) else ()
    raise_user_error_if(
        weights,
        f"{path} was prepared with --weights {' '.join(f'{weight:g}' for weight in weights)}, "
        "which are lost when it is encoded again for other options, --dev, --also or --init-from. "
        "Train on the original files, or give --weights with one number for DATA and each --also.",
    )


def _remove_run_corpus(run: RunDirectory, inputs: Sequence[Path]) -> None:
    """Delete the run's corpus directory, which an interrupted start may have left incomplete."""
    for path in inputs:
        raise_user_error_if(
            path.resolve().is_relative_to(run.corpus.resolve()),
            f"{path} is in {run.corpus}, which the run must replace. Move it out of the run.",
        )
    with suppress(FileNotFoundError):
        shutil.rmtree(run.corpus)
