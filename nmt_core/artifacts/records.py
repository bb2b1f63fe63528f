"""JSON serialization of the versioned records of runs and exports."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from nmt_core.errors import UserError

# 2 adds search constraints to the exported graph. 3 adds source tags and directions to the card.
FORMAT_VERSION = 3


def encode_json(record: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


class _VersionHeader(msgspec.Struct):
    format: int


def read_record[Record](
    path: Path,
    record_type: type[Record],
    migrate: Callable[[Record, dict[str, Any]], Record] | None = None,
) -> Record:
    """Parse the JSON file `path` as a `record_type`, or raise `UserError`.

    `migrate` receives the record and its JSON object, and corrects the defaults of absent keys.
    """
    try:
        values = msgspec.json.decode(path.read_bytes())
        version = msgspec.convert(values, _VersionHeader).format
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path.parent} is in format version {version}, and this release of nmt-core "
                f"reads up to version {FORMAT_VERSION}. Upgrade nmt-core."
            )
        record = msgspec.convert(values, record_type)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is corrupt or was not written by nmt-core: {error}.") from None
    return migrate(record, values) if migrate else record
