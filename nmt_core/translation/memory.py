"""A translation memory for one direction: exact, adapted and fuzzy matches."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from nmt_core.text.inline_codes import CODE_MARKER, Segment
from nmt_core.text.normalization import normalize_source
from nmt_core.text.templates import compute_template, substitute_variables

MIN_FUZZY_SIMILARITY = 0.5
# Entries with one template differ in whether their variables can be substituted.
MAX_ENTRIES_PER_TEMPLATE = 8
# The TMX and XLIFF readers give these for inline codes.
_NUMBERED_TAG = re.compile(r"</?[gx]\d+/?>")
_LINE_BREAK = re.compile(r"\s*[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*")


class FuzzyMatch(NamedTuple):
    source: str
    translation: str
    similarity: float  # 1 - Levenshtein distance / length of the longer source, in characters


class TranslationMemory:
    """Stored translations. The first entry for a source takes precedence.

    `languages` are the source and the target language, for which numbers are formatted.
    """

    def __init__(
        self,
        pairs: Iterable[tuple[str, str]] = (),
        languages: tuple[str | None, str | None] = (None, None),
    ) -> None:
        self._languages = languages
        self._targets: dict[str, str] = {}
        self._sources_by_template: dict[str, tuple[str, ...]] = {}
        self.add_pairs(pairs)

    def __len__(self) -> int:
        return len(self._targets)

    def add_pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        for source, target in pairs:
            source, target = source.strip(), target.strip()
            if not source or not target or source in self._targets:
                continue
            self._targets[source] = target
            template = compute_template(normalize_source(source))
            # Most sources are their own template, and need no second index entry.
            if template != source:
                sources = self._sources_by_template.get(template, ())
                if len(sources) < MAX_ENTRIES_PER_TEMPLATE:
                    self._sources_by_template[template] = (*sources, source)

    def find_translation(self, text: str) -> str | None:
        """Return the stored translation of `text`, with its numbers and placeholders, or None."""
        match = self.find_segment(Segment.from_parts([text]))
        return match.text if match else None

    def find_segment(self, source: Segment) -> Segment | None:
        """Like `find_translation`. The result has the surrounding whitespace of `source`."""
        text = source.text.strip()
        if not self._targets or not text:
            return None
        for target in self._iterate_matches(Segment(text, source.inline_codes)):
            # A code that only the stored target has would become literal text.
            target_text = _NUMBERED_TAG.sub(lambda tag: tag[0] * (tag[0] in text), target.text)
            if not _LINE_BREAK.search(text):
                target_text = _LINE_BREAK.sub(" ", target_text)
            if target_text and Counter(target.inline_codes) == Counter(source.inline_codes):
                return Segment(source.text.replace(text, target_text, 1), target.inline_codes)
        return None

    def find_fuzzy_match(self, text: str) -> FuzzyMatch | None:
        """Return the entry most similar to `text`, if it reaches `MIN_FUZZY_SIMILARITY`."""
        from rapidfuzz.distance.Levenshtein import normalized_similarity
        from rapidfuzz.process import extractOne

        text = text.strip()
        if text in self._targets:
            return FuzzyMatch(text, self._targets[text], 1.0)
        best = extractOne(
            text,
            iter(self._targets),
            scorer=normalized_similarity,
            score_cutoff=MIN_FUZZY_SIMILARITY,
        )
        return FuzzyMatch(best[0], self._targets[best[0]], best[1]) if best else None

    def _iterate_matches(self, source: Segment) -> Iterator[Segment]:
        if (rendered := source.serialize_parts()) in self._targets:
            yield _restore_codes(self._targets[rendered], source)
        source = Segment(normalize_source(source.text), source.inline_codes)
        template = compute_template(source.text, source.inline_codes)
        own_template = [template] if template in self._targets else []
        for stored in chain(own_template, self._sources_by_template.get(template, ())):
            stored_source = Segment.from_parts([normalize_source(stored)])
            stored_target = Segment.from_parts([self._targets[stored]])
            if match := substitute_variables(stored_source, stored_target, source, self._languages):
                yield match


def _restore_codes(text: str, source: Segment) -> Segment:
    """Return `text` with the markup of each inline code of `source` replaced by that code."""
    codes = {code.markup: code for code in source.inline_codes if code.markup != CODE_MARKER}
    if not codes or "" in codes:
        return Segment.from_parts([text])
    pattern = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
    parts = re.split(f"({pattern})", text)
    return Segment.from_parts(codes[part] if i % 2 else part for i, part in enumerate(parts))
