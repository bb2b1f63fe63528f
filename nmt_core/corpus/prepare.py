"""Converts input corpora into a prepared directory.

The inputs are read once, into cleaned chunks on disk. Hashes then determine which pairs are
dropped or held out, the tokenizers are trained on a sample, and the chunks are encoded.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig
from nmt_core.corpus import chunks
from nmt_core.corpus.chunk_store import ChunkStore, PredefinedSplits
from nmt_core.corpus.chunks import ParallelLines
from nmt_core.corpus.directions import assign_directions, list_reading_configs
from nmt_core.corpus.part_writer import PartWriter
from nmt_core.corpus.parts import CorpusPart
from nmt_core.corpus.prepared import (
    CORPUS_MANIFEST_FILE,
    CorpusManifest,
    PreparationReport,
    PreparedCorpus,
)
from nmt_core.corpus.selection import Split
from nmt_core.corpus.splitting import assign_splits
from nmt_core.corpus.staging import check_replacement, get_file_sizes, read_manifest, stage_corpus
from nmt_core.corpus.workers import WorkerPool
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.formats.reading import RULES_VERSION, ReadOptions, migrate_reading
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.vocabulary import learn_tokenizers

TOKENIZER_SAMPLE_CHARACTERS = 20_000_000


def prepare(
    corpora: Sequence[Sequence[Path]],
    output_directory: Path,
    reading: ReadingConfig,
    selection: SelectionConfig,
    text: TextConfig,
    dev: Sequence[Path] = (),
    tokenizers: Tokenizers | None = None,
    *,
    back_translated: Sequence[Path] = (),
    overwrite: bool = False,
    rules_version: int = RULES_VERSION,
) -> PreparedCorpus:
    """Clean, split and encode `corpora` into `output_directory`.

    Args:
        corpora: The paths of each corpus. Held-out pairs are sampled from the first corpus of
            each direction.
        output_directory: A new or empty directory, or one that contains a prepared corpus.
        reading: How to parse the files.
        selection: The filters and the split sizes.
        text: The normalization and tokenizer options.
        dev: The paths of a dev corpus, which replaces the sampled dev split.
        tokenizers: Tokenizers to reuse. They are extended if `text.vocabulary_size` is larger.
        back_translated: Aligned UTF-8 files of synthetic sources and their targets, in the
            direction of the first corpus. They give tagged training pairs, and no held-out ones.
        overwrite: Whether to replace an existing corpus. If false, it must equal the result.
        rules_version: The version of the splitting rules, to reproduce a stored run's splits.
    """
    _check_options(selection, text, len(corpora), bool(back_translated))
    fingerprint = compute_fingerprint(corpora, dev, back_translated)
    cleaning_config = tokenizers.config if tokenizers else text
    inputs = [path for paths in (*corpora, dev, back_translated) for path in paths]
    existing = None if overwrite else read_manifest(output_directory)
    if existing:
        rules_version = existing.rules_version
    reading = migrate_reading(reading, rules_version)
    reading_configs = list_reading_configs(reading, selection, len(corpora))
    with stage_corpus(output_directory, inputs, overwrite) as directory, WorkerPool() as pool:
        # Different inputs are rejected here, and any other difference after preparation.
        has_same_inputs = not existing or existing.fingerprint == fingerprint
        check_replacement(output_directory, overwrite, has_same_inputs)
        stores = [
            ChunkStore(paths, ReadOptions(config, rules_version), selection)
            for paths, config in zip(corpora, reading_configs, strict=True)
        ]
        synthetic = [_create_synthetic_store(back_translated, selection)] if back_translated else []
        dev_options = ReadOptions(reading, rules_version) if dev else stores[0].options
        predefined = PredefinedSplits(corpora[0], dev, dev_options, selection, cleaning_config)
        all_stores = [*stores, *synthetic]
        for index, store in enumerate(all_stores):
            store.write_chunks(directory / f"chunk-{index}", cleaning_config, pool)
        tags = assign_directions(stores, synthetic, predefined, tokenizers)
        assign_splits(stores, synthetic, predefined)
        tokenizers = _build_tokenizers(all_stores, text, tokenizers)
        writer = PartWriter(directory, tokenizers, tags, bool(synthetic), pool)
        writer.write_predefined(predefined)
        for index, store in enumerate(all_stores):
            writer.write_store(store, index, is_back_translated=store in synthetic)
        _check_split_sizes(stores, parts := writer.parts)
        manifest = CorpusManifest(
            format_version=2 if any(part.tags for part in parts) else 1,
            fingerprint=fingerprint,
            reading=reading.with_options(stores[0].direction._asdict()),
            selection=selection,
            text=tokenizers.config,
            corpus_sizes=[size for part in parts if (size := part.pair_counts[Split.TRAIN])],
            report=_build_report(all_stores, predefined),
            file_sizes=get_file_sizes(directory),
            rules_version=rules_version,
            parts=parts,
        )
        (directory / CORPUS_MANIFEST_FILE).write_bytes(
            msgspec.json.format(msgspec.json.encode(manifest))
        )
    return PreparedCorpus.open(output_directory)


def compute_fingerprint(
    corpora: Sequence[Sequence[Path]],
    dev: Sequence[Path] = (),
    back_translated: Sequence[Path] = (),
) -> str:
    """Return a digest of the file contents. A prepared directory has that of its own inputs."""
    groups = [*corpora, dev, (), back_translated] if back_translated else [*corpora, dev]
    digests = [[_compute_digest(path) for path in paths] for paths in groups]
    if sum(map(len, digests)) == 1 and corpora[0][0].is_dir():
        return digests[0][0]
    return hashlib.sha256(msgspec.json.encode(digests)).hexdigest()


def check_corpus_path(path: Path) -> None:
    """Raise `UserError` unless `path` is a regular file or a valid prepared directory."""
    if path.is_dir():
        PreparedCorpus.open(path)
    elif not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise UserError(f"{path} {problem}. Give the path of a corpus file.")


def _compute_digest(path: Path) -> str:
    if path.is_dir():
        return PreparedCorpus.open(path).fingerprint
    check_corpus_path(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _check_options(
    selection: SelectionConfig, text: TextConfig, corpus_count: int, has_synthetic: bool
) -> None:
    raise_user_error_if(
        len(selection.weights) not in (0, corpus_count, corpus_count + has_synthetic),
        f"--weights has {len(selection.weights)} numbers for {corpus_count} corpora. "
        "Give one for DATA and one for each --also.",
    )
    raise_user_error_if(
        selection.max_length_ratio < 1,
        f"--max-length-ratio must be at least 1, but is {selection.max_length_ratio}.",
    )
    raise_user_error_if(
        selection.both_directions and not text.joint_vocabulary,
        "With --both-directions each language is on both sides, so they need one vocabulary. "
        "Omit --no-joint-vocabulary.",
    )


def _create_synthetic_store(paths: Sequence[Path], selection: SelectionConfig) -> ChunkStore:
    """The options that describe the user's files do not apply to generated ones."""
    selection = selection.with_options({"max_pairs": None, "accept_misaligned": True})
    return ChunkStore(paths, ReadOptions(ReadingConfig()), selection)


def _build_tokenizers(
    stores: Sequence[ChunkStore], config: TextConfig, base: Tokenizers | None
) -> Tokenizers:
    """Return `base` if its vocabulary is large enough, else train on a sample of the corpus."""
    if base and (config.vocabulary_size or 0) <= min(base.source.size, base.target.size):
        return base
    character_count = sum(store.character_count for store in stores)
    probability, generator = TOKENIZER_SAMPLE_CHARACTERS / character_count, np.random.default_rng(0)
    sample: ParallelLines = ([], [])
    for store in stores:
        for path, assignments in store.iterate_chunks():
            mask = (assignments == Split.TRAIN) & (generator.random(len(assignments)) < probability)
            for lines, chunk_lines in zip(sample, chunks.load_chunk(path, mask), strict=True):
                lines += chunk_lines
    return learn_tokenizers(*sample, config, character_count, base)


def _check_split_sizes(stores: Sequence[ChunkStore], parts: Sequence[CorpusPart]) -> None:
    """Raise `UserError` if a corpus has no training pairs, or a direction has no dev pairs."""
    for store in stores:
        store.check_split_size(Split.TRAIN, store.pair_counts[Split.TRAIN])
    for part in parts:
        counts = (each.pair_counts[Split.DEV] for each in parts if each.direction == part.direction)
        if not part.is_back_translated:
            stores[part.corpus_index].check_split_size(Split.DEV, sum(counts))


def _build_report(stores: Sequence[ChunkStore], predefined: PredefinedSplits) -> PreparationReport:
    counts = sum((store.pair_counts for store in stores), predefined.pair_counts)
    dropped = sum((store.dropped for store in stores), predefined.dropped)
    return PreparationReport(
        pairs_read=counts.total() + dropped.total(),
        pairs_kept=counts.total(),
        dropped=dict(dropped.most_common()),
        train=counts[Split.TRAIN],
        dev=counts[Split.DEV],
        test=counts[Split.TEST],
    )
