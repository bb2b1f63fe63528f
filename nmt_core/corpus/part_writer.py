"""Writes the tokenizers, the text and the token IDs of a prepared directory, part by part."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from nmt_core.corpus import chunks
from nmt_core.corpus.chunk_store import ChunkStore, PredefinedSplits, ProgressLogger, append_text
from nmt_core.corpus.parts import CorpusPart
from nmt_core.corpus.prepared import TOKENIZER_DIRECTORY
from nmt_core.corpus.selection import STORED_SPLITS, Split, check_drop_rate
from nmt_core.corpus.store import SequenceWriter
from nmt_core.corpus.workers import WorkerPool
from nmt_core.formats.reading import DropReason
from nmt_core.text.directions import Direction
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import BACK_TRANSLATION_TAG
from nmt_core.text.vocabulary import add_tags


class PartWriter:
    """Appends parts to `directory`.

    Args:
        directory: An empty directory, except for the chunks of the stores.
        tokenizers: The tokenizers, which are saved with the missing tags added.
        direction_tags: The tag of each direction.
        has_synthetic: Whether a back-translated corpus will be written.
        pool: Encodes the chunks.
    """

    def __init__(
        self,
        directory: Path,
        tokenizers: Tokenizers,
        direction_tags: Mapping[Direction, str | None],
        has_synthetic: bool,
        pool: WorkerPool,
    ) -> None:
        tags = [*direction_tags.values(), BACK_TRANSLATION_TAG if has_synthetic else None]
        tokenizers = add_tags(tokenizers, filter(None, tags))
        tokenizers.save(directory / TOKENIZER_DIRECTORY)
        self.parts: list[CorpusPart] = []
        self._directory, self._direction_tags, self._pool = directory, direction_tags, pool
        self._tag_ids = tokenizers.source.tag_ids
        self._source_writer = SequenceWriter(directory / "source", tokenizers.source.size)
        self._target_writer = SequenceWriter(directory / "target", tokenizers.target.size)
        self._progress = ProgressLogger("Encoded")

    def write_predefined(self, predefined: PredefinedSplits) -> None:
        for is_reversed in (False, True)[: 1 + predefined.selection.both_directions]:
            predefined.write_text_files(self._directory, is_reversed)
            direction = predefined.direction.reverse() if is_reversed else predefined.direction
            self._append_part(self._create_part(direction), predefined.pair_counts)

    def write_store(self, store: ChunkStore, corpus_index: int, is_back_translated: bool) -> None:
        """Write `store` in each of its directions, update its counts and delete its chunks."""
        create_part = partial(
            self._create_part, corpus_index=corpus_index, is_back_translated=is_back_translated
        )
        has_reverse = store.selection.both_directions and not is_back_translated
        store.pair_counts, too_long_count = self._encode_chunks(
            store, create_part(store.direction), is_last_pass=not has_reverse
        )
        store.dropped[DropReason.TOO_LONG] += too_long_count
        check_drop_rate(store.name, store.pair_counts.total(), store.dropped)
        if has_reverse:
            self._encode_chunks(store, create_part(store.direction.reverse()), is_last_pass=True)

    def _create_part(
        self, direction: Direction, corpus_index: int = 0, is_back_translated: bool = False
    ) -> CorpusPart:
        return CorpusPart(
            direction=direction,
            pair_counts=(0, 0, 0),
            corpus_index=corpus_index,
            direction_tag=self._direction_tags[direction],
            is_back_translated=is_back_translated,
        )

    def _append_part(self, part: CorpusPart, pair_counts: Counter[Split]) -> None:
        counts = tuple(pair_counts[split] for split in STORED_SPLITS)
        self.parts.append(replace(part, pair_counts=counts))

    def _encode_chunks(
        self, store: ChunkStore, part: CorpusPart, is_last_pass: bool
    ) -> tuple[Counter[Split], int]:
        """Append `store` as `part`. Return the pair counts, and the number of overlong pairs."""
        encode_chunk = partial(
            chunks.encode_chunk,
            self._directory / TOKENIZER_DIRECTORY,
            store.selection.max_length,
            part.direction,
            part.direction != store.direction,
        )
        tag_ids = [self._tag_ids[tag] for tag in part.tags]
        tasks, pair_counts, too_long_count = list(store.iterate_chunks()), Counter[Split](), 0
        for (path, _), chunk in zip(tasks, self._pool.map_tasks(encode_chunk, tasks), strict=True):
            if is_last_pass:
                path.unlink()
            sources, targets = chunk.train_sequences
            self._source_writer.append_sequences(sources.prepend_ids(tag_ids))
            self._target_writer.append_sequences(targets)
            for split in STORED_SPLITS:
                append_text(self._directory, split, chunk.texts[split])
                pair_counts[split] += chunk.pair_counts[split]
            too_long_count += chunk.too_long_count
            self._progress.add_pairs(sum(chunk.pair_counts))
        self._append_part(part, pair_counts)
        return pair_counts, too_long_count
