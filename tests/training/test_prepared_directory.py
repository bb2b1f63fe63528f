"""Training on a directory that `nmt prepare` wrote."""

import errno
import os
import shutil

import msgspec
import pytest

from nmt_core import UserError, train
from nmt_core.cli.main import main
from nmt_core.corpus.batches import BatchPlan
from nmt_core.corpus.prepared import PreparedCorpus


@pytest.fixture(scope="module")
def originals(tiny_corpus, tmp_path_factory):
    """`weighted`, prepared from two corpora, and `other`, prepared from the second alone."""
    directory = tmp_path_factory.mktemp("prepared")
    lines = tiny_corpus.read_text().splitlines(keepends=True)
    first, second = directory / "first.txt", directory / "second.txt"
    first.write_text("".join(lines[:150]))
    second.write_text("".join(lines[150:300]))
    commands = {"weighted": [first, "--also", second, "--weights", 3, 1], "other": [second]}
    for name, arguments in commands.items():
        assert main(["prepare", *map(str, arguments), "--out", str(directory / name)]) == 0
    return directory


@pytest.fixture
def prepared(originals, tmp_path):
    return shutil.copytree(originals / "weighted", tmp_path / "prepared")


def replace_prepared_files(source, destination):
    """Replace each file by a rename, as `nmt prepare` does."""
    staging = shutil.copytree(source, destination.with_name("staging"))
    for path in [path for path in staging.rglob("*") if path.is_file()]:
        path.replace(destination / path.relative_to(staging))


def disable_hard_links(monkeypatch):
    def fail_to_link(*_, **__):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", fail_to_link)


def test_run_keeps_its_corpus_after_its_directory_is_prepared_again(
    originals, prepared, unstarted_run
):
    train(prepared, unstarted_run.path)
    replace_prepared_files(originals / "other", prepared)
    train(out=unstarted_run.path)
    corpus = unstarted_run.find_corpus(unstarted_run.read_record())
    assert corpus.read_dev_pairs() == PreparedCorpus.open(originals / "weighted").read_dev_pairs()


def test_corpus_is_copied_where_links_fail(originals, prepared, unstarted_run, monkeypatch):
    disable_hard_links(monkeypatch)
    train(prepared, unstarted_run.path)
    shutil.rmtree(prepared)
    assert unstarted_run.has_corpus(unstarted_run.read_record())
    assert (
        unstarted_run.open_corpus().read_dev_pairs()
        == PreparedCorpus.open(originals / "weighted").read_dev_pairs()
    )


def test_large_corpus_is_referenced_where_links_fail(prepared, unstarted_run, monkeypatch):
    disable_hard_links(monkeypatch)
    monkeypatch.setattr("nmt_core.training.corpus.MAX_COPIED_BYTES", 1000)
    train(prepared, unstarted_run.path)
    train(out=unstarted_run.path)
    assert (
        unstarted_run.open_corpus().directory == prepared.resolve()
        and not unstarted_run.corpus.exists()
    )


def test_stored_run_with_external_corpus_links_it_on_resume(prepared, unstarted_run):
    train(prepared, unstarted_run.path)
    shutil.rmtree(unstarted_run.corpus, ignore_errors=True)
    unstarted_run.write_record(
        msgspec.structs.replace(
            unstarted_run.read_record(), external_corpus_directory=str(prepared)
        )
    )
    train(out=unstarted_run.path)
    shutil.rmtree(prepared)
    assert unstarted_run.has_corpus(unstarted_run.read_record())


@pytest.mark.parametrize(("options", "weights"), [({}, (3, 1)), ({"weights": (1, 2)}, (1, 2))])
def test_prepared_weights_apply_unless_others_are_given(prepared, unstarted_run, options, weights):
    train(prepared, unstarted_run.path, **options)
    corpus = unstarted_run.open_corpus()
    expected = sum(size * weight for size, weight in zip(corpus.corpus_sizes, weights, strict=True))
    assert BatchPlan.from_corpus(corpus, unstarted_run.read_record().config).epoch_pairs == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": (1, 2, 3)}, "--weights has 3 numbers, but the number of corpora in .* is 2"),
        ({"lowercase": True}, "was prepared with --weights 3 1"),
    ],
)
def test_inapplicable_weights_are_rejected(prepared, unstarted_run, options, message):
    with pytest.raises(UserError, match=message):
        train(prepared, unstarted_run.path, **options)
    assert not unstarted_run.path.exists()
