from contextlib import ExitStack

import pytest

pytest.importorskip("uvicorn", reason="needs the serve extra")


@pytest.fixture
def serve():
    """Serve translators on a free loopback port until the test ends, and return the URL."""
    from tests.server.helpers import run_server

    with ExitStack() as stack:
        yield lambda *translators, **options: stack.enter_context(
            run_server(*translators, **options)
        )
