"""Access control: the `Host` header check and token authentication."""

import hmac
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class HostCheckMiddleware:
    """Prevents DNS rebinding: responds 403 unless `Host` is loopback or in `allowed_hosts`.

    The port is ignored, because a tunnel changes it.
    """

    def __init__(self, app: ASGIApp, allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._allowed_hosts = {parse_hostname(host) for host in allowed_hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Browsers always send the header. HTTP/1.0 health checks may omit it.
        header = Headers(scope=scope).get("host") if scope["type"] == "http" else None
        hostname = "localhost" if header is None else parse_hostname(header)
        if is_loopback(hostname) or hostname in self._allowed_hosts:
            await self._app(scope, receive, send)
            return
        message = f"Host {header!r} is not allowed. To allow it, give nmt serve --allowed-host."
        await JSONResponse({"error": message}, 403)(scope, receive, send)


def parse_hostname(authority: str) -> str:
    """Return the lowercase host of `host[:port]` or of an IP address, or "" if it is malformed."""
    try:
        return str(ip_address(authority))
    except ValueError:
        pass
    try:
        url = urlsplit(f"//{authority}")
    except ValueError:
        return ""
    is_authority = url.netloc == authority and url.username is None
    return (url.hostname or "").removesuffix(".") if is_authority else ""


def is_loopback(hostname: str) -> bool:
    try:
        return ip_address(hostname).is_loopback
    except ValueError:
        return hostname.rpartition(".")[2] == "localhost"  # reserved by RFC 6761


def check_token(token: str, request: Request, fields: Mapping[str, object]) -> None:
    """Raise a 401 unless the request includes `token`. `fields` is its parsed body."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    values = fields.get("api_key"), *map(request.query_params.get, ("api_key", "token"))
    candidates = [value.encode() for value in values if isinstance(value, str)]
    if scheme.lower() == "bearer":
        candidates.append(credentials.strip().encode("latin-1"))  # the header's original bytes
    if not any(hmac.compare_digest(candidate, token.encode()) for candidate in candidates):
        raise HTTPException(
            401,
            "The token is missing or invalid. "
            "Send it as ?token=, as api_key, or in the header Authorization: Bearer.",
            {"WWW-Authenticate": "Bearer"},
        )
