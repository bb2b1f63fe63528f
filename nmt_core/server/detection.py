"""Identifies the language of a text among the languages of the server."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from nmt_core.text.language_codes import LanguageCode

MAX_SAMPLE_CHARACTERS = 2000
_TAG_OR_URL = re.compile(r"<[^<>]*>|https?://\S+")


class Detection(NamedTuple):
    language: str
    confidence: int  # from 0 to 100


def detect_language(texts: Iterable[str], codes: Iterable[str]) -> Detection:
    """Return the member of `codes` that is the most probable language of `texts`.

    The confidence is relative to all languages that the identifier knows, so it is near 0 for a
    text in none of `codes`.
    """
    sample = _TAG_OR_URL.sub(" ", " ".join(texts))[:MAX_SAMPLE_CHARACTERS]
    probabilities: dict[str | None, float] = {}
    for label, probability in load_identifier().rank(sample):
        probabilities.setdefault(LanguageCode.parse(label).resolve_language(), probability)
    probabilities.pop(None, None)
    code, probability = max(
        (
            (code, probabilities.get(LanguageCode.parse(code).resolve_language(), 0))
            for code in codes
        ),
        key=lambda pair: pair[1],
    )
    return Detection(code, round(100 * probability))


@cache
def load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
