import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nmt_core.config.options import ReadingConfig, SelectionConfig, TextConfig
from nmt_core.corpus.prepare import compute_fingerprint, prepare
from nmt_core.corpus.prepared import PreparedCorpus, get_text_paths, is_prepared
from nmt_core.corpus.readers import read_pairs
from nmt_core.errors import UserError
from nmt_core.text.cleaning import normalize_text
from nmt_core.text.tokens import PAD

NMT = [sys.executable, "-m", "nmt_core"]


def generate_numbered_pairs(count, start=0):
    return [(f"cat {n} sleeps", f"chat {n} dort") for n in range(start, start + count)]


def write_tsv(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), encoding="utf-8")
    return [path]


def prepare_corpus(out, *corpora, dev=(), tokenizers=None, **options):
    sections = (ReadingConfig(), SelectionConfig(), TextConfig())
    configs = (section.with_options(options) for section in sections)
    return prepare(corpora, out, *configs, dev, tokenizers)


def read_train_pairs(corpus):
    return list(read_pairs(get_text_paths(corpus.directory, "train"), ReadingConfig()))


def read_all_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


side_texts = st.text('ab é\t\r\x85\u2028"▁,中', max_size=6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.lists(st.tuples(side_texts, side_texts), max_size=15), st.sampled_from(["word", "character"])
)
def test_pairs_stay_aligned_from_files_to_store(unusual_pairs, tokenizer):
    pairs = [*unusual_pairs, *generate_numbered_pairs(20)]
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name, "source"), Path(name, "target")]
        for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
            path.write_bytes("".join(f"{line}\n" for line in lines).encode())
        corpus = prepare_corpus(
            Path(name, "out"), paths, tokenizer=tokenizer, joint_vocabulary=False
        )
        source, target, _ = corpus.tokenizers
        stored = [
            (source.decode(corpus.train.source[row]), target.decode(corpus.train.target[row]))
            for row in range(len(corpus.train))
        ]
        assert stored == read_train_pairs(corpus)
        expected = {
            (normalize_text(a), normalize_text(b))
            for a, b in pairs
            if normalize_text(a) and normalize_text(b)
        }
        assert sorted(stored + corpus.read_dev_pairs()) == sorted(expected)
        assert corpus.report.pairs_read == len(pairs)


def test_stored_ids_match_the_tokenizer_and_are_padded(tmp_path):
    pairs = [(f"{'a▁ ' * (n % 5)}cat\u00a0{n} 猫", f"le chat {n + 99}") for n in range(60)]
    corpus = prepare_corpus(tmp_path / "out", write_tsv(tmp_path / "a.txt", pairs))
    rows = corpus.tokenizers.source.encode([pair.source for pair in read_train_pairs(corpus)])
    order, width = np.arange(len(rows))[::-1], corpus.train.source.lengths.max() + 2
    padded = corpus.train.source.gather_padded(order, width)
    assert padded.dtype == np.int32
    assert padded.tolist() == [rows[i] + [PAD] * (width - len(rows[i])) for i in order]


def test_held_out_sources_are_random_and_absent_from_all_training_text(tmp_path):
    pairs = [
        (source, target + end)
        for source, target in generate_numbered_pairs(200)
        for end in (".", " !")
    ]
    extra = write_tsv(
        tmp_path / "extra.txt", [(source, "autre") for source, _ in generate_numbered_pairs(300)]
    )
    corpus = prepare_corpus(
        tmp_path / "a", write_tsv(tmp_path / "a.txt", pairs), extra, test_size=5
    )
    train, dev, test = (
        {pair.source for pair in split}
        for split in (read_train_pairs(corpus), corpus.read_dev_pairs(), corpus.read_test_pairs())
    )
    assert (len(dev), len(test), len(train | dev | test), len(train)) == (20, 5, 300, 275)
    assert corpus.corpus_sizes == [350, 275]
    assert corpus.report.dropped == {"dev_overlap": 25}
    assert len({int(source.split()[1]) // 50 for source in dev}) == 4
    reversed_corpus = prepare_corpus(tmp_path / "b", write_tsv(tmp_path / "b.txt", pairs[::-1]))
    assert {pair.source for pair in reversed_corpus.read_dev_pairs()} == dev


def test_each_filter_is_counted(tmp_path):
    valid_pairs = [
        *generate_numbered_pairs(30),
        ("Hi.", "Bonjour à tous !"),
        ("I have no idea what it is that you are talking about now.", "我不懂你说什么。"),
    ]
    invalid_pairs = [
        ("", "vide"),
        ("a b " * 40, "c d " * 40),
        ("No.", "Non " * 15),
        valid_pairs[1],
        ("dev", "x"),
    ]
    data = write_tsv(tmp_path / "a.txt", valid_pairs + invalid_pairs)
    dev = write_tsv(tmp_path / "dev.txt", [("dev", "y")])
    corpus = prepare_corpus(tmp_path / "out", data, dev=dev, max_length=60)
    reasons = ["empty", "too_long", "length_ratio", "duplicate", "dev_overlap"]
    assert corpus.report.dropped == dict.fromkeys(reasons, 1)
    assert read_train_pairs(corpus) == valid_pairs
    assert corpus.read_dev_pairs() == [("dev", "y")]
    assert (
        read_train_pairs(prepare_corpus(tmp_path / "limited", data, dev=dev, max_pairs=3))
        == valid_pairs[:3]
    )


def test_duplicates_do_not_count_toward_the_drop_rate(tmp_path):
    data = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(20) * 5)
    assert prepare_corpus(tmp_path / "a", data).report.pairs_kept == 20
    assert prepare_corpus(tmp_path / "b", data, keep_duplicates=True).report.pairs_kept == 100


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([], {}, "no sentence pairs"),
        (generate_numbered_pairs(1), {}, "too few"),
        (generate_numbered_pairs(30), {"max_length": 2}, "30 of the 30 .*--max-length"),
        (generate_numbered_pairs(5) + [("a", "b" * 80)] * 9, {}, "--max-length-ratio"),
        (generate_numbered_pairs(30), {"weights": (1, 2)}, "--weights"),
    ],
)
def test_unusable_corpus_is_rejected_without_output(tmp_path, pairs, options, message):
    with pytest.raises(UserError, match=message):
        prepare_corpus(tmp_path / "out", write_tsv(tmp_path / "a.txt", pairs), **options)
    assert not (tmp_path / "out").exists()


def test_existing_files_are_not_overwritten(tmp_path):
    (tmp_path / "corpus.json").write_text("{}")
    data = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(30))
    with pytest.raises(UserError, match="something other"):
        prepare_corpus(tmp_path, data)
    before = read_all_files(prepare_corpus(tmp_path / "out", data).directory)
    with pytest.raises(UserError, match="would modify an input"):
        prepare_corpus(tmp_path / "out", get_text_paths(tmp_path / "out", "train"))
    with pytest.raises(UserError, match="dropped"):
        prepare_corpus(tmp_path / "out", data, max_length=1)
    assert read_all_files(tmp_path / "out") == before


def test_prepared_directory_is_readable_as_a_corpus_and_detects_corruption(tmp_path):
    data = write_tsv(tmp_path / "a.txt", [("en", "fr"), *generate_numbered_pairs(50)])
    first = prepare_corpus(tmp_path / "a", data, test_size=3, swap=True)
    assert (first.reading.source_lang, first.reading.target_lang) == ("fr", "en")
    assert list(read_pairs([first.directory], ReadingConfig())) == first.read_test_pairs()
    assert (
        compute_fingerprint([[first.directory]])
        == compute_fingerprint([data])
        != compute_fingerprint([data], data)
    )
    second = prepare_corpus(
        tmp_path / "b", [first.directory], tokenizers=first.tokenizers, tokenizer="word"
    )
    assert second.tokenizers.models == first.tokenizers.models
    assert (second.report, second.read_dev_pairs()) == (first.report, first.read_dev_pairs())
    with pytest.raises(UserError, match="one direction"):
        prepare_corpus(tmp_path / "c", [first.directory], data)
    (first.directory / "source.ids").write_bytes(b"\0\0")
    with pytest.raises(UserError, match=r"source\.ids"):
        PreparedCorpus.open(first.directory)


SCRIPT = """
import sys
from pathlib import Path
from nmt_core.config.options import *
from nmt_core.corpus import chunks
from nmt_core.corpus.prepare import prepare

print("started")
chunks.CHUNK_CHARACTERS = 2000
prepare([[Path(sys.argv[1])]], Path(sys.argv[2]), ReadingConfig(), SelectionConfig(), TextConfig())
assert "loky" in sys.modules and "tensorflow" not in sys.modules
"""


def test_workers_need_no_main_guard_and_preparation_restarts_after_a_kill(tmp_path):
    data, out = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(20_000)), tmp_path / "out"
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", *data, out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(out.glob("*/chunk-0.3")):
            time.sleep(0.002)
        process.kill()
        process.communicate(timeout=60)  # The pipe closes only when the workers have exited.
    assert not is_prepared(out)
    with pytest.raises(UserError, match="interrupted"):
        PreparedCorpus.open(out)
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"started\n"
    assert read_all_files(out) == read_all_files(
        prepare_corpus(tmp_path / "single_process", data).directory
    )


def test_prepare_command_reports_dropped_pairs(tmp_path):
    data = write_tsv(tmp_path / "a.txt", generate_numbered_pairs(40) + generate_numbered_pairs(2))
    command = [*NMT, "prepare", *data, "--out", tmp_path / "out"]
    assert "2  dropped: duplicates" in subprocess.check_output(command, text=True)
    assert json.loads(subprocess.check_output([*command, "--json"])) == {
        "pairs_read": 42,
        "pairs_kept": 40,
        "dropped": {"duplicate": 2},
        "train": 32,
        "dev": 4,
        "test": 4,
    }


def test_numbers_are_trained_both_masked_and_as_text(tmp_path):
    path = tmp_path / "numbers.txt"
    path.write_text("".join(f"I see {n} cats.\tJe vois {n} chats.\n" for n in range(2, 602)))
    corpus = prepare_corpus(tmp_path / "out", [path])
    store, tokenizer = corpus.train.target, corpus.tokenizers.target
    targets = [tokenizer.decode(store[index].tolist()) for index in range(len(store))]
    unmasked_count = sum(any(map(str.isdigit, target)) for target in targets)
    assert 0.25 < unmasked_count / len(targets) < 0.42
