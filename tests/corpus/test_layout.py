"""A corpus whose files, columns or rows are not aligned is rejected or read correctly."""

import gzip
import random
import re

import pytest

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import read_pairs
from nmt_core.errors import UserError
from tests.corpus.test_prepare import prepare_corpus, write_tsv

PAIRS = [
    (f"I see the {english}.", f"Je vois le {french}.")
    for english, french in [("cat", "chat"), ("dog", "chien"), ("book", "livre"), ("sun", "soleil")]
]


def write_lines(path, lines):
    content = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def read_corpus(*paths, **options):
    return list(read_pairs(paths, ReadingConfig(**options)))


def generate_pairs(count, seed=0):
    """Return distinct pairs whose word counts agree within one word."""
    generator = random.Random(seed)
    word_counts = [generator.randint(2, 14) for _ in range(count)]
    return [
        (f"{'cat ' * words}{index}", f"{'chat ' * (words + generator.randint(-1, 1))}{index}")
        for index, words in enumerate(word_counts)
    ]


def shift_targets(pairs, start, end, offset):
    """Move the targets of pairs[start:end] down by `offset` rows, and keep the row count."""
    sources, targets = map(list, zip(*pairs, strict=True))
    moved = targets[start:end]
    targets[start:end] = moved[-offset:] + moved[:-offset]
    return list(zip(sources, targets, strict=True))


def write_aligned(directory, pairs):
    sides = zip(("a.en", "a.fr"), zip(*pairs, strict=True), strict=True)
    return [write_lines(directory / name, lines) for name, lines in sides]


@pytest.mark.parametrize("suffix", [".tsv", ".csv", ".txt", ".en", ".txt.gz"])
@pytest.mark.parametrize("template", ["{}\t{}", "{},{}", '"{}";"Oui, {}"', "{} ||| {}"])
def test_two_bilingual_files_are_rejected(tmp_path, suffix, template):
    lines = [template.format(*pair) for pair in PAIRS]
    paths = [write_lines(tmp_path / f"{n}{suffix}", lines[n : n + 2]) for n in (0, 2)]
    with pytest.raises(UserError, match=r"both languages.*--also"):
        read_corpus(*paths)


def test_identical_sides_are_rejected(tmp_path):
    sources = [source for source, _ in PAIRS]
    path = write_lines(tmp_path / "a.en", sources)
    for other in (path, write_lines(tmp_path / "copy.gz", [f"{line}\r" for line in sources])):
        with pytest.raises(UserError, match=r"same content.*--also"):
            read_corpus(path, other)


def test_unclosed_quote_does_not_make_a_file_bilingual(tmp_path):
    pairs = [("He said:", 'Il dit,"Bon'), *PAIRS]
    assert read_corpus(*write_aligned(tmp_path, pairs)) == pairs


def test_prose_delimiters_and_mostly_equal_sides_are_accepted(tmp_path):
    pairs = [(f"yes , it costs 1,{n}00 yen ; thanks |",) * 2 for n in range(9)] + [("a\tb", "c")]
    assert read_corpus(*write_aligned(tmp_path, pairs)) == pairs


@pytest.mark.parametrize(
    "template",
    [
        "menu.item_{index}\t{0}\t{1}",
        "menu.item_{letter}\t{0}\t{1}",
        "ERR_{letter}\t{0}\t{1}",
        "{0}\terrors/{letter}\t{1}",
        "{index}_title\t{0}\t{1}",
        "eng\tfra\t{0}\t{1}",
        "en\t{0}\tfr\t{1}",
        "fr_CA\t{0}\t{1}",
    ],
)
def test_key_and_language_code_columns_are_skipped(tmp_path, template):
    lines = [template.format(*pair, index=n, letter="abcd"[n]) for n, pair in enumerate(PAIRS)]
    assert read_corpus(write_lines(tmp_path / "a.txt", lines)) == PAIRS


def test_title_rows_do_not_hide_a_key_column(tmp_path):
    lines = [f"menu.{'abcd'[n]}\t{source}\t{target}" for n, (source, target) in enumerate(PAIRS)]
    assert read_corpus(write_lines(tmp_path / "a.txt", ["My app", "Version 2", *lines])) == PAIRS


def test_language_code_columns_select_rows_and_are_not_a_header(tmp_path):
    lines = [f"eng\tfra\t{source}\t{target}" for source, target in PAIRS]
    path = write_lines(tmp_path / "a.txt", lines)
    assert read_corpus(path, columns=("3", "4")) == PAIRS
    write_lines(path, [*lines, "eng\tdeu\tI see.\tIch sehe."])
    with pytest.raises(UserError, match="en, fr, de"):
        read_corpus(path)
    assert read_corpus(path, source_lang="de", target_lang="en") == [("Ich sehe.", "I see.")]


@pytest.mark.parametrize("template", ["save{letter}\t{0}\t{1}", "menu.{letter}\t{0}"])
def test_ambiguous_columns_need_the_columns_option(tmp_path, template):
    lines = [template.format(*pair, letter="abcd"[n]) for n, pair in enumerate(PAIRS)]
    path = write_lines(tmp_path / "a.txt", lines)
    with pytest.raises(UserError, match="--columns"):
        read_corpus(path)
    assert read_corpus(path, columns=("1", "2")) == [tuple(line.split("\t")[:2]) for line in lines]


def test_terms_with_a_label_column_are_read(tmp_path):
    path = write_lines(tmp_path / "a.txt", ["cat\tchat\tnoun", "dog\tchien\tnoun"])
    assert read_corpus(path) == [("cat", "chat"), ("dog", "chien")]


@pytest.mark.parametrize(
    ("count", "start", "end", "offset"),
    [(150, 60, 150, 1), (900, 0, 900, -1), (900, 300, 500, 3), (36_000, 15_000, 36_000, -2)],
)
def test_shifted_files_are_rejected_with_the_line(tmp_path, count, start, end, offset):
    paths = write_aligned(tmp_path, shift_targets(generate_pairs(count), start, end, offset))
    direction = "below" if offset > 0 else "above"
    message = rf"{abs(offset)} lines? {direction}.*--accept-misaligned"
    with pytest.raises(UserError, match=message) as error:
        prepare_corpus(tmp_path / "out", paths, tokenizer="word")
    assert abs(int(re.search(r"about line (\d+)", str(error.value))[1]) - start) <= 20
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("role", ["data", "also", "dev"])
def test_shifted_table_is_rejected_in_any_role_unless_accepted(tmp_path, role):
    aligned = write_tsv(tmp_path / "aligned.txt", generate_pairs(300, seed=1))
    shifted = write_tsv(tmp_path / "shifted.txt", shift_targets(generate_pairs(300), 100, 300, 1))
    corpora = {"data": [shifted], "also": [aligned, shifted], "dev": [aligned]}[role]
    options = {"dev": shifted if role == "dev" else (), "tokenizer": "word"}
    with pytest.raises(UserError, match=r"shifted\.txt are misaligned from about row"):
        prepare_corpus(tmp_path / "out", *corpora, max_pairs=250, **options)
    assert (
        prepare_corpus(tmp_path / "out", *corpora, accept_misaligned=True, **options).report.train
        > 100
    )


@pytest.mark.parametrize("order", ["original", "sorted", "unrelated", "periodic", "short_shift"])
def test_corpus_without_a_sustained_shift_is_accepted(tmp_path, order):
    pairs = generate_pairs(3000)
    pairs = {
        "original": pairs,
        "sorted": sorted(pairs, key=lambda pair: len(pair[0])),
        "unrelated": [(a[0], b[1]) for a, b in zip(pairs, generate_pairs(3000, 1), strict=True)],
        "periodic": [(f"{'a ' * (n % 5)}{n}", f"{'b ' * ((n + 1) % 5)}{n}") for n in range(3000)],
        "short_shift": shift_targets(pairs, 1000, 1020, 1),
    }[order]
    corpus = prepare_corpus(
        tmp_path / "out", write_tsv(tmp_path / "a.txt", pairs), tokenizer="word"
    )
    assert corpus.report.pairs_read == 3000


@pytest.mark.parametrize("suffix", [".sgm", ".SGML", ".sgm.gz"])
def test_sgml_files_give_their_segments(tmp_path, suffix):
    source = ['<srcset setid="a">', '<seg id="1">R&D &amp; <3</seg>', "<SEG>Two", "lines</SEG>"]
    target = ["<refset>", "<p>", '<seg id="1">&quot;R&D&quot;</seg><seg id=2> Deux </seg>', "</p>"]
    paths = [write_lines(tmp_path / f"{n}{suffix}", x) for n, x in enumerate([source, target])]
    assert read_corpus(*paths) == [("R&D & <3", '"R&D"'), ("Two lines", "Deux")]
    with pytest.raises(UserError, match="two SGML files"):
        read_corpus(paths[0])
    write_lines(paths[1], ["<seg>Un", "<seg>Deux</seg>"])
    with pytest.raises(UserError, match="segment 1, has no </seg>"):
        read_corpus(*paths)
