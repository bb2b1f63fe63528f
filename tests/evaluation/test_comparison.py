import json

import pytest
import sacrebleu

from nmt_core import UserError, evaluate
from nmt_core.cli.main import main
from tests.number_words import unpack_stored_run
from tests.translation.doubles import make_scripted_translator

WORDS = ["cat", "dog", "bird", "fish", "horse", "mouse", "cow", "fox"]
PAIRS = [(f"the {word} sees a tree", f"THE {word.upper()} SEES A TREE") for word in WORDS]
REFERENCES = [target for _, target in PAIRS]
INEXACT_TRANSLATIONS = [line.replace("TREE", "BUSH") for line in REFERENCES]


@pytest.fixture
def test_set(tmp_path, monkeypatch):
    """Aligned files in the working directory, whose second row has no source."""
    monkeypatch.chdir(tmp_path)
    rows = [PAIRS[0], ("", "NOTHING"), *PAIRS[1:]]
    for name, lines in zip(("sources", "targets"), zip(*rows, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    (tmp_path / "inexact").write_text("\n".join(INEXACT_TRANSLATIONS) + "\n")
    return ["sources", "targets"]


def test_command_compares_hypotheses_with_a_baseline_file(test_set, capsys):
    arguments = ["evaluate", *test_set, "--hypotheses", "targets", "--baseline", "inexact"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    expected_bleu = sacrebleu.corpus_bleu(INEXACT_TRANSLATIONS, [REFERENCES]).score
    assert result["baseline"]["bleu"] == pytest.approx(expected_bleu)
    assert result["bleu_interval"] == pytest.approx([100, 100]) and result["p_value"] < 0.05
    assert main(arguments) == 0
    assert f"baseline's {expected_bleu:.2f}: p = 0.008, significant" in capsys.readouterr().out


def test_output_is_aligned_with_the_data_and_scores_as_hypotheses(test_set, tmp_path):
    translator = make_scripted_translator(lambda text: text.upper().replace("CAT", "RAT"))
    result = evaluate(test_set, translator, output="output")
    lines = (tmp_path / "output").read_text().splitlines()
    assert lines == ["THE RAT SEES A TREE", "", *REFERENCES[1:]]
    assert evaluate(test_set, hypotheses="output") == result
    assert result.bleu_interval[0] < result.bleu < result.bleu_interval[1] <= 100
    assert evaluate(test_set, hypotheses="output", baseline=translator).p_value == 1


def test_output_replaces_other_content_only_with_overwrite_and_never_an_input(test_set, tmp_path):
    with pytest.raises(UserError, match="--overwrite"):
        evaluate(test_set, hypotheses=REFERENCES, output="inexact")
    for name in "targets", "inexact":
        with pytest.raises(UserError, match="would modify an input"):
            evaluate(test_set, hypotheses="inexact", output=name, overwrite=True)
    assert "BUSH" in (tmp_path / "inexact").read_text()
    evaluate(test_set, hypotheses=REFERENCES, output="inexact", overwrite=True)
    assert "BUSH" not in (tmp_path / "inexact").read_text()


def test_model_directory_is_a_baseline(tiny_run):
    pairs = [("I see the cat.", "Je vois le chat."), ("Tom sees my dog.", "Tom voit mon chien.")]
    result = evaluate(pairs, hypotheses=["Non.", "Oui."], baseline=tiny_run / "export")
    assert result.baseline.chrf == evaluate(pairs, tiny_run / "export").chrf > result.chrf


def test_languages_select_the_direction_of_an_ensemble(tmp_path):
    run = unpack_stored_run(3, tmp_path)
    ensemble, pairs = [run, run / "export"], [("cinq trois deux quatre", "five three two four")]
    assert evaluate(pairs, ensemble, source_lang="fr", target_lang="en").chrf == 100
    with pytest.raises(UserError, match="several directions"):
        evaluate(pairs, ensemble)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hypotheses": REFERENCES[1:]}, "--hypotheses has 7 lines, but the test set has 8 pairs"),
        ({"hypotheses": [1] * 8}, "list of translations"),
        ({"hypotheses": REFERENCES, "model": "run"}, "give one of them as --baseline"),
        ({"hypotheses": REFERENCES, "beam": 2}, "--beam 2 applies to a model"),
        ({"hypotheses": REFERENCES, "baseline": "missing"}, "--baseline missing does not exist"),
    ],
)
def test_invalid_comparisons_are_rejected(options, message):
    with pytest.raises(UserError, match=message):
        evaluate(PAIRS, **options)
