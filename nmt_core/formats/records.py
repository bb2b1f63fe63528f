"""JSON Lines, and JSON arrays of the same records."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from nmt_core.errors import UserError
from nmt_core.fileio.reading import decode_blocks, read_blocks, read_bytes, read_lines
from nmt_core.formats.columns import SAMPLE_ROWS, Row, Table
from nmt_core.formats.reading import ReaderItem, ReadOptions

type Record = dict[str, Any] | list[Any]


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    encoding = options.config.encoding
    array = _read_json_array(path, encoding)
    return read_record_pairs(
        path, lambda: _read_line_records(path, encoding) if array is None else array, options
    )


def read_record_pairs(
    path: Path, open_records: Callable[[], Iterable[Record]], options: ReadOptions
) -> Iterator[ReaderItem]:
    """Read the records as a table whose header is their keys. A "translation" key is unwrapped."""

    def read_records() -> Iterator[Record]:
        for record in open_records():
            translation = record.get("translation") if isinstance(record, dict) else None
            yield translation if isinstance(translation, dict) else record

    sample = (record for record in islice(read_records(), SAMPLE_ROWS) if isinstance(record, dict))
    # The largest record sets the key order, so that a missing key cannot reverse the direction.
    largest_first = sorted(sample, key=len, reverse=True)
    keys = list(dict.fromkeys(key for record in largest_first for key in record))

    def read_rows() -> Iterator[Row]:
        for record in read_records():
            values = map(record.get, keys) if isinstance(record, dict) else record
            yield [str(value) if type(value) in (str, int, float) else "" for value in values]

    return Table(path, read_rows, options, header=keys).read_pairs()


def _read_line_records(path: Path, encoding: str | None) -> Iterator[Record]:
    decoder = msgspec.json.Decoder(Record)
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if line := line.strip().lstrip("\ufeff"):
            try:
                yield decoder.decode(line)
            except (msgspec.DecodeError, RecursionError) as error:
                raise UserError(
                    f"{path}, line {line_number}: {error}. Each line must be one object, "
                    'such as {"en": "Hello", "fr": "Bonjour"}.'
                ) from None


def _read_json_array(path: Path, encoding: str | None) -> list[Record] | None:
    """Return the records if the file is one JSON array, or else None."""
    first_block = next(decode_blocks(read_blocks(path), str(path), encoding), "")
    if not "".join(first_block.split()).startswith(("[{", "[[")):
        return None
    text = "".join(decode_blocks([read_bytes(path)], str(path), encoding))
    try:
        return msgspec.json.decode(text, type=list[Record])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is not a JSON array of objects: {error}.") from None
