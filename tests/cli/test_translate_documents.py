"""`nmt translate` on documents and directory trees, with a scripted model."""

import io
import json
import signal
from pathlib import Path

import pytest

from nmt_core.artifacts.run_directory import ModelCard
from nmt_core.cli.main import main
from nmt_core.errors import UserError
from nmt_core.translation.documents import translate_document
from nmt_core.translation.translator import Translator
from tests.helpers import read_file_contents
from tests.translation.doubles import make_scripted_translator

CATALOG = """msgid ""
msgstr "Language: fr\\nContent-Type: text/plain; charset=UTF-8\\n"

msgid "Save 2 files"
msgstr "Garder 2 fichiers"

msgid "Save 3 files"
msgstr ""

msgid "my dog"
msgid_plural "my dogs"
msgstr[0] ""
msgstr[1] ""

msgid "my cat"
msgstr ""
"""


@pytest.fixture(autouse=True)
def translators(tmp_path, monkeypatch):
    """Replace the model with one that translates to uppercase, and list each loaded translator."""
    loaded = []

    def load(_path, _engine, glossary, **options):
        loaded.append(make_scripted_translator(str.upper, glossary=glossary, **options))
        return loaded[-1]

    monkeypatch.setattr(Translator, "load", load)
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    yield loaded
    signal.signal(signal.SIGTERM, handler)


def run_translate(command_line):
    return main(["translate", *command_line.split()])


def write_files(texts_by_name):
    for name, text in texts_by_name.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, newline="")


def test_fill_reuses_the_catalog_before_the_memory_and_counts_entries(capsys):
    write_files({"fr.po": CATALOG, "m.csv": "en,fr\nSave 3 files,Non\nmy cat,mon chat\n"})
    assert run_translate("--input fr.po --output fr.po --memory m.csv --memory fr.po") == 0
    text = Path("fr.po").read_text()
    assert all(f'"{each}"' in text for each in ["Garder 3 fichiers", "MY DOGS", "mon chat"])
    assert capsys.readouterr().err.endswith("fr.po: 2 reused, 1 translated, 0 skipped.\n")


def test_match_that_would_break_a_format_string_is_not_used():
    translator = make_scripted_translator(memory={"Hi %s": "Salut"})
    result = translate_document(translator, b'msgid "Hi %s"\nmsgstr ""\n', "po")
    assert result.content.endswith(b'msgstr "Hi %s"\n') and result[1:] == (0, 1, 0)


def test_entry_with_any_doubtful_form_stays_empty():
    translator = make_scripted_translator(lambda text: "x" if "dogs" in text else text)
    sources = ["my dog", "my cat", "my dogs"]
    *confident, doubtful = (best.confidence for best, *_ in translator.translate_in_detail(sources))
    threshold = (min(confident) + doubtful) / 2
    result = translate_document(translator, CATALOG.encode(), name="a.po", min_confidence=threshold)
    assert result[1:] == (1, 1, 1)
    assert b'\n\nmsgid "my dog"\nmsgid_plural "my dogs"\nmsgstr[0] ""\n' in result.content


def test_declared_languages_select_the_direction_and_its_memory():
    cards = [
        ModelCard(
            source_lang="en",
            target_lang=code,
            max_source_length=40,
            length_ratio=1,
            beam=1,
            tokenizers_checksum="",
        )
        for code in ("de", "fr")
    ]
    model = make_scripted_translator().model._replace(card=ModelCard.join_directions(cards))
    write_files({"m.csv": "en,de,fr\nmy cat,meine Katze,mon chat\n"})
    translator = Translator(model, memory="m.csv")

    def fill_catalog(language, **options):
        content = CATALOG.replace("Language: fr", f"Language: {language}").encode()
        return translate_document(translator, content, "po", **options).content.decode()

    assert "mon chat" in fill_catalog("fr_CA") and "meine Katze" in fill_catalog("de")
    assert "Language: fr" in fill_catalog("", target_lang="fr")
    with pytest.raises(UserError, match="several directions"):
        fill_catalog("")
    with pytest.raises(UserError, match="no direction to ru"):
        fill_catalog("ru")
    with pytest.raises(UserError, match="target language de, but the model's is fr"):
        fill_catalog("de", target_lang="fr")


def test_bytes_need_a_format():
    with pytest.raises(UserError, match="format or name"):
        translate_document(make_scripted_translator(), b"Hello.")


def test_format_applies_to_standard_input_and_overrides_the_suffix(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CATALOG.encode())))
    write_files({"a.txt": CATALOG, "a.po": "my cat\n"})
    for arguments in "--format po", "--format po --input a.txt":
        assert run_translate(arguments) == 0
        assert 'msgstr "MY CAT"' in capsys.readouterr().out
    assert run_translate("--format text --input a.po") == 0
    assert capsys.readouterr().out == "MY CAT\n"


def test_json_reports_reuse_and_the_best_fuzzy_match(capsys):
    write_files({"m.csv": "en,fr\nmy cat,mon chat\n", "in.txt": "my cat\nmy rat\nHello\n"})
    assert run_translate("--input in.txt --memory m.csv --json") == 0
    records = list(map(json.loads, capsys.readouterr().out.splitlines()))
    match = {"source": "my cat", "translation": "mon chat"}
    assert [(each["translation"], each["reused"], each["fuzzy_match"]) for each in records] == [
        ("mon chat", True, match | {"similarity": 1}),
        ("MY RAT", False, match | {"similarity": 0.833}),
        ("HELLO", False, None),
    ]


def test_tree_shares_batches_and_can_be_translated_again(translators, capsys):
    write_files(
        {"in/a.txt": "my cat\r\n\r\n", "in/b/c.txt": "my dog", "in/d.png": "", "in/.e.txt": ""}
    )
    for _ in range(2):
        assert run_translate("--input in --output in/fr") == 0
        outputs = [path for path in sorted(Path("in/fr").rglob("*")) if path.is_file()]
        assert [path.read_bytes() for path in outputs] == [b"MY CAT\r\n\r\n", b"MY DOG"]
    assert translators[0].model.engine.call_count == 1
    assert "in/d.png" in capsys.readouterr().err


def test_tree_keeps_edited_outputs_and_continues_after_an_error(capsys):
    german = CATALOG.replace("Language: fr", "Language: de")
    write_files(
        {"in/a.txt": "my cat", "in/de.po": german, "in/z.txt": "my dog", "out/a.txt": "Edit"}
    )
    assert run_translate("--input in --output out") == 2
    assert [path.read_text() for path in sorted(Path("out").iterdir())] == ["Edit", "MY DOG"]
    assert all(map(capsys.readouterr().err.count, ["--overwrite", "in/de.po", "2 of 3 files"]))
    assert run_translate("--input in --output out --overwrite --format text") == 0
    assert Path("out/a.txt").read_text() == "MY CAT"


def test_link_to_a_heading_of_another_file_stays_valid(tmp_path, monkeypatch):
    translator = make_scripted_translator(lambda text: text.replace("cat", "dog"))
    monkeypatch.setattr(Translator, "load", lambda *_, **__: translator)
    write_files({"in/a.md": "[it](b.md#my-cat)", "in/b.md": "# my cat"})
    run_translate("--input in --output out")
    assert (tmp_path / "out/b.md").read_text() == '# <a id="my-cat"></a>my dog'


def test_catalogs_of_a_tree_are_filled_in_place():
    write_files({"in/fr.po": CATALOG, "in/a.txt": "my cat"})
    assert run_translate("--input in --output in --format po") == 0
    assert "MY CAT" in Path("in/fr.po").read_text() and Path("in/a.txt").read_text() == "my cat"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--input in --output in --overwrite", "would modify an input"),
        ("--input in --output linked --overwrite", "would modify an input"),
        ("--input in --output out --overwrite --memory out/a.txt", "would modify an input"),
        ("--input in/a.txt --output in/a.txt --format markdown --overwrite", "would modify"),
        ("--input in/a.txt --output out/a.txt --memory out/a.txt --overwrite", "would modify"),
        ("--input in", "--output DIRECTORY"),
        ("--input in --output out/a.txt", "is not"),
        ("--input in --output new --format xliff", "no file"),
        ("--input in --output new --json", "lines of text"),
        ("--input in/fr.po --min-confidence 50", "between 0 and 1"),
        ("--input in/a.txt --min-confidence 0.5", "lines of text"),
        ("--input in/fr.po --target-lang de", "no direction to de"),
        ("Hello --source-lang de", "no direction from de"),
        ("Hello --memory missing.tmx", "missing.tmx"),
    ],
)
def test_invalid_arguments_modify_no_file(capsys, arguments, expected):
    write_files({"in/a.txt": "my cat", "in/fr.po": CATALOG, "out/a.txt": "my cat\tmon chat\n"})
    Path("linked").mkdir()
    Path("linked/fr.po").symlink_to("../in/a.txt")
    files = read_file_contents(Path())
    assert run_translate(arguments) == 2
    assert expected in capsys.readouterr().err.splitlines()[-1]
    assert read_file_contents(Path()) == files
