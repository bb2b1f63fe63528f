import logging
import os
import shutil
import signal
import sys

import pytest
from filelock import FileLock

from nmt_core import train
from nmt_core.corpus.sample import sample_path
from nmt_core.runtime.compilation_cache import enable_compilation_cache
from nmt_core.runtime.process import set_tensorflow_environment

# A shell ignores SIGINT in background commands, and the tests' subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
set_tensorflow_environment()  # Test modules import TensorFlow directly.
enable_compilation_cache()


def pytest_collection_finish():
    """Use the thread pools of `nmt train`, so that in-process runs match it bit for bit."""
    if "tensorflow" in sys.modules:
        from nmt_core.runtime.tensorflow import configure_tensorflow

        configure_tensorflow()


@pytest.fixture(scope="session")
def tiny_corpus(tmp_path_factory):
    return shutil.copyfile(sample_path(), tmp_path_factory.mktemp("corpus") / "sample.txt")


@pytest.fixture(scope="session")
def tiny_run(tiny_corpus, tmp_path_factory):
    """A finished run on the sample corpus. Tests must not modify it."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent  # The first worker trains, and the others find it finished.
    out = directory / "tiny"
    languages = {"source_lang": "en", "target_lang": "fr"}
    with FileLock(directory / "tiny.lock"):
        train(tiny_corpus, out, hidden_size=64, max_steps=400, dropout=0, dev_size=100, **languages)
    return out


@pytest.fixture(autouse=True)
def _reset_logger():
    """Undo the logger configuration of `cli.main`, so that records propagate to `caplog`."""
    yield
    log = logging.getLogger("nmt_core")
    log.handlers, log.propagate = [], True
