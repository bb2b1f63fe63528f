"""Properties of the constrained search, with random weights, on both engines."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nmt_core.config.options import SearchConfig, TextConfig
from nmt_core.decoding.source_constraints import compute_max_run_lengths, count_copies
from nmt_core.decoding.term_automaton import Context, RequiredTerm, TermConstraints, TermForm
from nmt_core.exporting.onnx_model import convert_model
from nmt_core.inference.loading import load_model
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.inference.tensorflow_engine import Network
from nmt_core.model import TrainingDecoder
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER
from nmt_core.text.vocabulary import learn_tokenizers
from tests.models import VOCABULARY_SIZE, build_small_model

LINES = ["a b c d e f g h i j k l m n o 1 22 ٣"]
TOKENIZERS = learn_tokenizers(LINES, LINES, TextConfig(tokenizer="word"))
PLACEHOLDER_IDS = range(FIRST_PLACEHOLDER, FIRST_ORDINARY)
DIGIT_IDS = set(*TOKENIZERS.target.encode(["1 22 ٣"]))
LENGTH_RATIO = 0.5
CONFIGS = {
    "greedy": SearchConfig(beam=1),
    "beam": SearchConfig(beam=4, n_best=4, length_penalty=0.7),
    "sampling": SearchConfig(temperature=0.8, n_best=3),
}
# seed, EOS bias, placeholder bias: from ending at once to never ending, omitting or repeating.
WEIGHTS = [(0, 0, 0), (1, 8, -8), (2, -30, -60), (3, -3, 6), (4, 2, -2)]


def generate_sources(seed):
    """Return one source with each number of placeholders, none of which repeats a token."""
    rng = np.random.default_rng(seed)
    ordinary_ids = np.arange(FIRST_ORDINARY, VOCABULARY_SIZE)
    return [
        rng.permutation(
            [
                *rng.permutation(PLACEHOLDER_IDS)[:count],
                *rng.permutation(ordinary_ids)[: rng.integers(1, 9)],
            ]
        ).tolist()
        for count in range(len(PLACEHOLDER_IDS) + 1)
    ]


def generate_terms(sources, seed):
    """Return 1 to 4 terms for each source. A term has two forms, which may share a prefix."""
    rng = np.random.default_rng(seed)

    def generate_term(source):
        ids = tuple(rng.integers(FIRST_ORDINARY, VOCABULARY_SIZE, 5).tolist())
        variants = [(ids[: rng.integers(1, 5)], 0.0), ((*ids[: rng.integers(3)], ids[-1]), 1.0)]
        forms = [TermForm(context, *variant) for context in Context for variant in variants]
        return RequiredTerm([int(rng.integers(len(source)))], forms)

    groups = [(12, 13, 14), (15, 16)]
    return [
        TermConstraints(
            [generate_term(source) for _ in range(rng.integers(1, 5))],
            token_reward=rng.random(),
            determiner_groups=groups[: rng.integers(3)],
        )
        for source in sources
    ]


def has_term(token_ids, term):
    text = "".join(map(chr, token_ids))
    return any("".join(map(chr, form.token_ids)) in text for form in term.forms)


def get_placeholders(token_ids):
    return [token_id for token_id in token_ids if token_id in PLACEHOLDER_IDS]


def has_loop(token_ids):
    """Return whether a phrase starts its third copy, or a single token its fourth."""
    return any(
        all(token_ids[i] == token_ids[i + period] for i in range(start, start + run_length))
        for period in range(1, len(token_ids))
        for run_length in [max(3, period + 1)]
        for start in range(len(token_ids) - period - run_length + 1)
    )


def randomize_weights(model, seed, eos_bias, placeholder_bias):
    rng = np.random.default_rng(seed)
    for weight in model.get_weights().values():
        weight.assign(rng.normal(0, 0.4, weight.shape).astype(np.float32))
    bias = rng.normal(0, 2, VOCABULARY_SIZE).astype(np.float32)
    bias[EOS], bias[PLACEHOLDER_IDS] = eos_bias, placeholder_bias
    model.decoder.output_bias.assign(bias)


@pytest.fixture(scope="module")
def network():
    return Network(build_small_model(), TOKENIZERS, LENGTH_RATIO)


@pytest.fixture(scope="module")
def training_decoder(network):
    return TrainingDecoder(network.model)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_hypotheses_satisfy_constraints_in_any_batch(network, config, weights):
    randomize_weights(network.model, *weights)
    sources = generate_sources(weights[0])
    for source, hypotheses in zip(sources, network.engine.search(sources, config), strict=True):
        assert hypotheses
        for hypothesis in hypotheses:
            assert sorted(get_placeholders(hypothesis.ids)) == sorted(get_placeholders(source))
            assert DIGIT_IDS.intersection(hypothesis.ids) <= set(source)
            assert not has_loop(hypothesis.ids)
        (unbatched,) = network.engine.search([source], config)
        assert [h.ids for h in unbatched] == [h.ids for h in hypotheses]


@pytest.mark.parametrize("weights", [(0, 5, 0), (1, 8, -8), (2, 6, 3)])
def test_hypotheses_have_their_terms_in_any_batch(network, weights):
    randomize_weights(network.model, *weights)
    sources = generate_sources(weights[0])[:3] * 3
    rows, config = generate_terms(sources, weights[0]), SearchConfig(beam=1)
    results = network.engine.search(sources, config, terms=rows)
    assert sum(not best.cut for (best,) in results) > len(sources) / 2
    for source, row, (best,) in zip(sources, rows, results, strict=True):
        if not best.cut:
            assert all(has_term(best.ids, term) for term in row.terms)
            assert sorted(get_placeholders(best.ids)) == sorted(get_placeholders(source))
        ((unbatched,),) = network.engine.search([source], config, terms=[row])
        assert (unbatched.ids, unbatched.score) == (best.ids, pytest.approx(best.score, abs=1e-4))


def test_term_form_depends_on_its_penalty_and_context(network):
    randomize_weights(network.model, 0, 30, -30)
    a, b, c, d = TOKENIZERS.target.encode(["a b c d"])[0]
    forms = [TermForm(context, (a, b), 100.0) for context in Context]
    forms += [TermForm(Context.SENTENCE_START, (a, c), 50.0), TermForm(Context.WORD, (d,))]
    term = RequiredTerm([0], forms)
    ((best,),) = network.engine.search([[a]], SearchConfig(), terms=[TermConstraints([term] * 2)])
    assert best.ids == [a, c, d]


def test_unconstrained_search_violates_each_constraint(network):
    randomize_weights(network.model, 0, -30, -60)
    network.model.decoder.output_bias[min(DIGIT_IDS)].assign(30.0)
    source = [FIRST_PLACEHOLDER, *TOKENIZERS.source.encode(["a"])[0]]
    ((hypothesis,),) = network.engine.search([source], CONFIGS["greedy"], constrained=False)
    assert hypothesis.ids == [min(DIGIT_IDS)] * 12


def test_truncated_hypothesis_ends_with_pending_placeholders(network):
    randomize_weights(network.model, 0, -30, -60)
    source = [9, FIRST_ORDINARY, 4, 6]
    ((hypothesis,),) = network.engine.search([source], CONFIGS["greedy"])
    assert hypothesis.cut and hypothesis.ids[11:] == [9, 4, 6]


@pytest.mark.parametrize("beam", [1, 4])
def test_omitted_placeholders_replace_eos(network, beam):
    randomize_weights(network.model, 0, 30, -30)
    ((hypothesis,),) = network.engine.search([[9, FIRST_ORDINARY, 4, 6]], SearchConfig(beam=beam))
    assert sorted(hypothesis.ids) == [4, 6, 9] and not hypothesis.cut
    if beam == 1:
        assert hypothesis.ids == [9, 4, 6]


def test_source_with_repeats_allows_more_copies(network):
    randomize_weights(network.model, 0, -30, -60)
    a, b = TOKENIZERS.source.encode(["a b"])[0]
    network.model.decoder.output_bias[a].assign(30.0)
    results = network.engine.search([[a, b], [a, b, a, b], [b] * 4], CONFIGS["greedy"])
    run_lengths = [next(i for i, id_ in enumerate(h.ids) if id_ != a) for (h,) in results]
    assert run_lengths == [3, 5, 7]


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_scores_match_teacher_forcing(network, training_decoder, config):
    randomize_weights(network.model, 5, 0, 3)  # No placeholder takes the probability of EOS.
    sources = generate_sources(5)[:4]
    for source, hypotheses in zip(sources, network.engine.search(sources, config), strict=True):
        for hypothesis in hypotheses[:2]:
            target = hypothesis.ids + [EOS] * (not hypothesis.cut)
            (logits,) = training_decoder(np.int32([source]), np.int32([target]))
            log_probs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
            expected = np.asarray(log_probs)[np.arange(len(target)), target]
            expected_score = expected.sum() / len(target) ** config.length_penalty
            assert hypothesis.score == pytest.approx(expected_score, abs=1e-3)


def test_onnx_engine_matches_tensorflow_engine(network):
    randomize_weights(network.model, 6, -1, -4)
    graph = convert_model(network.model).SerializeToString()
    onnx_engine = create_onnx_engine(graph, TOKENIZERS, LENGTH_RATIO, None)
    assert onnx_engine.enforces_constraints and onnx_engine.enforces_terms
    sources = generate_sources(6) + generate_sources(7)
    for config in CONFIGS.values():
        for constrained in True, False:
            actual, expected = (
                [
                    h
                    for n_best in engine.search(sources, config, constrained=constrained)
                    for h in n_best
                ]
                for engine in (onnx_engine, network.engine)
            )
            assert [h.ids for h in actual] == [h.ids for h in expected]
            for a, e in zip(actual, expected, strict=True):
                assert a.score == pytest.approx(e.score, abs=1e-3)
    terms = generate_terms(sources, 6)
    actual, expected = (
        engine.search(sources, CONFIGS["greedy"], terms=terms)
        for engine in (onnx_engine, network.engine)
    )
    assert [best.ids for (best,) in actual] == [best.ids for (best,) in expected]


def test_format_1_export_searches_without_constraint_inputs(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "version-1.zip", tmp_path)
    engine = load_model(tmp_path / "run" / "export").engine
    ((hypothesis,),) = engine.search([[FIRST_ORDINARY, FIRST_PLACEHOLDER]], CONFIGS["greedy"])
    assert not engine.enforces_constraints and not engine.enforces_terms
    assert hypothesis.ids


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a", 1), ("abca", 1), ("aab", 1), ("aaa", 2), ("xabab", 2), ("ababxcd\ncd\ncd\n", 3)],
)
def test_count_copies_finds_most_repeated_phrase(text, expected):
    assert count_copies(list(map(ord, text))) == expected


def test_partial_copy_stops_one_token_before_third_copy():
    assert compute_max_run_lengths([[20]], 8, False).tolist() == [[2, 2, 3, 4]]
    assert compute_max_run_lengths([[20]], 8, True).tolist() == [[2, 3, 5, 7]]
