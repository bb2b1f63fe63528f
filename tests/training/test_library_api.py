"""`train` as a library function: in-memory pairs, the callback, the result and progress output."""

import gc
import logging
import shutil

import pytest

from nmt_core import UserError, train
from nmt_core.artifacts.metrics import read_metrics
from nmt_core.corpus.prepared import get_text_paths
from tests.helpers import assert_same_training


@pytest.fixture
def pairs(tiny_corpus):
    return [tuple(line.split("\t")[:2]) for line in tiny_corpus.read_text().splitlines()[:300]]


@pytest.fixture
def package_logger():
    """The package's logger, as it is before any command has configured it."""
    logger = logging.getLogger("nmt_core")
    logger.setLevel(logging.NOTSET)
    return logger


def read_split(run, split):
    sides = (path.read_text().splitlines() for path in get_text_paths(run.corpus, split))
    return list(zip(*sides, strict=True))


def test_callback_stops_in_memory_run_and_same_call_resumes_it(
    train_quickly, uninterrupted_run, pairs, tmp_path, package_logger, capsys
):
    out, rows, gc_thresholds = tmp_path / "run", [], gc.get_threshold()

    def record_row(row):
        rows.append(row)
        if row["step"] == 30 and "dev_chrf" in row:
            raise ZeroDivisionError
        return row["step"] == 9 or len(rows)

    result = train_quickly(out, iter(pairs), callback=record_row, show_progress=False)
    assert not result.finished and result.metrics == rows and rows[-1]["step"] == 9
    assert not capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        train_quickly(out, iter(pairs), callback=record_row)
    result = train_quickly(out, iter(pairs), callback=record_row)
    assert result.finished and result.metrics == rows
    assert_same_training(out, uninterrupted_run)
    stdout, stderr = capsys.readouterr()
    assert not stdout and stderr.count("Resuming from step 30.") == 1 and "dev BLEU" in stderr
    assert gc.get_threshold() == gc_thresholds


@pytest.mark.parametrize("first_pair", [("source", "target"), ("en", "fr"), ("English", "French")])
def test_in_memory_pairs_are_not_parsed_as_a_table(pairs, unstarted_run, first_pair):
    special_pairs = [first_pair, ('"Tab\there', 'Tab\tici"'), ("Two\nlines", "Deux\u2028lignés")]
    expected = [first_pair, ('"Tab here', 'Tab ici"'), ("Two lines", "Deux lignés")]
    data, dev = special_pairs + pairs[:100], [["Good night.", "Bonne nuit."], ["Yes.", "Oui."]]
    train(data, unstarted_run.path, dev=dev, also=[[("Thanks.", "Merci.")]], encoding="utf-16")
    training_pairs = read_split(unstarted_run, "train")
    assert training_pairs[:3] == expected and training_pairs[-1] == ("Thanks.", "Merci.")
    assert read_split(unstarted_run, "dev") == list(map(tuple, dev))


def test_two_strings_are_paths_of_aligned_files(pairs, unstarted_run, tmp_path):
    paths = tmp_path / "corpus.en", tmp_path / "corpus.fr"
    for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_text("\n".join(lines))
    train(tuple(map(str, paths)), unstarted_run.path)
    assert set(read_split(unstarted_run, "dev")) < set(pairs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": []}, "data is empty"),
        ({"data": {("a", "b")}}, "data cannot be a set"),
        ({"data": ["a", "b", "c"]}, "data must be one file or two aligned files"),
        ({"data": 3}, "data cannot be 3"),
        ({"data": [("a", "b"), "cd"]}, r"data\[1\] must be a .* pair .* 'cd'"),
        ({"data": [{"en": "a", "fr": "b"}]}, r"data\[0\] must be a .* pair"),
        ({"dev": [("a", None)]}, r"dev\[0\] must be .* got \('a', None\)"),
        ({"also": [[("a", "b", "c")]]}, r"also\[0\]\[0\] must be a .* pair"),
        ({"data": [("a", "b")], "columns": ["2", "3"]}, "data has in-memory pairs"),
        ({"callback": "print"}, "callback cannot be 'print'"),
    ],
)
def test_invalid_library_arguments_are_rejected(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        train(out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("root_level", [logging.WARNING, logging.INFO])
def test_finished_run_returns_metrics_and_reports_once(
    tiny_run, tmp_path, package_logger, caplog, capsys, root_level
):
    caplog.set_level(root_level)
    caplog.handler.setLevel(logging.NOTSET)  # as in `logging.basicConfig`
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "checkpoints/000000-step-0").mkdir()
    (run / "checkpoints/000000-step-0/manifest.json").write_text("corrupt")
    result = train(out=run)
    assert result.finished and result.metrics == read_metrics(tiny_run / "metrics.jsonl") != []
    stderr = capsys.readouterr().err
    expected_counts = (0, 1) if root_level == logging.INFO else (1, 0)
    assert (stderr.count("is finished"), caplog.text.count("is finished")) == expected_counts
    assert (stderr.count("corrupt"), caplog.text.count("corrupt")) == (0, 1)
    assert (package_logger.level, package_logger.propagate) == (logging.NOTSET, True)
    assert not package_logger.handlers
