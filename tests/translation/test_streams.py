import itertools
import threading

import pytest

from nmt_core.translation.streams import (
    MAX_BATCH_CHARACTERS,
    StreamingBatchReader,
    batch_lines,
    estimate_line_size,
)


@pytest.mark.parametrize("create_batches", [batch_lines, StreamingBatchReader])
def test_batches_are_bounded_and_preserve_line_order(create_batches):
    lines = [str(number) for number in range(30_000)]
    actual = list(create_batches(iter(lines)))
    assert list(itertools.chain(*actual)) == lines
    assert all(sum(map(estimate_line_size, batch[:-1])) < MAX_BATCH_CHARACTERS for batch in actual)


def test_reader_yields_buffered_lines_before_raising_error():
    reader_blocked, release = threading.Event(), threading.Event()

    def generate_lines():
        yield from "abc"
        reader_blocked.set()
        release.wait()
        yield "d"
        raise ValueError("bad bytes")

    batches = iter(StreamingBatchReader(generate_lines()))
    reader_blocked.wait()
    assert next(batches) == ["a", "b", "c"]
    release.set()
    assert next(batches) == ["d"]
    with pytest.raises(ValueError, match="bad bytes"):
        next(batches)
