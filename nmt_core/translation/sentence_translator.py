"""Translates the sentences of segmented lines: search, enforce the glossary, retry and join."""

from dataclasses import dataclass, replace

from nmt_core.config.options import SearchConfig
from nmt_core.inference.engine import Hypothesis, LoadedModel, SampleKey
from nmt_core.translation.confidence import compute_likelihood
from nmt_core.translation.joining import join_n_best_lists
from nmt_core.translation.memory import TranslationMemory
from nmt_core.translation.postprocessing import Translation, copy_source, postprocess_hypothesis
from nmt_core.translation.segmentation import Segmenter, SourceSentence
from nmt_core.translation.stored_sentences import find_stored_translation
from nmt_core.translation.tagged_search import search_in_direction
from nmt_core.translation.terminology import TermEnforcer


@dataclass(frozen=True)
class SentenceTranslator:
    """The state of one call of a `Translator`. Threads may share an instance."""

    model: LoadedModel
    segmenter: Segmenter
    term_enforcer: TermEnforcer | None
    memory: TranslationMemory
    config: SearchConfig
    with_alignments: bool

    def translate_lines(
        self,
        lines: list[str],
        sentences_by_line: list[list[SourceSentence]],
        line_keys: list[SampleKey],
    ) -> list[list[Translation]]:
        """Return each line's n-best list. A sentence that lacks a glossary term is retried.

        The retry masks the terms. That lowers quality, so a constrained search is tried first.
        """
        inputs = [
            (line, sentence, (*line_key, sentence.start))
            for line, sentences, line_key in zip(lines, sentences_by_line, line_keys, strict=True)
            for sentence in sentences
        ]
        sentences, keys = [each[1] for each in inputs], [each[2] for each in inputs]
        n_best_lists = self._search_sentences(sentences, keys)
        if self.term_enforcer:
            n_best_lists = self.term_enforcer.enforce_terms(
                self.model, sentences, n_best_lists, self.config
            )

        results, failed = [], {}
        for index, (line, sentence, _) in enumerate(inputs):
            outputs = [self._postprocess_hypothesis(sentence, each) for each in n_best_lists[index]]
            if outputs and not outputs[0][1]:
                failed[index] = line[sentence.start : sentence.end]
            accepted = [translation for translation, is_accepted in outputs if is_accepted]
            stored = None if accepted else find_stored_translation(self.memory, line, sentence)
            results.append(accepted or [stored or copy_source(sentence, line)])
        if failed:
            parts = [
                self.segmenter.split_for_retry(text, sentences[index])
                for index, text in failed.items()
            ]
            retried = replace(self, term_enforcer=None).translate_lines(
                list(failed.values()), parts, [keys[index] for index in failed]
            )
            for index, n_best in zip(failed, retried, strict=True):
                results[index] = n_best

        remaining = iter(results)
        return [
            join_n_best_lists(line, sentences, [next(remaining) for _ in sentences])
            for line, sentences in zip(lines, sentences_by_line, strict=True)
        ]

    def _search_sentences(
        self, sentences: list[SourceSentence], sample_keys: list[SampleKey]
    ) -> list[list[Hypothesis]]:
        # Attention weights cost time and memory, so they are requested only where needed.
        # Equal sentences share one search, unless each needs its own sample.
        keys = [
            (
                self.with_alignments or bool(sentence.spans or sentence.tags),
                tuple(sentence.ids),
                sample_key if self.config.temperature else (),
            )
            for sentence, sample_key in zip(sentences, sample_keys, strict=True)
        ]
        hypotheses: dict[tuple[bool, tuple[int, ...], SampleKey], list[Hypothesis]] = {}
        if distinct := [key for key in dict.fromkeys(keys) if key[1]]:
            attention, sources, seeds = zip(*distinct, strict=True)
            results = search_in_direction(self.model, sources, self.config, attention, seeds)
            hypotheses.update(zip(distinct, results, strict=True))
        return [hypotheses.get(key, []) for key in keys]

    def _postprocess_hypothesis(
        self, sentence: SourceSentence, hypothesis: Hypothesis
    ) -> tuple[Translation, bool]:
        """Return the translation, and whether it has the glossary terms of `sentence`."""
        model, config, enforcer = self.model, self.config, self.term_enforcer
        translation = postprocess_hypothesis(sentence, hypothesis, model, self.with_alignments)
        likelihood = compute_likelihood(hypothesis, model.tokenizers.target, config.length_penalty)
        is_accepted = not enforcer or enforcer.is_satisfied(sentence, translation.text, config)
        return translation._replace(likelihood=likelihood), is_accepted
