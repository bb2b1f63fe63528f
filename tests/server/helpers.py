import socket
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from nmt_core.server.app import create_app
from nmt_core.server.connections import create_server
from nmt_core.translation.translator import Translator
from tests.translation.doubles import make_scripted_translator

TIMEOUT_SECONDS = 30


def make_translator(source_lang="en", target_lang="fr", script=str.upper):
    model = make_scripted_translator(script).model
    return Translator(model._replace(source_lang=source_lang, target_lang=target_lang))


class BlockingScript:
    """Blocks on each sentence about a dog until `release` is set."""

    def __init__(self):
        self.release, self.texts = threading.Event(), []

    def __call__(self, text):
        self.texts.append(text)
        if "dog" in text:
            assert self.release.wait(TIMEOUT_SECONDS)
        return text.upper()


@contextmanager
def run_server(*translators, port=0, **options):
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = create_server(create_app(translators, **options))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def open_connection(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), TIMEOUT_SECONDS)


def send_form(url, body, missing_byte_count=0):
    """Post `body` to /translate, and return the open socket."""
    connection = open_connection(url)
    connection.sendall(
        "POST /translate HTTP/1.1\r\nHost: localhost\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\n"
        f"Content-Length: {len(body) + missing_byte_count}\r\n\r\n{body}".encode()
    )
    return connection
