"""Overlaps the text handling of many lines, which holds the GIL, with their search."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

from nmt_core.runtime.machine import get_cpu_count
from nmt_core.translation.segmentation import SourceSentence

MIN_CHUNK_SIZE = 64  # lines

type Chunk = dict[int, list[SourceSentence]]  # the sentences of each line, by line index
type ChunkKey = tuple[int, bool] | None

# False keeps all work in the calling thread, for a caller that schedules the searches itself.
uses_worker_threads = ContextVar("uses_worker_threads", default=True)


def run_pipeline[Result](
    lines: Sequence[str],
    split_line: Callable[[int], list[SourceSentence]],
    translate_chunk: Callable[[Chunk], list[Result]],
    batch_size: int,
) -> list[Result]:
    """Return one result for each of `lines`, in their order.

    As soon as enough lines of one token count fill a batch, a worker thread translates them. The
    calling thread translates the remaining lines together, so that their batches are full too.

    Args:
        lines: The text.
        split_line: Takes the index of a line.
        translate_chunk: Returns one result per line. It must be thread-safe.
        batch_size: The engine's maximum number of sentences per batch.
    """

    def translate_by_index(chunk: Chunk) -> dict[int, Result]:
        return dict(zip(chunk, translate_chunk(chunk), strict=True))

    chunk_size = max(batch_size, MIN_CHUNK_SIZE)
    if len(lines) < chunk_size or not uses_worker_threads.get():
        return translate_chunk({index: split_line(index) for index in range(len(lines))})
    chunks: defaultdict[ChunkKey, Chunk] = defaultdict(dict)
    executor, futures = ThreadPoolExecutor(get_cpu_count()), []
    try:
        # Equal lines share one search if they are in the same chunk.
        for index in sorted(range(len(lines)), key=lines.__getitem__):
            sentences = split_line(index)
            key = _get_chunk_key(sentences)
            chunks[key][index] = sentences
            if key and len(chunks[key]) >= chunk_size:
                futures.append(executor.submit(translate_by_index, chunks.pop(key)))
        remainder = dict(sorted(row for chunk in chunks.values() for row in chunk.items()))
        results = translate_by_index(remainder)
        for future in futures:
            results |= future.result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return [results[index] for index in range(len(lines))]


def _get_chunk_key(sentences: list[SourceSentence]) -> ChunkKey:
    """For a line of one sentence, return its token count and whether it has spans or tags.

    Those need attention weights, which would slow the other sentences of a batch.
    """
    if len(sentences) != 1:
        return None
    return len(sentences[0].ids), bool(sentences[0].spans or sentences[0].tags)
