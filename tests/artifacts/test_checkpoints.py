import errno
import os

import numpy as np
import pytest

from nmt_core.artifacts.checkpoints import (
    CHECKPOINT_MANIFEST_FILE,
    MODEL_ARCHIVE,
    PROGRESS_FILE,
    Checkpoints,
)
from nmt_core.artifacts.progress import Progress
from nmt_core.errors import UserError


def save_checkpoint(checkpoints, step, chrf=None, **progress):
    progress = Progress(step, validated_step=step, dev_chrf=chrf, **progress)
    checkpoints.save(progress, {MODEL_ARCHIVE: {"w": np.full(100, step)}})


def load_newest(checkpoints):
    return checkpoints.load_first(
        checkpoints.list_newest_first,
        lambda checkpoint: checkpoint.load_arrays(MODEL_ARCHIVE)["w"][0],
    )


def test_pruning_retains_newest_best_and_pre_cooldown_checkpoints(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    (tmp_path / "000001-step-7").mkdir()  # an uncommitted checkpoint
    for step in range(1, 8):
        save_checkpoint(
            checkpoints,
            step,
            chrf={1: 10.0, 2: 30.0, 5: 20.0}.get(step),
            precedes_cooldown=step == 4,
        )
        checkpoints.prune_unretained()
    assert [checkpoint.progress.step for checkpoint in checkpoints.list_newest_first()] == [
        7,
        6,
        4,
        2,
    ]
    assert checkpoints.list_best_first()[0].progress.step == 2
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize("name", [MODEL_ARCHIVE, PROGRESS_FILE, CHECKPOINT_MANIFEST_FILE])
@pytest.mark.parametrize("corrupt_content", [lambda b: b[:-9], lambda b: b[:30] + b"~" + b[31:]])
def test_corrupt_checkpoint_is_skipped_with_warning(tmp_path, caplog, name, corrupt_content):
    for step in 1, 2:
        save_checkpoint(Checkpoints(tmp_path), step)
    file = tmp_path / "000002-step-2" / name
    file.write_bytes(corrupt_content(file.read_bytes()))
    assert load_newest(Checkpoints(tmp_path)) == 1
    assert "000002-step-2" in caplog.text and "corrupt" in caplog.text


def test_reader_retries_when_its_checkpoint_is_pruned(tmp_path, caplog):
    writer, reader = Checkpoints(tmp_path), Checkpoints(tmp_path)
    save_checkpoint(writer, 1)

    def load_during_pruning(checkpoint):
        if checkpoint.progress.step == 1:
            for step in 2, 3:
                save_checkpoint(writer, step)
            writer.prune_unretained()
        return checkpoint.load_arrays(MODEL_ARCHIVE)["w"][0]

    assert reader.load_first(reader.list_newest_first, load_during_pruning) == 3
    assert not caplog.text


def test_full_disk_is_reported_and_keeps_earlier_checkpoints(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path)
    save_checkpoint(checkpoints, 1)

    def fail_with_full_disk(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_with_full_disk)
    with pytest.raises(UserError, match=r"step-2/model.npz: No space left"):
        save_checkpoint(checkpoints, 2)
    assert load_newest(checkpoints) == 1
    assert len(list(tmp_path.iterdir())) == 1
