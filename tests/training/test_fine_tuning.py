"""`--init-from` with runs, exports and the built-in model."""

import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from nmt_core import UserError, train
from nmt_core.artifacts.export_card import create_export_card
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.config.defaults import SMALL_FINE_TUNING_OPTIONS, resolve_fine_tuning_options
from nmt_core.config.options import Config, TextConfig, TrainingConfig
from nmt_core.evaluation.overlap import count_overlap
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH, find_model, resolve_model_name
from nmt_core.model import Seq2Seq
from nmt_core.text.vocabulary import learn_tokenizers
from nmt_core.training.base_model import open_base_model
from nmt_core.training.initialization import EXCLUDED_TOKEN_BIAS, extend_vocabulary
from tests.helpers import read_logged_values


@pytest.fixture(scope="module")
def pairs(tiny_corpus):
    lines = tiny_corpus.read_text().splitlines()[:150]
    return [tuple(line.split("\t")[:2]) for line in lines]


def test_export_is_fine_tuned_with_a_larger_vocabulary(train_quickly, tiny_run, pairs, tmp_path):
    base = open_base_model(shutil.copytree(tiny_run / "export", tmp_path / "export"))
    pairs = [(f"{source} zygomatic", f"{target} zygomatique") for source, target in pairs]
    size = base.tokenizers.target.size
    options = {"hidden_size": 64, "encoder_layers": 2, "decoder_layers": 2, "bidirectional": True}
    options |= {"vocabulary_size": size + 10, "max_steps": 10}
    out = train_quickly(tmp_path / "run", pairs, init_from=base.path, **options).run
    assert RunDirectory(out).load_tokenizers().target.size > size
    assert read_logged_values(out, "dev_chrf")[-1][1] > 50
    overlap = count_overlap(out, pairs)
    assert overlap.pair_count > 100 and overlap.unchecked_models == [base.path]


def test_built_in_model_is_selected_by_name_with_fine_tuning_defaults(pairs, unstarted_run):
    train(pairs, unstarted_run.path, init_from="en-fr")
    record, base = unstarted_run.read_record(), open_base_model(PRETRAINED_MODEL_PATH)
    assert record.config.model == base.config.model
    assert record.config.get_options().items() >= SMALL_FINE_TUNING_OPTIONS.items()
    card = create_export_card(unstarted_run)
    assert (card.source_lang, card.target_lang) == ("en", "fr")
    assert card.tokenizers_checksum == base.card.tokenizers_checksum
    base_words = base.card.orthography.known_words
    assert set((card.orthography.known_words or "").split()) >= set((base_words or "").split())


def test_existing_path_hides_built_in_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_model("en-fr") == PRETRAINED_MODEL_PATH
    with pytest.raises(UserError, match=r"does not exist.* or en-fr for the built-in model"):
        open_base_model(resolve_model_name("./en-fr"))
    (tmp_path / "en-fr").mkdir()
    with pytest.raises(UserError, match="is not a run directory or an export") as error:
        open_base_model(resolve_model_name("en-fr"))
    assert str(PRETRAINED_MODEL_PATH) in str(error.value)


@pytest.mark.parametrize(
    ("suffixes", "options", "message"),
    [
        ("fr en", {}, "read from fr to en.*--swap"),
        ("en de", {}, "read from en to de"),
        ("one two", {"source_lang": "fr"}, "from fr to fr"),
        ("fr en", {"swap": True}, None),
        ("fr en", {"source_lang": "fr", "target_lang": "en"}, None),
        ("one two", {"target_lang": "de"}, None),
    ],
)
def test_other_languages_must_be_named(pairs, unstarted_run, tmp_path, suffixes, options, message):
    paths = [tmp_path / f"corpus.{suffix}" for suffix in suffixes.split()]
    for path, lines in zip(paths, zip(*pairs, strict=True), strict=True):
        path.write_text("\n".join(lines))
    if message:
        with pytest.raises(UserError, match=message):
            train(paths, unstarted_run.path, init_from="en-fr", **options)
        assert not unstarted_run.path.exists()
    else:
        train(paths, unstarted_run.path, init_from="en-fr", **options)
        assert unstarted_run.read_record().card.target_lang == options.get("target_lang", "fr")


def test_resume_before_first_checkpoint_needs_the_same_base(
    tiny_run, pairs, unstarted_run, tmp_path
):
    base = shutil.copytree(tiny_run / "export", tmp_path / "base")
    train(pairs, unstarted_run.path, init_from=base)
    moved = base.rename(tmp_path / "moved")
    base.symlink_to(PRETRAINED_MODEL_PATH)
    with pytest.raises(UserError, match="has no checkpoint yet"):
        train(pairs, unstarted_run.path, init_from=base)
    train(pairs, unstarted_run.path, init_from=moved)
    assert unstarted_run.read_record().init_from == str(moved)


def test_resume_finds_built_in_model_of_another_installation(pairs, unstarted_run):
    train(pairs, unstarted_run.path, init_from="en-fr")
    record = unstarted_run.read_record()
    unstarted_run.write_record(replace(record, init_from="/missing/pretrained/en-fr"))
    train(out=unstarted_run.path)
    assert unstarted_run.read_record() == record


def test_fine_tuning_defaults_follow_corpus_and_dev_set():
    base = TrainingConfig(learning_rate=0.004)
    assert resolve_fine_tuning_options(base, 10**7, 20_000, False, {}) == {"learning_rate": 0.002}
    options = resolve_fine_tuning_options(base, 400_000, 40_000, False, {"dropout": 0})
    assert options["validate_every"] == 400 and "dropout" not in options
    assert resolve_fine_tuning_options(base, 400_000, 40_000, True, {})["validate_every"] == 1600


ONE_HOT_OPTIONS = {"embedding_size": 0, "tie_embeddings": False, "residual": False}


@pytest.mark.parametrize("options", [{}, ONE_HOT_OPTIONS | {"input_feeding": True}])
def test_new_subword_starts_from_mean_of_its_pieces(options):
    text = TextConfig(joint_vocabulary=False)
    base = learn_tokenizers(["a b c"] * 9, ["w x y z"] * 9, text)
    text = replace(text, vocabulary_size=400)
    extended = learn_tokenizers(["cabc"] * 9, ["zyx"] * 9, text, known=base)
    options = {"hidden_size": 8, "embedding_size": 8} | options
    config = Config(text=text).with_options(options)
    base_model, model = (Seq2Seq(config, s.size, t.size) for s, t, _ in (base, extended))
    base_weights = {key: weight.numpy() for key, weight in base_model.get_weights().items()}
    weights = extend_vocabulary(base_weights, base, model, extended)
    assert (weights.pop("decoder/bias")[base.target.size :] == EXCLUDED_TOKEN_BIAS).all()
    grown_keys = [key for key in weights if weights[key].shape != base_weights[key].shape]
    assert len(grown_keys) >= 2
    for key in grown_keys:
        side = int(key.startswith("decoder/"))
        old_tokens, tokens = base[side].tokens, extended[side].tokens
        new_ids = range(len(old_tokens), len(tokens))
        np.testing.assert_equal(np.delete(weights[key], new_ids, 0), base_weights[key])
        assert {tokens[id_][0] == "▁" for id_ in new_ids} == {True, False}
        for id_ in new_ids:
            pieces = re.findall("▁?.", tokens[id_])
            expected = base_weights[key][list(map(old_tokens.index, pieces))].mean(0)
            np.testing.assert_allclose(weights[key][id_], expected)
