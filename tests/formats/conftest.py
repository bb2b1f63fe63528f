import shutil
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path):
    """A run, an export, a prepared corpus and a job, written by release 93ef32d.

    The job's copies of nmt-core are omitted for their size. Never rewrite the archive: add one.
    """
    shutil.unpack_archive(Path(__file__).with_name("version-1-complete.tar.xz"), tmp_path)
    return tmp_path
