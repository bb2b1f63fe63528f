"""Assigns placeholder tokens to spans, identically in training and in translation."""

from collections.abc import Iterable

from nmt_core.text.scanner import SpanKind
from nmt_core.text.tokens import PLACEHOLDERS

# TIME is excluded: a model completes the quantity in "at 7" to "à 7 heures", which a formatted
# time of day must not trigger.
QUANTITY_KINDS = frozenset({SpanKind.NUMBER, SpanKind.NUMERIC_FIELD})


def assign_placeholders(quantity_flags: Iterable[bool]) -> list[str]:
    """Return a placeholder for each span of a segment, given in source order.

    Quantities count down from the last placeholder and other spans count up from the first, so a
    model can distinguish them. Raises IndexError if there are more spans than placeholders.
    """
    unused = list(PLACEHOLDERS)
    return [unused.pop(-1 if is_quantity else 0) for is_quantity in quantity_flags]
