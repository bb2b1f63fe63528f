"""The XML of WMT test sets since 2021: each `<doc>` has a `<src>` and its `<ref>` elements."""

from collections.abc import Iterator
from pathlib import Path

from nmt_core.errors import UserError
from nmt_core.formats.languages import normalize_code
from nmt_core.formats.markup import Element, read_elements
from nmt_core.formats.reading import ReaderItem, ReadOptions, TranslationUnit, extract_pairs


def read_wmt(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Pair each source segment with its first reference. System outputs are ignored."""

    def read_units() -> Iterator[TranslationUnit]:
        has_reference = False
        for document in read_elements(path, options.config.encoding, "doc"):
            has_reference = has_reference or document.find("ref[@lang]//seg") is not None
            yield from _read_document(document, path)
        if not has_reference:
            raise UserError(
                f"{path} is not a WMT test set with references: no <doc> has a <ref> element. "
                "Give the file that includes them, or rename a TMX or XLIFF file to .tmx or .xlf."
            )

    return extract_pairs(path, read_units, options.config)


def _read_document(document: Element, path: Path) -> Iterator[TranslationUnit]:
    texts_by_id: dict[str, dict[str, str]] = {}
    for side in (*document.findall("src[@lang]"), *document.findall("ref[@lang]")):
        language, segments = normalize_code(side.get("lang")), list(side.iter("seg"))
        if len({segment.get("id") for segment in segments}) < len(segments):
            raise UserError(
                f"{path}, line {side.sourceline}: the <seg> elements of this <{side.tag}> do not "
                "have distinct id attributes. Number them."
            )
        for segment in segments:
            texts = texts_by_id.setdefault(segment.get("id"), {})
            texts[language] = texts.get(language) or "".join(segment.itertext()).strip()
    return map(TranslationUnit, texts_by_id.values())
