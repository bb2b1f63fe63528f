"""Translation memories in TMX 1.1 to 1.4."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from nmt_core.formats.inline_elements import PAIRED_CODES_RULES_VERSION, extract_corpus_text
from nmt_core.formats.languages import UNDETERMINED_LANGUAGE, matches_language, normalize_code
from nmt_core.formats.markup import Element, get_local_name, read_elements
from nmt_core.formats.reading import ReaderItem, ReadOptions, TranslationUnit, extract_pairs

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(path: Path, options: ReadOptions) -> Iterator[ReaderItem]:
    """Yield one pair per <tu>. The default source language is the `srclang` of most units."""
    encoding, version = options.config.encoding, options.rules_version
    is_current = version >= PAIRED_CODES_RULES_VERSION
    header_lang, codes, source_counts = "", dict[str, None](), Counter[str]()
    for element in read_elements(path, encoding, "header", "tu"):
        if get_local_name(element) == "header":
            header_lang = element.get("srclang", "")
        else:
            source_counts[(is_current and element.get("srclang")) or header_lang] += 1
        codes |= dict.fromkeys(map(_get_language, element.iterchildren("{*}tuv")))
    del source_counts["*all*"], source_counts[""]
    source_lang = max(source_counts, key=source_counts.__getitem__, default=None)

    def read_units() -> Iterator[TranslationUnit]:
        for unit in read_elements(path, encoding, "tu"):
            code_numbers: dict[object, int] = {}
            texts: dict[str, str] = {}
            for variant in unit.iterchildren("{*}tuv"):
                for segment in variant.iterchildren("{*}seg"):
                    text = extract_corpus_text(segment, code_numbers, version)
                    texts.setdefault(_get_language(variant), text)
            yield TranslationUnit(texts)

    def is_source(code: str) -> bool:
        return matches_language(source_lang, code) or (
            is_current and matches_language(code, source_lang)
        )

    return extract_pairs(
        path, read_units, options.config, sorted(codes, key=is_source, reverse=True)
    )


def _get_language(variant: Element) -> str:
    return normalize_code(variant.get(_XML_LANG) or variant.get("lang") or UNDETERMINED_LANGUAGE)
