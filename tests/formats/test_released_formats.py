"""Directories in a released format must remain readable. Never rewrite a fixture; add one."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from nmt_core import Translator, UserError, train
from nmt_core.artifacts.records import FORMAT_VERSION
from tests.helpers import read_logged_values, run_nmt

VERSION_1 = Path(__file__).parent / "version-1.zip"


@pytest.fixture
def run(tmp_path):
    shutil.unpack_archive(VERSION_1, tmp_path)
    return tmp_path / "run"


@pytest.fixture
def disable_export(monkeypatch):
    monkeypatch.setattr("nmt_core.training.api._export_best_model", lambda *_: None)


@pytest.mark.parametrize(("directory", "engine"), [("", "tensorflow"), ("export", None)])
def test_version_1_translations_are_unchanged(run, directory, engine):
    expected = json.loads((run.parent / "translations.json").read_text())
    translator = Translator.load(run / directory, engine)
    assert translator.translate(list(expected)) == list(expected.values())


def test_version_1_resumes(run, disable_export):
    last_step, last_loss = read_logged_values(run)[-1]
    assert train(out=run, max_steps=last_step + 10).finished
    assert read_logged_values(run)[-1] == (last_step + 10, pytest.approx(last_loss, abs=0.3))


@pytest.mark.parametrize("record", ["run.json", "export/export.json"])
def test_newer_format_version_is_rejected(run, record):
    (run / record).write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="Upgrade nmt-core"):
        Translator.load((run / record).parent)


@pytest.mark.parametrize(
    ("directory", "engine"), [("run", "tensorflow"), ("run", "onnx"), ("export", "onnx")]
)
def test_stored_model_with_orthography_translates_unchanged(stored, directory, engine):
    expected = json.loads((stored / "translations.json").read_text())[engine]
    if engine == "tensorflow":
        # The unconstrained search of version 1 generated "à Paris" instead of the placeholder.
        expected["I see Pemberton-Smythe."] = "Je vois Pemberton-Smythe."
    translator = Translator.load(stored / directory, engine)
    # A final ellipsis is now copied, so only the stored punctuation rules can be compared.
    del expected[source := "• We like (our) books…"]
    assert re.fullmatch(r"• Nous .*\(.+\).*…", *translator.translate(source))
    assert translator.translate(list(expected)) == list(expected.values())


@pytest.mark.slow
def test_stored_run_resumes_with_its_original_command(stored):
    last_step, last_loss = read_logged_values(stored / "run")[-1]
    assert train(stored / "corpus.txt", stored / "run", max_steps=last_step + 20).finished
    assert read_logged_values(stored / "run")[-1] == (
        last_step + 20,
        pytest.approx(last_loss, abs=0.3),
    )


@pytest.mark.slow
def test_stored_prepared_corpus_trains_and_evaluates(stored, disable_export):
    train(
        stored / "prepared",
        stored / "new",
        recipe="reference",
        hidden_size=16,
        embedding_size=16,
        vocabulary_size=420,
        max_steps=1,
    )
    assert (stored / "new/corpus/train.source").samefile(stored / "prepared/train.source")
    result = run_nmt("evaluate", stored / "prepared", "--model", stored / "export", "--json")
    assert json.loads(result.stdout)["pairs"] == 10


def test_stored_job_reports_downloads_and_restarts(stored):
    def run_job_command(*arguments):
        environment = os.environ | {"XDG_STATE_HOME": str(stored / "state")}
        return run_nmt("job", *arguments, cwd=stored, env=environment, check=True).stdout

    information = json.loads(run_job_command("info", "--json"))
    assert (information["status"], information["description"]) == ("finished", "A stored job")
    run_job_command("output", "--out", "downloads")
    assert (stored / "downloads" / "result.txt").read_text() == "one\n"
    assert run_job_command("restart", "-f").count("\ncopied\n") == 2
