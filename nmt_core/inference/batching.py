"""Batching, request construction and result decoding, shared by both engines."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import batched, groupby
from typing import Any

import numpy as np
from msgspec.structs import replace

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.digits import DigitFilter
from nmt_core.decoding.request import MASKED_LOG_PROB, SearchRequest, SearchResult
from nmt_core.decoding.source_constraints import compute_max_run_lengths, rank_placeholders
from nmt_core.decoding.term_automaton import TermCompiler, TermConstraints
from nmt_core.inference.engine import Hypothesis, SampleKey, TokenIds, TokenSequences, pad_sequences
from nmt_core.runtime.machine import get_cpu_count
from nmt_core.text.tokenizers import Tokenizers
from nmt_core.text.tokens import EOS, FIRST_ORDINARY, FIRST_PLACEHOLDER, GO, PAD, UNK

# source IDs [B, S] -> (shortlist [U], each sentence's indices into it [B, C])
CandidateSelector = Callable[[TokenIds], tuple[TokenIds, TokenIds]]

MAX_BATCH_TOKENS = 10_000  # source tokens times hypotheses
# The output layer is computed for the union of a batch's shortlists, which grows with the batch.
MAX_SHORTLISTED_HYPOTHESES = 128
# A hypothesis is pruned if the best one is PRUNING_FACTOR * beam_size times as probable.
PRUNING_FACTOR = 2
# The beam holds hypotheses with each number of terms, so its minimum size grows with the terms.
TERM_BASE_BEAM_SIZE, BEAMS_PER_TERM, MAX_TERM_BEAM_SIZE = 4, 2, 32


def compute_max_lengths(source_lengths: Any, length_ratio: float) -> Any:
    """Return the maximum output lengths [B] for `source_lengths` [B], an array or a tensor."""
    return 2 * length_ratio * source_lengths + 10


class GraphEngine:
    """An `Engine` that runs a search graph on batches, in parallel on all cores.

    Args:
        run_search: Runs the graph on one batch. It must be thread-safe.
        tokenizers: The model's tokenizers, which determine the banned tokens.
        length_ratio: Target tokens per source token, which determines the maximum output length.
        shortlist: Selects each sentence's candidate tokens. None allows the whole vocabulary.
        width_step: Sources are padded to a multiple of this, which grows with their length.
    """

    enforces_constraints = True  # whether the graph reads `placeholder_ranks` and `max_run_lengths`
    enforces_terms = True  # whether the graph reads `term_arcs`

    def __init__(
        self,
        run_search: Callable[[SearchRequest], SearchResult],
        tokenizers: Tokenizers,
        length_ratio: float,
        shortlist: CandidateSelector | None = None,
        width_step: int = 2,
    ) -> None:
        self._run_search = run_search
        self._length_ratio = length_ratio
        self._width_step = width_step
        self._select_candidates = shortlist or self._select_whole_vocabulary
        self._max_hypotheses = MAX_SHORTLISTED_HYPOTHESES if shortlist else MAX_BATCH_TOKENS
        self._digit_filter = DigitFilter(tokenizers)
        self._term_compiler = TermCompiler(tokenizers.target)
        self._is_character_level = tokenizers.config.tokenizer == "character"
        self._vocabulary_mask = np.zeros(tokenizers.target.size, np.float32)
        self._vocabulary_mask[[PAD, GO, *tokenizers.target.banned_ids]] = MASKED_LOG_PROB
        if tokenizers.config.tokenizer != "word":
            self._vocabulary_mask[UNK] = MASKED_LOG_PROB

    def search(
        self,
        sources: TokenSequences,
        config: SearchConfig,
        attention: bool | Sequence[bool] = False,
        sample_keys: Sequence[SampleKey] | None = None,
        constrained: bool = True,
        terms: Sequence[TermConstraints] | None = None,
    ) -> list[list[Hypothesis]]:
        """See `Engine.search`."""
        term_counts = [len(row.terms) for row in terms] if terms else [0] * len(sources)
        needs_attention = (np.broadcast_to(attention, len(sources)) | bool(terms)).tolist()

        def search_batch(batch: Sequence[tuple[int, int]]) -> list[list[Hypothesis]]:
            indices, sample_indices = zip(*batch, strict=True)
            rows, term_count = [sources[index] for index in indices], term_counts[indices[0]]
            row_attention = [needs_attention[index] for index in indices]
            request = self.build_request(
                rows,
                _adapt_to_terms(config, term_count),
                any(row_attention),
                sample_indices,
                [sample_keys[index] for index in indices] if sample_keys else None,
                constrained,
                [terms[index] for index in indices] if terms else None,
            )
            result = self._run_search(request)
            return _extract_hypotheses(result, request, rows, config.n_best, row_attention)

        batches = list(self._iterate_batches(sources, term_counts, needs_attention, config))
        results: list[list[Hypothesis]] = [[] for _ in sources]
        batch_results = (self._pool.map if len(batches) > 1 else map)(search_batch, batches)
        for batch, batch_result in zip(batches, batch_results, strict=True):
            for (index, _), hypotheses in zip(batch, batch_result, strict=True):
                results[index] += hypotheses
        if terms:
            return list(map(partial(_normalize_scores, config), results, terms, strict=True))
        return results

    def build_request(
        self,
        sources: TokenSequences,
        config: SearchConfig,
        attention: bool,
        sample_indices: Sequence[int],
        sample_keys: Sequence[SampleKey] | None = None,
        constrained: bool = True,
        terms: Sequence[TermConstraints] | None = None,
    ) -> SearchRequest:
        """Build the graph inputs for one batch.

        Args:
            sources: The token IDs of each row.
            config: The search options.
            attention: Whether the graph returns attention weights.
            sample_indices: Which of its source's `n_best` samples each row is. It seeds the row.
            sample_keys: Further entropy for each row's seed.
            constrained: Whether to apply the constraints of `Engine.search`.
            terms: The terms of each row. They disable the shortlist, which may lack their tokens.
        """
        source_ids = pad_sequences(sources, max(map(self._compute_padded_width, sources)))
        source_lengths = np.array([len(ids) for ids in sources])
        max_lengths = compute_max_lengths(source_lengths, self._length_ratio).astype(np.int32)
        select_candidates = self._select_candidates
        if terms:
            attention, select_candidates = True, self._select_whole_vocabulary
            max_lengths += [row.max_token_count for row in terms]
        shortlist, candidate_indices = select_candidates(source_ids)
        candidate_mask = self._vocabulary_mask[shortlist][candidate_indices]
        placeholder_ranks = rank_placeholders(sources)
        # Special tokens are always candidates, so their columns equal their IDs.
        candidate_mask[:, FIRST_PLACEHOLDER:FIRST_ORDINARY][placeholder_ranks == 0] = (
            MASKED_LOG_PROB
        )
        if constrained:
            is_banned = self._digit_filter.compute_mask(sources, shortlist[candidate_indices])
            candidate_mask[is_banned] = MASKED_LOG_PROB
            max_run_lengths = compute_max_run_lengths(
                sources, int(max_lengths.max()), allow_partial_copy=self._is_character_level
            )
        else:
            placeholder_ranks, max_run_lengths = placeholder_ranks * 0, max_lengths[:, None]
        candidate_count = candidate_indices.shape[1]
        random_values = np.zeros((len(sources), max_lengths.max()), np.float32)
        if config.temperature:
            keys = sample_keys or [()] * len(sources)
            rows = zip(random_values, sources, sample_indices, keys, strict=True)
            for row, ids, sample_index, key in rows:
                seed = np.random.SeedSequence([config.seed, sample_index, *ids], spawn_key=key)
                row[:] = np.random.default_rng(seed).random(len(row))
        beam_size = 1 if config.temperature else min(config.beam, candidate_count)
        request = SearchRequest(
            source_ids=source_ids,
            max_lengths=max_lengths,
            min_length=np.array(1, np.int32),
            shortlist=shortlist,
            candidate_indices=candidate_indices,
            candidate_mask=candidate_mask,
            beam_size=np.array(beam_size, np.int32),
            length_penalty=np.array(config.length_penalty, np.float32),
            attention_width=np.array(source_ids.shape[1] if attention else 0, np.int32),
            temperature=np.array(config.temperature, np.float32),
            top_k=np.array(min(config.top_k or candidate_count, candidate_count), np.int32),
            random_values=random_values,
            placeholder_ranks=placeholder_ranks,
            max_run_lengths=max_run_lengths,
        )
        if terms:  # A term is often improbable, so the beam is not pruned.
            return self._term_compiler.add_terms(request, terms)
        if config.n_best > 1 or not constrained:  # Pruning could leave fewer than `n_best`.
            return request
        threshold = math.log(PRUNING_FACTOR * beam_size)
        return request._replace(beam_threshold=np.array(threshold, np.float32))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(get_cpu_count())

    def _iterate_batches(
        self,
        sources: TokenSequences,
        term_counts: list[int],
        needs_attention: list[bool],
        config: SearchConfig,
    ) -> Iterator[Sequence[tuple[int, int]]]:
        """Yield batches of (source index, sample index), longest sources first.

        A source has the same padded width in any batch, so floating-point rounding does not
        depend on the other sources in its batch.
        """
        sample_indices = range(config.n_best if config.temperature else 1)
        keys = list(zip(map(self._compute_padded_width, sources), term_counts, strict=True))
        order = sorted(
            range(len(sources)), key=lambda i: (keys[i], needs_attention[i]), reverse=True
        )
        for (width, term_count), indices in groupby(order, keys.__getitem__):
            beam_size = _adapt_to_terms(config, term_count).beam
            rows = [(index, sample_index) for index in indices for sample_index in sample_indices]
            max_hypotheses = min(self._max_hypotheses, MAX_BATCH_TOKENS // width)
            max_batch_size = max(1, min(config.batch_size, max_hypotheses // beam_size))
            batch_count = math.ceil(len(rows) / max_batch_size)
            yield from batched(rows, math.ceil(len(rows) / batch_count), strict=False)

    def _compute_padded_width(self, source: Sequence[int]) -> int:
        step = self._width_step * (1 + len(source) // 16)
        return math.ceil(len(source) / step) * step

    def _select_whole_vocabulary(self, source_ids: TokenIds) -> tuple[TokenIds, TokenIds]:
        all_ids = np.arange(len(self._vocabulary_mask), dtype=np.int32)
        return all_ids, np.tile(all_ids, (len(source_ids), 1))


def _adapt_to_terms(config: SearchConfig, term_count: int) -> SearchConfig:
    """Return the options with which to search for a source that has `term_count` terms."""
    if not term_count:
        return config
    min_beam_size = min(TERM_BASE_BEAM_SIZE + BEAMS_PER_TERM * term_count, MAX_TERM_BEAM_SIZE)
    return replace(config, beam=max(config.beam, min_beam_size))


def _normalize_scores(
    config: SearchConfig, n_best: list[Hypothesis], terms: TermConstraints
) -> list[Hypothesis]:
    """Replace token rewards with length normalization. One length for all keeps their order."""
    length = len(n_best[0].ids) + (not n_best[0].cut)
    reward, divisor = terms.token_reward * length, length**config.length_penalty
    return [each._replace(score=(each.score - reward) / divisor) for each in n_best]


def _extract_hypotheses(
    result: SearchResult,
    request: SearchRequest,
    sources: TokenSequences,
    n_best: int,
    needs_attention: Sequence[bool],
) -> list[list[Hypothesis]]:
    """Return up to `n_best` hypotheses for each of `sources`, in the order of `sources`."""
    shape = len(sources), int(request.beam_size), int(request.max_lengths.max())
    token_ids, scores = result.token_ids.reshape(shape), result.scores.reshape(shape[:2])
    attention = (
        result.attention_weights.reshape(*shape, -1) if result.attention_weights.size else None
    )
    is_truncated = ~(token_ids == EOS).any(axis=2)
    lengths = ((token_ids != PAD) & (token_ids != EOS)).sum(axis=2)
    is_valid = scores > MASKED_LOG_PROB / 1e10  # Length normalization has scaled masked scores.
    # A finished hypothesis ranks above a truncated one, regardless of their scores.
    beam_order = np.argsort(is_truncated | ~is_valid, axis=1, kind="stable")[:, :n_best].tolist()
    hypotheses: list[list[Hypothesis]] = [[] for _ in sources]
    for row, index in enumerate(result.sentence_indices.tolist()):
        for beam in beam_order[row]:
            if is_valid[row, beam] or not hypotheses[index]:
                ids = token_ids[row, beam, : lengths[row, beam]].tolist()
                weights = None
                if attention is not None and needs_attention[index]:
                    weights = attention[row, beam, : len(ids), : len(sources[index])].copy()
                score, truncated = float(scores[row, beam]), bool(is_truncated[row, beam])
                hypotheses[index].append(Hypothesis(ids, score, truncated, weights))
    return hypotheses
