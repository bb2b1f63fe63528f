"""The text pipeline for both engines: normalize, mask, split, search, postprocess and join."""

import logging
import math
import re
import threading
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any, Literal, Self

from nmt_core.config.options import SearchConfig, format_flag
from nmt_core.errors import UserError
from nmt_core.fileio.reading import MAX_LINE_CHARACTERS, SURROGATE
from nmt_core.inference.engine import LoadedModel, SampleKey
from nmt_core.inference.loading import ModelPaths, assemble_model, load_model
from nmt_core.text.directions import Direction, select_direction
from nmt_core.text.inline_codes import CODE_MARKER, InlineCode, Segment
from nmt_core.translation.confidence import Likelihood, compute_confidence
from nmt_core.translation.direction_glossary import load_direction_glossary
from nmt_core.translation.glossary_loading import GlossarySource
from nmt_core.translation.joining import create_candidate
from nmt_core.translation.masking import CODE_SLOT
from nmt_core.translation.memory import TranslationMemory
from nmt_core.translation.memory_loading import MemorySource, load_memories
from nmt_core.translation.pipeline import Chunk, run_pipeline
from nmt_core.translation.postprocessing import (
    Candidate,
    Translation,
)
from nmt_core.translation.segmentation import Segmenter, SourceSentence
from nmt_core.translation.sentence_translator import SentenceTranslator
from nmt_core.translation.stored_sentences import skip_stored_sentences
from nmt_core.translation.terminology import TermEnforcer

log = logging.getLogger(__name__)

# Characters other than LF and CRLF that some programs treat as line separators.
_OTHER_LINE_SEPARATOR = re.compile(r"\r(?!\n)|[\v\f\x1c-\x1e\x85\u2028\u2029]")


class Translator:
    """Translates raw text with `model`. Threads may share an instance.

    `glossary` is a mapping from terms to their required translations, or the path of a file of
    them. `memory` is a bilingual file, a mapping from sources to stored translations, or a list
    of those. `search_options` are fields of `SearchConfig`, and override the model's defaults.

    A model with several directions translates only through the result of `with_direction`.
    """

    def __init__(
        self,
        model: LoadedModel,
        glossary: GlossarySource | None = None,
        *,
        memory: MemorySource | None = None,
        **search_options: Any,
    ) -> None:
        self.search = _apply_search_options(model.search, search_options)
        self._cards = model.cards_by_direction
        self._glossary_source = glossary
        self._translators: dict[Direction, Self] = {}  # shared by the results of `with_direction`
        self._set_model(model)
        self._memories = load_memories(memory, self.directions)

    def _set_model(self, model: LoadedModel) -> None:
        """Initialize the state that depends on the direction."""
        self.model = model._replace(orthography=model.orthography.drop_disabled_rules())
        glossary = None if model.cards_by_direction else self._glossary_source
        self._glossary = load_direction_glossary(glossary, model, self.directions)
        self._segmenter = Segmenter(self.model, self._glossary)
        self._term_enforcer = TermEnforcer(self.model, self._glossary) if self._glossary else None
        self._sampling_lock = threading.Lock()
        self._sampled_line_count = 0

    @classmethod
    def load(
        cls,
        path: ModelPaths = None,
        engine: Literal["tensorflow", "onnx"] | None = None,
        glossary: GlossarySource | None = None,
        *,
        memory: MemorySource | None = None,
        **search_options: Any,
    ) -> Self:
        """Load the run directory or export at `path`, or the default model if `path` is None.

        A list of paths loads an ensemble. `engine` overrides the automatic choice of engine.
        """
        model = load_model(path, engine)
        return cls(model, glossary, memory=memory, **search_options)

    @property
    def memory(self) -> TranslationMemory:
        """The stored translations for the selected direction, which may be none."""
        return self._memories[self.model.source_lang, self.model.target_lang]

    @property
    def directions(self) -> list[Direction]:
        """The (source, target) language codes of each direction that the model translates."""
        return list(self._cards) or [Direction(self.model.source_lang, self.model.target_lang)]

    def with_direction(
        self, source_lang: str | None = None, target_lang: str | None = None
    ) -> Self:
        """Return a translator for one of `directions`, which shares the engine of this one.

        A code may be None if the direction is unambiguous without it.

        Raises:
            UserError: If the codes match no direction, or several.
        """
        direction = select_direction(self.directions, Direction(source_lang, target_lang))
        if not self._cards:
            return self
        if direction not in self._translators:
            model = assemble_model(self._cards[direction], self.model.tokenizers, self.model.engine)
            translator = copy(self)
            translator._set_model(model._replace(path=self.model.path))
            self._translators.setdefault(direction, translator)
        return self._translators[direction]

    def translate(self, lines: Iterable[str], **search_options: Any) -> list[str]:
        """Return the best translation of each of `lines`. A single string counts as one line."""
        results = self.translate_in_detail(lines, False, confidence=False, **search_options)
        warn_if_truncated(results)
        return [best.text for best, *_ in results]

    def translate_in_detail(
        self,
        lines: Iterable[str],
        alignments: bool = True,
        first_line: int = 1,
        *,
        confidence: bool = True,
        **search_options: Any,
    ) -> list[list[Candidate]]:
        """Return up to `n_best` candidates for each of `lines`, best first.

        `alignments=False` omits word alignments and attention maps, which is faster.
        So is `confidence=False`, which sets each candidate's confidence to NaN.
        `first_line` is the line number of the first line in error messages.

        With a `temperature`, every line gets independent samples, and successive calls continue
        one reproducible sequence. A call that passes `seed` depends on its arguments alone.
        """
        texts = [lines] if isinstance(lines, str) else list(lines)
        texts = [_sanitize_line(text, number) for number, text in enumerate(texts, first_line)]
        normalized = list(map(self._segmenter.normalize_line, texts))
        results = self._translate_lines(normalized, first_line, search_options, alignments)
        estimate = partial(self._estimate_confidence, confidence)
        return [
            [create_candidate(text, line, each, estimate(line, each)) for each in n_best]
            for text, line, n_best in zip(texts, normalized, results, strict=True)
        ]

    def translate_with_likelihoods(
        self, lines: Iterable[str]
    ) -> list[tuple[str, str, Likelihood | None]]:
        """Return each of `lines` normalized, its best translation and that one's likelihood."""
        texts = [_sanitize_line(text, number) for number, text in enumerate(lines, 1)]
        texts = list(map(self._segmenter.normalize_line, texts))
        results = self._translate_lines(texts, 1, {}, with_alignments=False)
        rows = zip(texts, results, strict=True)
        return [(text, best.text, best.likelihood) for text, (best, *_) in rows]

    def translate_segments(
        self, segments: Iterable[Segment], **search_options: Any
    ) -> list[Segment]:
        """Return the best translation of each of `segments`.

        A translation has each inline code of its source exactly once, and its pairs do not
        overlap. A code may move into or out of a pair; `has_same_nesting` detects that for pairs.
        """
        results = self.translate_segments_in_detail(segments, confidence=False, **search_options)
        return [each for each, _ in results]

    def translate_segments_in_detail(
        self, segments: Iterable[Segment], *, confidence: bool = True, **search_options: Any
    ) -> list[tuple[Segment, float]]:
        """Like `translate_segments`, but pair each translation with its confidence, or NaN."""
        lines, codes_by_line = [], []
        for number, segment in enumerate(segments, 1):
            text = self._segmenter.normalize_line(_sanitize_line(segment.text, number))
            lines.append(text.replace(CODE_MARKER, CODE_SLOT))
            codes_by_line.append(_compute_code_offsets(Segment(text, segment.inline_codes)))
        results = self._translate_lines(lines, 1, search_options, False, codes_by_line)
        translations = [best for best, *_ in results]
        _log_truncation([translation.is_truncated for translation in translations], "Segment", 1)
        estimate = partial(self._estimate_confidence, confidence)
        return [
            (_create_segment(each, codes), estimate(line, each))
            for line, each, codes in zip(lines, translations, codes_by_line, strict=True)
        ]

    def _estimate_confidence(
        self, is_requested: bool, line: str, translation: Translation
    ) -> float:
        if not is_requested:
            return math.nan
        text, likelihood = translation.text, translation.likelihood
        return compute_confidence(line, text, likelihood, self.model.calibration)

    def _translate_lines(
        self,
        lines: list[str],
        first_line: int,
        search_options: dict[str, Any],
        with_alignments: bool,
        codes_by_line: Sequence[dict[int, InlineCode]] = (),
    ) -> list[list[Translation]]:
        if self.model.cards_by_direction:
            raise UserError(
                f"The model has several directions: {', '.join(map(str, self.directions))}. "
                "Select one with Translator.with_direction(source_lang, target_lang)."
            )
        config = _apply_search_options(self.search, search_options)
        first_index = first_line - 1
        if config.temperature and "seed" not in search_options:
            with self._sampling_lock:
                first_index = self._sampled_line_count
                self._sampled_line_count += len(lines)
        translator = SentenceTranslator(
            self.model, self._segmenter, self._term_enforcer, self.memory, config, with_alignments
        )

        def split_line(index: int) -> list[SourceSentence]:
            codes = codes_by_line[index] if codes_by_line else None
            sentences = self._segmenter.split_line(lines[index], codes)
            return skip_stored_sentences(self.memory, lines[index], sentences)

        def translate_chunk(chunk: Chunk) -> list[list[Translation]]:
            texts, sentences_by_line = [lines[index] for index in chunk], list(chunk.values())
            keys: list[SampleKey] = [(first_index + index,) for index in chunk]
            return translator.translate_lines(texts, sentences_by_line, keys)

        return run_pipeline(lines, split_line, translate_chunk, config.batch_size)


def warn_if_truncated(results: list[list[Candidate]], first_line: int = 1) -> None:
    """Log a warning if a best candidate reached the length limit. `first_line` numbers them."""
    _log_truncation([best.cut for best, *_ in results], "Line", first_line)


def _log_truncation(is_truncated: Sequence[bool], unit: str, first_number: int) -> None:
    if numbers := [number for number, flag in enumerate(is_truncated, first_number) if flag]:
        others = f" and {len(numbers) - 1} more" if numbers[1:] else ""
        log.warning(
            "%s %d%s: the translation was truncated at the length limit.", unit, numbers[0], others
        )


def _compute_code_offsets(segment: Segment) -> dict[int, InlineCode]:
    """Return the inline codes by their offset in the line, where each occupies a `CODE_SLOT`."""
    ends = accumulate(len(text) + len(CODE_SLOT) for text in segment.text.split(CODE_MARKER))
    return {
        end - len(CODE_SLOT): code for end, code in zip(ends, segment.inline_codes, strict=False)
    }


def _create_segment(translation: Translation, codes_by_offset: dict[int, InlineCode]) -> Segment:
    offsets = (offset for copied in translation.copied_ranges for offset in range(*copied))
    codes = tuple(codes_by_offset[offset] for offset in offsets if offset in codes_by_offset)
    return Segment(translation.text.replace(CODE_SLOT, CODE_MARKER), codes)


def _sanitize_line(line: str, line_number: int) -> str:
    """Validate `line`, and replace line separators other than LF and CRLF with spaces."""
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"Line {line_number} has {len(line):,} characters, and the limit is "
            f"{MAX_LINE_CHARACTERS:,}. Split it into paragraphs."
        )
    if line.isprintable():
        return line
    if surrogate := SURROGATE.search(line):
        raise UserError(
            f"Line {line_number} is not valid Unicode: it has the surrogate "
            f"U+{ord(surrogate[0]):04X}. Encode the text as UTF-8."
        )
    return _OTHER_LINE_SEPARATOR.sub(" ", line)


def _apply_search_options(config: SearchConfig, options: dict[str, Any]) -> SearchConfig:
    for name in options.keys() - set(SearchConfig.__struct_fields__):
        raise UserError(
            f"{name} is not a search option. "
            f"Use one of: {', '.join(SearchConfig.__struct_fields__)}."
        )
    config = config.with_options(options) if options else config
    if config.n_best > config.beam and not config.temperature:
        n_best_flag, beam_flag = format_flag("n_best"), format_flag("beam")
        raise UserError(
            f"{n_best_flag} {config.n_best} exceeds {beam_flag} {config.beam}. "
            f"Increase {beam_flag} or decrease {n_best_flag}."
        )
    return config
