import gzip
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow
import pyarrow.parquet
import pytest

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import open_corpus, read_pairs
from nmt_core.errors import UserError
from nmt_core.formats.reading import ReadOptions

PAIRS = [("Yes, sir.", "Oui, monsieur."), ("Go away.", "Va-t’en !")]
RECORDS = [{"en": source, "fr": target} for source, target in PAIRS]
SOURCE_TEXT, TARGET_TEXT = ("\n".join(side) + "\n" for side in zip(*PAIRS, strict=True))
MOSES_MEMBERS = {
    "README": "Text",
    "My-Books.en-fr.fr": TARGET_TEXT,
    "My-Books.en-fr.en": SOURCE_TEXT,
    "My-Books.en-fr.xml": "<cesAlign/>",
    "__MACOSX/._My-Books.en-fr.en": "",
}
WMT_XML = """<dataset><collection><doc id="a">
<src lang="en"><p><seg id="1">Yes, sir.</seg></p><p><seg id="2">Go away.</seg></p></src>
<hyp lang="fr" system="x"><p><seg id="1">Faux.</seg></p></hyp>
<ref lang="fr" translator="A"><p><seg id="2">Va-t’en !</seg><seg id="1"/></p></ref>
<ref lang="fr" translator="B"><p><seg id="1">Oui, monsieur.</seg><seg id="2">Pars.</seg></p></ref>
</doc><doc testsuite="b"><src lang="en"><p><seg id="1">No reference.</seg></p></src></doc>
</collection></dataset>"""


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_parquet(path, records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=1)


def write_compressed_parquet(path):
    write_parquet(path, RECORDS)
    path.write_bytes(gzip.compress(path.read_bytes()))


WRITERS = {
    "moses.zip": lambda path: write_zip(path, MOSES_MEMBERS),
    "wmt.xml": lambda path: path.write_text(WMT_XML, "utf-16"),
    "columns.parquet": lambda path: write_parquet(path, RECORDS),
    "struct.parquet": lambda path: write_parquet(
        path, [{"id": 1, "translation": r} for r in RECORDS]
    ),
    "columns.parquet.gz": write_compressed_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_corpus_is_read_in_either_direction(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    rows, statistics = open_corpus([path], ReadOptions(ReadingConfig()))
    assert list(rows) == PAIRS and statistics.languages == ("en", "fr")
    assert list(read_pairs([path], ReadingConfig(source_lang="fr"))) == [p[::-1] for p in PAIRS]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (MOSES_MEMBERS | {"My-Books.en-fr.fr": "Un.\n"}, r"en-fr\.fr has no line 2"),
        ({"a.en-fr.en": "", "b.txt": ""}, "but has a.en-fr.en, b.txt"),
        (MOSES_MEMBERS | {"My-Books.en-fr.en": "a\n" * 500_000}, "expands to more than 200 times"),
    ],
    ids=["mismatch", "names", "expansion"],
)
def test_invalid_moses_archive_is_rejected(tmp_path, monkeypatch, members, message):
    monkeypatch.setattr("nmt_core.fileio.archives.EXPANSION_EXEMPT_BYTES", 1000)
    write_zip(path := tmp_path / "a.zip", members)
    with pytest.raises(UserError, match=message):
        list(read_pairs([path], ReadingConfig()))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<resources/>", "not a WMT test set with references"),
        ("a.xml", WMT_XML.replace('id="2"', 'id="1"'), "line 2: .* distinct id"),
        ("a.parquet", "PAR1 truncated", "Cannot read .* as Parquet"),
    ],
    ids=["root", "ids", "parquet"],
)
def test_invalid_corpus_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_text(content, "utf-8")
    with pytest.raises(UserError, match=message):
        list(read_pairs([tmp_path / name], ReadingConfig()))


def test_parquet_without_pyarrow_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match="extra `parquet`"):
        list(read_pairs([tmp_path / "a.parquet"], ReadingConfig()))


def test_aligned_file_with_the_suffix_ts_is_tsonga_unless_it_is_a_catalog(tmp_path):
    paths = [tmp_path / "train.en", tmp_path / "train.ts"]
    for path, text in zip(paths, (SOURCE_TEXT, TARGET_TEXT), strict=True):
        path.write_text(text, "utf-8")
    assert list(read_pairs(paths, ReadingConfig())) == PAIRS
    paths[1].write_text('<?xml version="1.0"?>\n<TS version="2.1"/>\n')
    with pytest.raises(UserError, match="contains both languages"):
        list(read_pairs(paths, ReadingConfig()))
