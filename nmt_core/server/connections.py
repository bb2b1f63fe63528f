"""Ends stalled and abandoned connections, and bounds the duration of a shutdown."""

import asyncio
from collections.abc import Coroutine
from typing import Any, override

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_TIMEOUT_SECONDS = 10
SHUTDOWN_TIMEOUT_SECONDS = 5


class TimeoutProtocol(H11Protocol):
    """Uvicorn waits indefinitely for request headers, and on shutdown for request bodies."""

    _header_timer: asyncio.TimerHandle

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_header_timer()

    @override
    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._start_header_timer()
        super().on_response_complete()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    @override
    def shutdown(self) -> None:
        """Abort an incomplete request at once, and a complete one after the shutdown timeout."""
        super().shutdown()
        is_incomplete = self.cycle is not None and self.cycle.more_body
        self.loop.call_later(0 if is_incomplete else SHUTDOWN_TIMEOUT_SECONDS, self.transport.abort)

    def _start_header_timer(self) -> None:
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


def create_server(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(uvicorn.Config(app, http=TimeoutProtocol, ws="none", log_level="warning"))


async def cancel_on_disconnect[Result](
    request: Request, coroutine: Coroutine[Any, Any, Result]
) -> Result:
    """Await `coroutine`, or cancel it and raise `ClientDisconnect` if the client disconnects.

    The body of `request` must have been read, so that its next message is the disconnection.
    """
    task, disconnection = asyncio.create_task(coroutine), asyncio.ensure_future(request.receive())
    disconnection.add_done_callback(lambda _: task.cancel())
    try:
        await asyncio.wait([task])
    finally:
        disconnection.cancel()
    if task.cancelled():
        raise ClientDisconnect
    return task.result()
