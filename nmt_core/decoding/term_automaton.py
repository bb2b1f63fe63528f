"""Compiles required terms into the term fields of a `SearchRequest`, without TensorFlow.

Each term becomes a trie of its forms, whose arcs are tokens. Outside a term, a hypothesis is in
the state that equals the `Context` of its last token, and the arcs from there start a term.
"""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmt_core.decoding.request import MASKED_LOG_PROB, SearchRequest
from nmt_core.text.sentences import UNSPACED_SCRIPTS
from nmt_core.text.tokenizers import Tokenizer
from nmt_core.text.tokens import FIRST_PLACEHOLDER, GO, PAD

_ATTACHING_END = re.compile(r"""[\s"‘“„«(\[{/¿¡-]$""")


class Context(IntEnum):
    """What precedes a term, which determines its tokenization and its penalty."""

    WORD = 0  # a space is needed
    ATTACHING = 1  # such as an opening bracket
    SENTENCE_START = 2
    APOSTROPHE = 3
    ELIDABLE_WORD = 4  # one of `TermConstraints.elidable_ids`


TERM_END = len(Context)  # the state after a term's last token; higher states are within a term


class TermForm(NamedTuple):
    """One token sequence that satisfies a term."""

    context: Context
    token_ids: tuple[int, ...]
    penalty: float = 0.0  # subtracted from the log-probability


class RequiredTerm(NamedTuple):
    source_indices: Sequence[int]  # the source tokens that the term translates
    forms: Sequence[TermForm]


class TermConstraints(NamedTuple):
    """The terms of one sentence."""

    terms: Sequence[RequiredTerm]  # at least one
    # Added for each output token, in place of length normalization. That would favor a long
    # hypothesis, in which the cost of an improbable term is spread over more tokens.
    token_reward: float = 0.0
    # Disjoint groups of tokens, such as those of le and la, among which a term selects.
    determiner_groups: Sequence[Sequence[int]] = ()
    elidable_ids: Sequence[int] = ()

    @property
    def max_token_count(self) -> int:
        return sum(max(len(form.token_ids) for form in term.forms) for term in self.terms)


class _Arc(NamedTuple):
    token_id: int
    origin: int
    destination: int
    term_index: int


_PADDING_ARC = _Arc(PAD, -1, -1, -1)


class TermCompiler:
    """Adds terms to the requests of a model whose target tokenizer is `tokenizer`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def add_terms(self, request: SearchRequest, rows: Sequence[TermConstraints]) -> SearchRequest:
        """Return `request` with the constraints of each of its sentences."""
        automata = [_build_automaton(row.terms) for row in rows]
        batch_size, source_length = request.source_ids.shape
        arc_count = max(map(len, automata))
        arcs = np.full((batch_size, arc_count, len(_PADDING_ARC)), _PADDING_ARC, np.int32)
        penalties = np.zeros((batch_size, arc_count), np.float32)
        source_masks = np.zeros((batch_size, arc_count, source_length), np.float32)
        default_contexts, suffix_mask = self._token_classes
        token_contexts = np.tile(default_contexts, (batch_size, 1))
        for index, (row, automaton) in enumerate(zip(rows, automata, strict=True)):
            arcs[index, : len(automaton)] = list(automaton)
            penalties[index, : len(automaton)] = list(automaton.values())
            token_contexts[index, list(row.elidable_ids)] = Context.ELIDABLE_WORD
            for term_index, term in enumerate(row.terms):
                arc_indices = np.flatnonzero(arcs[index, :, -1] == term_index)
                source_masks[index, arc_indices[:, None], np.array(term.source_indices, int)] = 1
        rewards = np.array([[row.token_reward] for row in rows], np.float32)
        return request._replace(
            candidate_mask=request.candidate_mask + rewards,
            length_penalty=np.array(0, np.float32),
            term_arcs=arcs.transpose(2, 0, 1).copy(),
            term_penalties=penalties - rewards,
            term_source_masks=source_masks.transpose(0, 2, 1).copy(),
            determiner_ids=_stack_determiner_groups([row.determiner_groups for row in rows]),
            token_contexts=token_contexts,
            suffix_mask=suffix_mask,
        )

    @cached_property
    def _token_classes(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        # A word token has its leading space only after another token.
        texts = [
            self._tokenizer.decode_with_offsets([FIRST_PLACEHOLDER, token_id]).text[1:]
            for token_id in range(self._tokenizer.size)
        ]
        is_attaching = [bool(_ATTACHING_END.search(text)) for text in texts]
        contexts = np.where(is_attaching, Context.ATTACHING, Context.WORD).astype(np.int32)
        contexts[[text.endswith(("'", "’")) for text in texts]] = Context.APOSTROPHE
        contexts[GO] = Context.SENTENCE_START
        suffix_start = re.compile(rf"[^\W{UNSPACED_SCRIPTS}]")  # too slow to compile on import
        is_suffix = np.array([bool(suffix_start.match(text)) for text in texts], np.float32)
        return contexts, is_suffix * MASKED_LOG_PROB


def _stack_determiner_groups(groups: list[Sequence[Sequence[int]]]) -> NDArray[np.int32]:
    max_size = max((len(group) for row in groups for group in row), default=1)
    token_ids = np.full((len(groups), max(1, *map(len, groups)), max_size), PAD, np.int32)
    for row, row_groups in enumerate(groups):
        for index, group in enumerate(row_groups):
            token_ids[row, index, : len(group)] = group
    return token_ids


def _build_automaton(terms: Sequence[RequiredTerm]) -> dict[_Arc, float]:
    """Return the penalty of each arc. A form pays where it diverges from all cheaper forms."""
    arcs: dict[_Arc, float] = {}
    for term_index, term in enumerate(terms):
        # By context and prefix: the state, and the penalty paid up to it.
        nodes: dict[tuple[int, ...], tuple[int, float]] = {}
        for context, token_ids, penalty in sorted(term.forms, key=lambda form: form.penalty):
            state, paid_penalty = int(context), 0.0
            for length, token_id in enumerate(token_ids[:-1], 1):
                if (prefix := (context, *token_ids[:length])) not in nodes:
                    destination = TERM_END + 1 + len(arcs)
                    arcs[_Arc(token_id, state, destination, term_index)] = penalty - paid_penalty
                    nodes[prefix] = destination, penalty
                state, paid_penalty = nodes[prefix]
            last_arc = _Arc(token_ids[-1], state, TERM_END, term_index)
            arcs.setdefault(last_arc, penalty - paid_penalty)
    return arcs
