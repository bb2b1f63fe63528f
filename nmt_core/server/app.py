"""The routes of a LibreTranslate-compatible HTTP API and of its web page."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from nmt_core.errors import UserError
from nmt_core.formats.languages import get_text_direction
from nmt_core.server.access import HostCheckMiddleware, check_token
from nmt_core.server.connections import cancel_on_disconnect
from nmt_core.server.directions import DirectionTable, describe_language
from nmt_core.server.downloads import DownloadStore
from nmt_core.server.limits import MAX_BODY_BYTES, MAX_CHARACTERS, MAX_FILE_BYTES
from nmt_core.server.parsing import (
    DetectionQuery,
    FileQuery,
    TranslationQuery,
    convert_fields,
    read_fields,
)
from nmt_core.server.service import FILE_SUFFIXES, TranslationService
from nmt_core.translation.translator import Translator

log = logging.getLogger(__name__)

PAGE_DIRECTORY = Path(__file__).with_name("page")
FRONTEND_DEBOUNCE_MILLISECONDS = 150


def create_app(
    translators: Iterable[Translator],
    allowed_hosts: Collection[str] | None = (),
    token: str | None = None,
    allowed_origins: Collection[str] = (),
) -> FastAPI:
    """Return the ASGI application.

    Args:
        translators: One for each direction, the default first.
        allowed_hosts: The `Host` headers accepted besides loopback names. None accepts any.
        token: If not empty, it is required except by `/health`, `/frontend/settings`, downloads
            and the page's static files.
        allowed_origins: The origins whose scripts may read responses. "*" allows any.
    """
    # FastAPI's own documentation pages load their scripts from other hosts.
    app = FastAPI(openapi_url=None)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=list(allowed_origins),
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=["Content-Disposition", "Retry-After"],
    )
    if allowed_hosts is not None:
        app.add_middleware(HostCheckMiddleware, allowed_hosts=allowed_hosts)
    for error_type in HTTPException, UserError, ClientDisconnect:
        app.add_exception_handler(error_type, _handle_error)
    directions = DirectionTable(translators)
    service, downloads = TranslationService(directions), DownloadStore()

    async def authenticate_request(
        request: Request, max_bytes: int = MAX_BODY_BYTES
    ) -> dict[str, Any]:
        """Return the request's fields. The body may contain the token even in a GET request."""
        fields = await read_fields(request, max_bytes)
        if token:
            check_token(token, request, fields)
        return {**request.query_params, **fields}

    @app.api_route("/", methods=["GET", "HEAD"])
    async def get_page(request: Request) -> FileResponse:
        await authenticate_request(request)
        return FileResponse(PAGE_DIRECTORY / "index.html")

    @app.get("/health")
    async def get_health() -> JSONResponse:
        return JSONResponse({"status": "ok"})

    @app.get("/languages")
    async def list_languages(request: Request) -> JSONResponse:
        await authenticate_request(request)
        return JSONResponse(directions.describe_languages())

    @app.get("/frontend/settings")
    async def get_settings() -> JSONResponse:
        return JSONResponse(_describe_settings(directions, is_token_required=bool(token)))

    @app.post("/detect")
    async def detect_language(request: Request) -> JSONResponse:
        query = convert_fields(await authenticate_request(request), DetectionQuery)
        return JSONResponse([(await service.detect_language(query))._asdict()])

    @app.post("/translate")
    async def translate_texts(request: Request) -> JSONResponse:
        query = convert_fields(await authenticate_request(request), TranslationQuery)
        return JSONResponse(await cancel_on_disconnect(request, service.translate_texts(query)))

    @app.post("/translate_file")
    async def translate_file(request: Request) -> JSONResponse:
        fields = await authenticate_request(request, MAX_FILE_BYTES + MAX_BODY_BYTES)
        query = convert_fields(fields, FileQuery)
        result = await cancel_on_disconnect(request, service.translate_file(query))
        relative_url = downloads.add_file(result.name, result.content)
        return JSONResponse({"translatedFileUrl": f"{request.base_url}{relative_url}"})

    @app.get("/download_file/{file_id}/{name}")
    async def download_file(file_id: str, name: str) -> Response:
        return downloads.create_response(file_id, name)

    @app.post("/suggest")
    async def refuse_suggestion() -> None:
        raise HTTPException(403, "Suggestions are disabled on this server.")

    app.mount("/", StaticFiles(directory=PAGE_DIRECTORY))
    return app


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, ClientDisconnect):
        log.info("The connection closed during a request, which was cancelled.")
    return JSONResponse({"error": str(error)}, 400)


def _describe_settings(directions: DirectionTable, is_token_required: bool) -> dict[str, Any]:
    return {
        "apiKeys": is_token_required,
        "keyRequired": is_token_required,
        "charLimit": MAX_CHARACTERS,
        "frontendTimeout": FRONTEND_DEBOUNCE_MILLISECONDS,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": FILE_SUFFIXES,
        "language": {
            "source": describe_language(directions.default.source),
            "target": describe_language(directions.default.target),
        },
        # Extensions to LibreTranslate's API, used by the page.
        "fileSizeLimit": MAX_FILE_BYTES,
        "textDirections": {
            code: get_text_direction(code) or "auto" for code in directions.language_codes
        },
    }
