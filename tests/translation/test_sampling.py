import pytest

from nmt_core import Translator

SENTENCE = "The cat is small."
LINES = [SENTENCE] * 12


@pytest.fixture(scope="module")
def model(tiny_run):
    return Translator.load(tiny_run).model


@pytest.fixture
def create_sampler(model):
    return lambda **options: Translator(model, temperature=3.0, **options)


def test_repeated_lines_get_independent_samples(create_sampler):
    assert len(set(create_sampler().translate(LINES))) == len(LINES)


def test_repeated_sentences_in_one_line_get_independent_samples(create_sampler):
    ((candidate,),) = create_sampler().translate_in_detail([" ".join(LINES)])
    assert len({tuple(each.target) for each in candidate.maps}) == len(LINES)


def test_successive_calls_continue_one_sequence(create_sampler):
    expected = create_sampler(seed=7).translate(LINES)
    sampler = create_sampler(seed=7, batch_size=2)
    batches = LINES[:1], LINES[1:6], LINES[6:]
    assert [text for batch in batches for text in sampler.translate(batch)] == expected
    assert not set(sampler.translate(LINES)) & set(expected)


def test_call_with_a_seed_does_not_depend_on_earlier_calls(create_sampler):
    sampler = create_sampler()
    sampler.translate(LINES)
    assert sampler.translate(LINES, seed=7) == create_sampler(seed=7).translate(LINES)
