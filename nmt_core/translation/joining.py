"""Assembles the translation of a line from the translations of its sentences."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from nmt_core.text.normalization import normalize_source
from nmt_core.text.sentences import UNSPACED_SCRIPTS, Range
from nmt_core.translation.alignment import find_word_offsets
from nmt_core.translation.confidence import join_likelihoods
from nmt_core.translation.postprocessing import AttentionMap, Candidate, Translation
from nmt_core.translation.segmentation import SourceSentence


def join_n_best_lists(
    line: str, sentences: list[SourceSentence], n_best_lists: list[list[Translation]]
) -> list[Translation]:
    """Return the n-best list of `line`. Its nth entry joins the nth entry of each sentence."""
    if not sentences:
        return [Translation(line if line.strip() else "", copied_ranges=[(0, len(line))])]
    if sentences[0].start == 0 and sentences[0].end == len(line):
        return n_best_lists[0]
    return [
        _join_sentences(line, sentences, [each[min(rank, len(each) - 1)] for each in n_best_lists])
        for rank in range(max(map(len, n_best_lists)))
    ]


def create_candidate(
    original_line: str, line: str, translation: Translation, confidence: float
) -> Candidate:
    """Convert the links of `translation` from offsets to indices of whitespace-separated words.

    The offsets refer to the normalized `line`, and the indices to `original_line`.
    """
    text, score, is_truncated, links, attention_maps, *_ = translation
    if links:
        source_indices = _find_word_indices(line, [source for source, _ in links])
        if line != original_line:
            source_indices = _map_to_original_words(original_line, source_indices)
        target_indices = _find_word_indices(text, [target for _, target in links])
        links = list(dict.fromkeys(zip(source_indices, target_indices, strict=True)))
    return Candidate(text, score, is_truncated, list(links), attention_maps, confidence)


def _join_sentences(
    line: str, sentences: list[SourceSentence], translations: list[Translation]
) -> Translation:
    parts: list[str] = []
    scores: list[float] = []
    links: list[tuple[int, int]] = []
    attention_maps: list[AttentionMap] = []
    copied_ranges: list[Range] = []
    likelihoods = []
    source_offset = target_offset = 0
    for sentence, translation in zip(sentences, translations, strict=True):
        origin = sentence.start
        separator = line[source_offset:origin]
        # Chinese has no space between sentences, but a translation into a spaced script needs one.
        if source_offset and not separator and _is_unspaced(line[source_offset - 1]):
            separator = "" if _is_unspaced(parts[-1][-1:]) else " "
        target_offset += len(separator)
        links += [(origin + source, target_offset + target) for source, target in translation.links]
        copied_ranges.append((source_offset, origin))
        copied_ranges += [
            (origin + start, origin + end) for start, end in translation.copied_ranges
        ]
        attention_maps += translation.attention_maps
        parts += [separator, translation.text]
        likelihoods.append((translation.likelihood, sentence.end - sentence.start))
        if sentence.ids:
            scores.append(translation.score)
        source_offset, target_offset = sentence.end, target_offset + len(translation.text)
    return Translation(
        text="".join(parts) + line[source_offset:],
        score=sum(scores) / max(len(scores), 1),
        is_truncated=any(translation.is_truncated for translation in translations),
        links=links,
        attention_maps=attention_maps,
        copied_ranges=[*copied_ranges, (source_offset, len(line))],
        likelihood=join_likelihoods(likelihoods),
    )


def _map_to_original_words(original_line: str, indices: list[int]) -> list[int]:
    """Normalization splits a word at &nbsp;, and removes a word that is only a direction mark."""
    ends = list(accumulate(len(normalize_source(word).split()) for word in original_line.split()))
    return [min(bisect_right(ends, index), len(ends) - 1) for index in indices]


def _is_unspaced(character: str) -> bool:
    return bool(re.match(f"[{UNSPACED_SCRIPTS}]", character))


def _find_word_indices(text: str, offsets: Sequence[int]) -> list[int]:
    word_offsets = find_word_offsets(text)
    return [max(bisect_right(word_offsets, offset) - 1, 0) for offset in offsets]
