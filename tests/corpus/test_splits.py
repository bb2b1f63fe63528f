"""Splits do not depend on the direction, and a prepared directory is not changed by accident."""

import os
import random
import resource
import subprocess
import tarfile
from hashlib import blake2b
from pathlib import Path

import pytest

from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig
from nmt_core.corpus.prepare import prepare
from nmt_core.corpus.prepared import PreparedCorpus
from nmt_core.errors import UserError
from tests.corpus.test_layout import generate_pairs, shift_targets, write_aligned
from tests.corpus.test_prepare import (
    NMT,
    generate_numbered_pairs,
    prepare_corpus,
    read_all_files,
    read_train_pairs,
    write_tsv,
)
from tests.documents.test_readers import build_tmx

OPTIONS = {"tokenizer": "word", "test_size": 15}


def generate_many_to_many_pairs(seed):
    generator = random.Random(seed)
    source_count, target_count = generator.choice([(150, 300), (300, 150), (200, 200)])
    return [
        (f"cat {generator.randrange(source_count)}", f"chat {generator.randrange(target_count)}")
        for _ in range(400)
    ]


def reverse_pairs(pairs):
    return [pair[::-1] for pair in pairs]


def run_command(*arguments, **options):
    command = [*NMT, "prepare", *arguments, "--tokenizer", "word"]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("reversal", ["swap", "file_order", "columns"])
def test_both_directions_share_one_split(tmp_path, reversal, seed):
    pairs = generate_many_to_many_pairs(seed)
    paths, table = write_aligned(tmp_path, pairs), write_tsv(tmp_path / "a.txt", pairs)
    data, options = {
        "swap": (paths, {"swap": True}),
        "file_order": (paths[::-1], {}),
        "columns": (table, {"columns": ("2", "1")}),
    }[reversal]
    forward = prepare_corpus(tmp_path / "forward", paths, **OPTIONS)
    backward = prepare_corpus(tmp_path / "backward", data, **OPTIONS, **options)
    assert forward.read_dev_pairs() == reverse_pairs(backward.read_dev_pairs())
    assert forward.read_test_pairs() == reverse_pairs(backward.read_test_pairs()) != []
    for corpus in (forward, backward):
        held_out_sources = {
            source for source, _ in corpus.read_dev_pairs() + corpus.read_test_pairs()
        }
        assert held_out_sources.isdisjoint(source for source, _ in read_train_pairs(corpus))


def test_given_dev_set_leaks_no_test_pair_to_the_other_direction(tmp_path):
    pairs = generate_many_to_many_pairs(0)
    data, dev = (
        write_tsv(tmp_path / "a.txt", pairs[40:]),
        write_tsv(tmp_path / "dev.txt", pairs[:40]),
    )
    corpora = [
        prepare_corpus(tmp_path / str(s), data, dev=dev, swap=s, **OPTIONS) for s in (False, True)
    ]
    for corpus, other in (corpora, corpora[::-1]):
        assert corpus.read_test_pairs()
        held_out_pairs = reverse_pairs(corpus.read_dev_pairs() + corpus.read_test_pairs())
        assert set(held_out_pairs).isdisjoint(read_train_pairs(other))


def test_prepared_directory_keeps_its_split(tmp_path):
    first = prepare_corpus(
        tmp_path / "first", write_tsv(tmp_path / "a.txt", generate_numbered_pairs(200)), **OPTIONS
    )
    assert run_command(first.directory, "--out", tmp_path / "second").returncode == 0
    second = PreparedCorpus.open(tmp_path / "second")
    assert (second.read_test_pairs(), second.read_dev_pairs()) == (
        first.read_test_pairs(),
        first.read_dev_pairs(),
    )
    assert read_train_pairs(second) == read_train_pairs(first)
    dev = write_tsv(tmp_path / "dev.txt", generate_numbered_pairs(3, start=500))
    third = prepare_corpus(tmp_path / "third", [first.directory], dev=dev, swap=True, **OPTIONS)
    assert third.read_test_pairs() == reverse_pairs(first.read_test_pairs())
    result = run_command(first.directory, "--out", tmp_path / "fourth", "--test-size", "5")
    assert result.returncode == 2 and "keeps its split" in result.stderr


def test_rules_version_1_holds_out_by_source_and_validates_no_layout(tmp_path):
    pairs = shift_targets(generate_pairs(300), 100, 300, 1)
    configs = ReadingConfig(swap=True), SelectionConfig(dev_size=9), TextConfig(tokenizer="word")
    data = write_tsv(tmp_path / "a.txt", pairs)
    corpus = prepare([data], tmp_path / "out", *configs, rules_version=1)
    by_hash = sorted(
        reverse_pairs(pairs), key=lambda p: blake2b(p[0].encode(), digest_size=8).digest()[::-1]
    )
    assert set(corpus.read_dev_pairs()) == set(by_hash[:9])


def test_rules_version_1_treats_utf_8_as_unset(tmp_path):
    pairs = [(f"tea {n}", f"thé {n}") for n in range(20)]
    prolog = '<?xml version="1.0" encoding="cp1252"?>'
    path = tmp_path / "a.tmx"
    path.write_bytes(
        build_tmx(*({"en": a, "fr": b} for a, b in pairs), prolog=prolog).encode("cp1252")
    )
    configs = ReadingConfig(encoding="utf-8"), SelectionConfig(), TextConfig(tokenizer="word")
    corpus = prepare([[path]], tmp_path / "out", *configs, rules_version=1)
    assert sorted(read_train_pairs(corpus) + corpus.read_dev_pairs()) == sorted(pairs)


def test_released_prepared_directory_is_prepared_again_unchanged(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats/version-1-complete.tar.xz") as archive:
        archive.extractall(tmp_path)
    stored = PreparedCorpus.open(tmp_path / "prepared")
    before = read_all_files(stored.directory)
    configs = stored.reading.with_options({"encoding": None}), stored.selection, stored.text
    prepare([[tmp_path / "corpus.txt"]], stored.directory, *configs)
    assert read_all_files(stored.directory) == before


@pytest.mark.parametrize(
    "options", [{"swap": True}, {"test_size": 3}, {"lowercase": True}, {"source_lang": "en"}, {}]
)
def test_changing_a_prepared_directory_is_rejected(tmp_path, options):
    data, out = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(200)), tmp_path / "out"
    before = read_all_files(prepare_corpus(out, data, **OPTIONS).directory)
    assert read_all_files(prepare_corpus(out, data, **OPTIONS).directory) == before
    if not options:
        write_tsv(data[0], generate_numbered_pairs(201))
    with pytest.raises(UserError, match="add --overwrite"):
        prepare_corpus(out, data, **OPTIONS | options)
    assert read_all_files(out) == before


def test_overwrite_replaces_a_corrupt_corpus_and_keeps_other_files(tmp_path):
    data, out = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(50)), tmp_path / "out"
    before = read_all_files(prepare_corpus(out, data, tokenizer="word", test_size=1000).directory)
    (out / "source.ids").write_bytes(b"")
    (out / "notes.txt").write_text("mine")
    result = run_command(*data, "--out", out)
    assert result.returncode == 2 and "add --overwrite" in result.stderr
    assert run_command(*data, "--out", out, "--overwrite").returncode == 0
    assert read_all_files(out) == before | {Path("notes.txt"): b"mine"}


def test_write_error_names_the_output_directory(tmp_path):
    data, out = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(2000)), tmp_path / "out"
    result = run_command(
        *data,
        "--out",
        out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert result.returncode == 2 and f"Cannot write {out}: File too large" in result.stderr
    assert not out.exists()
