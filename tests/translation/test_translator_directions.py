import numpy as np
import pytest

from nmt_core import Translator, UserError
from nmt_core.config.options import SearchConfig
from nmt_core.translation.tagged_search import search_in_direction
from tests.number_words import unpack_stored_run
from tests.translation.doubles import make_scripted_translator


@pytest.fixture(scope="module")
def export_path(tmp_path_factory):
    return unpack_stored_run(3, tmp_path_factory.mktemp("stored")) / "export"


@pytest.fixture(scope="module")
def translator(export_path):
    return Translator.load(export_path, beam=2)


def test_ordinary_model_has_one_direction():
    translator = make_scripted_translator()
    assert translator.directions == [("en", "fr")]
    assert translator.with_direction() is translator.with_direction("en-US", "fr") is translator
    with pytest.raises(UserError, match=r"no direction from fr\. .*: en to fr"):
        translator.with_direction("fr")


def test_several_directions_require_a_selection(translator):
    with pytest.raises(UserError, match=r"en to fr, fr to en, .*with_direction"):
        translator.translate("one two three")


def test_selected_translator_shares_the_engine_and_the_options(translator):
    german = translator.with_direction(None, "de")
    assert german is translator.with_direction("fr").with_direction("en", "deu")
    assert german.model.engine is translator.model.engine
    assert (german.directions, german.search.beam) == (translator.directions, 2)
    assert (german.model.source_lang, german.model.target_lang) == ("en", "deu")


def test_each_direction_has_its_own_text_rules_and_calibration(translator):
    models = [translator.with_direction(*direction).model for direction in translator.directions]
    assert [model.orthography.capitalizes_sentences for model in models] == [0, 0, 0, 1]
    assert len({model.calibration.content_ratio for model in models}) == len(models)
    assert translator.with_direction("deu").translate("eins zwei drei") == ["one two three"]


def test_typed_tag_does_not_select_a_direction(translator):
    [text] = translator.with_direction("en", "fr").translate("<tag:en:deu> one two three")
    assert "deux" in text


def test_sampling_never_generates_a_tag(translator):
    model = translator.with_direction("en", "fr").model
    config = SearchConfig(temperature=1000, n_best=100)  # nearly uniform over allowed tokens
    [samples] = search_in_direction(model, model.tokenizers.source.encode(["one two"]), config)
    generated = {token_id for sample in samples for token_id in sample.ids}
    assert len(generated) > 50
    assert generated.isdisjoint(model.tokenizers.source.tag_ids.values())


def test_attention_has_no_column_for_the_tag(translator):
    [[best]] = translator.with_direction("en", "fr").translate_in_detail("one two three")
    [(source, target, weights)] = best.maps
    assert "".join(source).replace("▁", " ").strip() == "one two three"
    assert np.shape(weights) == (len(target), len(source))
    assert np.sum(weights, 1) == pytest.approx(1, abs=0.01)


def test_glossary_file_applies_to_the_directions_that_it_names(export_path, tmp_path):
    (path := tmp_path / "terms.tsv").write_text("en\tfr\ntwo\tpaire\n")
    translator = Translator.load(export_path, glossary=path)
    assert "paire" in translator.with_direction("en", "fr").translate("one two three")[0]
    assert translator.with_direction("en", "deu").translate("one two three") == ["Eins zwei drei."]
    path.write_text("es\tit\ndos\tdue\n")
    with pytest.raises(UserError, match="languages es, it"):
        Translator.load(export_path, glossary=path).with_direction("en", "fr")
