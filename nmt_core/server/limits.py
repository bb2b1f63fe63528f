"""The limits on one request, and on the number of requests in progress."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

MAX_CHARACTERS = 100_000
MAX_TEXTS = 1000
MAX_BODY_BYTES = 2_000_000  # JSON and forms encode a character in up to 12 bytes
MAX_FILE_BYTES = 10_000_000
MAX_FILE_CHARACTERS = 1_000_000  # of translatable text
# The formats' own limits allow about 1 GB of memory, and several uploads are parsed at once.
UPLOAD_LIMIT_FACTOR = 0.25

MAX_SHORT_REQUESTS = 1000
MAX_LONG_REQUESTS = 50
MAX_FILE_REQUESTS = 4


class ConcurrencyLimit:
    """Admits up to `max_count` requests at a time. Use it only on the event loop."""

    def __init__(self, max_count: int, description: str) -> None:
        self._max_count, self._description = max_count, description
        self._count = 0

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Count a request for the duration of the block, or raise a 503."""
        if self._count >= self._max_count:
            message = f"{self._max_count:,} {self._description} are in progress. Try again shortly."
            raise HTTPException(503, message, {"Retry-After": "1"})
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1
