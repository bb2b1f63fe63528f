"""Inline codes pass through the text pipeline as data."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_core.text.inline_codes import CODE_MARKER, CodeKind, InlineCode, Segment, compute_nesting
from nmt_core.text.orthography import Orthography
from tests.translation.doubles import make_scripted_translator
from tests.translation.test_masking import ORTHOGRAPHY
from tests.translation.test_translator import PLACEHOLDER_0, PLACEHOLDER_1, SEEDED, reverse_words

IMAGE, FIELD = InlineCode("<ph>an image. <p></ph>"), InlineCode("{1}")
OPENING, CLOSING = InlineCode("<g>", CodeKind.OPENING, 0), InlineCode("</g>", CodeKind.CLOSING, 0)


def translate_parts(translator, *parts):
    (segment,) = translator.translate_segments([Segment.from_parts(parts)])
    return [part for part in segment.iterate_parts() if part]


def test_codes_move_with_their_placeholders_and_enclosed_words():
    translator = make_scripted_translator(reverse_words)
    parts = translate_parts(translator, IMAGE, " sees ", OPENING, "my dog", CLOSING, " ", FIELD)
    assert parts == [FIELD, " ", OPENING, "dog my", CLOSING, " sees ", IMAGE]
    assert translator.model.engine.source_texts == [f"{PLACEHOLDER_0} sees my dog {PLACEHOLDER_1}"]


def test_text_that_resembles_markup_stays_text():
    parts = ["Tom sees <inline0/> and ", IMAGE, " at www.a.org/b", FIELD, " here"]
    assert translate_parts(make_scripted_translator(), *parts) == parts


def test_sentence_can_end_after_a_standalone_code():
    translator = make_scripted_translator()
    translate_parts(translator, "Tom sees ", IMAGE, ". The dog sees.")
    assert translator.model.engine.source_texts == [f"Tom sees {PLACEHOLDER_0}.", "The dog sees."]


@pytest.mark.parametrize("parts", [[], [IMAGE], [OPENING, " ", CLOSING], [OPENING, "42", CLOSING]])
def test_segment_without_words_is_copied(parts):
    assert translate_parts(make_scripted_translator(str.upper), *parts) == parts


def test_code_marker_in_model_output_is_removed():
    translator = make_scripted_translator(lambda text: f"{text}{CODE_MARKER}")
    assert translate_parts(translator, "Tom sees") == ["Tom sees"]


def flatten_tree(tree, parts):
    for node in tree:
        pair_id = len(parts)
        if isinstance(node, list):
            parts.append(InlineCode(f"<g{pair_id}>", CodeKind.OPENING, pair_id))
            flatten_tree(node, parts)
            parts.append(InlineCode("</g>", CodeKind.CLOSING, pair_id))
        else:
            parts.append(node or InlineCode(f"<x{pair_id}/>"))
    return parts


TEXTS = ["Tom ", "sees", " the dog. ", "Where is 3 ", "%s", " ", "\n", "(", ")", "#", "Zelda", "😀"]
trees = st.recursive(
    st.sampled_from([*TEXTS, None, None, CODE_MARKER]), lambda inner: st.lists(inner, max_size=5)
)


@SEEDED
@given(
    st.lists(trees, max_size=6),
    st.sampled_from([str, reverse_words, lambda _: "Non.", lambda text: f"{text} {text}"]),
    st.sampled_from([Orthography(), ORTHOGRAPHY]),
    st.sampled_from(["subword", "word"]),
)
def test_codes_are_preserved_and_well_formed_for_any_model_output(tree, script, orthography, kind):
    source = Segment.from_parts(flatten_tree(tree, []))
    translator = make_scripted_translator(
        script, kind, max_source_length=10, orthography=orthography, glossary={"dog": "chien"}
    )
    (target,) = translator.translate_segments([source])
    assert Counter(target.inline_codes) == Counter(source.inline_codes)
    paired_count = sum(code.kind is not CodeKind.STANDALONE for code in source.inline_codes)
    assert len(compute_nesting(target.inline_codes).partners) == paired_count
