"""Splits a translation into parts whose lengths are proportional to those of its source's."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from nmt_core.text.inline_codes import Segment, compute_nesting
from nmt_core.text.sentences import UNSPACED_SCRIPTS

# How much further from its ideal offset a break may be if it follows punctuation.
PUNCTUATION_BONUS_CHARACTERS = 8

# No part starts with closing punctuation or with a dash, which would read as a new speaker.
_BREAK = re.compile(
    rf"(?<![«¿¡(]) (?![!?:;»%.,)–—-])|(?<=[{UNSPACED_SCRIPTS}])(?<![「『（\u0e40-\u0e44])"
    rf"(?=[^\W\u0e30-\u0e3a])(?=[{UNSPACED_SCRIPTS}])"
)


def split_proportionally(segment: Segment, weights: Sequence[int]) -> list[Segment]:
    """Return one part per weight, or fewer if `segment` has too few words."""
    text = segment.text
    candidates = [match.span() for match in _BREAK.finditer(text)]
    break_count = min(len(weights) - 1, len(candidates))
    breaks, first_index = [], 0
    for number, weight in enumerate(accumulate(weights[:break_count]), 1):
        ideal_offset = len(text) * weight / sum(weights)
        costs = {
            index: abs(candidates[index][0] - ideal_offset)
            - PUNCTUATION_BONUS_CHARACTERS * (text[candidates[index][0] - 1] in ",.;:!?…、。，")
            # Leave one candidate for each later break.
            for index in range(first_index, len(candidates) - break_count + number)
        }
        first_index = min(costs, key=costs.__getitem__) + 1
        breaks.append(candidates[first_index - 1])
    return segment.split_at_ranges(breaks)[::2]


def balance_codes(parts: Sequence[Segment]) -> list[Segment]:
    """Close each pair that is open at the end of a part, and open it again in the next part."""
    codes = [code for part in parts for code in part.inline_codes]
    partners = sorted(compute_nesting(codes).partners.items())
    open_pairs = [
        [(codes[first], codes[last]) for first, last in partners if first < boundary <= last]
        for boundary in accumulate((len(part.inline_codes) for part in parts), initial=0)
    ]
    return [
        Segment.from_parts(
            [*(pair[0] for pair in before), part, *(pair[1] for pair in after[::-1])]
        )
        for part, (before, after) in zip(parts, pairwise(open_pairs), strict=True)
    ]
