"""Which files the commands accept as input and as output."""

import gzip
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import openpyxl
import pytest

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from tests.helpers import NMT_COMMAND, read_file_contents

HEADER = 'msgid ""\nmsgstr ""\n"Language: {}\\n"\n\n'
ENTRY = 'msgid "Tom sees my dog."\nmsgstr "{}"\n'
TEMPLATE = HEADER.format("") + ENTRY.format("")
XLIFF_1 = (
    '<xliff version="1.2"><file source-language="{}" target-language="{}"><body>'
    '<trans-unit id="1"><source>Hello.</source></trans-unit></body></file></xliff>'
)
XLIFF_2 = (
    '<xliff version="2.0" srcLang="{}" trgLang="{}"><file id="f"><unit id="1">'
    "<segment><source>Hello.</source></segment></unit></file></xliff>"
)


@pytest.fixture(autouse=True)
def _enter_working_directory(tiny_run, tmp_path, monkeypatch):
    """Enter a directory with a copy of the export as `model`."""
    shutil.copytree(tiny_run / "export", tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def run_translate(*arguments):
    return main(["translate", "--model", "model", *arguments])


@pytest.fixture
def get_error_message(capsys):
    """Run a command that must exit with 2 and change no file, and return its message."""

    def run_command(*arguments):
        files = read_file_contents(Path())
        capsys.readouterr()
        model = ["--model", "model"] if arguments[0] == "translate" else []
        assert main([*map(str, arguments), *model]) == 2
        assert read_file_contents(Path()) == files
        return capsys.readouterr().err.splitlines()[-1]

    return run_command


def test_template_does_not_replace_a_translated_catalog(get_error_message):
    Path("m.pot").write_text(TEMPLATE)
    Path("fr.po").write_text(HEADER.format("fr") + ENTRY.format("Traduit."))
    arguments = "--input", "m.pot", "--output", "fr.po"
    assert "--overwrite" in get_error_message("translate", *arguments)
    assert run_translate(*arguments, "--overwrite") == 0
    assert "#, fuzzy" in Path("fr.po").read_text()
    assert run_translate(*arguments) == 0


def test_text_output_is_replaced_only_if_nothing_is_lost(get_error_message):
    for sentences in ["Hello."], ["Hello."], ["Hello.", "Tom sees my dog."]:
        assert run_translate(*sentences, "--output", "out.txt") == 0
        assert len(Path("out.txt").read_text().splitlines()) == len(sentences)
    for sentence in "Hello.", "Where is the station?":
        assert "--overwrite" in get_error_message("translate", sentence, "--output", "out.txt")


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
@pytest.mark.parametrize("source", ["in.txt", "m.pot"])
def test_input_is_never_the_output(get_error_message, source, overwrite):
    Path(source).write_text(TEMPLATE)
    Path("g.tsv").write_text("dog\ttoutou\n")
    Path("link").symlink_to("model/search.onnx")
    for output in "g.tsv", "link", "model/export.json", "model/tokenizers/text.json":
        arguments = "--input", source, "--glossary", "g.tsv", "--output", output, *overwrite
        assert "would modify an input" in get_error_message("translate", *arguments)
    assert run_translate("--input", source, "--output", "model/new.txt", *overwrite) == 0


@pytest.mark.parametrize(
    ("command", "name"),
    [("translate", "a.png"), ("info", "a.svg"), ("compare", "a.pdf")],
)
def test_only_a_generated_figure_is_replaced_without_overwrite(
    get_error_message, tiny_run, command, name
):
    arguments = {
        "translate": ["translate", "Hello.", "--plot", name],
        "info": ["info", "model", "--plot", name],
        "compare": ["compare", str(tiny_run), "--out", name],
    }[command]
    Path(name).write_bytes(b"a photograph")
    assert "--overwrite" in get_error_message(*arguments)
    arguments += ["--model", "model"] if command == "translate" else []
    assert main([*arguments, "--overwrite"]) == 0
    inode = Path(name).stat().st_ino
    assert main(arguments) == 0
    assert Path(name).stat().st_ino != inode


def test_plot_and_output_must_differ(get_error_message):
    assert "both name" in get_error_message(
        "translate", "Hi.", "--plot", "a.svg", "--output", "./a.svg"
    )


def test_archive_is_rejected_as_output(get_error_message):
    Path("m.po.gz").write_bytes(gzip.compress(TEMPLATE.encode()))
    with zipfile.ZipFile("m.po.zip", "w") as archive:
        archive.writestr("m.po", TEMPLATE)
        archive.writestr("README", "Another member.")
    Path("link.po").symlink_to("m.po.gz")
    for source, output in [("m.po.gz",) * 2, ("m.po.zip",) * 2, ("m.po.gz", "link.po")]:
        assert "uncompressed" in get_error_message(
            "translate", "--input", source, "--output", output
        )
    for output in "a.XZ", "a.bz2", "a.zst", "a.tar", "a.docx":
        assert "uncompressed" in get_error_message("translate", "Hello.", "--output", output)
    assert run_translate("--input", "m.po.zip", "--output", "m.po") == 0


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.po",
            HEADER.format("de") + ENTRY.format(""),
            "target language de, but the model's is fr",
        ),
        ("a.xlf", XLIFF_1.format("en", "de-DE"), "target language de-DE, but the model's is fr"),
        ("a.xlf", XLIFF_1.format("es", "fr"), "source language es, but the model's is en"),
        ("a.xlf", XLIFF_2.format("en", "ja"), "target language ja, but the model's is fr"),
    ],
)
def test_catalog_in_another_language_is_rejected(get_error_message, name, content, expected):
    Path(name).write_text(content)
    assert expected in get_error_message("translate", "--input", name, "--output", name)


def test_catalog_in_a_regional_variant_is_filled(capsys):
    Path("a.xlf").write_text(XLIFF_2.format("en-US", "fr-CA"))
    assert run_translate("--input", "a.xlf") == 0
    assert "<target>" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("app.arb", b'{\n  "title": "Hello."\n}'),
        ("a.tmx.gz", gzip.compress(b"<tmx></tmx>", mtime=0)),
        ("fr.ts.bak", b'<!DOCTYPE TS>\n<TS version="2.1"></TS>'),
        ("fr.ts.bak", '<?xml version="1.0"?>\n<TS></TS>'.encode("utf-16")),
        ("a.xlf.bak", XLIFF_1.format("en", "fr").encode()),
        ("a.csv", b"id,text\n1,Hello.\n"),
        ("fr.mo", b"\xde\x12\x04\x95\x00\x00\x00\x00"),
        ("a.bin", b"\xfe\x01" + bytes(20)),
        ("a.xlsx", None),
        ("a.pptx", None),
        ("workbook", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_structured_or_binary_input_is_rejected(get_error_message, name, content):
    if content is None:
        openpyxl.Workbook().save(name)
    else:
        Path(name).write_bytes(content)
    message = get_error_message("translate", "--input", name)
    assert "unsupported format" in message and "--encoding" not in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rst", "Hello\n=====\n[Tom](a.md) sees my dog.\n"),
        ("tsonga.ts", "{name} Avuxeni.\n"),
    ],
)
def test_line_oriented_input_is_translated(name, text):
    Path(name).write_text(text, encoding="utf-32")
    assert run_translate("--input", name, "--output", "out") == 0
    assert Path("out").read_text().count("\n") == text.count("\n")


def test_unfinished_run_is_reported_in_one_line(tiny_run, capsys):
    run = RunDirectory(shutil.copytree(tiny_run, Path("run")))
    assert main(["translate", "--model", "run", "Hello."]) == 0
    assert capsys.readouterr().err == ""
    progress = run.checkpoints.list_newest_first()[0].progress
    progress.step, progress.finished = 1234, False
    run.checkpoints.save(progress, {})
    assert main(["translate", "--model", "run", "Hello."]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "run is unfinished, at step 1234" in line


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_names_the_output(get_error_message):
    assert "/dev/full: No space left" in get_error_message(
        "translate", "Hi.", "--output", "/dev/full"
    )
    with Path("/dev/full").open("w") as stdout:
        command = [*NMT_COMMAND, "translate", "--model", "model", "Hello."]
        result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    expected = "nmt: Cannot write standard output: No space left on device.\n"
    assert (result.returncode, result.stderr) == (2, expected)
