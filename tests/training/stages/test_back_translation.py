import shutil
import signal
import subprocess
import sys

import pytest

from nmt_core import UserError, train
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.text.tokens import BACK_TRANSLATION_TAG
from nmt_core.training.stages import corpus_translation
from nmt_core.training.stages.layout import StageDirectory
from tests.helpers import QUICK_OPTIONS, assert_same_training, format_flags

OPTIONS = QUICK_OPTIONS | {"max_steps": 40, "validate_every": 20, "learning_rate": 0.02}
CHUNK_LINE_COUNT = 100
# Runs the command without exports, and sends it SIGKILL once a file matches the first argument.
KILLED_COMMAND = f"""
import glob, os, signal, sys
from nmt_core.cli.main import main
from nmt_core.training import api
from nmt_core.training.stages import corpus_translation

def kill_if_file_exists(event, _):
    if event == "os.rename" and glob.glob(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)

api._export_best_model = api.select_text_rules = lambda *_: None
corpus_translation.CHUNK_LINE_COUNT = {CHUNK_LINE_COUNT}
sys.addaudithook(kill_if_file_exists)
main(sys.argv[2:])
"""


@pytest.fixture
def monolingual_path(sample_pairs, tmp_path):
    """The targets of the corpus, including those of its dev set, and further ones."""
    path = tmp_path / "monolingual.txt"
    path.write_text("".join(f"{pair.target}\n" for pair in sample_pairs[:350]), "utf-8")
    return path


@pytest.mark.slow
def test_run_killed_in_each_stage_equals_uninterrupted_run(
    tiny_corpus, monolingual_path, disable_export, tmp_path, monkeypatch
):
    monkeypatch.setattr(corpus_translation, "CHUNK_LINE_COUNT", CHUNK_LINE_COUNT)
    out, mirror = tmp_path / "killed", tmp_path / "mirror"
    options = OPTIONS | {"monolingual": monolingual_path, "mirror": mirror}
    for pattern in (
        "stages/reverse/checkpoints/*-step-20/manifest.json",
        "stages/translations/000001.tsv",
        "checkpoints/*-step-20/manifest.json",
    ):
        arguments = [out / pattern, "train", tiny_corpus, "--out", out, *format_flags(options)]
        process = subprocess.run([sys.executable, "-c", KILLED_COMMAND, *arguments], timeout=600)
        assert process.returncode == -signal.SIGKILL
        if "translations" in pattern:
            shutil.rmtree(out)  # The next command restores it from the mirror.
    assert train(out=out).finished

    expected = train(
        tiny_corpus, tmp_path / "expected", monolingual=monolingual_path, **OPTIONS
    ).run
    stages, expected_stages = (StageDirectory(RunDirectory(path)) for path in (out, expected))
    assert_same_training(stages.reverse.path, expected_stages.reverse.path)
    assert_same_training(out, expected)
    for path in expected_stages.list_text_files():
        assert (mirror / path.relative_to(expected)).read_bytes() == path.read_bytes()

    corpus, targets = stages.run.open_corpus(), stages.synthetic_paths[1].read_text().splitlines()
    assert len(targets) > 100 and stages.read_record().dropped["in the dev or test set"] >= 8
    assert not set(targets) & {pair.target for pair in corpus.read_dev_pairs()}
    assert stages.reverse.open_corpus().read_dev_pairs() == [
        pair[::-1] for pair in corpus.read_dev_pairs()
    ]
    tag_id = corpus.tokenizers.source.tag_ids[BACK_TRANSLATION_TAG]
    assert corpus.train.source[0][0] != tag_id == corpus.train.source[-1][0]
    # The clock of the final model, which --max-minutes limits, includes the earlier stages.
    earlier_seconds = expected_stages.read_record().seconds
    assert read_metrics(expected_stages.run.metrics)[0]["seconds"] > earlier_seconds > 0


def test_resume_keeps_the_request_and_rejects_other_ones(
    tiny_corpus, monolingual_path, unstarted_run, tiny_run, tmp_path
):
    out, mirror = unstarted_run.path, tmp_path / "mirror"
    options = QUICK_OPTIONS | {"monolingual": monolingual_path, "mirror": mirror}
    assert not train(tiny_corpus, out, max_minutes=20, **options).finished
    reverse = StageDirectory(unstarted_run).reverse
    assert reverse.read_record().config.limits.max_minutes == 5
    train(out=out, max_minutes=40)
    config = reverse.read_record().config
    assert (config.limits.max_minutes, config.routine.mirror) == (10, f"{mirror}/stages/reverse")

    (tmp_path / "other.txt").write_text("Un chat.\n")
    for directory, changes, message in (
        (out, {"monolingual": tmp_path / "other.txt"}, "another monolingual text"),
        (out, {"monolingual_temperature": 1}, "--monolingual-temperature was 0.3 and is now 1"),
        (tmp_path / "new", {"seed": 2}, "in --mirror .* --seed was 1 and is now 2"),
        (tmp_path / "new", {"monolingual": None}, "holds another run"),
        (tiny_run, {}, "was started without back-translation"),
    ):
        with pytest.raises(UserError, match=message):
            train(tiny_corpus, directory, **options | changes)
    assert not (tmp_path / "new").exists()
