"""Translates the queries of the API, within the request limits."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from starlette.exceptions import HTTPException

from nmt_core.errors import UserError, raise_user_error_if
from nmt_core.formats.documents import DocumentSource
from nmt_core.formats.registry import DOCUMENT_SUFFIXES
from nmt_core.formats.text_document import TEXT_SUFFIX
from nmt_core.server import limits
from nmt_core.server.batching import is_short_request
from nmt_core.server.detection import Detection, detect_language
from nmt_core.server.directions import DirectionTable, ServedDirection, detect_direction
from nmt_core.server.parsing import DetectionQuery, FileQuery, TranslationQuery, Upload
from nmt_core.server.responses import Columns, describe_candidates
from nmt_core.server.scheduling import run_job
from nmt_core.translation.documents import (
    ParsedDocument,
    open_document,
    parse_source,
    select_document_format,
    translate_documents,
)

FILE_SUFFIXES = sorted({TEXT_SUFFIX, *DOCUMENT_SUFFIXES})


class TranslationService:
    """Cancelling a method cancels its translation. Use an instance only on the event loop."""

    def __init__(self, directions: DirectionTable) -> None:
        self._directions = directions
        # Separate limits keep long requests and files from displacing short requests.
        self._short_limit = limits.ConcurrencyLimit(limits.MAX_SHORT_REQUESTS, "requests")
        self._long_limit = limits.ConcurrencyLimit(limits.MAX_LONG_REQUESTS, "long requests")
        self._file_limit = limits.ConcurrencyLimit(limits.MAX_FILE_REQUESTS, "file translations")

    async def detect_language(self, query: DetectionQuery) -> Detection:
        with self._admit_texts(query.texts):
            codes = self._directions.language_codes
            return await run_job(partial(detect_language, query.texts, codes))

    async def translate_texts(self, query: TranslationQuery) -> dict[str, Any]:
        """Return the response body. If `query.q` is a list, so is each field."""
        direction, *others = self._directions.find_directions(query.source, query.target)
        detection = Detection(direction.source, confidence=0)
        with self._admit_texts(query.texts):
            if others:
                detect = partial(detect_direction, [direction, *others], query.texts)
                direction, detection = await run_job(detect)
            if query.format == "html":
                columns = await run_job(partial(_translate_html, query, direction))
            else:
                columns = await _translate_plain_text(query, direction)
        if query.source == "auto":
            columns["detectedLanguage"] = [detection._asdict()] * len(query.texts)
        is_list = isinstance(query.q, list)
        return {name: items if is_list else items[0] for name, items in columns.items()}

    async def translate_file(self, query: FileQuery) -> Upload:
        """Return the translated file, with the target language in its name: `notes_fr.md`."""
        candidates = self._directions.find_directions(query.source, query.target)
        with self._file_limit.admit_request():
            return await run_job(partial(_translate_upload, query.file, candidates))

    def _admit_texts(self, texts: list[str]) -> AbstractContextManager[None]:
        if len(texts) > limits.MAX_TEXTS or sum(map(len, texts)) > limits.MAX_CHARACTERS:
            raise HTTPException(
                413,
                f"q exceeds the maximum of {limits.MAX_CHARACTERS:,} characters in "
                f"{limits.MAX_TEXTS:,} texts. Split it into several requests.",
            )
        return (self._short_limit if is_short_request(texts) else self._long_limit).admit_request()


async def _translate_plain_text(query: TranslationQuery, direction: ServedDirection) -> Columns:
    # The rest of the beam replaces the alternatives that are dropped as duplicates.
    n_best = direction.translator.search.beam if query.alternatives else 1
    results = await direction.batcher.translate(query.texts, n_best, bool(query.attention))
    describe = partial(describe_candidates, query, results)
    return await run_job(describe) if query.attention else describe()


def _translate_html(query: TranslationQuery, direction: ServedDirection) -> Columns:
    """As in LibreTranslate, HTML has no alternatives."""
    sources = [DocumentSource(text.encode(), Path("q"), "utf-8") for text in query.texts]
    documents = [
        open_document(direction.translator, source, "html", direction.languages)
        for source in sources
    ]
    columns: Columns = {"translatedText": list(map(bytes.decode, _translate_contents(documents)))}
    if query.alternatives:
        columns["alternatives"] = [[]] * len(query.texts)
    return columns


def _translate_upload(upload: Upload, candidates: list[ServedDirection]) -> Upload:
    # Some clients send a path, with either separator.
    path = PureWindowsPath(PureWindowsPath("".join(filter(str.isprintable, upload.name))).name)
    raise_user_error_if(
        path.suffix.lower() not in FILE_SUFFIXES,
        f"The file {path.name!r} has an unsupported format. "
        f"Upload one of: {' '.join(FILE_SUFFIXES)}.",
    )
    if len(upload.content) > limits.MAX_FILE_BYTES:
        raise HTTPException(413, f"{path} exceeds {limits.MAX_FILE_BYTES:,} bytes. Split it.")
    source = DocumentSource(upload.content, Path(path), limit_factor=limits.UPLOAD_LIMIT_FACTOR)
    format_name, direction = select_document_format(path), candidates[0]
    if candidates[1:]:
        texts = [each.text for each in parse_source(source, format_name).extract_segments()]
        direction, _ = detect_direction(candidates, texts)
    parsed = open_document(direction.translator, source, format_name, direction.languages)
    character_count = sum(len(segment.text) for segment in parsed.segments)
    if character_count > limits.MAX_FILE_CHARACTERS:
        raise HTTPException(
            413,
            f"{path} has {character_count:,} characters to translate, and the limit is "
            f"{limits.MAX_FILE_CHARACTERS:,}. Split it, or use nmt translate.",
        )
    [content] = _translate_contents([parsed])
    return Upload(f"{path.stem}_{direction.target}{path.suffix}", content)


def _translate_contents(documents: list[ParsedDocument]) -> Iterator[bytes]:
    for result in translate_documents(documents):
        if isinstance(result, UserError):
            raise result
        yield result.content
