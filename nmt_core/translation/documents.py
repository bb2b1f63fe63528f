"""Translates whole documents: selects the direction, reuses memory, and counts the entries."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple, cast

from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.fileio.reading import MAX_LINE_CHARACTERS
from nmt_core.formats.documents import (
    BilingualDocument,
    DocumentFormat,
    DocumentSource,
    parse_document,
    select_format,
    translate_by_format,
)
from nmt_core.formats.languages import format_language_tag
from nmt_core.formats.messages import is_valid_translation
from nmt_core.formats.registry import FORMATS, FileFormat, load_document_parser
from nmt_core.formats.text_document import TEXT_FORMAT, TEXT_SUFFIX, TextDocument
from nmt_core.text.directions import Direction, match_directions, select_direction
from nmt_core.text.inline_codes import Segment, has_same_nesting
from nmt_core.translation.memory import TranslationMemory
from nmt_core.translation.translator import Translator


class TranslatedDocument(NamedTuple):
    """The result of `translate_document`. The counts are of entries that had no translation."""

    content: bytes
    reused_count: int  # from the memory or the catalog itself
    translated_count: int
    skipped_count: int  # left empty because of `min_confidence`


class ParsedDocument(NamedTuple):
    """A document that is ready for `translate_documents`."""

    translator: Translator  # for the direction of the document
    format_name: str
    document: DocumentFormat
    segments: list[Segment]


def translate_document(
    translator: Translator,
    document: bytes | str | os.PathLike[str],
    format: str | None = None,
    *,
    name: str | None = None,
    encoding: str | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    min_confidence: float = 0.0,
) -> TranslatedDocument:
    """Translate a document, or fill the empty entries of a catalog. No file is written.

    Args:
        translator: Supplies the model, the glossary, the memory and the search options.
        document: The content, or the path of a plain or compressed file.
        format: A name that `--format` accepts. None selects it by the suffix of the file name.
        name: The file name of `document` if that is bytes. It is never opened.
        encoding: Overrides the encoding that the document declares.
        source_lang: With `target_lang`, selects the direction of the model. By default, the
            languages that a catalog declares select it.
        target_lang: See `source_lang`.
        min_confidence: A catalog entry whose translation has a lower confidence stays empty.

    Raises:
        UserError: If the document is invalid, or in languages that the model lacks.
    """
    if isinstance(document, bytes):
        raise_user_error_if(
            not (format or name), "document is bytes, which have no suffix. Pass format or name."
        )
        format_name = select_document_format(PurePath(name or ""), format)
        source = DocumentSource(document, Path(name or "The document"), encoding)
    else:
        format_name = select_document_format(Path(document), format)
        source = DocumentSource.from_path(Path(document), encoding)
    check_min_confidence(min_confidence, is_catalog(format_name), str(source.path))
    parsed = open_document(translator, source, format_name, Direction(source_lang, target_lang))
    [result] = translate_documents([parsed], min_confidence)
    if isinstance(result, UserError):
        raise result
    return result


def select_document_format(path: PurePath, format_name: str | None = None) -> str:
    """Like `select_format`, but also accept `TEXT_FORMAT` and `TEXT_SUFFIX`."""
    is_text = format_name == TEXT_FORMAT if format_name else path.suffix.lower() == TEXT_SUFFIX
    return TEXT_FORMAT if is_text else select_format(path, format_name)


def is_catalog(format_name: str) -> bool:
    """Return whether documents of this format keep their source text when they are translated."""
    return _get_format(format_name).is_bilingual


def check_min_confidence(min_confidence: float, has_catalog: bool, input_name: str) -> None:
    raise_user_error_if(
        not 0 <= min_confidence <= 1,
        f"--min-confidence must be between 0 and 1, got {min_confidence}.",
    )
    raise_user_error_if(
        min_confidence and not has_catalog,
        f"--min-confidence leaves entries of a PO, XLIFF or Qt catalog empty, but {input_name} "
        "is in another format. Remove it.",
    )


def open_document(
    translator: Translator, source: DocumentSource, format_name: str, requested: Direction
) -> ParsedDocument:
    """Parse `source` for the direction that `requested` and its declared languages select."""
    model = translator.model
    if not any(requested) and not model.cards_by_direction:
        requested = Direction(model.source_lang, model.target_lang)
    directions = match_directions(translator.directions, requested)
    if len(directions) > 1 and is_catalog(format_name):
        pairs = load_document_parser(format_name)(source).get_languages()
        declared = [Direction(*pair) for pair in pairs]
        supported = [pair for pair in declared if match_directions(directions, pair)]
        # If nothing is left to translate, any direction serves.
        choice = (supported or declared or directions)[0]
        translator = translator.with_direction(*select_direction(directions, choice))
    else:
        translator = translator.with_direction(*requested)
    languages = (
        translator.model.source_lang or requested.source_lang,
        translator.model.target_lang or requested.target_lang,
    )
    document = parse_source(source._replace(model_languages=languages), format_name)
    segments = document.extract_segments()
    raise_user_error_if(
        any(len(segment.text) > MAX_LINE_CHARACTERS for segment in segments),
        f"{source.path} has a segment of more than {MAX_LINE_CHARACTERS:,} characters. "
        "Split it into paragraphs.",
    )
    return ParsedDocument(translator, format_name, document, segments)


def translate_documents(
    documents: Sequence[ParsedDocument], min_confidence: float = 0.0
) -> list[TranslatedDocument | UserError]:
    """Translate `documents`. Those of one format and direction share batches.

    The result for a document that cannot hold its translations is the error.
    """
    matches = list(map(_find_matches, documents))
    sources: dict[tuple[Translator, str], dict[Segment, None]] = defaultdict(dict)
    for parsed, own_matches in zip(documents, matches, strict=True):
        remaining = (segment for segment in parsed.segments if segment not in own_matches)
        sources[parsed.translator, parsed.format_name] |= dict.fromkeys(remaining)
    translations = {
        key: _translate_segments(*key, list(segments), min_confidence)
        for key, segments in sources.items()
    }
    return [
        _merge_document(parsed, own_matches, translations[parsed.translator, parsed.format_name])
        for parsed, own_matches in zip(documents, matches, strict=True)
    ]


def _get_format(format_name: str) -> FileFormat:
    return FileFormat((TEXT_SUFFIX,)) if format_name == TEXT_FORMAT else FORMATS[format_name]


def parse_source(source: DocumentSource, format_name: str) -> DocumentFormat:
    """Like `parse_document`, but also accept `TEXT_FORMAT`."""
    is_text = format_name == TEXT_FORMAT
    return TextDocument(source) if is_text else parse_document(source, format_name)


def _find_matches(parsed: ParsedDocument) -> dict[Segment, Segment]:
    """Return the valid memory match of each segment that has one. A catalog's own come first."""
    model, memories = parsed.translator.model, [parsed.translator.memory]
    if parsed.segments and is_catalog(parsed.format_name):
        pairs = cast("BilingualDocument", parsed.document).list_translations()
        texts = ((s.text, t.text) for s, t in pairs if not (s.inline_codes or t.inline_codes))
        memories.insert(0, TranslationMemory(texts, (model.source_lang, model.target_lang)))
    has_messages = _get_format(parsed.format_name).has_messages
    matches: dict[Segment, Segment] = {}
    for memory in filter(None, memories):
        for segment in set(parsed.segments) - matches.keys():
            if (match := memory.find_segment(segment)) and _is_valid(segment, match, has_messages):
                matches[segment] = match
    return matches


def _is_valid(source: Segment, match: Segment, has_messages: bool) -> bool:
    if not has_messages:
        return has_same_nesting(source.inline_codes, match.inline_codes)
    # A stored translation may be wrapped differently from its source.
    source, match = (Segment(s.text.replace("\n", " "), s.inline_codes) for s in (source, match))
    return is_valid_translation(source, match)


def _translate_segments(
    translator: Translator, format_name: str, segments: list[Segment], min_confidence: float
) -> dict[Segment, Segment]:
    """Return the translation of each of `segments`, except those below `min_confidence`."""
    if format_name == TEXT_FORMAT:
        return dict(zip(segments, translator.translate_segments(segments), strict=True))
    language = format_language_tag(translator.model.target_lang)
    if not (min_confidence and is_catalog(format_name)):
        translations = translate_by_format(
            segments, format_name, translator.translate_segments, language
        )
        return dict(zip(segments, translations, strict=True))

    results: dict[Segment, tuple[Segment, float]] = {}
    confidences: list[float] = []

    def translate_once(parts: list[Segment]) -> list[Segment]:
        if new_parts := [part for part in parts if part not in results]:
            new_results = translator.translate_segments_in_detail(new_parts)
            results.update(zip(new_parts, new_results, strict=True))
        confidences.extend(results[part][1] for part in parts)
        return [results[part][0] for part in parts]

    # The first pass fills `results` in batches. The second finds the lines of each segment.
    translate_by_format(segments, format_name, translate_once)
    accepted = {}
    for segment in segments:
        confidences.clear()
        [translation] = translate_by_format([segment], format_name, translate_once, language)
        if min(confidences, default=1.0) >= min_confidence:
            accepted[segment] = translation
    return accepted


def _merge_document(
    parsed: ParsedDocument, matches: dict[Segment, Segment], translations: dict[Segment, Segment]
) -> TranslatedDocument | UserError:
    # A PO entry has a segment for each plural form, and is filled or skipped as a whole.
    count_segments = getattr(parsed.document, "count_entry_segments", None)
    remaining = iter(parsed.segments)
    counts: Counter[str] = Counter()
    results: list[Segment | None] = []
    for size in count_segments() if count_segments else [1] * len(parsed.segments):
        entry = list(islice(remaining, size))
        targets = [matches.get(segment) or translations.get(segment) for segment in entry]
        is_reused = all(segment in matches for segment in entry)
        counts["reused" if is_reused else "translated" if all(targets) else "skipped"] += 1
        results += targets
    try:
        content = parsed.document.merge_translations(results)
    except UserError as error:
        return error
    return TranslatedDocument(content, counts["reused"], counts["translated"], counts["skipped"])
