"""Matches the languages that a file declares against the options and the model."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from nmt_core.config.options import ReadingConfig
from nmt_core.errors import UserError
from nmt_core.text.language_codes import LanguageCode
from nmt_core.text.number_formatting import load_locale

type LanguagePair = tuple[str | None, str | None]  # source and target; None if undeclared

UNDETERMINED_LANGUAGE = "und"


@lru_cache(maxsize=1024)
def normalize_code(code: str) -> str:
    """Return the standard spelling of `code`: `pt-BR` for `PT_br`."""
    return str(LanguageCode.parse(code))


def matches_language(requested_code: str | None, code: str | None) -> bool:
    """Return whether both are given, and `code` is `requested_code` or a variety of it."""
    if not requested_code or not code:
        return False
    return LanguageCode.parse(requested_code).covers(LanguageCode.parse(code))


def select_languages(path: Path, codes: Sequence[str], config: ReadingConfig) -> tuple[str, str]:
    """Return the source and the target among `codes`, which lists the file's own source first."""
    summary = f"{path} has the languages {', '.join(codes)}"
    source, target = (
        requested_code and _find_language(requested_code, codes, summary)
        for requested_code in (config.source_lang, config.target_lang)
    )
    other_codes = [code for code in codes if code not in (source, target)]
    if len(codes) == 2:
        source, target = source or other_codes.pop(0), target or other_codes.pop(0)
    if not source or not target or source == target:
        raise UserError(f"{summary}. Choose two with --source-lang and --target-lang.")
    return source, target


def complete_languages(declared: LanguagePair, config: ReadingConfig) -> tuple[str, str]:
    """Return two distinct codes for a bilingual file, taking undeclared ones from `config`."""
    source, target = (code and normalize_code(code) for code in declared)
    requested = [config.source_lang, config.target_lang]
    if target == source:
        target = None
    if matches_language(requested[0], target) or matches_language(requested[1], source):
        requested.reverse()
    source = source or normalize_code(requested[0] or "en")
    target = target or normalize_code(requested[1] or UNDETERMINED_LANGUAGE)
    return (UNDETERMINED_LANGUAGE if source == target else source), target


def format_language_tag(code: str | None) -> str | None:
    """Return `code` as a BCP 47 tag (`fr` for `French`), or None if it is not a language."""
    if not code or not (language := LanguageCode.parse(code).resolve_language()):
        return None
    tag = normalize_code(code)
    return tag if re.fullmatch("[a-z]{2,3}(-[A-Za-z0-9]{1,8})*", tag) else language


@lru_cache(maxsize=1024)
def get_text_direction(code: str | None) -> str | None:
    """Return "ltr" or "rtl" for the language `code`, or None if CLDR lacks it."""
    locale = load_locale(format_language_tag(code))
    return locale.text_direction if locale else None


def find_changed_direction(languages: LanguagePair) -> str | None:
    """Return the text direction of the target language if the source's differs."""
    source_direction, target_direction = map(get_text_direction, languages)
    return None if target_direction == (source_direction or "ltr") else target_direction


@lru_cache(maxsize=1024)
def are_compatible(first: tuple[str | None, ...], second: tuple[str | None, ...]) -> bool:
    """Return False if two tuples of codes are known to differ in a language or a script."""
    return all(
        LanguageCode.parse(one).is_compatible_with(LanguageCode.parse(other))
        for one, other in zip(first, second, strict=True)
        if one and other
    )


def check_languages(path: Path, declared: LanguagePair, model_languages: LanguagePair) -> None:
    """Raise `UserError` if the source or target language of `path` is not the model's."""
    for side, actual, expected in zip(("source", "target"), declared, model_languages, strict=True):
        if not are_compatible((actual,), (expected,)):
            raise UserError(
                f"{path} has the {side} language {actual}, but the model's is {expected}. "
                "Give another --model, or correct the language in the file."
            )


def _find_language(requested_code: str, codes: Sequence[str], summary: str) -> str:
    if normalize_code(requested_code) in codes:
        return normalize_code(requested_code)
    varieties = [code for code in codes if matches_language(requested_code, code)]
    if len(varieties) > 1:
        raise UserError(
            f"{summary}, so {requested_code} is ambiguous. Specify {' or '.join(varieties)}."
        )
    if not varieties:
        raise UserError(
            f"{summary}, but not {requested_code}. "
            "Choose among them with --source-lang and --target-lang."
        )
    return varieties[0]
