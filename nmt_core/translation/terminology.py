"""Enforces a glossary by searching again with its terms as constraints."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

from nmt_core.config.options import SearchConfig
from nmt_core.decoding.term_automaton import Context, RequiredTerm, TermConstraints, TermForm
from nmt_core.inference.engine import Hypothesis, LoadedModel
from nmt_core.text.agreement import list_determiner_groups, list_elidable_words, requires_elision
from nmt_core.text.casing import WORD
from nmt_core.text.cleaning import normalize_text
from nmt_core.text.glossary import Glossary, Term
from nmt_core.text.offsets import map_token_offsets
from nmt_core.text.sentences import UNSPACED_SCRIPTS
from nmt_core.text.tokens import UNK
from nmt_core.translation.masking import mask_ranges
from nmt_core.translation.segmentation import SourceSentence
from nmt_core.translation.tagged_search import search_in_direction

MIN_TERM_ATTENTION = 0.25  # on its source tokens, at the first token of a term
# In nats.
INFLECTION_PENALTY = 3.0  # for an inflected form that the unconstrained translation does not have
SPACE_PENALTY = 5.0  # for a space after an opening bracket or a quotation mark
ELISION_PENALTY = 20.0  # for a missing or wrong elision


class TermEnforcer:
    """Makes the hypotheses of `model` satisfy `glossary`, and checks that translations do."""

    def __init__(self, model: LoadedModel, glossary: Glossary) -> None:
        self._glossary, self._tokenizers = glossary, model.tokenizers
        self._language, self._enforces_terms = model.target_lang, model.engine.enforces_terms
        self._tag_count = int(bool(model.source_tag))  # The tag precedes the source tokens.
        self._encode_forms_cached = lru_cache(maxsize=10_000)(self._encode_forms)

    def enforce_terms(
        self,
        model: LoadedModel,
        sentences: Sequence[SourceSentence],
        n_best_lists: Sequence[list[Hypothesis]],
        config: SearchConfig,
    ) -> list[list[Hypothesis]]:
        """Return `n_best_lists`, with a new list for each sentence whose best one lacks a term.

        A list is kept if the search finds no position for a term. The caller then masks the terms.
        """
        results = list(n_best_lists)
        if not self._can_constrain(config):
            return results
        constraints = {
            index: TermConstraints(
                terms,
                _compute_token_reward(n_best[0], config.length_penalty),
                self._determiner_groups,
                self._elidable_ids,
            )
            for index, (sentence, n_best) in enumerate(zip(sentences, results, strict=True))
            if n_best and (terms := self._find_required_terms(sentence, n_best[0]))
        }
        if constraints:
            sources, rows = [sentences[i].ids for i in constraints], list(constraints.values())
            constrained = search_in_direction(model, sources, config, True, terms=rows)
            for (index, row), n_best in zip(constraints.items(), constrained, strict=True):
                if all(self._is_aligned(term, n_best[0]) for term in row.terms):
                    results[index] = n_best
        return results

    def is_satisfied(self, sentence: SourceSentence, text: str, config: SearchConfig) -> bool:
        """Return whether `text`, a translation of `sentence`, has all its terms."""
        language = self._language if self._can_constrain(config) else None
        return self._glossary.is_satisfied(_blank_tags(sentence), text, language)

    def _can_constrain(self, config: SearchConfig) -> bool:
        """A sample has a single hypothesis, which cannot compare the positions of a term."""
        return self._enforces_terms and not config.temperature

    def _is_aligned(self, term: RequiredTerm, hypothesis: Hypothesis) -> bool:
        """Return whether `hypothesis` has `term` where it attends to the term's source tokens."""
        if hypothesis.attention is None:
            return True
        columns = [index - self._tag_count for index in term.source_indices]
        return any(
            tuple(hypothesis.ids[start : start + len(form.token_ids)]) == form.token_ids
            for start, weight in enumerate(hypothesis.attention[:, columns].sum(1))
            if weight >= MIN_TERM_ATTENTION
            for form in term.forms
        )

    def _find_required_terms(
        self, sentence: SourceSentence, hypothesis: Hypothesis
    ) -> list[RequiredTerm]:
        """Return the terms of `sentence`, or none if a constrained search would not help."""
        source, tokenizers = _blank_tags(sentence), self._tokenizers
        terms = list(self._glossary.find_terms(source))
        if not terms:
            return []
        text = tokenizers.target.decode(hypothesis.ids)
        if self._glossary.is_satisfied(source, text, self._language):
            return []
        if not any(map(str.isalpha, mask_ranges(source, ((term[:2], "  ") for term in terms)))):
            return []  # The model would only add words to the terms.
        source_tokens = tokenizers.source.tokenize_with_offsets(sentence.normalized_text)
        offsets = map_token_offsets(source_tokens, source)
        required_terms = [
            RequiredTerm(
                [
                    i
                    for i, offset in enumerate(offsets, self._tag_count)
                    if term.start <= offset < term.end
                ],
                self._list_forms(term, text),
            )
            for term in terms
        ]
        return required_terms if all(term.forms for term in required_terms) else []

    @cached_property
    def _determiner_groups(self) -> list[tuple[int, ...]]:
        groups = map(self._find_token_ids, list_determiner_groups(self._language))
        return [group for group in groups if len(group) > 1]

    @cached_property
    def _elidable_ids(self) -> tuple[int, ...]:
        return self._find_token_ids(list_elidable_words(self._language))

    def _find_token_ids(self, words: list[str]) -> tuple[int, ...]:
        """Return the IDs of those `words` that are single tokens."""
        encoded_words = self._tokenizers.target.encode(words)
        return tuple(sorted({ids[0] for ids in encoded_words if len(ids) == 1} - {UNK}))

    def _list_forms(self, term: Term, unconstrained_text: str) -> list[TermForm]:
        """Return the forms of `term`, or none if the target tokenizer cannot encode it."""
        if not (forms := list(self._encode_forms_cached(term.entry, 0.0))):
            return []
        words = WORD.findall(unconstrained_text.lower())
        for inflection in term.list_inflections(self._language):
            penalty = 0.0 if inflection.lower() in words else INFLECTION_PENALTY
            forms += self._encode_forms_cached(inflection, penalty)
        return forms

    def _encode_forms(self, text: str, penalty: float) -> list[TermForm]:
        spaced, attached, initial = (self._encode_after(each, text) for each in ("a ", "a'", ""))
        after_word = attached if re.match(f"[{UNSPACED_SCRIPTS}]", text) else spaced
        capitalized = self._encode_after("", text.capitalize()) if text.islower() else ()
        is_elided = requires_elision(text, self._language)
        variants = [
            (Context.WORD, after_word, 0.0),
            (Context.ELIDABLE_WORD, after_word, ELISION_PENALTY if is_elided else 0.0),
            (Context.APOSTROPHE, attached, ELISION_PENALTY if is_elided is False else 0.0),
            (Context.APOSTROPHE, spaced, ELISION_PENALTY),
            (Context.ATTACHING, attached, 0.0),
            (Context.ATTACHING, spaced, SPACE_PENALTY),
            (Context.SENTENCE_START, initial, 0.0),
            (Context.SENTENCE_START, capitalized, 0.0),
        ]
        return [TermForm(context, ids, penalty + extra) for context, ids, extra in variants if ids]

    def _encode_after(self, prefix: str, text: str) -> tuple[int, ...]:
        """Return the token IDs of `text` after `prefix`, or none if they do not decode to it."""
        tokenizer = self._tokenizers.target
        prefix_ids, ids = tokenizer.encode([prefix, prefix + text])
        ids = ids[len(prefix_ids) :]
        return tuple(ids) if tokenizer.decode(ids) == normalize_text(text) else ()


def _compute_token_reward(hypothesis: Hypothesis, length_penalty: float) -> float:
    """Return the log-probability that one more token may cost at an equal normalized score."""
    length = len(hypothesis.ids) + 1
    return -length_penalty * hypothesis.score * length ** (length_penalty - 1)


def _blank_tags(sentence: SourceSentence) -> str:
    """Return the masked text with spaces for its tags, whose mask would extend an adjacent word."""
    return mask_ranges(sentence.masked_text, ((tag, "  ") for tag in sentence.tags))
