import logging
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from nmt_core.server import connections, parsing
from tests.server.helpers import (
    TIMEOUT_SECONDS,
    BlockingScript,
    make_translator,
    open_connection,
    run_server,
    send_form,
    wait_until,
)


@pytest.fixture
def url(serve, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "nmt_core")
    monkeypatch.setattr(parsing, "BODY_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(connections, "HEADER_TIMEOUT_SECONDS", 0.3)
    return serve(make_translator())


def test_stalled_body_times_out(url, caplog):
    with send_form(url, "q=" + "a" * 100_000, missing_byte_count=1) as connection:
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 408")
    assert caplog.messages == ["A request body timed out after 100002 bytes."]


def test_slow_body_times_out(url):
    with send_form(url, "q=", missing_byte_count=100) as connection:
        while not select.select([connection], [], [], 0.05)[0]:
            connection.sendall(b"a")
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(
    "data", [b"", b"POST /tr", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\nGET"]
)
def test_stalled_headers_time_out(url, data):
    with open_connection(url) as connection:
        connection.sendall(data)
        assert connection.makefile("rb").read().count(b"200 OK") == data.count(b"/health")


def test_disconnect_within_the_body_logs_one_line(url, caplog):
    send_form(url, "q=a", missing_byte_count=1).close()
    wait_until(lambda: caplog.records)
    assert requests.get(f"{url}/health").ok
    assert [(record.levelname, record.exc_info) for record in caplog.records] == [("INFO", None)]


def test_shutdown_cancels_a_translation_after_its_timeout(monkeypatch):
    monkeypatch.setattr(connections, "SHUTDOWN_TIMEOUT_SECONDS", 0.1)
    script = BlockingScript()
    with ThreadPoolExecutor() as pool, run_server(make_translator(script=script)) as url:
        response = pool.submit(requests.post, f"{url}/translate", {"q": "a dog"})
        response.add_done_callback(lambda _: script.release.set())
        wait_until(lambda: script.texts)
    assert isinstance(response.exception(), requests.ConnectionError)


def test_sigterm_stops_the_command_despite_stalled_uploads(tmp_path):
    # The uploads cannot time out, so only the shutdown can end them.
    code = (
        "from nmt_core.cli.main import main; from nmt_core.server import connections, parsing; "
        "parsing.BODY_TIMEOUT_SECONDS = connections.SHUTDOWN_TIMEOUT_SECONDS = 1000; main()"
    )
    command = [sys.executable, "-c", code, "serve", "--port", "0"]
    with ExitStack() as stack:
        process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        url = next(line for line in process.stderr if line.startswith("Serving on")).split()[2]
        for _ in range(100):
            stack.enter_context(send_form(url, "q=a", missing_byte_count=1))
        assert requests.post(f"{url}/translate", {"q": "Hello."}).ok
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert process.returncode == -signal.SIGTERM
