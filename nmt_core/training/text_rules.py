"""Scores the text rules of a run on its dev set, and disables those that harm translation."""

import logging
import threading
from collections.abc import Sequence
from functools import cached_property
from random import Random

import msgspec
import numpy as np
from msgspec.structs import replace
from sacrebleu import CHRF

from nmt_core.artifacts.records import encode_json
from nmt_core.artifacts.run_directory import ModelCard, RunDirectory, RunRecord
from nmt_core.config.options import SearchConfig
from nmt_core.decoding.term_automaton import TermConstraints
from nmt_core.fileio.atomic import write_file_atomically
from nmt_core.formats.reading import Pair
from nmt_core.inference.engine import Engine, Hypothesis, LoadedModel, SampleKey, TokenSequences
from nmt_core.inference.loading import assemble_model, load_network
from nmt_core.text.casing import WORD
from nmt_core.text.orthography import RULES
from nmt_core.training.validation import GREEDY_SEARCH, sample_dev_pairs
from nmt_core.translation.segmentation import Segmenter
from nmt_core.translation.tagged_search import search_in_direction
from nmt_core.translation.translator import Translator

log = logging.getLogger(__name__)

SCORES_FILE = "text-rules.json"  # of the first direction
MIN_COMPARED_SENTENCES = 5  # A measurement on fewer sentences disables no rule.
MAX_NAME_TRIALS = 200
# A model that copies this fraction of novel names does better without placeholders for them: it
# then also translates the capitalized words that the word list lacks.
MIN_NAME_COPY_RATE = 0.9
_NAME_PARTS = slice(3), slice(1, 3), slice(-3, None)


class Comparison(msgspec.Struct, frozen=True):
    """Mean sentence chrF on the dev sentences whose model input differs from the baseline's."""

    sentence_count: int = 0
    chrf: float | None = None
    baseline_chrf: float | None = None

    @property
    def is_measured(self) -> bool:
        return self.sentence_count >= MIN_COMPARED_SENTENCES

    @property
    def is_worse(self) -> bool:
        return self.is_measured and (self.chrf or 0) < (self.baseline_chrf or 0)


class RuleScores(msgspec.Struct, frozen=True):
    dev_pair_count: int
    rules: dict[str, Comparison]  # each rule, added to the enabled rules before it
    disabled_rules: tuple[str, ...]
    pipeline: Comparison  # the whole pipeline with the enabled rules, against plain decoding
    name_copy_rate: float | None  # of plain decoding; None if it was not measured


def select_text_rules(run: RunDirectory, record: RunRecord | None = None) -> RunRecord:
    """Store in `run` the scores of its text rules, and in its card the rules to disable.

    The result depends only on the card's rules, the best weights and the dev set of each direction.
    Return `record`, the current record of `run`, with the updated card.
    """
    record = record or run.read_record()
    tokenizers, corpus, engine = (
        run.load_tokenizers(record),
        run.open_corpus(record),
        _LazyEngine(run),
    )
    cards = list(record.card.split_directions().values())
    for index, (card, direction) in enumerate(zip(cards, corpus.directions, strict=True)):
        model, pairs = assemble_model(card, tokenizers, engine), sample_dev_pairs(corpus, direction)
        inherited = card.orthography.disabled_rules if record.init_from else ()
        scores = score_text_rules(model, pairs, record.config.selection.max_length, inherited)
        dev_set = f"dev set from {direction}" if cards[1:] else "dev set"
        for name in scores.disabled_rules:
            log.info("The text rule %s does not help on the %s, so it is disabled.", name, dev_set)
        file_name = f"text-rules.{'.'.join(map(str, direction))}.json" if index else SCORES_FILE
        write_file_atomically(run.path / file_name, encode_json(scores))
        orthography = replace(card.orthography, disabled_rules=scores.disabled_rules)
        cards[index] = replace(card, orthography=orthography)
    record = replace(record, card=ModelCard.join_directions(cards))
    run.write_record(record)
    return record


def score_text_rules(
    model: LoadedModel, pairs: Sequence[Pair], max_length: int, inherited_rules: Sequence[str] = ()
) -> RuleScores:
    """Score each text rule of `model` on the dev `pairs`, and select the rules to disable.

    Plain decoding truncates sources to `max_length` tokens, as validation does. The
    `inherited_rules`, which a base model disabled, stay disabled unless `pairs` can measure them.
    """
    plain = _PlainDecoder(model, pairs, max_length)
    name_copy_rate = None
    if model.orthography.known_words is not None:
        name_copy_rate = _measure_name_copy_rate(plain, pairs)
    disabled_rules, comparisons = tuple(RULES), {}
    selected = _Pipeline(model, pairs, disabled_rules)
    for name in RULES:
        if name == "known_words" and (name_copy_rate or 0) >= MIN_NAME_COPY_RATE:
            continue
        others = tuple(other for other in disabled_rules if other != name)
        candidate = _Pipeline(model, pairs, others)
        comparison = comparisons[name] = _compare_systems(candidate, selected, pairs)
        stays_disabled = name in inherited_rules and not comparison.is_measured
        if not (comparison.is_worse or stays_disabled):
            selected, disabled_rules = candidate, others
    overall = _compare_systems(selected, plain, pairs)
    return RuleScores(len(pairs), comparisons, disabled_rules, overall, name_copy_rate)


def _measure_name_copy_rate(decoder: _PlainDecoder, pairs: Sequence[Pair]) -> float | None:
    """Replace a name that both sides of a pair have with a novel one, and count exact copies."""
    words = sorted({word.lower() for pair in pairs for word in WORD.findall(pair.source)})
    words = [word for word in words if len(word) > 3]
    rng = Random(0)
    trials: list[tuple[str, str]] = []  # the changed source, and its novel name
    for source, target in pairs:
        target_words = set(WORD.findall(target))
        shared = (word for word in WORD.finditer(source) if word[0] in target_words)
        name = next((word for word in shared if word[0][2:] and word[0].istitle()), None)
        if name and words and len(trials) < MAX_NAME_TRIALS:
            # Parts of three words have the corpus's letters, but are not one of its words.
            novel_name = "".join(rng.choice(words)[part] for part in _NAME_PARTS).capitalize()
            trials.append((source[: name.start()] + novel_name + source[name.end() :], novel_name))
    if len(trials) < MIN_COMPARED_SENTENCES:
        return None
    rows = zip(trials, decoder.translate([source for source, _ in trials]), strict=True)
    return sum(name in WORD.findall(text) for (_, name), text in rows) / len(trials)


class _Pipeline:
    def __init__(
        self, model: LoadedModel, pairs: Sequence[Pair], disabled_rules: tuple[str, ...]
    ) -> None:
        orthography = replace(model.orthography, disabled_rules=disabled_rules)
        self._translator = Translator(model._replace(orthography=orthography, search=GREEDY_SEARCH))
        segmenter = Segmenter(self._translator.model, None)
        self.inputs = [
            [
                sentence.ids
                for sentence in segmenter.split_line(segmenter.normalize_line(pair.source))
            ]
            for pair in pairs
        ]

    def translate(self, sources: list[str]) -> list[str]:
        results = self._translator.translate_in_detail(sources, alignments=False)
        return [best.text for best, *_ in results]


class _PlainDecoder:
    def __init__(self, model: LoadedModel, pairs: Sequence[Pair], max_length: int) -> None:
        self._model, self._max_length = model, max_length
        self.inputs = [[ids] for ids in model.tokenizers.source.encode([s for s, _ in pairs])]

    def translate(self, sources: list[str]) -> list[str]:
        tokenizers = self._model.tokenizers
        encoded = [ids[: self._max_length] for ids in tokenizers.source.encode(sources)]
        results = search_in_direction(self._model, encoded, GREEDY_SEARCH, constrained=False)
        return [tokenizers.target.decode(best.ids) for (best,) in results]


def _compare_systems(
    candidate: _Pipeline, baseline: _Pipeline | _PlainDecoder, pairs: Sequence[Pair]
) -> Comparison:
    rows = zip(pairs, candidate.inputs, baseline.inputs, strict=True)
    changed = [pair for pair, ids, baseline_ids in rows if ids != baseline_ids]
    if not changed:
        return Comparison()
    scores, baseline_scores = (
        _score_sentences(system.translate([pair.source for pair in changed]), changed)
        for system in (candidate, baseline)
    )
    return Comparison(len(changed), float(scores.mean()), float(baseline_scores.mean()))


def _score_sentences(translations: list[str], pairs: list[Pair]) -> np.ndarray:
    chrf, rows = CHRF(), zip(translations, pairs, strict=True)
    return np.array([chrf.sentence_score(text, [pair.target]).score for text, pair in rows])


class _LazyEngine:
    """Loads and traces the network only if some sentence has to be translated."""

    enforces_constraints = enforces_terms = True

    def __init__(self, run: RunDirectory) -> None:
        self._run = run
        self._loading_lock = threading.Lock()

    @cached_property
    def _engine(self) -> Engine:
        return load_network(self._run).engine

    def search(
        self,
        sources: TokenSequences,
        config: SearchConfig,
        attention: bool | Sequence[bool] = False,
        sample_keys: Sequence[SampleKey] | None = None,
        constrained: bool = True,
        terms: Sequence[TermConstraints] | None = None,
    ) -> list[list[Hypothesis]]:
        with self._loading_lock:
            engine = self._engine
        return engine.search(sources, config, attention, sample_keys, constrained, terms)
