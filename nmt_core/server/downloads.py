"""Keeps translated files in memory until they expire."""

import asyncio
import secrets
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

RETENTION_SECONDS = 600
MAX_STORED_BYTES = 200_000_000
MAX_STORED_FILES = 10_000


class DownloadStore:
    """A file's random ID is the only way to address it. Use the store only on the event loop."""

    def __init__(self) -> None:
        self._contents: dict[tuple[str, str], bytes] = {}  # by ID and name
        self._stored_bytes = 0

    def add_file(self, name: str, content: bytes) -> str:
        """Store `content` for `RETENTION_SECONDS`, and return its relative URL."""
        is_too_large = self._stored_bytes + len(content) > MAX_STORED_BYTES
        if is_too_large or len(self._contents) >= MAX_STORED_FILES:
            raise HTTPException(
                503,
                f"The server stores at most {MAX_STORED_BYTES:,} bytes in {MAX_STORED_FILES:,} "
                f"translated files. Try again in {RETENTION_SECONDS} seconds.",
                {"Retry-After": str(RETENTION_SECONDS)},
            )
        file_id = secrets.token_urlsafe()
        self._contents[file_id, name] = content
        self._stored_bytes += len(content)
        asyncio.get_running_loop().call_later(RETENTION_SECONDS, self._remove_file, file_id, name)
        return f"download_file/{file_id}/{quote(name, safe='')}"

    def create_response(self, file_id: str, name: str) -> Response:
        if (content := self._contents.get((file_id, name))) is None:
            raise HTTPException(
                404,
                f"There is no such file. A translated file expires after {RETENTION_SECONDS} "
                "seconds: upload the original again.",
            )
        # A browser must never render an uploaded HTML file in the server's origin.
        headers = {
            "Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(content, headers=headers, media_type="application/octet-stream")

    def _remove_file(self, file_id: str, name: str) -> None:
        self._stored_bytes -= len(self._contents.pop((file_id, name)))
