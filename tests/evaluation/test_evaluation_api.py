import os
import shutil

import pytest
import sacrebleu

from nmt_core import Translator, UserError, evaluate, score
from nmt_core.evaluation import api
from tests.translation.doubles import make_scripted_translator

PAIRS = [
    ("I see the cat.", "Je vois le chat."),
    ("", "Rien."),
    (" Tom sees my dog. ", "Tom voit mon chien."),
]


@pytest.fixture
def aligned_paths(tmp_path):
    paths = [tmp_path / "source", tmp_path / "target"]
    for path, lines in zip(paths, zip(*PAIRS, strict=True), strict=True):
        path.write_text("\n".join(lines) + "\n")
    return paths


def test_evaluate_gives_same_result_for_files_and_pairs(tiny_run, aligned_paths):
    model_path = tiny_run / "export"
    expected = evaluate(aligned_paths, model_path)
    assert [pair.source for pair in expected.pairs] == ["I see the cat.", "Tom sees my dog."]
    assert (expected.loss, expected.accuracy, expected.overlap.pair_count) == (None, None, None)
    assert evaluate(tuple(map(str, aligned_paths)), str(model_path)) == expected
    assert evaluate(iter(PAIRS), Translator.load(model_path)) == expected
    assert evaluate([pair[::-1] for pair in PAIRS], model_path, swap=True) == expected


def test_evaluate_accepts_translator_without_directory():
    result = evaluate(
        [("a cat sees a dog", "A CAT SEES A RAT")], make_scripted_translator(str.upper)
    )
    expected = sacrebleu.corpus_bleu(["A CAT SEES A DOG"], [["A CAT SEES A RAT"]])
    assert (result.bleu, result.loss) == (pytest.approx(expected.score), None)
    with pytest.raises(UserError, match="no run directory"):
        score(PAIRS, make_scripted_translator())


def test_evaluate_applies_search_options(tiny_run):
    options = {"temperature": 5.0, "seed": 3}
    translator = Translator.load(tiny_run / "export")
    sources, _, translations = zip(*evaluate(PAIRS, translator, **options).pairs, strict=True)
    assert list(translations) == translator.translate(sources, **options)
    assert list(translations) != translator.translate(sources)


def test_score_matches_evaluate_loss_across_batches(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(api, "SCORING_BATCH_PAIRS", 2)
    shutil.copytree(tiny_run, tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        translator = Translator.load("run")
    first, _, last = score(PAIRS, translator)
    expected_loss = -(first.log_prob + last.log_prob) / (first.token_count + last.token_count)
    assert evaluate(PAIRS, translator).loss == pytest.approx(expected_loss, rel=1e-4)
    assert score([], translator) == []


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "data has no pairs"),
        ([os.devnull], {}, f"{os.devnull} .*(no pairs|empty)"),
        ([("a", " ")], {}, "no pairs"),
        ([("a", "b"), "ab"], {}, r"data\[1\] must be a \(source, target\) pair .* 'ab'"),
        ([("a", "b", "c")], {}, r"data\[0\]"),
        ([("a", None)], {}, r"data\[0\]"),
        (["a.txt", ("a", "b")], {}, r"data\[1\] must be a path"),
        (PAIRS, {"beem": 2}, "'beam'"),
        (PAIRS, {"tokenize": "flores200"}, "tokenize must be .* 'flores200'"),
        (PAIRS, {"engine": "onnx"}, "Translator.load"),
    ],
)
def test_evaluate_rejects_invalid_arguments(data, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(data, make_scripted_translator(), **options)
