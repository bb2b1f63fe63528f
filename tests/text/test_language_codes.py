import pytest

from nmt_core.text.language_codes import LanguageCode


@pytest.mark.parametrize(
    ("text", "expected", "language"),
    [
        (" PT_br", "pt-BR", "pt"),
        ("zh-hant-hk", "zh-Hant-HK", "zh"),
        ("sr@latin", "sr@latin", "sr"),
    ],
)
def test_parse_normalizes_spelling(text, expected, language):
    code = LanguageCode.parse(text)
    assert (str(code), code.language) == (expected, language)


@pytest.mark.parametrize(
    ("general", "specific", "expected"),
    [("pt", "PT_br", True), ("pt-BR", "pt", False), ("fr", "fra", False), ("", "fr", False)],
)
def test_code_covers_only_its_extensions(general, specific, expected):
    assert LanguageCode.parse(general).covers(LanguageCode.parse(specific)) == expected


@pytest.mark.parametrize(
    ("text", "language", "script"),
    [
        ("French", "fr", None),
        ("fra_CA.UTF-8", "fr", None),
        ("sr@latin", "sr", "Latn"),
        ("zh_TW", "zh", "Hant"),
        ("und-Latn", None, None),
    ],
)
def test_aliases_resolve_to_language_and_script(text, language, script):
    code = LanguageCode.parse(text)
    assert (code.resolve_language(), code.resolve_script()) == (language, script)
