"""Parquet tables, such as the translation data sets of Hugging Face."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nmt_core.errors import UserError
from nmt_core.fileio.archives import check_expansion
from nmt_core.fileio.reading import read_bytes
from nmt_core.formats.reading import ReaderItem, ReadOptions
from nmt_core.formats.records import Record, read_record_pairs

BATCH_ROWS = 256
BUFFER_BYTES = 1 << 20  # Without a buffer size, pyarrow reads a whole column chunk at once.


def read_parquet(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Read the rows like the records of JSON Lines, one batch at a time."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ModuleNotFoundError:
        raise UserError(
            f"Reading {path} requires pyarrow. Install nmt-core with the extra `parquet`."
        ) from None
    is_compressed = path.suffix.lower() != ".parquet"
    content = read_bytes(path) if is_compressed else None

    def read_records() -> Iterator[Record]:
        try:
            # Unlike a path, an open file cannot be interpreted as the URI of a remote file system.
            with (
                pyarrow.BufferReader(content) if is_compressed else path.open("rb") as stream,
                ParquetFile(stream, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
            ):
                check_expansion(path, path.stat().st_size, _get_decompressed_size(file.metadata))
                for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
                    yield from batch.to_pylist(maps_as_pydicts="strict")
        except (pyarrow.ArrowException, OSError, UnicodeError, KeyError) as error:
            raise UserError(
                f"Cannot read {path} as Parquet: {str(error).strip().rstrip('.')}. "
                "Download or export it again."
            ) from None

    return read_record_pairs(path, read_records, options)


def _get_decompressed_size(metadata: Any) -> int:
    return sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups))
