import json
import shutil

import pytest

from nmt_core.errors import UserError
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH
from nmt_core.server.loading import load_translators

pytestmark = pytest.mark.slow


def copy_model(directory, target_lang):
    """Copy the built-in model under another target language."""
    shutil.copytree(PRETRAINED_MODEL_PATH, directory)
    record = json.loads((directory / "export.json").read_text())
    record["card"]["target_lang"] = target_lang
    (directory / "export.json").write_text(json.dumps(record))
    return directory


@pytest.fixture(scope="module")
def german_model(tmp_path_factory):
    return copy_model(tmp_path_factory.mktemp("models") / "de", "de")


def test_models_add_directions_and_files_apply_to_their_own(german_model, tmp_path):
    (tmp_path / "terms.tsv").write_text("en\tde\ndog\tHund\n")
    (tmp_path / "memory.tsv").write_text("en\tfr\nThank you.\tMille mercis.\n")
    french, german = load_translators(
        [PRETRAINED_MODEL_PATH, german_model, PRETRAINED_MODEL_PATH],
        glossary_paths=[tmp_path / "terms.tsv"],
        memory_paths=[tmp_path / "memory.tsv"],
    )
    assert (french.model.target_lang, german.model.target_lang) == ("fr", "de")
    assert (french.model.path, german.model.path) == (None, german_model)  # An ensemble has none.
    french_texts, german_texts = (
        each.translate(["I see the dog.", "Thank you."]) for each in (french, german)
    )
    assert "Hund" in german_texts[0] and "Hund" not in french_texts[0]
    assert french_texts[1] == "Mille mercis." != german_texts[1]


def test_file_without_languages_is_refused_for_several_directions(german_model, tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tHund\n")
    with pytest.raises(UserError, match=r"--glossary .* names no languages"):
        load_translators([PRETRAINED_MODEL_PATH, german_model], None, [tmp_path / "terms.tsv"])


def test_model_without_languages_is_refused_among_several(tmp_path):
    with pytest.raises(UserError, match="does not record its languages"):
        load_translators([PRETRAINED_MODEL_PATH, copy_model(tmp_path / "model", None)])
