"""The inputs and outputs of a search: tensors inside a graph, NumPy arrays outside it.

K is the beam size, L the largest of `max_lengths`, U the size of the batch's shortlist, C the
number of candidate tokens per sentence, and A the largest number of arcs in a term automaton.
"""

from typing import Any, NamedTuple

import numpy as np

MASKED_LOG_PROB = -1e20
MAX_BEAM_THRESHOLD = 1e10  # prunes only the hypotheses that have a masked token


class SearchRequest(NamedTuple):
    source_ids: Any  # [B, S]
    max_lengths: Any  # [B]: maximum number of output tokens, including EOS
    min_length: Any  # minimum number of output tokens before EOS
    shortlist: Any  # [U]: the union of the candidate token IDs of all sentences
    # [B, C]: each sentence's candidates, as indices into `shortlist`. Column EOS must select EOS.
    candidate_indices: Any
    candidate_mask: Any  # [B, C], additive: MASKED_LOG_PROB for a banned candidate, else 0
    beam_size: Any
    length_penalty: Any  # scores are log-probabilities divided by length ** length_penalty
    attention_width: Any  # S to return attention weights, else 0
    temperature: Any  # above 0 to sample, 0 to search
    top_k: Any  # number of candidates to sample from
    random_values: Any  # [B, L]: uniform in [0, 1) to sample, else 0
    # [B, 8]: each required placeholder's rank in the source, from 1, else 0. A hypothesis has each
    # exactly once. If a sentence requires any, `candidate_mask` must ban its other placeholders.
    # Their candidate columns must equal their IDs. [B, 0] suits a vocabulary without placeholders.
    placeholder_ranks: Any
    # [B, P]: how many consecutive tokens may each equal the token p + 1 steps earlier. At least 1.
    max_run_lengths: Any
    # An unfinished hypothesis is pruned if its log-probability is this far below the best one.
    beam_threshold: Any = np.array(MAX_BEAM_THRESHOLD, np.float32)
    # Required terms; see `nmt_core.decoding.term_automaton`. By default there are none. With any,
    # the candidates must be the whole vocabulary, `attention_width` S and `temperature` 0.
    term_arcs: Any = np.zeros((4, 0, 0), np.int32)  # [4, B, A]: token, origin, destination, term
    term_penalties: Any = np.zeros((0, 0), np.float32)  # [B, A]
    # [B, S, A]: 1 for the source tokens of the arc's term, else 0
    term_source_masks: Any = np.zeros((0, 0, 0), np.float32)
    # [B, G, D]: groups of determiners, padded with PAD
    determiner_ids: Any = np.zeros((0, 0, 0), np.int32)
    token_contexts: Any = np.zeros((0, 0), np.int32)  # [B, C]: the `Context` after each token
    suffix_mask: Any = np.zeros(0, np.float32)  # [C], additive: bans tokens that extend a word


class SearchResult(NamedTuple):
    """Flattened arrays, with the sentences in the order in which they finished."""

    sentence_indices: Any  # [B]: each sentence's row in the request
    token_ids: Any  # [B * K * L]: after the first EOS, a hypothesis has only EOS or PAD
    scores: Any  # [B * K]
    attention_weights: Any  # [B * K * L * attention_width]


# The input and output names of exported ONNX graphs. They are part of the export format.
REQUEST_TENSOR_NAMES = SearchRequest(
    source_ids="source",
    max_lengths="limit",
    min_length="shortest",
    shortlist="shortlist",
    candidate_indices="columns",
    candidate_mask="banned",
    beam_size="beam",
    length_penalty="length_penalty",
    attention_width="attention_width",
    temperature="temperature",
    top_k="top_k",
    random_values="draws",
    placeholder_ranks="placeholder_ranks",
    max_run_lengths="max_run_lengths",
    beam_threshold="beam_threshold",
    term_arcs="term_arcs",
    term_penalties="term_penalties",
    term_source_masks="term_source_masks",
    determiner_ids="determiner_ids",
    token_contexts="token_contexts",
    suffix_mask="suffix_mask",
)
RESULT_TENSOR_NAMES = SearchResult(
    sentence_indices="number",
    token_ids="ids",
    scores="score",
    attention_weights="attention",
)
