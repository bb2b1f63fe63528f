import pytest

from nmt_core import train
from nmt_core.artifacts.progress import Progress
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.training import api
from tests.helpers import QUICK_OPTIONS


@pytest.fixture(scope="session")
def train_quickly(tiny_corpus):
    """Trains a tiny model in this process, without the slower rule selection and export."""

    def train_without_export(out, data=tiny_corpus, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(api, "_export_best_model", lambda *_: None)
            patch.setattr(api, "select_text_rules", lambda *_: None)
            return train(data, out, **QUICK_OPTIONS | {"max_steps": 30} | options)

    return train_without_export


@pytest.fixture(scope="session")
def uninterrupted_run(train_quickly, tmp_path_factory):
    return train_quickly(tmp_path_factory.mktemp("runs") / "uninterrupted").run


@pytest.fixture
def unstarted_run(tmp_path, monkeypatch):
    """A run directory that `train` initializes, without building a model or taking a step."""
    monkeypatch.setattr("nmt_core.training.session.train_run", lambda *_: Progress())
    return RunDirectory(tmp_path / "run")
