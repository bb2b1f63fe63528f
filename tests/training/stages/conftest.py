import pytest

from nmt_core.formats.reading import Pair
from nmt_core.training import api


@pytest.fixture(scope="session")
def sample_pairs(tiny_corpus):
    return [Pair(*line.split("\t")) for line in tiny_corpus.read_text("utf-8").splitlines()]


@pytest.fixture
def disable_export(monkeypatch):
    monkeypatch.setattr(api, "_export_best_model", lambda *_: None)
    monkeypatch.setattr(api, "select_text_rules", lambda *_: None)
