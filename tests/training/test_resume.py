import errno
import fcntl
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from nmt_core.artifacts.checkpoints import CHECKPOINT_MANIFEST_FILE, TRAINING_ARCHIVE
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.errors import UserError
from nmt_core.training.train_step import TrainStep
from tests.helpers import (
    NMT_COMMAND,
    QUICK_OPTIONS,
    assert_same_training,
    format_flags,
    read_file_contents,
    read_logged_values,
    run_nmt,
)


@pytest.fixture
def step_hooks(monkeypatch):
    """Maps a step number to a hook, which is called once with the `TrainStep` before that step."""
    hooks, original_call = {}, TrainStep.__call__

    def call_with_hooks(self, batch, step, *arguments):
        hooks.pop(step + 1, lambda _: None)(self)
        return original_call(self, batch, step, *arguments)

    monkeypatch.setattr(TrainStep, "__call__", call_with_hooks)
    return hooks


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.0002)


@pytest.mark.slow
def test_run_killed_at_random_times_equals_uninterrupted_run(train_quickly, tiny_corpus, tmp_path):
    options = QUICK_OPTIONS | {"max_steps": 150, "save_every": 4, "patience": 0}
    out, rng = tmp_path / "killed", random.Random(0)
    arguments = ["train", str(tiny_corpus), "--out", str(out), *format_flags(options)]

    def list_checkpoints():
        return set(out.glob("checkpoints/*"))

    interrupted_save_count = 0
    for during_save in True, False, True, False:
        known_paths = list_checkpoints()
        with subprocess.Popen([*NMT_COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
            wait_until(
                lambda known_paths=known_paths: len(list_checkpoints() - known_paths) >= 2, process
            )
            time.sleep(rng.uniform(0, 0.1))
            if during_save:
                known_paths = list_checkpoints()
                wait_until(
                    lambda known_paths=known_paths: list_checkpoints() - known_paths, process
                )
            process.kill()
        interrupted_save_count += not (max(list_checkpoints()) / CHECKPOINT_MANIFEST_FILE).exists()
    with subprocess.Popen([*NMT_COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step"))
        process.terminate()
        assert "Stopped and saved" in process.stderr.read()
    assert process.returncode == 75
    final_result = run_nmt(*arguments)

    assert interrupted_save_count
    assert (
        final_result.returncode == 0
        and "Resuming" in final_result.stderr
        and not final_result.stdout
    )
    assert final_result.stderr.endswith(f"nmt translate --model {out}\n")
    assert_same_training(out, train_quickly(tmp_path / "uninterrupted", **options).run)
    before, repeated_result = read_file_contents(out), run_nmt(*arguments)
    assert (
        repeated_result.returncode == 0 and "raise --max-steps from 150" in repeated_result.stderr
    )
    assert read_file_contents(out) == before


def test_deleted_run_resumes_from_its_mirror(
    train_quickly, uninterrupted_run, step_hooks, tmp_path
):
    out, mirror = tmp_path / "run", f"memory://bucket/{tmp_path.name}"
    step_hooks[20] = lambda _: signal.raise_signal(signal.SIGINT)  # with a validation due
    assert not train_quickly(out, mirror=mirror).finished
    shutil.rmtree(out)
    step_hooks[1] = lambda _: pytest.fail("The run restarted from step 1.")
    assert train_quickly(out, mirror=mirror).finished
    assert_same_training(out, uninterrupted_run)

    other = shutil.copytree(uninterrupted_run, tmp_path / "other")
    with pytest.raises(UserError, match="holds another run"):
        train_quickly(other, mirror=mirror)


def test_raised_limit_resumes_from_before_cooldown(train_quickly, uninterrupted_run, tmp_path):
    train_quickly(tmp_path / "run", max_steps=17)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    train_quickly(moved, data=None)
    assert_same_training(moved, uninterrupted_run)


def test_resume_skips_corrupt_checkpoint(train_quickly, uninterrupted_run, tmp_path, caplog):
    out = shutil.copytree(uninterrupted_run, tmp_path / "run")
    os.truncate(
        RunDirectory(out).checkpoints.list_newest_first()[0].directory / TRAINING_ARCHIVE, 100
    )
    train_quickly(out)
    assert "corrupt" in caplog.text
    assert_same_training(out, uninterrupted_run)


def test_training_works_without_locks_or_links(
    train_quickly, uninterrupted_run, tmp_path, monkeypatch
):
    def raise_not_implemented(*_, **__):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for module, name in (fcntl, "flock"), (fcntl, "lockf"), (os, "link"), (os, "symlink"):
        monkeypatch.setattr(module, name, raise_not_implemented)
    assert_same_training(train_quickly(tmp_path / "run").run, uninterrupted_run)


def test_out_of_memory_saves_checkpoint_and_suggests_accumulate(
    train_quickly, uninterrupted_run, step_hooks, tmp_path
):
    def raise_memory_error(_):
        raise MemoryError

    step_hooks[8] = raise_memory_error
    with pytest.raises(UserError, match=r"step 8\. Resume with --accumulate 2"):
        train_quickly(tmp_path / "run")
    assert RunDirectory(tmp_path / "run").checkpoints.list_newest_first()[0].progress.step == 7
    assert train_quickly(tmp_path / "run", accumulate=2).finished
    assert dict(read_logged_values(tmp_path / "run")) == pytest.approx(
        dict(read_logged_values(uninterrupted_run)), rel=0.05
    )


@pytest.mark.slow
def test_persistent_nans_stop_run_and_keep_last_finite_checkpoint(
    train_quickly, step_hooks, tmp_path
):
    def set_weights_to_nan(train_step):
        for slots in train_step.optimizer.slots.values():
            slots.weight.assign(slots.weight * float("nan"))

    step_hooks[6] = set_weights_to_nan
    with pytest.raises(UserError, match="has not been finite for 25 steps"):
        train_quickly(tmp_path / "run", max_steps=60, save_every=5, patience=0)
    step_hooks[1] = lambda _: pytest.fail("The run restarted from step 1.")
    assert train_quickly(tmp_path / "run", max_steps=60, save_every=5, patience=0).finished
    assert (
        RunDirectory(tmp_path / "run")
        .checkpoints.list_newest_first()[0]
        .progress.skipped_update_count
        == 0
    )


def test_early_stopping_finishes_after_cooldown(train_quickly, tmp_path):
    train_quickly(tmp_path / "run", max_steps=None, patience=2, learning_rate=1e-12)
    assert [step for step, _ in read_logged_values(tmp_path / "run", "dev_chrf")] == [
        10,
        20,
        30,
        39,
    ]


@pytest.mark.slow
def test_fine_tuning_starts_from_base_model_and_extends_vocabulary(
    train_quickly, tiny_run, tmp_path
):
    corpus = tmp_path / "new.txt"
    paths = (tiny_run / "corpus/train.source", tiny_run / "corpus/train.target")
    pairs = zip(*(path.read_text().splitlines()[:150] for path in paths), strict=True)
    corpus.write_text("".join(f"{s} zygomatic\t{t} zygomatique\n" for s, t in pairs))
    base = RunDirectory(tiny_run)
    model_options = {
        name: base.read_record().config.get_options()[name] for name in list(QUICK_OPTIONS)[:4]
    }
    size = base.load_tokenizers().target.size + 10
    out = train_quickly(
        tmp_path / "run", corpus, init_from=tiny_run, vocabulary_size=size, **model_options
    ).run

    tokens = RunDirectory(out).load_tokenizers().target.tokens
    assert tokens[: size - 10] == base.load_tokenizers().target.tokens and len(tokens) > size - 10
    assert read_logged_values(out, "dev_chrf")[-1][1] > 60
    with pytest.raises(UserError, match="--hidden-size was 64 and is now 16"):
        train_quickly(tmp_path / "other", corpus, init_from=tiny_run)
