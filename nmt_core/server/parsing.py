"""Reads the fields of a request, within limits on its size and duration."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive

from nmt_core.config.options import NonNegativeInt

log = logging.getLogger(__name__)

MAX_FORM_FIELDS = 1000
BODY_TIMEOUT_SECONDS = 10
MIN_BYTES_PER_SECOND = 1000


class Upload(msgspec.Struct):
    name: str
    content: bytes


class DetectionQuery(msgspec.Struct):
    q: str | list[str]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class TranslationQuery(DetectionQuery):
    source: str = "auto"
    target: str | None = None
    format: Literal["text", "html"] = "text"
    alternatives: NonNegativeInt = 0
    attention: bool | Literal["words"] = False  # an extension to LibreTranslate's API


class FileQuery(msgspec.Struct):
    file: Upload
    source: str = "auto"
    target: str | None = None


async def read_fields(request: Request, max_bytes: int) -> dict[str, Any]:
    """Return the fields of a JSON or form body of up to `max_bytes`. A file is an `Upload`."""
    limited_request = Request(request.scope, _limit_body(request, max_bytes))
    content_type = request.headers.get("content-type", "").lower()
    with _report_invalid_request():
        if content_type.startswith("multipart/form-data"):
            async with limited_request.form(max_files=1, max_part_size=max_bytes) as form:
                return {
                    name: Upload(value.filename or "", await value.read())
                    if isinstance(value, UploadFile)
                    else value
                    for name, value in form.items()
                }
        body = await limited_request.body()
        if "json" in content_type:
            return msgspec.json.decode(body or b"{}", type=dict[str, Any])
        if "x-www-form-urlencoded" in content_type:
            # Starlette would decode as Latin-1 the bytes that are not percent-encoded.
            pairs = parse_qsl(
                body.decode(),
                keep_blank_values=True,
                errors="strict",
                max_num_fields=MAX_FORM_FIELDS,
            )
            return dict(pairs)
    return {}


def convert_fields[Query](fields: dict[str, Any], query_type: type[Query]) -> Query:
    """Validate `fields`. As in LibreTranslate, a null or empty option has its default value."""
    fields = {
        name: value for name, value in fields.items() if name == "q" or value not in (None, "")
    }
    with _report_invalid_request():
        return msgspec.convert(fields, query_type, strict=False)


def _limit_body(request: Request, max_bytes: int) -> Receive:
    """Return a `receive` function that raises a 413 past `max_bytes`, and a 408 on a stall."""
    get_time = asyncio.get_running_loop().time
    received_bytes, deadline = 0, get_time() + BODY_TIMEOUT_SECONDS

    async def receive_message() -> Message:
        nonlocal received_bytes, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await request.receive()
        except TimeoutError:
            log.info("A request body timed out after %d bytes.", received_bytes)
            raise HTTPException(
                408,
                f"The request body stalled for {BODY_TIMEOUT_SECONDS} seconds, or arrived at less "
                f"than {MIN_BYTES_PER_SECOND:,} bytes per second. Send it again.",
                {"Connection": "close"},
            ) from None
        byte_count = len(message.get("body", b""))
        received_bytes += byte_count
        if received_bytes > max_bytes:
            raise HTTPException(413, f"The request body exceeds {max_bytes:,} bytes.")
        deadline = min(
            deadline + byte_count / MIN_BYTES_PER_SECOND, get_time() + BODY_TIMEOUT_SECONDS
        )
        return message

    return receive_message


@contextmanager
def _report_invalid_request() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise HTTPException(400, f"Invalid request: {error}.") from None
