"""Searches in the direction of a model, which a tag at the start of each source selects."""

from typing import Any

import numpy as np

from nmt_core.inference.engine import Hypothesis, LoadedModel, TokenSequences


def search_in_direction(
    model: LoadedModel, sources: TokenSequences, *arguments: Any, **keywords: Any
) -> list[list[Hypothesis]]:
    """Call `Engine.search` with the tag of `model`, which neither `sources` nor the result has."""
    if not model.source_tag:
        return model.engine.search(sources, *arguments, **keywords)
    tag_id = model.tokenizers.source.tag_ids[model.source_tag]
    results = model.engine.search([[tag_id, *ids] for ids in sources], *arguments, **keywords)
    return [list(map(_remove_tag_attention, hypotheses)) for hypotheses in results]


def _remove_tag_attention(hypothesis: Hypothesis) -> Hypothesis:
    if hypothesis.attention is None:
        return hypothesis
    weights = hypothesis.attention[:, 1:]
    totals = weights.sum(1, keepdims=True).clip(np.finfo(weights.dtype).tiny)
    return hypothesis._replace(attention=weights / totals)
