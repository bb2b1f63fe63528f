import json
import re
import shutil

import pytest
from msgspec.structs import replace

from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.formats.reading import Pair
from nmt_core.text.orthography import Orthography
from nmt_core.training.text_rules import score_text_rules, select_text_rules
from tests.translation.doubles import make_scripted_translator

HARMFUL_REPLACEMENTS = {"e": "x"}


def score_copying_model(sources, targets, orthography):
    model = make_scripted_translator(orthography=orthography).model
    return score_text_rules(
        model, list(map(Pair, sources, targets, strict=True)), 100
    ), model.engine


@pytest.mark.parametrize(("count", "expected"), [(2, ()), (4, ()), (5, ("signs",))])
def test_rule_is_disabled_only_on_enough_sentences(count, expected):
    sources = ["The cat sees."] * count + ["A dog."] * 50
    scores, engine = score_copying_model(
        sources, sources, Orthography(character_replacements=HARMFUL_REPLACEMENTS)
    )
    assert scores.disabled_rules == expected
    assert scores.rules["signs"].sentence_count == count
    assert scores.rules["signs"].chrf < scores.rules["signs"].baseline_chrf == 100
    assert scores.pipeline.sentence_count == (0 if expected else count)
    assert "A dog." not in engine.source_texts


def test_helpful_rule_is_kept():
    targets = ["It's a cat."] * 20
    sources = [target.replace("'", "’") for target in targets]
    scores, _ = score_copying_model(
        sources, targets, Orthography(character_replacements={"’": "'"})
    )
    assert scores.disabled_rules == ()
    assert scores.pipeline.baseline_chrf < scores.pipeline.chrf == 100


def test_rules_that_change_no_sentence_are_kept_without_a_search():
    orthography = Orthography(
        character_replacements={"’": "'"}, capitalizes_sentences=True, sentence_terminator="."
    )
    scores, engine = score_copying_model(["The cat."] * 9, ["Le chat."] * 9, orthography)
    assert (scores.disabled_rules, engine.call_count) == ((), 0)


def test_rule_with_a_small_net_loss_is_disabled():
    targets = ["It’s a cat."] * 6 + ["It's a cat."] * 5
    orthography = Orthography(character_replacements={"’": "'"})
    scores, _ = score_copying_model(["It’s a cat."] * 11, targets, orthography)
    assert scores.disabled_rules == ("signs",)


@pytest.mark.parametrize(
    ("script", "pair_count", "expected_rate", "expected_rules"),
    [
        (str, 20, 1, ("known_words",)),
        (lambda text: re.sub(r"[A-Z]\w{6,}", "Tim", text), 20, 0, ()),
        (str, 4, None, ()),
    ],
)
def test_names_are_masked_unless_the_model_copies_them(
    script, pair_count, expected_rate, expected_rules
):
    model = make_scripted_translator(script, orthography=Orthography(known_words="")).model
    scores = score_text_rules(
        model, [Pair("my sister sees Tom", "ma soeur voit Tom")] * pair_count, 100
    )
    assert (scores.name_copy_rate, scores.disabled_rules) == (expected_rate, expected_rules)


def test_selection_is_stored_and_restarts_from_the_learned_rules(tiny_run, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    record = run.read_record()
    orthography = replace(
        record.card.orthography,
        character_replacements=HARMFUL_REPLACEMENTS,
        disabled_rules=("capitals",),
    )
    run.write_record(replace(record, card=replace(record.card, orthography=orthography)))
    select_text_rules(run)
    assert run.read_record().card.orthography == replace(orthography, disabled_rules=("signs",))
    scores = json.loads((run.path / "text-rules.json").read_bytes())
    assert scores["rules"]["signs"]["chrf"] < scores["rules"]["signs"]["baseline_chrf"]
    translator = make_scripted_translator(orthography=run.read_record().card.orthography)
    translator.translate(["the cat"])
    assert translator.model.engine.source_texts == ["The cat."]


@pytest.mark.parametrize(("count", "expected"), [(4, ("signs",)), (5, ())])
def test_inherited_rule_stays_disabled_unless_measured(count, expected):
    orthography = Orthography(character_replacements=HARMFUL_REPLACEMENTS)
    model = make_scripted_translator(orthography=orthography).model
    target = "The cat sees.".translate(str.maketrans(HARMFUL_REPLACEMENTS))
    scores = score_text_rules(model, [Pair("The cat sees.", target)] * count, 100, ["signs"])
    assert scores.disabled_rules == expected
