import pytest

from nmt_core.config.options import ReadingConfig
from nmt_core.corpus.readers import open_corpus, resolve_languages
from nmt_core.formats.reading import RULES_VERSION, ReadOptions

PAIRS = ["It is late.\tIl est tard.", "The door is open.\tLa porte est ouverte."]
ATTRIBUTION = "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 & #2"


@pytest.mark.parametrize(
    ("name", "attribution", "options", "rules_version", "expected"),
    [
        ("fra.txt", ATTRIBUTION, {}, RULES_VERSION, ("en", "fr")),
        ("fra.txt", ATTRIBUTION, {"swap": True}, RULES_VERSION, ("fr", "en")),
        ("cmn.txt", ATTRIBUTION, {}, RULES_VERSION, ("en", "zh")),
        ("kab.txt", ATTRIBUTION, {}, RULES_VERSION, ("en", "kab")),
        ("fra.txt", ATTRIBUTION, {"target_lang": "fr-CA"}, RULES_VERSION, ("en", "fr-CA")),
        ("fra.txt", ATTRIBUTION, {}, 2, (None, None)),
        ("fra.txt", "", {}, RULES_VERSION, (None, None)),
        ("dev.txt", ATTRIBUTION, {}, RULES_VERSION, (None, None)),
    ],
)
def test_tatoeba_file_name_gives_its_languages(
    tmp_path, name, attribution, options, rules_version, expected
):
    (tmp_path / name).write_text("".join(f"{pair}{attribution}\n" for pair in PAIRS))
    config = ReadingConfig(**options)
    rows, statistics = open_corpus([tmp_path / name], ReadOptions(config, rules_version))
    assert len(list(rows)) == len(PAIRS)
    assert resolve_languages(statistics, config) == expected
