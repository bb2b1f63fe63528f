"""`nmt translate` and `nmt serve`, run as subprocesses on a trained model."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest
from libretranslatepy import LibreTranslateAPI

from nmt_core.translation.translator import Translator
from tests.helpers import NMT_COMMAND

SENTENCES = ["Tom sees my dog.", "Where is the station?", "She does not want a red car."]


@pytest.fixture(scope="module")
def expected(tiny_run):
    translations = Translator.load(tiny_run).translate(SENTENCES)
    assert len(set(translations)) == len(SENTENCES)
    return translations


@pytest.fixture
def run_translate(tiny_run, tmp_path):
    def run_command(*arguments, exit_code=0, **options):
        model = [] if "--model" in arguments else ["--model", tiny_run]
        command = [*NMT_COMMAND, "translate", *model, *arguments]
        result = subprocess.run(command, capture_output=True, cwd=tmp_path, timeout=120, **options)
        assert result.returncode == exit_code, result.stderr
        return (result.stderr if exit_code else result.stdout).decode()

    return run_command


@contextmanager
def start_command(*arguments, **streams):
    with subprocess.Popen([*NMT_COMMAND, *arguments], encoding="utf-8", **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_output_has_one_line_per_input_line_at_any_batch_size(run_translate, expected, tmp_path):
    first, second, third = SENTENCES
    lines = [first, "", " ", second.replace(" ", "\u2028"), "你好 مرحبا", "a\x85b\rc", third]
    content = "\r\n".join(lines).encode("utf-8-sig")
    (tmp_path / "in.txt").write_bytes(content)
    run_translate("--input", "in.txt", "--output", "out.txt", "--batch-size", "1")
    output = run_translate(input=content)
    assert (tmp_path / "out.txt").read_bytes() == output.encode()
    output_lines = output.splitlines()
    assert len(output_lines) == len(lines)
    assert output_lines[:5] + output_lines[6:] == [
        expected[0],
        "",
        "",
        expected[1],
        lines[4],
        expected[2],
    ]


def test_json_and_n_best_agree_with_plain_output(run_translate, expected):
    records = list(
        map(json.loads, run_translate(*SENTENCES, "--json", "--n-best", "3").splitlines())
    )
    assert [record["translation"] for record in records] == expected
    assert run_translate(*SENTENCES, "--n-best", "3").splitlines() == [
        f"{line_number}\t{candidate['score']:.4f}\t{candidate['text']}"
        for line_number, record in enumerate(records, 1)
        for candidate in record["n_best"]
    ]
    for record in records:
        scores = [candidate["score"] for candidate in record["n_best"]]
        assert len(scores) == 3 and scores == sorted(scores, reverse=True)
        targets = [target for _, target in record["n_best"][0]["alignment"]]
        assert targets == list(range(len(record["translation"].split())))


def test_json_has_confidence_of_each_candidate(run_translate, tiny_run):
    record = json.loads(run_translate(SENTENCES[0], "--json", "--n-best", "3"))
    (candidates,) = Translator.load(tiny_run, n_best=3).translate_in_detail(SENTENCES[0])
    expected = [round(candidate.confidence, 3) for candidate in candidates]
    assert [candidate["confidence"] for candidate in record["n_best"]] == expected
    assert record["confidence"] == expected[0]


def test_sampling_is_determined_by_seed(tiny_run):
    translator = Translator.load(tiny_run, temperature=2.0, top_k=20)
    first, repeated, reseeded = (translator.translate(SENTENCES, seed=seed) for seed in (1, 1, 2))
    assert first == repeated != reseeded


def test_spans_numbers_and_glossary_terms_are_preserved(run_translate, tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\ttoutou\n")
    text = run_translate(
        "--glossary", "terms.tsv", "{who} sees <b>my</b> dog and 1987 cats at a.org."
    )
    assert [text.count(span) for span in ["{who}", "<b>", "toutou", "1987", "a.org"]] == [1] * 5


def test_po_file_can_be_both_input_and_output(run_translate, expected, tmp_path):
    (tmp_path / "fr.po").write_text(f'msgid "{SENTENCES[0]}"\nmsgstr ""\n')
    run_translate("--input", "fr.po", "--output", "fr.po")
    assert f'msgstr "{expected[0]}"' in (tmp_path / "fr.po").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--input", "missing.txt", "--output", "old.txt"], "missing.txt"),
        (["--input", "old.txt", "--output", "./old.txt"], "would modify an input"),
        (["--input", "latin.txt", "--output", "old.txt", "--overwrite"], "latin.txt, line 2"),
        (["--model", "../", "--output", "old.txt", "Hello."], ".. is no"),
        (["--output", "missing/new.txt", "Hello."], "not a directory"),
        (["--plot", "old.txt", "Hello."], ".png"),
        (["--beem", "2"], "--beem"),
    ],
)
def test_invalid_arguments_print_one_line_and_modify_no_file(
    run_translate, tmp_path, arguments, message
):
    files = {"old.txt": b"Hello.\n", "latin.txt": b"Hello.\ncaf\xe9\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (error,) = run_translate(*arguments, exit_code=2).splitlines()
    assert message in error
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_redirected_input_is_not_overwritten(run_translate, tmp_path):
    (tmp_path / "in.txt").write_text("Hello.\n")
    with (tmp_path / "in.txt").open() as stdin:
        assert "would modify an input" in run_translate(
            "--output", "in.txt", stdin=stdin, exit_code=2
        )


def test_pipe_is_translated_line_by_line_and_broken_pipe_exits_141(tiny_run, expected):
    with start_command(
        "translate", "--model", tiny_run, stdin=PIPE, stdout=PIPE, stderr=PIPE
    ) as process:
        for sentence, translation in zip(SENTENCES, expected, strict=True):
            print(sentence, file=process.stdin, flush=True)
            assert process.stdout.readline() == translation + "\n"
        process.stdout.close()
        print("Hello.", file=process.stdin, flush=True)
        assert (process.wait(60), process.stderr.read()) == (141, "")


def test_terminal_input_shows_prompt(tiny_run, expected):
    controller, terminal = pty.openpty()
    with start_command(
        "translate", "--model", tiny_run, stdin=terminal, stdout=terminal
    ) as process:
        os.close(terminal)
        for keys in (SENTENCES[0] + "\n", "\x04"):
            screen = b""
            while not screen.endswith(b"> "):
                screen += os.read(controller, 1000)
            os.write(controller, keys.encode())
        assert process.wait(60) == 0
    os.close(controller)
    assert expected[0] in screen.decode()


def test_server_matches_translator_and_reports_port_in_use(tiny_run, expected):
    with start_command("serve", "--model", tiny_run, "--port", "0", stderr=PIPE) as process:
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)", process.stderr.readline()).group(0, 1)
        assert [
            LibreTranslateAPI(url).translate(text, "en", "fr") for text in SENTENCES
        ] == expected
        second = subprocess.run(
            [*NMT_COMMAND, "serve", "--port", port], capture_output=True, text=True
        )
        assert second.returncode == 2 and "another --port" in second.stderr


def test_serve_without_extra_prints_install_command():
    code = "import sys, nmt_core.cli.main as cli; sys.modules['fastapi'] = None; exit(cli.main())"
    result = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True)
    assert result.returncode == 2 and "'.[serve]'" in result.stderr
