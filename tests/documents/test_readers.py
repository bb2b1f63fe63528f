import gzip
import json
from collections import Counter

import openpyxl
import pytest

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import open_corpus, read_pairs
from nmt_core.errors import UserError
from nmt_core.formats.reading import DropReason, ReadOptions

PAIRS = [("Yes, sir.", "Oui, monsieur."), ('"No," he said.', "« Non », dit-il."), ("Go.", "Va !")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
QUOTED = '"Yes, sir."|"Oui, monsieur."\n"""No,"" he said."|"« Non », dit-il."\nGo.|Va !\n'


@pytest.fixture
def read_corpus(tmp_path):
    def read_corpus(name, content=None, dropped=None, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_pairs([path], ReadingConfig(**options), dropped))

    return read_corpus


def build_tmx(*units, prolog=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return f'{prolog}<tmx version="1.4"><header srclang="EN"/><body>{body}</body></tmx>'


RECORDS = [{"en": source, "fr": target} for source, target in PAIRS]
CONTENTS_BY_NAME = {
    "plain.txt": TSV,
    "credited.txt": TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: #1\n", 2),
    "trailing.tsv": "\n" + TSV.replace("\n", "\t\t\r\n\t\r\n"),
    "titled.tsv": "My corpus\n\nEnglish\tFrançais\n" + TSV,
    "numbered.tsv": "".join(f"{n}\t{line}\n" for n, line in enumerate(TSV.splitlines())),
    "excel.txt": QUOTED.replace("|", "\t").encode("utf-16"),
    "plain.csv": QUOTED.replace("|", ","),
    "semicolons.csv": "sep=;\nSource text;Target text\n" + QUOTED.replace("|", ";"),
    "ids.csv": "id,en,fr\n"
    + "".join(f"k,{row}\n" for row in QUOTED.replace("|", ",").splitlines()),
    "packed.CSV.gz": gzip.compress(QUOTED.replace("|", ",").encode()),
    "flat.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "nested.json": "\n".join(json.dumps({"id": 1, "translation": row}) for row in RECORDS),
    "list.json": json.dumps(RECORDS, indent=2),
    "memory.tmx": build_tmx(*({"FR-fr": row["fr"], "en": row["en"]} for row in RECORDS)),
    "wide.tmx": build_tmx(*RECORDS, prolog='<?xml version="1.0" encoding="UTF-8"?>').encode(
        "utf-16"
    ),
    "old.tmx": build_tmx(*RECORDS, prolog='<?xml version="1.0" encoding="ISO-8859-1"?>').encode(
        "latin-1"
    ),
}


@pytest.mark.parametrize("name", CONTENTS_BY_NAME)
def test_all_formats_yield_the_same_pairs(read_corpus, name):
    dropped = Counter()
    assert read_corpus(name, CONTENTS_BY_NAME[name], dropped) == PAIRS
    assert not dropped
    assert read_corpus(name, swap=True) == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize("name", ["a.tmx", "a.po"])
def test_encoding_option_overrides_the_declaration(read_corpus, name):
    content = {
        "a.tmx": build_tmx(
            {"en": "tea", "fr": "thé"}, prolog='<?xml version="1.0" encoding="cp1252"?>'
        ),
        "a.po": 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=cp1252\\n"\n\n'
        'msgid "tea"\nmsgstr "thé"\n',
    }[name]
    assert read_corpus(name, content.encode("cp1252")) == [("tea", "thé")]
    assert read_corpus(name, content.encode("utf-8"), encoding="utf-8") == [("tea", "thé")]


def test_literal_quotes_in_tsv_are_preserved(read_corpus):
    pair = ('"Why?" "Because."', '"Pourquoi ?""Parce que."')
    assert read_corpus("a.txt", "\t".join(pair)) == [pair]


def test_spreadsheet_quoting_in_tsv_is_parsed(read_corpus):
    assert read_corpus("a.txt", 'one\t"un\nseul"\n' + "a\tb\n") == [("one", "un\nseul"), ("a", "b")]
    assert read_corpus("a.txt", '"a"\t"b"\n"c"\t"d"\n') == [("a", "b"), ("c", "d")]
    assert read_corpus("a.txt", '"a"\t"b"\nc\td\n') == [('"a"', '"b"'), ("c", "d")]


def test_key_missing_from_the_first_record_does_not_reverse_the_direction(read_corpus):
    assert read_corpus("a.jsonl", '{"fr": "seul"}\n' + CONTENTS_BY_NAME["flat.jsonl"]) == PAIRS


def test_first_pair_that_names_a_language_is_not_a_header(read_corpus):
    assert len(read_corpus("a.txt", "French\tFrançais\n" + TSV)) == 4


def test_rows_with_missing_or_extra_cells_are_dropped_and_counted(read_corpus):
    dropped = Counter()
    assert read_corpus("a.txt", TSV + "alone\n\tseul\na\ttab\tinside\n", dropped) == PAIRS
    assert dropped == {"empty": 2, "extra_cells": 1}


def test_columns_are_selected_by_language_name_or_number(read_corpus):
    table = "Key,German,English,Portuguese (Brazil),Portuguese (Portugal)\nk,Bus,bus,ônibus,carro\n"
    assert read_corpus("a.csv", table, source_lang="EN", target_lang="pt_br") == [("bus", "ônibus")]
    assert read_corpus("a.csv", columns=("english", "2")) == [("bus", "Bus")]
    for options, message in [
        ({}, "de, en, pt-BR, pt-PT"),
        ({"source_lang": "en", "target_lang": "pt"}, "pt-BR or pt-PT"),
        ({"source_lang": "en", "target_lang": "it"}, "but not it"),
        ({"columns": ("1", "9")}, r"2 \(German\)"),
    ]:
        with pytest.raises(UserError, match=message):
            read_corpus("a.csv", **options)


def test_languages_named_in_each_row_are_not_merged(read_corpus):
    table = "sourceLang,targetLang,source,target\nen,fr-FR,mail,mél\nen,fr-CA,mail,courriel\n"
    assert read_corpus("a.csv", table, source_lang="en", target_lang="fr-CA") == [
        ("mail", "courriel")
    ]
    with pytest.raises(UserError, match="fr-FR, fr-CA"):
        read_corpus("a.csv")


def test_workbook_reads_the_sheet_with_a_header(read_corpus, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes", "about this file"])
    sheet = workbook.create_sheet("Corpus")
    for row in [["Title"], [], [None, "en", "fr"], *([None, *p] for p in PAIRS), [None, 7, "sept"]]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_corpus("a.xlsx") == [*PAIRS, ("7", "sept")]


def test_statistics_describe_the_rows_consumed(tmp_path):
    path = tmp_path / "a.tmx"
    path.write_text(build_tmx(RECORDS[0], {"en": "No."}, RECORDS[1]), encoding="utf-8")
    options = ReadOptions(ReadingConfig())
    for _ in range(2):  # A pass leaves no state in the options.
        rows, statistics = open_corpus([path], options)
        assert next(rows) == PAIRS[0]
        assert (statistics.languages, statistics.dropped) == (("en", "fr"), {})
        assert list(rows) == [PAIRS[1]]
        assert statistics.dropped == {DropReason.OTHER_LANGUAGE: 1}


def test_workbook_sheets_must_agree_on_the_direction(read_corpus, tmp_path):
    workbook = openpyxl.Workbook()
    for header in (("en", "fr"), ("fr", "en")):
        sheet = workbook.create_sheet()
        for row in (header, *PAIRS):
            sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="differ in their languages"):
        read_corpus("a.xlsx")
    assert read_corpus("a.xlsx", source_lang="en") == PAIRS + [pair[::-1] for pair in PAIRS]


def test_aligned_files_are_paired_by_line(tmp_path):
    paths = [tmp_path / "a.en", tmp_path / "a.fr"]
    paths[0].write_bytes("one\r\n\r\nth\rr\u2028ee\r\n".encode())
    paths[1].write_text("un\ndeux\ntrois\n\n")
    dropped = Counter()
    pairs = list(read_pairs(paths, ReadingConfig(), dropped))
    assert pairs == [("one", "un"), ("th\rr\u2028ee", "trois")]
    assert dropped == {"empty": 1}
    with pytest.raises(UserError, match="other order"):
        list(read_pairs(paths, ReadingConfig(source_lang="fr")))
    paths[1].write_text("un\ndeux\ntrois\nquatre\ncinq\n")
    with pytest.raises(UserError, match=r"has 3 lines but .* has 5"):
        list(read_pairs(paths, ReadingConfig()))


def test_tmx_resolves_regions_and_converts_inline_codes(read_corpus):
    tagged_text = '<bpt i="1">&lt;b&gt;</bpt>Hi<ept i="1">&lt;/b&gt;</ept><ph x="2">\\par</ph>'
    units = [{"en": tagged_text, "pt-BR": tagged_text.replace("Hi", "Oi")}]
    expected = [("<b>Hi</b><x2/>", "<b>Oi</b><x2/>")]
    assert read_corpus("a.tmx", build_tmx(*units), source_lang="en", target_lang="PT") == expected
    with pytest.raises(UserError, match="pt-BR or pt-PT"):
        read_corpus(
            "a.tmx",
            build_tmx(*units, {"en": "Hi", "pt-PT": "Olá"}),
            source_lang="en",
            target_lang="pt",
        )


def test_xml_parser_loads_no_external_entities(read_corpus, tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    (tmp_path / "tmx.dtd").write_text("<!BROKEN")
    assert (
        read_corpus(
            "a.tmx", build_tmx(*RECORDS, prolog=f'<!DOCTYPE tmx SYSTEM "{tmp_path}/tmx.dtd">')
        )
        == PAIRS
    )
    prolog = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{tmp_path}/secret.txt">]>'
    with pytest.raises(UserError, match="XML"):
        read_corpus("a.tmx", build_tmx({"en": "&x;", "fr": "b"}, prolog=prolog))


def test_xliff_1_yields_confirmed_segments(read_corpus):
    dropped = Counter()
    content = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:sdl="urn:sdl">
    <file source-language="en-US" target-language="fr-FR"><body><group>
    <trans-unit><source><x id="a"/> <g id="b">red</g></source>
      <target><g id="b">rouge</g> <x id="a"/></target>
      <alt-trans><target>other</target></alt-trans></trans-unit></group>
    <trans-unit><source>New</source><target state="new">New</target></trans-unit>
    <trans-unit><source>Hm</source><target state="needs-adaptation">Euh</target></trans-unit>
    <trans-unit><source>One. Two.</source>
      <seg-source><mrk mtype="seg" mid="1">One.</mrk>
        <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
      <target><mrk mtype="seg" mid="1">Un<mrk mtype="x-sdl-deleted">e</mrk>.</mrk>
        <mrk mtype="seg" mid="2">Trois.</mrk></target>
      <sdl:seg-defs><sdl:seg id="1" conf="Translated"/><sdl:seg id="2" conf="Draft"/></sdl:seg-defs>
    </trans-unit></body></file></xliff>"""
    expected = [("<x1/> <g2>red</g2>", "<g2>rouge</g2> <x1/>"), ("One.", "Un.")]
    assert read_corpus("a.sdlxliff", content, dropped) == expected
    assert dropped == {"untranslated": 1, "fuzzy": 2}
    assert read_corpus("a.sdlxliff", source_lang="fr")[1] == ("Un.", "One.")


def test_xliff_2_yields_translated_segments(read_corpus):
    content = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="fr">
    <file><unit><segment><source>One</source><target>Un</target></segment>
    <ignorable><source> </source></ignorable><segment><source>Two</source><target>Deux</target>
    </segment><segment><source>Three</source></segment></unit></file></xliff>"""
    assert read_corpus("a.xlf", content) == [("One", "Un"), ("Two", "Deux")]


@pytest.mark.parametrize(("declared", "encoding"), [("UTF-8", "utf-16"), ("ISO-8859-1", "latin-1")])
def test_po_yields_plural_forms_and_drops_unusable_entries(read_corpus, declared, encoding):
    dropped = Counter()
    content = (
        f'msgid ""\nmsgstr ""\n"Language: fr\\n"\n'
        f'"Content-Type: text/plain; charset={declared}\\n"\n'
        '\nmsgid "%d summer"\nmsgid_plural "%d summers"\nmsgstr[0] "%d été"\nmsgstr[1] "%d étés"\n'
        '\n#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr ""\n\n#~ msgid "d"\n#~ msgstr "e"\n'
    ).encode(encoding)
    assert read_corpus("a.po", content, dropped) == [
        ("%d summer", "%d été"),
        ("%d summers", "%d étés"),
    ]
    assert dropped == {"fuzzy": 1, "untranslated": 1, "obsolete": 1}
    assert read_corpus("a.po", source_lang="fr", target_lang="en")[0] == ("%d été", "%d summer")
    with pytest.raises(UserError, match="but not de"):
        read_corpus("a.po", target_lang="de")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.txt", None, "No such file"),
        ("a.txt", "one column\nonly\n", "two aligned files"),
        ("a.csv", 'a,b\nc,d\n"open,e\nf,g\n', "line 3"),
        ("a.csv", "one,two,three\nuno,dos,tres\n", "--columns"),
        ("a.jsonl", '{"en": "a", "fr": "b"}\n{"en": \n', "line 2"),
        ("a.tmx", "<tmx>\n<body>\n</tmx>", "line 3"),
        ("a.po", 'msgid "a"\nmsgstr "b"\nnonsense\n', "line 3"),
        ("a.xlsx", "not a workbook", "as a workbook"),
        ("a.xls", "old", r"\.xlsx"),
    ],
)
def test_invalid_files_raise_user_errors(read_corpus, name, content, message):
    with pytest.raises(UserError, match=message):
        read_corpus(name, content)
