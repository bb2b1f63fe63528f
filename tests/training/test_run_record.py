"""The versions, defaults and limits in `run.json` and `--help`."""

import json
import platform
import re
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from nmt_core import Translator, train
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from nmt_core.cli.prepare import DEFAULT_TEST_SIZE
from nmt_core.config.defaults import resolve_auto_options
from nmt_core.config.options import Config, LimitsConfig, format_flag

ROOT = Path(__file__).parents[2]


def read_help_defaults(command, capsys):
    """Return the text of each flag's `(default: ...)`."""
    with pytest.raises(SystemExit):
        main([command, "--help"])
    entries = (" ".join(entry.split()) for entry in capsys.readouterr().out.split("\n  -")[1:])
    matches = (re.match(r"(-[\w-]+).*?\(default: (.*?)\)", entry) for entry in entries)
    return {f"-{match[1]}": match[2] for match in matches if match}


def test_train_help_shows_auto_or_the_value_that_a_run_stores(tiny_corpus, unstarted_run, capsys):
    train(tiny_corpus, unstarted_run.path)
    derived = {format_flag(name) for name in resolve_auto_options(0, False, {})}
    stored = {
        format_flag(name): value
        for name, value in unstarted_run.read_record().config.get_options().items()
    }
    shown = read_help_defaults("train", capsys)
    assert {name for name, text in shown.items() if text == "auto"} >= derived
    assert (
        shown.pop("--test-size")
        == f"{DEFAULT_TEST_SIZE} in prepare, {stored['--test-size']} in train"
    )
    fixed = shown.keys() & stored.keys() - derived
    assert {name: shown[name] for name in fixed} == {name: str(stored[name]) for name in fixed}
    assert shown["--polish"] == "0.06" and shown["--clip-norm"] == "0.0"


@pytest.mark.parametrize("command", ["translate", "serve"])
def test_beam_defaults_to_auto(command, capsys):
    assert read_help_defaults(command, capsys)["--beam"] == "auto"


def test_auto_overrides_a_recipe(tiny_corpus, unstarted_run):
    flags = ["--recipe", "reference", "--batch-tokens", "auto", "--max-pairs", "200"]
    main(["train", str(tiny_corpus), "--out", str(unstarted_run.path), *flags])
    config = unstarted_run.read_record().config
    assert (config.training.batch_tokens, config.model.hidden_size) == (1024, 256)


@pytest.mark.parametrize(
    ("target_tokens", "on_gpu", "explicit_options", "expected"),
    [
        (50_000, False, {}, {"hidden_size": 128, "batch_tokens": 1024, "weight_decay": 0.5}),
        (10**9, True, {}, {"hidden_size": 1024, "encoder_layers": 4, "validate_every": 8000}),
        (10**8, True, {}, {"batch_tokens": 16384}),
        (10**8, False, {}, {"batch_tokens": 2048}),
        (500_000, False, {}, {"validate_every": 600}),
        (10**9, False, {}, {"hidden_size": 256, "encoder_layers": 2, "dropout": 0.1}),
        (50_000, False, {"embedding_size": 64}, {"hidden_size": 64}),
    ],
)
def test_auto_options_follow_corpus_and_device(target_tokens, on_gpu, explicit_options, expected):
    auto_options = resolve_auto_options(target_tokens, on_gpu, explicit_options)
    assert auto_options.items() >= expected.items()
    sections = msgspec.structs.astuple(Config())
    declared = {name for section in sections for name in section.get_auto_options()}
    assert set(auto_options) == declared - set(explicit_options)


def test_record_without_newer_keys_opens_with_their_features_disabled(tmp_path):
    shutil.unpack_archive(ROOT / "tests/formats/version-1.zip", tmp_path)
    record = RunDirectory(tmp_path / "run").read_record()
    assert record.config.training.polish == 0 < Config().training.polish
    assert record.config.training.augmentation == 0 < Config().training.augmentation
    assert record.version_history == ()


def test_versions_are_appended_when_they_change(uninterrupted_run, unstarted_run):
    def read_record():
        return json.loads((unstarted_run.path / "run.json").read_text())

    shutil.copytree(uninterrupted_run, unstarted_run.path)
    record = read_record()
    (entry,) = record["version_history"]
    current = dict(entry["versions"])
    assert current["python"] == platform.python_version() and current["numpy"] == np.__version__
    assert {"nmt-core", "tensorflow"} < set(current) and entry["from_step"] == 0
    entry["versions"]["numpy"] = "1.26.4"
    (unstarted_run.path / "run.json").write_text(json.dumps(record))
    for _ in range(2):
        train(out=unstarted_run.path)
        assert read_record()["version_history"] == [entry, {"from_step": 30, "versions": current}]


@pytest.mark.parametrize("is_stored", [True, False])
def test_missing_corpus_is_prepared_again_with_the_same_split(unstarted_run, tmp_path, is_stored):
    shutil.unpack_archive(ROOT / "tests/formats/version-1-complete.tar.xz", tmp_path)
    if not is_stored:
        shutil.rmtree(unstarted_run.path)
        train(tmp_path / "corpus.txt", unstarted_run.path)
    expected = unstarted_run.open_corpus().read_dev_pairs()
    shutil.rmtree(unstarted_run.corpus)
    train(tmp_path / "corpus.txt", unstarted_run.path)
    assert unstarted_run.open_corpus().read_dev_pairs() == expected


def test_demo_is_limited_by_steps(unstarted_run):
    for _ in range(2):
        train(out=unstarted_run.path)
        assert unstarted_run.read_record().config.limits == LimitsConfig(max_steps=600)


@pytest.mark.parametrize(
    ("has_versions", "expected"), [(False, {"max_steps": 600}), (True, {"max_minutes": 1})]
)
def test_only_a_demo_with_the_former_default_gets_the_step_limit(
    unstarted_run, has_versions, expected
):
    train(out=unstarted_run.path, max_minutes=1, max_pairs=200)
    if not has_versions:
        record = json.loads((unstarted_run.path / "run.json").read_text())
        record.pop("version_history", None)
        (unstarted_run.path / "run.json").write_text(json.dumps(record))
    train(out=unstarted_run.path)
    assert unstarted_run.read_record().config.limits == LimitsConfig(**expected)


@pytest.mark.slow
def test_demo_translates_every_demo_sentence(tmp_path):
    translator = Translator.load(train(out=tmp_path / "demo").run)
    sources, expected = (
        (ROOT / f"data/demo.{code}").read_text().splitlines() for code in ("en", "fr")
    )
    assert translator.translate(sources) == expected
