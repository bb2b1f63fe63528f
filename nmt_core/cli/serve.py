"""`nmt serve`: translate over HTTP."""

import argparse
import logging
import os
import re
import socket
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from nmt_core.cli.flags import get_explicit_options
from nmt_core.cli.translator_flags import add_translator
from nmt_core.config.options import SearchConfig
from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.runtime.process import limit_blas_threads

if TYPE_CHECKING:
    from nmt_core.translation.translator import Translator

log = logging.getLogger(__name__)

TOKEN_VARIABLE = "NMT_SERVER_TOKEN"
# A short request acquires the GIL dozens of times. While a long one runs Python code, each
# acquisition waits for this interval, which is 5 ms by default.
GIL_SWITCH_SECONDS = 0.0005


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=5000, metavar="N", help="0 selects a free port (default: 5000)")
    add("--host", default="127.0.0.1", help="address to listen on (default: 127.0.0.1)")
    add(
        "--allowed-host",
        action="append",
        default=[],
        metavar="NAME",
        help="accept this Host header too, as from a reverse proxy; may be repeated",
    )
    add(
        "--allowed-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="let pages of this origin call the API (CORS), or of any if '*'; may be repeated",
    )
    add_translator(parser)
    parser.epilog = (
        "Each --model adds its directions, and models of the same direction form an ensemble. "
        f"If {TOKEN_VARIABLE} is set, requests must include its value."
    )


def run(arguments: argparse.Namespace) -> None:
    raise_user_error_if(
        not all(map(find_spec, ["fastapi", "uvicorn", "python_multipart", "py3langid"])),
        "The server needs the serve extra. In the project directory, run: pip install '.[serve]'",
    )
    limit_blas_threads()
    sys.setswitchinterval(GIL_SWITCH_SECONDS)
    from nmt_core.server.access import is_loopback, parse_hostname
    from nmt_core.server.app import create_app
    from nmt_core.server.connections import create_server

    for name in arguments.allowed_host:
        raise_user_error_if(
            not parse_hostname(name) or "*" in name,
            f"--allowed-host must be a host name such as nmt.example.org, got {name!r}.",
        )
    for origin in arguments.allowed_origin:
        raise_user_error_if(
            not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/?#@*\sA-Z]+", origin),
            "--allowed-origin must be '*' or a lowercase origin without a path, such as "
            f"https://example.org, got {origin!r}.",
        )
    token = os.environ.get(TOKEN_VARIABLE)
    with _create_listener(arguments.host, arguments.port) as listener:
        address, port, *_ = listener.getsockname()
        # The names of any other interface are unknown, unless --allowed-host lists them.
        should_check_host = is_loopback(address) or arguments.allowed_host
        allowed_hosts = [arguments.host, *arguments.allowed_host] if should_check_host else None
        app = create_app(
            _load_translators(arguments), allowed_hosts, token, arguments.allowed_origin
        )
        host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
        query = f"/?{urlencode({'token': token})}" if token else ""
        log.info("Serving on http://%s:%d%s (Ctrl-C stops)", host, port, query)
        create_server(app).run([listener])


def _load_translators(arguments: argparse.Namespace) -> list[Translator]:
    from nmt_core.server.loading import load_translators

    return load_translators(
        arguments.model or [],
        arguments.engine,
        arguments.glossary or [],
        arguments.memory or [],
        **get_explicit_options(arguments, SearchConfig),
    )


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    raise_user_error_if(not 0 <= port < 2**16, f"--port must be between 0 and 65535, got {port}.")
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        ) from None
    # With Nagle's algorithm, each response body would wait for the ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
