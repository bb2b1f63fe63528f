import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from msgspec.structs import replace

import nmt_core
from nmt_core import Translator, export, train
from nmt_core.artifacts.exports import GRAPH_FILE, has_current_export, read_export_record
from nmt_core.artifacts.run_directory import RunDirectory
from nmt_core.cli.main import main
from nmt_core.config.options import SearchConfig
from nmt_core.config.recipes import list_recipe_names
from nmt_core.errors import UserError
from nmt_core.exporting import lexicon, quantization, writer
from nmt_core.inference.engine import pad_sequences
from nmt_core.inference.loading import PRETRAINED_MODEL_PATH, load_model, load_network
from nmt_core.inference.onnx_engine import create_onnx_engine
from nmt_core.inference.shortlist import Shortlist
from nmt_core.inference.tensorflow_engine import Network
from tests.helpers import QUICK_OPTIONS, read_file_contents, read_logged_values


@pytest.fixture(scope="module")
def lines(tiny_run):
    return [pair.source for pair in RunDirectory(tiny_run).open_corpus().read_dev_pairs()]


def test_onnx_export_matches_tensorflow(tiny_run, lines):
    assert read_export_record(tiny_run / "export").precision == "int8"
    exported, reference = (load_model(tiny_run, engine) for engine in ("onnx", "tensorflow"))
    sources = exported.tokenizers.source.encode(lines)
    results = (
        model.engine.search(sources, SearchConfig(), True) for model in (exported, reference)
    )
    matching_pairs = [(a, b) for (a,), (b,) in zip(*results, strict=True) if a.ids == b.ids]
    assert len(matching_pairs) >= 0.95 * len(lines)
    assert np.mean([np.abs(a.attention - b.attention).mean() for a, b in matching_pairs]) < 0.01


@pytest.mark.parametrize("options", [{"n_best": 5}, {"beam": 1}, {"temperature": 2.0, "n_best": 3}])
def test_hypotheses_and_scores_are_independent_of_batch_size(tiny_run, lines, options):
    model = load_model(tiny_run, "onnx")
    sources = model.tokenizers.source.encode(lines)
    configs = (SearchConfig(batch_size=size, **options) for size in (1, 7, 64))
    size_1, size_7, size_64 = (model.engine.search(sources, config) for config in configs)
    assert size_1 == size_7 == size_64
    assert any(
        len({tuple(hypothesis.ids) for hypothesis in results}) == options.get("n_best", 1)
        for results in size_1
    )


def test_shortlist_covers_target_and_is_independent_of_batch(tiny_run, monkeypatch):
    corpus = RunDirectory(tiny_run).open_corpus()
    store, size = corpus.train, corpus.tokenizers.target.size
    monkeypatch.setattr(lexicon, "MAX_LINKS", 100_000)
    shortlist = Shortlist(lexicon.learn_lexicon(store, size, size), 1, joint_vocabulary=True)
    sources = store.source.gather_padded(range(50), 16)
    tokens, candidate_indices = shortlist(sources)
    assert candidate_indices.shape[1] < size / 2
    for index, source in enumerate(sources):
        assert tokens[candidate_indices[index]].tolist() == shortlist(source[None])[0].tolist()
    assert (
        np.mean([np.isin(store.target[n], tokens[candidate_indices[n]]).mean() for n in range(50)])
        > 0.99
    )


def test_export_is_self_contained_and_checksummed(tiny_run, lines, tmp_path):
    assert main(["export", str(tiny_run), "--out", str(tmp_path / "model")]) == 0
    expected = Translator.load(tiny_run).translate(lines)
    assert Translator.load(tmp_path / "model").translate(lines) == expected
    with pytest.raises(UserError, match="--engine tensorflow needs a run directory"):
        Translator.load(tmp_path / "model", engine="tensorflow")
    (tmp_path / "model" / GRAPH_FILE).write_bytes(b"truncated")
    with pytest.raises(UserError, match=GRAPH_FILE):
        Translator.load(tmp_path / "model")


def test_export_of_other_weights_is_not_used(tiny_run, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    assert has_current_export(run)
    shutil.rmtree(run.checkpoints.list_best_first()[0].directory)
    with pytest.raises(UserError, match="no export of its best model"):
        load_model(run.path, "onnx")


def edit_export_record(directory, **changes):
    path = directory / "export.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_export_of_another_model_needs_overwrite_and_leaves_no_stale_files(tiny_run, tmp_path):
    output = shutil.copytree(PRETRAINED_MODEL_PATH, tmp_path / "model")
    for name in "notes.txt", "tokenizers/stale.model", "1/saved_model.pb", "1/variables/data":
        (output / name).parent.mkdir(exist_ok=True)
        (output / name).write_text("old")
    files, command = read_file_contents(tmp_path), ["export", str(tiny_run), "--out", str(output)]
    assert main(command) == 2
    assert read_file_contents(tmp_path) == files
    assert main([*command, "--overwrite"]) == 0
    actual, expected = (
        {path.relative_to(directory).as_posix() for path in directory.rglob("*")}
        for directory in (output, tiny_run / "export")
    )
    assert actual == expected | {"notes.txt"}
    assert main(["export", str(tiny_run), "--out", str(tiny_run), "--overwrite"]) == 2


@pytest.mark.parametrize("changes", [{"weights_checksum": "pruned"}, {"run_identity": None}])
def test_export_of_the_same_run_is_refreshed(tiny_run, tmp_path, changes):
    export(tiny_run, tmp_path)
    expected = read_file_contents(tmp_path)
    edit_export_record(tmp_path, **changes)
    export(tiny_run, tmp_path)
    assert read_file_contents(tmp_path) == expected


def test_export_with_an_outdated_card_is_not_current(tiny_run, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    record = run.read_record()
    run.write_record(replace(record, card=replace(record.card, beam=2)))
    assert not has_current_export(run)
    assert load_model(run.path, "onnx").search.beam == 2
    export(run, run.export)
    assert has_current_export(run) and read_export_record(run.export).card.beam == 2


def test_export_omits_the_rare_words_that_an_early_run_lists(tiny_run, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    document = json.loads((run.path / "run.json").read_text())
    document["card"]["habits"] = {"known_words": "kowalczyk the"}
    (run.path / "run.json").write_text(json.dumps(document))
    edit_export_record(run.export, card=document["card"])
    export(run, tmp_path / "model")
    assert read_export_record(tmp_path / "model").card.orthography.known_words == "the"
    assert not has_current_export(run)


@pytest.mark.slow
def test_failed_export_leaves_run_usable(tiny_corpus, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "build_onnx", lambda *_: 1 / 0)
    run = RunDirectory(tmp_path / "run")
    assert train(tiny_corpus, run.path, **QUICK_OPTIONS, max_steps=2).finished
    assert "export failed" in caplog.text
    assert not list(run.path.glob("*export*"))
    checkpoint, weights = run.load_best_weights()
    assert checkpoint.progress.step == 2

    model = load_model(run.path)
    reference = Network.from_weights(run.read_record(), model.tokenizers, weights)
    sources, config = model.tokenizers.source.encode(["Hello.", "I see."]), SearchConfig(beam=2)
    assert model.engine.search(sources, config) == reference.engine.search(sources, config)


def test_export_function_accepts_paths_and_returns_result(tiny_run, tmp_path):
    result = nmt_core.export(str(tiny_run), str(tmp_path / "model"))
    assert result == nmt_core.ExportResult(tmp_path / "model", "onnx", "int8")
    graph = (tiny_run / "export" / GRAPH_FILE).read_bytes()
    assert (result.path / GRAPH_FILE).read_bytes() == graph
    with pytest.raises(UserError, match=r"format must be .* got 'tflite'"):
        export(tiny_run, tmp_path / "other", "tflite")
    with pytest.raises(UserError, match="exporting needs a run directory"):
        export(result.path, tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_loading_run_reads_graph_and_records_once(tiny_run, monkeypatch):
    read_counts, original_open = Counter(), Path.open

    def count_reads(path, *arguments, **options):
        read_counts[path.name] += 1
        return original_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", count_reads)
    load_model(tiny_run, "onnx")
    assert (read_counts[GRAPH_FILE], read_counts["export.json"]) == (1, 1)


def test_run_with_corrupt_export_is_not_loaded_with_onnx(tiny_run, tmp_path):
    run = RunDirectory(shutil.copytree(tiny_run, tmp_path / "run"))
    (run.export / GRAPH_FILE).write_bytes(b"truncated")
    with pytest.raises(UserError, match="no export of its best model"):
        load_model(run.path, "onnx")


@pytest.mark.slow
def test_export_falls_back_to_fp32_if_quantization_is_inaccurate(
    tiny_run, lines, tmp_path, monkeypatch
):
    run = shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("export"))
    monkeypatch.setattr(quantization, "MAX_QUANTIZED_INPUT", 1)
    export(run, tmp_path / "model")
    assert read_export_record(tmp_path / "model").precision == "fp32"
    exported, reference = Translator.load(tmp_path / "model"), Translator.load(run, "tensorflow")
    assert exported.translate(lines) == reference.translate(lines)


def test_saved_model_matches_tensorflow_engine(tiny_run, lines, tmp_path):
    assert main(["export", str(tiny_run), "--out", str(tmp_path), "--format", "savedmodel"]) == 0
    model, saved = load_model(tiny_run, "tensorflow"), tf.saved_model.load(str(tmp_path / "1"))
    sources = model.tokenizers.source.encode(lines[:10])
    served_ids = saved.signatures["serving_default"](source=tf.constant(pad_sequences(sources)))[
        "ids"
    ].numpy()
    expected = [best.ids for (best,) in model.engine.search(sources, SearchConfig())]
    assert [ids[ids > 3].tolist() for ids in served_ids[:, 0]] == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        *((name, {}) for name in list_recipe_names()),
        ("repeat-vector", {"embedding_size": 0}),
        (None, {"tokenizer": "character", "cell": "gru"}),
    ],
)
def test_every_recipe_learns_and_exports(tiny_corpus, tmp_path, recipe, options):
    small = {"hidden_size": 32, "embedding_size": 32, "batch_sentences": 32, "max_pairs": 600}
    small |= {"max_steps": 60, "warmup_steps": 5, "log_every": 5}
    run = RunDirectory(train(tiny_corpus, tmp_path, recipe=recipe, **small | options).run)
    # Every epoch has the same pairs, so epoch losses are comparable.
    (_, first), *_, (_, last) = read_logged_values(run.path, "epoch_loss")
    assert last < first - 0.05
    assert has_current_export(run)
    # A shortlist raises the scores, so compare over the whole vocabulary.
    reference, length_ratio = load_network(run), run.read_record().card.length_ratio
    graph = (run.export / GRAPH_FILE).read_bytes()
    onnx_engine = create_onnx_engine(graph, reference.tokenizers, length_ratio, shortlist=None)
    sources = reference.tokenizers.source.encode(["The cat is small.", "Tom sees my dog."])
    # These models loop. Once that is banned, rounding decides among many similar alternatives.
    config = SearchConfig(length_penalty=1.0)
    actual_scores, expected_scores = (
        [best.score for (best,) in engine.search(sources, config, constrained=False)]
        for engine in (onnx_engine, reference.engine)
    )
    assert actual_scores == pytest.approx(expected_scores, abs=0.05)  # nats per token
    assert Translator.load(run.path, "onnx").translate(["The cat is small."])[0]
