from random import Random

import pytest

from nmt_core.text.pair_masking import mask_pair
from nmt_core.text.placeholders import QUANTITY_KINDS, assign_placeholders
from nmt_core.text.scanner import scan_spans
from nmt_core.text.tokens import PLACEHOLDERS


@pytest.mark.parametrize(
    ("source", "target", "expected_source", "expected_target"),
    [
        ("pay 1,250.5 to %s", "à %s, 1 250,5", "pay {7} to {0}", "à {0}, {7}"),
        ("at 7:30pm", "à 19 h 30", "at {0}", "à {0}"),
        ("at 10 a.m. then", "à 10 heures donc", "at {0} then", "à {0} donc"),
        ("at 9pm", "à 9 heures du soir", "at {0}", "à {0}"),
        ("at 9pm", "à 9 heures", "at 9pm", "à 9 heures"),
        ("5 kilometers", "5 km", "{7} kilometers", "{7} km"),
        ("5 km", "5 kilomètres", "5 km", "5 kilomètres"),
        ("3 to 4", "3-4", "{7} to {6}", "{7}-{6}"),
        ("10 of 20", "dix sur 20", "10 of {7}", "dix sur {7}"),
        ("on 1 May", "le 1er mai", "on {7} May", "le {7} mai"),
        ("the 21st", "le 21e", "the {7}st", "le {7}e"),
        ("٣ كتب", "3 livres", "{7} كتب", "{7} livres"),
        ("<b>go</b> on<x/>", "<b>va</b> là<x/>", "go on{0}", "va là{0}"),
        ("wait...", "attends…", "wait", "attends"),
    ],
)
def test_spans_are_matched_by_value(source, target, expected_source, expected_target):
    expected = expected_source.format(*PLACEHOLDERS), expected_target.format(*PLACEHOLDERS)
    assert mask_pair(source, target, "en", "fr") == expected


def test_assignment_equals_that_of_translation_for_any_target_order():
    rng = Random(0)
    spans = ["12", "-3", "4 kg", "1987", "A7-1", "%s", "{a}", "`b`", "--all", "a@b.example", "%d"]
    for _ in range(200):
        selected = rng.sample(spans, rng.randint(1, len(PLACEHOLDERS)))
        shuffled = rng.sample(selected, len(selected))
        source = "so " + " and ".join(selected)
        flags = [span.kind in QUANTITY_KINDS for span in scan_spans(source, "en")]
        placeholders = dict(zip(selected, assign_placeholders(flags), strict=True))
        assert mask_pair(source, "or " + " et ".join(shuffled), "en", "fr") == (
            "so " + " and ".join(map(placeholders.get, selected)),
            "or " + " et ".join(map(placeholders.get, shuffled)),
        )


def test_spans_beyond_the_last_placeholder_stay_as_text():
    text = ", ".join(map(str, range(10)))
    assert mask_pair(text, text) == (", ".join([*PLACEHOLDERS[::-1], "8", "9"]),) * 2


def test_shared_words_are_masked_in_a_fraction_of_pairs():
    targets = [mask_pair(f"Ann says {'o' * n}", "Ann parle")[1] for n in range(200)]
    assert set(targets) == {"Ann parle", f"{PLACEHOLDERS[0]} parle"}
    assert 140 < targets.count("Ann parle") < 180
