"""The stages that need no training: input selection and resumable translation."""

import pytest

from nmt_core import UserError, train
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.formats.reading import Pair
from nmt_core.training.stages import corpus_translation
from nmt_core.training.stages.corpus_translation import translate_chunks, write_synthetic_corpus
from nmt_core.training.stages.input_selection import check_monolingual_language, write_inputs
from nmt_core.training.stages.layout import StageDirectory


class UppercaseGenerator:
    def __init__(self):
        self.first_lines = []

    def translate_rows(self, rows, first_line):
        self.first_lines.append(first_line)
        return ["" if row.text == "b" else row.text.upper() for row in rows]

    def create_pair(self, row, translation):
        return Pair(row.text, translation) if translation else "empty"


def test_inputs_exclude_held_out_duplicate_empty_and_long_lines(tiny_run, tmp_path):
    lines = ["Il  dort.", "Il dort.", "je vois le chat .", "I SEE THE CAT", "...", "", "mot " * 50]
    tokenizer = RunDirectory(tiny_run).load_tokenizers().target
    held_out_pairs = [Pair("I see the cat.", "Je vois le chat.")]
    rows = [(line, "") for line in lines] + [("Un\tchien.", "A\ndog.")]
    dropped = write_inputs(tmp_path / "inputs", rows, held_out_pairs, tokenizer, 20)
    assert (tmp_path / "inputs").read_text() == "Il dort.\t\nUn chien.\tA dog.\n"
    assert dropped == {
        "duplicate": 1,
        "in the dev or test set": 2,
        "no words": 2,
        "longer than --max-length": 1,
    }


def test_text_in_the_other_language_is_rejected(sample_pairs, tmp_path):
    for side, other_side in ("source", "target"), ("target", "source"):
        path = tmp_path / side
        path.write_text("".join(f"{getattr(pair, side)}\n" for pair in sample_pairs[200:300]))
        check_monolingual_language(path, None, sample_pairs[:200], side)
        with pytest.raises(UserError, match=f"is in the {side} language"):
            check_monolingual_language(path, None, sample_pairs[:200], other_side)


def test_translation_resumes_at_the_first_missing_chunk(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_translation, "CHUNK_LINE_COUNT", 2)
    stages, generator = StageDirectory(RunDirectory(tmp_path)), UppercaseGenerator()
    stages.path.mkdir()
    stages.inputs.write_text("".join(f"{letter}\t\n" for letter in "abcde"))
    next(translate_chunks(stages, generator))
    expected_drops = {"empty": 1, "not translated within --max-minutes": 3}
    assert write_synthetic_corpus(stages, generator) == (1, expected_drops)
    list(translate_chunks(stages, generator))
    assert generator.first_lines == [1, 3, 5]
    assert write_synthetic_corpus(stages, generator) == (4, {"empty": 1})
    assert [path.read_text() for path in stages.synthetic_paths] == ["a\nc\nd\ne\n", "A\nC\nD\nE\n"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("text", "", {}, "has no text"),
        ("text", "A cat.\tUn chat.\n", {}, "tab-separated columns"),
        ("text.tmx", "<tmx/>", {}, "is not plain text"),
        ("text", "Un chat.", {"both_directions": True}, "Omit --both-directions"),
        ("text", "Un chat.", {"data": None}, "--monolingual requires DATA"),
        ("text", "Un chat.", {"monolingual_temperature": -1}, "--monolingual-temperature cannot"),
        ("text", "", {"monolingual": None, "monolingual_temperature": 1}, "requires --monolingual"),
        ("text", "", {"monolingual": [1]}, "Give a path or a list of paths"),
    ],
)
def test_invalid_requests_write_nothing(tiny_corpus, tmp_path, name, content, options, message):
    (tmp_path / name).write_text(content)
    arguments = {"data": tiny_corpus, "monolingual": tmp_path / name} | options
    with pytest.raises(UserError, match=message):
        train(out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()
