"""Builds the response bodies of `/translate`."""

import unicodedata
from typing import Any

from nmt_core.server.parsing import TranslationQuery
from nmt_core.server.word_attention import merge_tokens_into_words
from nmt_core.translation.postprocessing import AttentionMap, Candidate

type Columns = dict[str, list[Any]]  # Each response field, with one item per text.


def describe_candidates(query: TranslationQuery, results: list[list[Candidate]]) -> Columns:
    """Return the response fields for the n-best list of each text of `query`."""
    best_candidates = [best for best, *_ in results]
    columns: Columns = {
        "translatedText": [best.text for best in best_candidates],
        "confidence": [round(best.confidence, 3) for best in best_candidates],
    }
    if query.alternatives:
        rows = [_drop_duplicates(each)[1 : query.alternatives + 1] for each in results]
        columns["alternatives"] = [[each.text for each in row] for row in rows]
        columns["alternativeConfidences"] = [
            [round(each.confidence, 3) for each in row] for row in rows
        ]
    if any(best.cut for best in best_candidates):
        columns["cut"] = [bool(best.cut) for best in best_candidates]
    if query.attention:
        maps_by_text = [
            merge_tokens_into_words(best.maps, text, best.text)
            if query.attention == "words"
            else best.maps
            for text, best in zip(query.texts, best_candidates, strict=True)
        ]
        columns["attention"] = [list(map(_serialize_attention_map, each)) for each in maps_by_text]
    return columns


def _drop_duplicates(candidates: list[Candidate]) -> list[Candidate]:
    """Keep the first of the candidates that differ only in spaces and invisible characters."""
    distinct: dict[str, Candidate] = {}
    for candidate in candidates:
        invisible = [
            character
            for character in set(candidate.text)
            if character.isspace() or unicodedata.category(character) == "Cf"
        ]
        distinct.setdefault(candidate.text.translate(dict.fromkeys(map(ord, invisible))), candidate)
    return list(distinct.values())


def _serialize_attention_map(attention_map: AttentionMap) -> dict[str, Any]:
    source, target, weights = attention_map
    return {"source": source, "target": target, "weights": weights.astype(float).round(3).tolist()}
